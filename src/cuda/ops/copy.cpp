// Transpose, Slice, Expand, Tile, BitCast, Concat and Pad.

#include "cuda/ops/copy.cuh"

#include <algorithm>

#include "cuda/ops/walk.h"
#include "cuda/registry.h"
#include "ops/pad.h"
#include "ops/slice.h"

namespace treadle::core::cuda {
namespace {

const Function& copy_function(Target& target, const char* name) { return target.function({"cuda/ops/copy.cuh"}, name); }

// The output, seen as `sizes`, and where it lies in the input.
struct Read {
  Shape sizes;
  StridedRead source;
};

Read transposed(const Call& call) {
  const Ints& perm = call.attrs().ints("perm");
  const Shape strides = call.in(0).shape.strides();
  const int rank = strides.rank();
  Read read{call.out().shape};
  for (int axis = 0; axis < rank; ++axis) {
    read.source.strides.push_back(strides[perm.empty() ? rank - 1 - axis : normalize_axis(perm[axis], rank)]);
  }
  return read;
}

Read sliced(const Call& call) { return {call.out().shape, slice_read(call)}; }

Read expanded(const Call& call) { return {call.out().shape, {call.in(0).shape.broadcast_strides(call.out().rank())}}; }

Read tiled(const Call& call) {
  const Shape& shape = call.in(0).shape;
  Read read;
  const auto add_axis = [&](int64_t size, int64_t stride) {
    if (size == 1) return;
    read.sizes.push_back(size);
    read.source.strides.push_back(stride);
  };
  for (int axis = 0; axis < shape.rank(); ++axis) {
    add_axis(call.out().shape[axis] / shape[axis], 0);
    add_axis(shape[axis], shape.count(axis + 1, shape.rank()));
  }
  return read;
}

// The axis that is dense in the source, if the last is not and both are long enough to fill much of a tile; else -1.
int axis_to_tile(const Walk& walk, const Strided& from) {
  const auto is_long = [&](int axis) { return walk.sizes[axis].value >= kTile / 2; };
  if (inner_stride(walk, from) <= 1 || !is_long(walk.rank - 1)) return -1;
  for (int axis = 0; axis < walk.rank; ++axis) {
    if (from.strides[axis] == 1 && is_long(axis)) return axis;
  }
  return -1;
}

template <Read (*kRead)(const Call&)>
class CopyKernel : public Kernel {
 public:
  CopyKernel(const Node& /*node*/, Target& target)
      : copy_(copy_function(target, "copy_strided")), transpose_(copy_function(target, "transpose_tiles")) {}

  void run(Call& call) const override {
    const Read read = kRead(call);
    const int bytes = size_of(call.out().dtype);
    CopyArgs args{.from = strided(call.in(0), read.source.strides, read.source.offset),
                  .to = call.out().as<char>(),
                  .element_bytes = bytes};
    args.walk = make_walk(read.sizes, args.from);
    if (const int axis = axis_to_tile(args.walk, args.from); axis >= 0) return transpose(call, args, axis);
    const int width = pack_width(args.walk, args.from, kPackBytes / bytes);
    pack_walk(args.walk, {&args.from, 1}, width);
    args.unit_bytes = width * bytes;
    CudaStream::of(call).launch(copy_, thread_each(args.walk.count), args);
  }

 private:
  void transpose(Call& call, const CopyArgs& copy, int column_axis) const {
    Shape sizes;
    for (int axis = 0; axis < copy.walk.rank; ++axis) sizes.push_back(copy.walk.sizes[axis].value);
    const int row_axis = sizes.rank() - 1;
    TransposeArgs args{.tensors = {copy.from, strided(call.out(), sizes.strides())},
                       .row_tiles = Divisor(divide_up(sizes[row_axis], kTile)),
                       .column_tiles = Divisor(divide_up(sizes[column_axis], kTile)),
                       .rows = copy.walk.sizes[row_axis].value,
                       .columns = copy.walk.sizes[column_axis].value,
                       .element_bytes = copy.element_bytes};
    args.from_pitch = args.tensors[0].strides[row_axis];
    args.to_pitch = args.tensors[1].strides[column_axis];
    sizes[row_axis] = sizes[column_axis] = 1;
    args.matrices = make_walk(sizes, args.tensors);
    const Launch shape{.grid = {sizes.count() * args.row_tiles.value * args.column_tiles.value},
                       .threads = kWalkThreads,
                       .shared_bytes = kTile * (kTile + 1) * args.element_bytes};
    CudaStream::of(call).launch(transpose_, shape, args);
  }

