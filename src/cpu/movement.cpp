// The ops that move elements of any dtype in a regular pattern.
#include <cstring>

#include "cpu/strided_copy.h"
#include "ops/pad.h"
#include "ops/slice.h"

namespace treadle::core::cpu {
namespace {

// Plans the copy of a box of `shape` elements.
void plan_box(StridedCopy& copy, const Routines& routines, DType dtype, const Shape& shape, const StridedRead& from,
              const StridedRead& to) {
  copy.begin(dtype, from.offset, to.offset);
  for (int axis = 0; axis < shape.rank(); ++axis) copy.add_axis(shape[axis], from.strides[axis], to.strides[axis]);
  copy.end(routines);
}

StridedRead transpose_read(const Operands& call) {
  const Shape strides = call.in(0).shape.strides();
  const Ints& perm = call.attrs().ints("perm");
  StridedRead read;
  for (int axis = 0, rank = strides.rank(); axis < rank; ++axis) {
    read.strides.push_back(strides[perm.empty() ? rank - 1 - axis : normalize_axis(perm[axis], rank)]);
  }
  return read;
}

StridedRead expand_read(const Operands& call) { return {call.in(0).shape.broadcast_strides(call.out().rank())}; }

// An op that is one strided copy of its first input.
class CopyKernel : public CpuKernel {
 public:
  CopyKernel(const Node&, Resources& resources) : CpuKernel(resources) {}
  void run(Call& call) const override {
    call.state<StridedCopy>().run(routines_, pool_, call.in(0).data, call.out().data);
  }
};

template <StridedRead (*kRead)(const Operands&)>
class ReadKernel final : public CopyKernel {
 public:
  using CopyKernel::CopyKernel;
  size_t bind(Call& call) const override {
    const View& y = call.out();
    plan_box(call.state<StridedCopy>(), routines_, y.dtype, y.shape, kRead(call), {y.shape.strides()});
    return 0;
  }
};

class TileKernel final : public CopyKernel {
 public:
  using CopyKernel::CopyKernel;
  size_t bind(Call& call) const override {
    const Shape &x = call.in(0).shape, from = x.strides(), to = call.out().shape.strides();
    StridedCopy& copy = call.state<StridedCopy>();
    copy.begin(call.out().dtype);
    for (int axis = 0; axis < x.rank(); ++axis) {
      copy.add_axis(call.in(1).get_int(axis), 0, x[axis] * to[axis]);
      copy.add_axis(x[axis], from[axis], to[axis]);
    }
    copy.end(routines_);
    return 0;
  }
};

class ConcatKernel final : public CpuKernel {
 public:
  ConcatKernel(const Node& node, Resources& resources) : CpuKernel(resources), axis_(node.attrs.integer("axis")) {}

  size_t bind(Call& call) const override {
    auto& copies = call.state<std::vector<StridedCopy>>();
    copies.resize(call.input_count());
    const AxisView y = AxisView::of(call.out().shape, axis_);
    int64_t column = 0;
    for (int input = 0; input < call.input_count(); ++input) {
      const int64_t length = AxisView::of(call.in(input).shape, axis_).size * y.inner;
      plan_box(copies[input], routines_, call.out().dtype, {y.outer, length}, {{length, 1}},
               {{y.size * y.inner, 1}, column});
      column += length;
    }
    return 0;
  }

  void run(Call& call) const override {
    const auto& copies = call.state<std::vector<StridedCopy>>();
    for (int i = 0; i < call.input_count(); ++i) copies[i].run(routines_, pool_, call.in(i).data, call.out().data);
  }

 private:
  int64_t axis_;
};

// Copies what is kept of the input, and then fills the margins of each axis, the innermost first.
class PadKernel final : public CpuKernel {
 public:
  PadKernel(const Node& node, Resources& resources) : CpuKernel(resources), mode_(pad_mode(node.attrs)) {}

  size_t bind(Call& call) const override {
    const Shape &x = call.in(0).shape, &y = call.out().shape;
    State& state = call.state<State>();
    state.before = state.kept = y;
    StridedRead from{x.strides()}, to{y.strides()};
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t pad = call.in(1).get_int(axis), cropped = std::max<int64_t>(-pad, 0);
      state.before[axis] = std::clamp<int64_t>(pad, 0, y[axis]);
      state.kept[axis] = std::clamp<int64_t>(x[axis] - cropped, 0, y[axis] - state.before[axis]);
      from.offset += cropped * from.strides[axis];
      to.offset += state.before[axis] * to.strides[axis];
    }
    plan_box(state.copy, routines_, call.out().dtype, state.kept, from, to);
    return 0;
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    state.copy.run(routines_, pool_, call.in(0).data, call.out().data);
    for (int axis = call.out().rank() - 1; axis >= 0; --axis) {
      const AxisView y = AxisView::of(call.out().shape, axis);
      const Range kept{state.before[axis], state.before[axis] + state.kept[axis]};
      fill(call, y, kept, {0, kept.begin});
      fill(call, y, kept, {kept.end, y.size});
    }
  }

 private:
  struct State {
    Shape before, kept;
    StridedCopy copy;
  };

  void fill(const Call& call, AxisView y, Range kept, Range margin) const {
    const int bytes = size_of(call.out().dtype);
    const auto at = [&](int64_t index) { return call.out().as<char>() + index * y.inner * bytes; };
    const Block strides{y.size * y.inner, 1};
    if (mode_ == PadMode::constant) {
      static constexpr uint64_t kZero = 0;
      if (margin.size() == 0) return;
      return copy_block(routines_, bytes, call.has(2) ? call.in(2).data : &kZero, {0, 0}, at(margin.begin), strides,
                        {y.outer, margin.size() * y.inner});
    }
    for (int64_t index = margin.begin; index < margin.end; ++index) {
      const int64_t source = kept.begin + padded_index(mode_, index - kept.begin, kept.size());
      copy_block(routines_, bytes, at(source), strides, at(index), strides, {y.outer, y.inner});
    }
  }

  PadMode mode_;
};

const KernelRegistration kKernels{
    {"Transpose", make_kernel<ReadKernel<transpose_read>>},
    {"Slice", make_kernel<ReadKernel<slice_read>>},
    {"Expand", make_kernel<ReadKernel<expand_read>>},
    {"Tile", make_kernel<TileKernel>},
    {"Concat", make_kernel<ConcatKernel>},
    {"Pad", make_kernel<PadKernel>},
};

}  // namespace
}  // namespace treadle::core::cpu
