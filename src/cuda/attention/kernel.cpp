// FusedAttention, by tiles of queries or, where they are few, by splits of the keys.
#include <algorithm>
#include <bit>

#include "cuda/attention/flash.h"
#include "cuda/conv/layer.h"
#include "cuda/ops/quantize.h"
#include "cuda/registry.h"

namespace treadle::core::cuda {
namespace {

using lower::FusedAttention;
using enum Attention::Input;

// Up to this many queries, a tile of them would be mostly empty.
constexpr int64_t kFewQueries = 4;
// Joining splits costs about as much as going through this many keys.
constexpr int64_t kFewestKeysPerSplit = 512;

// As problem.cuh numbers them.
enum Variation : uint8_t { kAbsent, kByKey, kByQuery };

int variation_of(const Node& node, int operand) {
  return !node.input(operand) ? kAbsent : FusedAttention::size(node, operand, 2) == 1 ? kByKey : kByQuery;
}

AttentionForm form_of(const Node& node, const Target& target) {
  const Attention attention = Attention::of(node.attrs);
  const DType dtype = node.input(kQuery)->dtype();
  const Operand wide = target.precision(node) == Precision::fp32 ? Operand::f32 : Operand::tf32;
  AttentionForm form{.operand = dtype == DType::f16    ? Operand::f16
                                : dtype == DType::bf16 ? Operand::bf16
                                                       : wide,
                     .head = static_cast<int>(FusedAttention::size(node, kQuery, 3).value()),
                     .value_head = static_cast<int>(FusedAttention::size(node, kValue, 3).value()),
                     .adjusts_by_query = std::max(variation_of(node, kBias), variation_of(node, kMask)) == kByQuery};
  Source& source = form.source;
  source.define("T", dtype).define("Y", node.output()->dtype());
  source.define("HEAD", form.head).define("VALUE_HEAD", form.value_head);
  source.define("CAUSAL", attention.causal).define("HAS_WINDOW", attention.window > 0);
  source.define("HAS_SOFTCAP", attention.softcap != 0).define("POSITIVE_SCALE", attention.scale > 0);
  source.define("EMPTY", static_cast<int>(attention.empty)).define("GUARD", attention.guard);
  source.define("BIAS", variation_of(node, kBias)).define("MASK", variation_of(node, kMask));
  source.define("BIAS_TYPE", node.input(kBias) ? node.input(kBias)->dtype() : DType::f32);
  if (const auto levels = output_levels(node)) source.define("QUANTIZE", quantize_code(*levels));
  return form;
}

class AttentionKernel : public Kernel {
 public:
  AttentionKernel(const Node& node, Target& target)
      : attention_(Attention::of(node.attrs)),
        levels_(byte_scale(output_levels(node).value_or(Quantization()))),
        gpu_(target.gpu()) {
    const AttentionForm form = form_of(node, target);
    const Dim queries = FusedAttention::size(node, kQuery, 2);
    if (queries.upper_bound() > kFewQueries) flash_.emplace(form, target);
    // Where the keys are the queries' own tokens, few queries have too few keys to split.
    const bool has_cache = node.input(FusedAttention::kCached) != nullptr;
    const bool decodes = queries.lower_bound() <= kFewQueries && queries != FusedAttention::size(node, kKey, 2);
    if (flash_ && !has_cache && !decodes) return;
    Source source = form.source;
    source.file = "cuda/attention/decode.cuh";
    source.define("LANES", std::bit_ceil<unsigned>(std::max(form.head, form.value_head) / kHeadChunk));
    decode_ = &target.function(source, "attention");
    if (has_cache) append_ = &target.function(source, "append");
  }

  size_t bind(Call& call) const override {
    const auto operands = FusedAttention::operands(call);
    if (!decodes(operands) || splits_of(operands) == 1) return 0;
    call.state<Counters>().reserve(CudaStream::of(call), rows_of(operands) * sizeof(uint32_t));
    return rows_of(operands) * splits_of(operands) * (operands.value.sizes[3] + 2) * sizeof(float);
  }

  void run(Call& call) const override {
    const auto operands = FusedAttention::operands(call);
    AttentionArgs args = args_of(operands);
    CudaStream& stream = CudaStream::of(call);
    if (!decodes(operands)) {
      constexpr int kRowsPerBlock = 64, kMostBlocks = 1024;
      const auto& sizes = operands.key.sizes;
      const Extent grid{sizes[0] * sizes[1], std::min<int64_t>(divide_up(sizes[2], kRowsPerBlock), kMostBlocks)};
      if (append_) stream.launch(*append_, {.grid = grid, .threads = kDecodeThreads}, args);
      return flash_->launch(stream, args, operands);
    }
    const int64_t splits = splits_of(operands);
    args.query_tiles = Divisor(args.queries);
    args.keys_per_split = to_index(std::max<int64_t>(divide_up(most_keys(operands), splits), 1));
    args.partials = static_cast<float*>(call.scratch());
    args.arrivals = call.state<Counters>().data();
    stream.launch(*decode_, {.grid = {to_index(rows_of(operands)), splits}, .threads = kDecodeThreads}, args);
  }

  std::string describe(Call& call) const override {
    const auto operands = FusedAttention::operands(call);
    return decodes(operands) ? fmt::format("attention decode split {}", splits_of(operands))
                             : flash_->describe(operands);
  }

 private:
  using Operands = FusedAttention::Operands;

  bool decodes(const Operands& operands) const { return decode_ && operands.query.sizes[2] <= kFewQueries; }
  int64_t most_keys(const Operands& operands) const { return (append_ ? operands.key_cache : operands.key).sizes[2]; }

  static int64_t rows_of(const Operands& operands) {
    return operands.query.sizes[0] * operands.query.sizes[1] * operands.query.sizes[2];
  }

  int64_t splits_of(const Operands& operands) const {
    const int64_t to_fill = 2 * int64_t{gpu_.multiprocessors} / rows_of(operands);
    return std::max<int64_t>(std::min(to_fill, most_keys(operands) / kFewestKeysPerSplit), 1);
  }

  AttentionArgs args_of(const Operands& operands) const {
    return {.query = head_tensor(operands.query),
            .key = head_tensor(append_ ? operands.key_cache : operands.key),
            .value = head_tensor(append_ ? operands.value_cache : operands.value),
            .new_key = head_tensor(operands.key),
            .new_value = head_tensor(operands.value),
            .bias = head_tensor(operands.bias),
            .mask = head_tensor(operands.mask),
            .output = head_tensor(operands.output),
            .lengths = operands.lengths,
            .cached = operands.cached,
            .queries = to_index(operands.query.sizes[2]),
            .keys = to_index(operands.key.sizes[2]),
            .heads = Divisor(operands.query.sizes[1]),
            .heads_per_group = Divisor(operands.query.sizes[1] / operands.key.sizes[1]),
            .scale = static_cast<float>(attention_.scale),
            .softcap = static_cast<float>(attention_.softcap),
            .window = static_cast<int>(attention_.window),
            .levels = levels_};
  }

  Attention attention_;
  ByteScale levels_;
  const Gpu& gpu_;
  std::optional<FlashAttention> flash_;
  const Function *decode_ = nullptr, *append_ = nullptr;
};

const NarrowRegistration kNarrow({FusedAttention::kOp, input_mask(kQuery, kKey, kValue)});
const KernelRegistration kKernel(FusedAttention::kOp, make_kernel<AttentionKernel>);

}  // namespace
}  // namespace treadle::core::cuda
