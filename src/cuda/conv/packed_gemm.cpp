#include "cuda/conv/packed_gemm.h"

#include <algorithm>

#include "cuda/trial_call.h"

namespace treadle::core::cuda {
namespace {

bool is_pointwise(const WindowAxis& axis) {
  return axis.size == 1 && axis.stride == 1 && axis.pad_begin + axis.pad_end == 0;
}

bool is_matrix(const std::optional<lower::FusedConv>& conv) {
  return !conv ||
         (!conv->planar && conv->pool[0] * conv->pool[1] == 1 && std::ranges::all_of(conv->window, is_pointwise));
}

}  // namespace

GemmLayer GemmLayer::dense(const Node& node, Target& target) {
  const Tensor& weights = *node.input(lower::kGemmWeights)->constant();
  GemmLayer layer{.weights = weights, .depth_first = true, .columns = weights.shape[1], .channels = weights.shape[0]};
  layer.complete(node, target);
  layer.numerics.activation = lower::Dense::of(node).activation;
  return layer;
}

void GemmLayer::complete(const Node& node, Target& target) {
  numerics = Numerics::of(node, target, columns);
  bias = upload_bias(node, target, groups, round_up(columns, kUnitColumns), kWidestTile);
}

bool may_have_few_rows(const Node& node) {
  const Type& type = node.output()->type;
  if (!type.has_rank()) return true;
  int64_t fewest = 1;
  int dynamic = 0;
  for (int axis = 0; axis + 1 < type.rank(); ++axis) {
    dynamic += type.dim(axis).is_constant() ? 0 : 1;
    fewest = std::min<int64_t>(fewest * std::max<int64_t>(type.dim(axis).lower_bound(), 1), kFewRows + 1);
  }
  // An image whose sides vary is seldom that small.
  return fewest <= kFewRows && (type.rank() < 4 || dynamic < 2);
}

PackedGemm::PackedGemm(const Node& node, Target& target, const GemmLayer& layer, const Attrs* norm)
    : layer_(layer), depth_(layer.depth()), parts_(lower::joined_parts(node)) {
  layer_.weights = {};
  Numerics& numerics = layer_.numerics;
  const GemmForm form{
      .pixels = fixed_count(node.output()->type.shape.value_or(Dims{0})) / (layer.groups * layer.columns),
      .columns = layer.columns,
      .depth = depth_,
      .batches = layer.groups,
      .gather = (layer.conv && layer.conv->planar) || layer.channels % chunk_depth(numerics) != 0,
      .is_matrix = layer.groups == 1 && is_matrix(layer.conv) && parts_.empty(),
      .parts = static_cast<int>(parts_.size()),
      .timed = !norm && TrialCall::suits(node)};
  if (norm) norm_.emplace(*norm, numerics.x, numerics.operand(), target);
  if (form.is_matrix && !numerics.output && may_have_few_rows(node) &&
      FewRowsGemm::suits(numerics, depth_, target.gpu()))
    few_rows_.emplace(numerics, depth_, layer.columns, norm_ ? &*norm_ : nullptr, target);
  if (norm) numerics.x = numerics.operand();
  if (!few_rows_ || form.pixels == 0) tiled_.emplace(numerics, form, target);
  weights_ = pack_weights(layer.weights, layer.groups, layer.depth_first, numerics,
                          tiled_ ? tiled_->unit() : Unit::warp, target);
  if (!tiled_ || !tiled_->needs_timing()) return;
  target.after_compile([this, &node, &target](CudaStream& stream) {
    const TrialCall call(node, *this, stream, target.memory());
    tiled_->choose_by_timing(stream, args(call), target);
  });
}

Kernel::Use PackedGemm::use(int input) const {
  return !parts_.empty() && input > lower::kGemmResidual ? Use::data : LayerKernel::use(input);
}

size_t PackedGemm::bind(Call& call) const {
  return norm_ && !has_few_rows(args(call)) ? call.in(0).count() * size_of(layer_.numerics.x) : 0;
}

void PackedGemm::run(Call& call) const {
  CudaStream& stream = CudaStream::of(call);
  GemmArgs gemm = args(call);
  if (has_few_rows(gemm)) return few_rows_->launch(stream, gemm);
  if (norm_) {
    norm_->launch(stream, gemm.x, call.scratch(), gemm.pixels);
    gemm.x = call.scratch();
  }
  tiled_->launch(stream, gemm);
}

std::string PackedGemm::describe(Call& call) const {
  const GemmArgs gemm = args(call);
  return (norm_ ? "RowNorm + " : "") + (has_few_rows(gemm) ? "few rows" : tiled_->describe(gemm));
}

GemmArgs PackedGemm::args(const Call& call) const {
  GemmArgs args{.x = call.in(0).data,
                .weights = weights_.data,
                .out = layer_.numerics.epilogue(call, layer_.bias),
                .scales = layer_.scales};
  args.out.channels = to_index(layer_.columns);
  args.batches = to_index(layer_.groups);
  args.y_batch_stride = layer_.columns;
  args.batch[0] = {Divisor(layer_.groups), layer_.channels, weights_.group_stride};
  if (layer_.conv) {
    set_window(args, call, *layer_.conv, layer_.channels, layer_.groups);
  } else {
    set_matrix(args, call.out().count() / layer_.columns, depth_, layer_.numerics.x);
  }
  static_assert(lower::kMostJoinedParts <= GemmArgs::kMaxParts);
  int64_t first = 0;
  for (size_t i = 0; i < parts_.size(); first += parts_[i++].count) {
    const View& image = call.in(parts_[i].input);
    const int64_t bytes = size_of(image.dtype);
    args.parts[i] = {image.as<char>() + (parts_[i].first - first) * bytes, to_index(first),
                     static_cast<uint32_t>(to_index(image.shape[3] * bytes))};
  }
  return args;
}

void set_window(GemmArgs& args, const Call& call, const lower::FusedConv& conv, int64_t channels, int64_t groups) {
  const auto [rows, columns] = slides_of(call, conv.window, conv.planar);
  args.rows = rows;
  args.columns = columns;
  args.pixels = to_index(call.out().shape.count(0, 3));
  args.depth = to_index(conv.window[0].size * conv.window[1].size * channels);
  args.window_columns = Divisor(conv.window[1].size);
  args.x_channels = Divisor(channels);
  const int64_t plane = int64_t{rows.input} * columns.input;
  args.image_stride = to_index(conv.planar ? plane * channels : plane);
  args.pixel_bytes = to_index((conv.planar ? 1 : channels * groups) * size_of(call.in(0).dtype));
  args.is_matrix = is_matrix(conv);
  args.channel_stride = conv.planar ? to_index(plane) : 1;
  to_index(call.in(0).shape[0] * args.image_stride);
}

}  // namespace treadle::core::cuda
