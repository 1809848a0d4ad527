#include "cuda/ops/row_norm.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "cuda/registry.h"
#include "ir/inference.h"

namespace treadle::core::cuda {
namespace {

// What a warp's registers hold.
constexpr int64_t kWidestRow = 4096;

void infer_row_norm(Inference& in) {
  in.set(Type(in.attrs().dtype("to"), in.in(0).dims()));
  if (const auto levels = levels_of(in.attrs())) in.set(1, Type(levels->dtype, in.in(0).dims()));
}

// Nothing unless it is absent, or a constant with one element or one for each of the row's.
std::optional<Tensor> per_column(const Value* operand, int64_t width, float absent) {
  const Tensor* given = operand ? operand->constant() : nullptr;
  if (operand && (!given || (given->count() != 1 && (given->count() != width || given->shape.back() != width))))
    return std::nullopt;
  if (given && given->count() == width) return Tensor::from_floats({width}, given->floats());
  return Tensor::from_floats({width}, std::vector<float>(width, given ? static_cast<float>(given->get(0)) : absent));
}

class RowNormKernel : public Kernel {
 public:
  RowNormKernel(const Node& node, Target& target)
      : norm_(node.attrs, node.input(0)->dtype(),
              node.output()->is_used() ? std::optional(node.output()->dtype()) : std::nullopt, target) {}

  void run(Call& call) const override {
    norm_.launch(CudaStream::of(call), call.in(0).data, call.out().data, call.in(0).count() / norm_.width,
                 call.output_count() > 1 ? call.out(1).data : nullptr);
  }

 private:
  RowNorm norm_;
};

const KernelRegistration kKernel(RowNorm::kOp, make_kernel<RowNormKernel>);

}  // namespace

Node* RowNorm::add(Builder& b, const Node& layer_norm, Value* x, DType to, const std::optional<Quantization>& levels) {
  static const OpDef op{.name = kOp,
                        .attrs = {{"scale", Tensor()},
                                  {"shift", Tensor()},
                                  {"epsilon", 0.0},
                                  {"rms", false},
                                  {"to", DType::f32},
                                  levels_attr({})},
                        .infer = infer_row_norm};
  if (!x->type.has_rank() || normalize_axis(layer_norm.attrs.integer("axis"), x->rank()) != x->rank() - 1)
    return nullptr;
  const int64_t width = x->dims().back().is_constant() ? x->dims().back().value() : 0;
  if (width == 0 || width > kWidestRow || width % 4 != 0) return nullptr;
  const auto scale = per_column(layer_norm.input(1), width, 1), shift = per_column(layer_norm.input(2), width, 0);
  if (!scale || !shift) return nullptr;
  return &b.node(op, {x},
                 {{"scale", *scale},
                  {"shift", *shift},
                  {"epsilon", layer_norm.attrs.real("epsilon")},
                  {"rms", layer_norm.attrs.flag("rms")},
                  {"to", to},
                  levels_attr(levels)});
}

RowNorm::RowNorm(const Attrs& attrs, DType x, std::optional<DType> y, Target& target)
    : width(attrs.tensor("scale").count()),
      is_centred(!attrs.flag("rms")),
      epsilon(static_cast<float>(attrs.real("epsilon"))),
      scale(static_cast<const float*>(target.upload(attrs.tensor("scale")))),
      shift(static_cast<const float*>(target.upload(attrs.tensor("shift")))),
      multiprocessors_(target.gpu().multiprocessors) {
  constexpr int kChunksPerLane = 3;  // enough loads in flight, for short rows
  const int64_t chunk = std::gcd(width, 16 / size_of(x));
  lanes_ = static_cast<int>(std::min<uint64_t>(std::bit_ceil<uint64_t>(divide_up(width / chunk, kChunksPerLane)), 32));
  Source source{"cuda/ops/row_norm.cuh"};
  source.define("X", x)
      .define("Y", y.value_or(x))
      .define("STORES_FLOATS", y.has_value())
      .define("WIDTH", width)
      .define("CHUNK", chunk)
      .define("LANES", lanes_);
  if (const auto levels = levels_of(attrs)) {
    levels_ = byte_scale(*levels);
    source.define("QUANTIZE", quantize_code(*levels));
  }
  function_ = &target.function(source.define("CENTRED", is_centred), "row_norm");
}

void RowNorm::launch(CudaStream& stream, const void* x, void* y, int64_t rows, void* bytes) const {
  constexpr int64_t kMostWarps = 4;
  const int64_t warps = divide_up(rows * lanes_, 32);
  const int64_t per_block = std::min(divide_up(warps, multiprocessors_), kMostWarps);
  stream.launch(*function_, {.grid = {divide_up(warps, per_block)}, .threads = static_cast<int>(per_block * 32)},
                RowNormArgs{x, y, scale, shift, rows, epsilon, bytes, levels_});
}

}  // namespace treadle::core::cuda