  const Function &copy_, &transpose_;
};

class ConcatKernel : public Kernel {
 public:
  ConcatKernel(const Node& node, Target& target)
      : function_(copy_function(target, "concat")), axis_(node.attrs.integer("axis")) {}

  void run(Call& call) const override {
    const View& y = call.out();
    checked_count(y.shape);
    const int axis = normalize_axis(axis_, y.rank());
    const auto row_bytes = [&](const View& view) { return view.shape.count(axis, y.rank()) * size_of(y.dtype); };
    int unit = kPackBytes;
    for (int i = 0; i < call.input_count(); ++i) unit = common_power(row_bytes(call.in(i)), unit);

    ConcatArgs args{.pitch = static_cast<uint32_t>(row_bytes(y) / unit), .to = y.as<char>(), .unit_bytes = unit};
    for (int first = 0; first < call.input_count(); first += kPartsAtOnce) {
      const int parts = std::min(kPartsAtOnce, call.input_count() - first);
      for (int i = 0; i < parts; ++i) {
        args.parts[i] = call.in(first + i).as<char>();
        args.begins[i + 1] = args.begins[i] + static_cast<uint32_t>(row_bytes(call.in(first + i)) / unit);
      }
      const int64_t width = args.begins[parts];
      args.width = Divisor(width);
      args.count = static_cast<uint32_t>(y.shape.count(0, axis) * width);
      CudaStream::of(call).launch(function_, thread_each(args.count), args);
      args.to += width * unit;
    }
  }

 private:
  const Function& function_;
  int64_t axis_;
};

class PadKernel : public Kernel {
 public:
  PadKernel(const Node& node, Target& target) : function_(copy_function(target, "pad")), mode_(pad_mode(node.attrs)) {}

  void run(Call& call) const override {
    const View &x = call.in(0), &pads = call.in(1), &y = call.out();
    checked_count(x.shape);
    // The axes after the last padded one are moved as one.
    int rank = x.rank();
    while (rank > 0 && pads.get_int(rank - 1) == 0 && pads.get_int(x.rank() + rank - 1) == 0) --rank;
    const int bytes = size_of(y.dtype);
    const int64_t block = x.shape.count(rank, x.rank());
    const int width = common_power(block, kPackBytes / bytes);
    PadArgs args{.rank = rank,
                 .count = checked_count(y.shape) / width,
                 .from = x.as<char>(),
                 .value = call.has(2) ? call.in(2).as<char>() : nullptr,
                 .to = y.as<char>(),
                 .fills = mode_ == PadMode::constant,
                 .element_bytes = bytes,
                 .unit_bytes = width * bytes};
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t before = pads.get_int(axis), after = pads.get_int(x.rank() + axis);
      const int64_t cropped = std::max<int64_t>(-before, 0), stride = x.shape.count(axis + 1, x.rank());
      const int64_t kept = std::max<int64_t>(x.shape[axis] - cropped + std::min<int64_t>(after, 0), 0);
      args.from += cropped * stride * bytes;
      args.axes[axis] = make_axis(y.shape[axis], before + cropped, kept, stride / width);
    }
    if (rank < x.rank()) args.axes[args.rank++] = make_axis(block / width, 0, block / width, 1);
    CudaStream::of(call).launch(function_, thread_each(args.count), args);
  }

 private:
  PadAxis make_axis(int64_t size, int64_t before, int64_t kept, int64_t stride) const {
    PadAxis axis{Divisor(size), static_cast<int32_t>(before), static_cast<int32_t>(kept), static_cast<int32_t>(stride)};
    if (mode_ == PadMode::wrap) axis.period = kept;
    if (mode_ == PadMode::reflect) axis.period = 2 * kept - 2;
    if (mode_ == PadMode::symmetric) axis.period = 2 * kept;
    axis.mirror = axis.period - (mode_ == PadMode::symmetric ? 1 : 0);
    return axis;
  }

  const Function& function_;
  PadMode mode_;
};

// A bool must be 0 or 1, so that case is no copy.
std::unique_ptr<Kernel> make_bit_cast(const Node& node, Target& target) {
  return node.output()->dtype() == DType::boolean ? find_factory("Cast")(node, target)
                                                  : make_kernel<CopyKernel<expanded>>(node, target);
}

const KernelRegistration kKernels[] = {
    {"Transpose", make_kernel<CopyKernel<transposed>>},
    {"Slice", make_kernel<CopyKernel<sliced>>},
    {"Expand", make_kernel<CopyKernel<expanded>>},
    {"Tile", make_kernel<CopyKernel<tiled>>},
    {"BitCast", make_bit_cast},
    {"Concat", make_kernel<ConcatKernel>},
    {"Pad", make_kernel<PadKernel>},
};

}  // namespace
}  // namespace treadle::core::cuda
