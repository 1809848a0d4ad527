// FusedConv and Dense as tiled products.
#include <algorithm>

#include "cuda/conv/tiled_product.h"
#include "cuda/registry.h"
#include "cuda/trial_call.h"
#include "lower/lower.h"

namespace treadle::core::cuda {
namespace {

using lower::Dense;
using lower::FusedConv;

const Tensor& weights_of(const Node& node) { return *node.input(lower::kGemmWeights)->constant(); }

// Small groups would leave most of a tile empty, so neighbours run as one, with zeros between their weights.
int64_t groups_to_merge(const Shape& weights, int64_t groups) {
  const int64_t filters = weights[0] / groups;
  int64_t best = 1;
  for (int64_t count = 2; count <= groups && count * filters <= kUnitColumns; ++count) {
    if (groups % count == 0) best = count;
  }
  return best;
}

Tensor block_diagonal(const Tensor& weights, int64_t groups, int64_t merged) {
  if (merged == 1) return weights;
  const Shape& shape = weights.shape;
  Tensor result(weights.dtype, {shape[0], shape[1], shape[2], shape[3] * merged});
  const int64_t bytes = shape[3] * size_of(weights.dtype), group_taps = shape.count(0, 3) / groups;
  for (int64_t tap = 0; tap < shape.count(0, 3); ++tap) {
    std::copy_n(weights.as<char>() + tap * bytes, bytes,
                result.as<char>() + (tap * merged + tap / group_taps % merged) * bytes);
  }
  return result;
}

bool is_pointwise(const WindowAxis& axis) {
  return axis.size == 1 && axis.stride == 1 && axis.pad_begin + axis.pad_end == 0;
}

// A product by constant weights, in `groups` independent parts.
class PackedProduct : public LayerKernel {
 public:
  void run(Call& call) const override { product_.launch(CudaStream::of(call), args(call)); }
  std::string describe(Call& call) const override { return product_.describe(args(call)); }

 protected:
  struct Weights {
    Tensor values;
    int64_t groups, columns, channels;  // the last two per group
  };

  PackedProduct(const Node& node, Target& target, const Weights& weights, bool planar)
      : groups_(weights.groups),
        columns_(weights.columns),
        channels_(weights.channels),
        numerics_(Numerics::of(node, target, columns_)),
        product_(numerics_,
                 {.pixels = fixed_count(node.output()->type.shape.value_or(Dims{0})) / (groups_ * columns_),
                  .columns = columns_,
                  .depth = weights.values.count() / (groups_ * columns_),
                  .batches = groups_,
                  .gather = planar || channels_ % chunk_depth(numerics_) != 0,
                  .timed = TrialCall::suits(node)},
                 target),
        weights_(pack_weights(weights.values, groups_, node.is(Dense::kOp), numerics_, product_.unit(), target)),
        bias_(upload_bias(node, target, groups_, round_up(columns_, kUnitColumns), kWidestTile)) {
    if (!product_.needs_timing()) return;
    target.after_compile([this, &node, &target](CudaStream& stream) {
      const TrialCall call(node, *this, stream, target.memory());
      product_.choose_by_timing(stream, args(call), target);
    });
  }

  // How the rows of the product lie in x.
  virtual void set_rows(ProductArgs& args, const Call& call) const = 0;

  int64_t groups_, columns_, channels_;

 private:
  ProductArgs args(const Call& call) const {
    ProductArgs args{.x = call.in(0).data, .weights = weights_.data, .out = numerics_.epilogue(call, bias_)};
    args.out.channels = to_index(columns_);
    args.batches = to_index(groups_);
    args.y_batch_stride = columns_;
    args.batch[0] = {Divisor(groups_), channels_, weights_.group_stride};
    set_rows(args, call);
    return args;
  }

  Numerics numerics_;
  TiledProduct product_;
  PackedWeights weights_;
  const float* bias_;
};

class ConvKernel : public PackedProduct {
 public:
  ConvKernel(const Node& node, Target& target, const FusedConv& conv)
      : PackedProduct(node, target, merge_groups(weights_of(node), conv.groups), conv.planar), conv_(conv) {}

 private:
  static Weights merge_groups(const Tensor& weights, int64_t groups) {
    const int64_t merged = groups_to_merge(weights.shape, groups), left = groups / merged;
    return {block_diagonal(weights, groups, merged), left, weights.shape[0] / left, weights.shape[3] * merged};
  }

  void set_rows(ProductArgs& args, const Call& call) const override {
    const auto [rows, columns] = slides_of(call, conv_.window, conv_.planar);
    args.rows = rows;
    args.columns = columns;
    args.pixels = to_index(call.out().shape.count(0, 3));
    args.depth = to_index(conv_.window[0].size * conv_.window[1].size * channels_);
    args.window_columns = Divisor(conv_.window[1].size);
    args.x_channels = Divisor(channels_);
    const int64_t plane = int64_t{rows.input} * columns.input;
    args.image_stride = to_index(conv_.planar ? plane * channels_ : plane);
    args.pixel_bytes = to_index((conv_.planar ? 1 : channels_ * groups_) * size_of(call.in(0).dtype));
    args.is_matrix =
        !conv_.planar && conv_.pool[0] * conv_.pool[1] == 1 && std::ranges::all_of(conv_.window, is_pointwise);
    args.channel_stride = conv_.planar ? to_index(plane) : 1;
    to_index(call.in(0).shape[0] * args.image_stride);
  }

  FusedConv conv_;
};

class DenseKernel : public PackedProduct {
 public:
  DenseKernel(const Node& node, Target& target)
      : PackedProduct(node, target, {weights_of(node), 1, weights_of(node).shape[1], weights_of(node).shape[0]},
                      false) {}

 private:
  void set_rows(ProductArgs& args, const Call& call) const override {
    set_matrix(args, call.out().count() / columns_, channels_, call.in(0).dtype);
  }
};

std::unique_ptr<Kernel> make_conv(const Node& node, Target& target) {
  if (auto kernel = make_depthwise(node, target)) return kernel;
  if (auto kernel = make_first_layer(node, target)) return kernel;
  return std::make_unique<ConvKernel>(node, target, FusedConv::of(node));
}

// Rounding on the way into shared memory stalls on every step, so it beats a Cast only while there are few.
bool is_shallow(const Node& node, int input) {
  constexpr int64_t kDepth = 128;
  const Shape& weights = weights_of(node).shape;
  if (input == lower::kGemmResidual) return true;
  return node.is(Dense::kOp) ? weights[0] <= kDepth
                             : weights[3] <= kFirstLayerChannels || weights.count(1, 4) <= kDepth;
}

void fuse_neighbours(Graph& graph, Target&) {
  lower::read_planar_inputs(graph, kFirstLayerChannels);
  lower::fuse_pools(graph);
}

constexpr uint32_t kNarrowInputs = input_mask(lower::kGemmX, lower::kGemmResidual);

const LoweringRegistration kLowering(LoweringPhase::fused, fuse_neighbours);
const NarrowRegistration kNarrowConv({FusedConv::kOp, kNarrowInputs, is_shallow});
const NarrowRegistration kNarrowDense({Dense::kOp, kNarrowInputs, is_shallow});
const KernelRegistration kConv(FusedConv::kOp, make_conv);
const KernelRegistration kDense(Dense::kOp, make_kernel<DenseKernel>);

}  // namespace
}  // namespace treadle::core::cuda
