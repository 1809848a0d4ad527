// The Gather and Scatter ops, and ReverseSequence.

#include "cuda/ops/indexing.cuh"

#include <cctype>

#include "cuda/ops/walk.h"
#include "cuda/registry.h"
#include "ops/indexing.h"

namespace treadle::core::cuda {
namespace {

Source source_for(const Node& node) { return Source{"cuda/ops/indexing.cuh"}.define("INDEX", node.input(1)->dtype()); }

// An op's meaning: the dense tensor seen as `sizes`, with the strides along those of the indexed tensor and of the
// indices, and the indexed tensor's axes [axis, axis + depth), which the indices choose along.
struct Pairing {
  Shape sizes, strides, index_strides;
  int axis, depth;
};

int axis_of(const Call& call) { return normalize_axis(call.attrs().integer("axis"), call.in(0).rank()); }

int batch_dims_of(const Call& call) {
  return call.attrs().find("batch_dims") ? static_cast<int>(call.attrs().integer("batch_dims")) : 0;
}

// The indices hold `count` choices for each batch, and each choice takes all axes after the indexed ones.
Pairing pair_blocks(const Call& call, int axis, int depth, int64_t count) {
  const Shape& x = call.in(0).shape;
  const int batch_dims = batch_dims_of(call);
  return {.sizes = {x.count(0, batch_dims), x.count(batch_dims, axis), count, x.count(axis + depth, x.rank())},
          .strides = {x.count(batch_dims, x.rank()), x.count(axis, x.rank()), 0, 1},
          .index_strides = {count * depth, 0, depth, 0},
          .axis = axis,
          .depth = depth};
}

Pairing pair_slices(const Call& call) {
  const Shape& indices = call.in(1).shape;
  return pair_blocks(call, axis_of(call), 1, indices.count(batch_dims_of(call), indices.rank()));
}

Pairing pair_coordinates(const Call& call) {
  const Shape& indices = call.in(1).shape;
  const int axis = batch_dims_of(call);
  return pair_blocks(call, axis, static_cast<int>(indices.back()), indices.count(axis, indices.rank() - 1));
}

Pairing pair_elements(const Call& call) {
  const Shape& indices = call.in(1).shape;
  Pairing pairing{indices, call.in(0).shape.strides(), indices.strides(), axis_of(call), 1};
  pairing.strides[pairing.axis] = 0;
  return pairing;
}

template <Pairing (*kPair)(const Call&)>
class IndexKernel : public Kernel {
 public:
  IndexKernel(const Node& node, Target& target) : scatters_(node.input(2) != nullptr) {
    Source source = source_for(node);
    combines_ = scatters_ && node.attrs.text("reduction") != "none";
    if (combines_) {
      std::string function = node.attrs.text("reduction");
      function[0] = static_cast<char>(std::toupper(function[0]));
      source.define("T", node.output()->dtype()).define("COMBINE", "math::" + function);
    }
    function_ = &target.function(source, scatters_ ? "scatter" : "gather");
  }

  void run(Call& call) const override {
    CudaStream& stream = CudaStream::of(call);
    const View &x = call.in(0), &y = call.out();
    if (scatters_ && y.data != x.data) stream.copy(y.data, x.data, x.bytes(), Stream::Copy::within);
    const Pairing pairing = kPair(call);
    const int bytes = size_of(x.dtype);
    IndexArgs args{.tensors = {strided(scatters_ ? y : x, pairing.strides), strided(call.in(1), pairing.index_strides)},
                   .dense = (scatters_ ? call.in(2) : y).as<char>(),
                   .depth = pairing.depth,
                   .element_bytes = bytes,
                   .from_end = counts_from_end(call.attrs()),
                   .fault = stream.fault(call.node())};
    args.walk = make_walk(pairing.sizes, args.tensors);
    const bool packs = !combines_ && inner_stride(args.walk, args.tensors[1]) == 0;
    int width = packs ? pack_width(args.walk, args.tensors[0], kPackBytes / bytes) : 1;
    for (int k = 0; k < pairing.depth; ++k) {
      args.sizes[k] = static_cast<int32_t>(x.shape[pairing.axis + k]);
      args.strides[k] = static_cast<int32_t>(x.shape.count(pairing.axis + k + 1, x.rank()));
      width = common_power(args.strides[k], width);
    }
    pack_walk(args.walk, args.tensors, width);
    args.unit_bytes = width * bytes;
    stream.launch(*function_, thread_each(args.walk.count), args);
  }

 private:
  bool scatters_, combines_;
  const Function* function_;
};

class ReverseKernel : public Kernel {
 public:
  ReverseKernel(const Node& node, Target& target) : function_(target.function(source_for(node), "reverse_sequence")) {}

  void run(Call& call) const override {
    CudaStream& stream = CudaStream::of(call);
    const View& x = call.in(0);
    const int time_axis = normalize_axis(call.attrs().integer("time_axis"), x.rank());
    const int bytes = size_of(x.dtype);
    ReverseArgs args{.tensors = {strided(x, x.shape.strides()), strided(call.in(1), {})},
                     .to = call.out().as<char>(),
                     .steps = static_cast<int32_t>(x.shape[time_axis]),
                     .element_bytes = bytes,
                     .fault = stream.fault(call.node())};
    auto& [from, lengths, step] = args.tensors;
    args.step_stride = from.strides[time_axis];
    lengths.strides[normalize_axis(call.attrs().integer("batch_axis"), x.rank())] = 1;
    step.strides[time_axis] = 1;
    args.walk = make_walk(x.shape, args.tensors);
    const bool packs = inner_stride(args.walk, lengths) == 0 && inner_stride(args.walk, step) == 0;
    const int width = packs ? pack_width(args.walk, from, kPackBytes / bytes) : 1;
    pack_walk(args.walk, args.tensors, width);
    args.unit_bytes = width * bytes;
    stream.launch(function_, thread_each(args.walk.count), args);
  }

 private:
  const Function& function_;
};

const KernelRegistration kKernels[] = {
    {"Gather", make_kernel<IndexKernel<pair_slices>>},
    {"GatherElements", make_kernel<IndexKernel<pair_elements>>},
    {"GatherND", make_kernel<IndexKernel<pair_coordinates>>},
    {"ScatterElements", make_kernel<IndexKernel<pair_elements>>},
    {"ScatterND", make_kernel<IndexKernel<pair_coordinates>>},
    {"ReverseSequence", make_kernel<ReverseKernel>},
};

}  // namespace
}  // namespace treadle::core::cuda
