#pragma once

#include <initializer_list>
#include <memory>
#include <string_view>

#include "cpu/routines.h"
#include "cpu/thread_pool.h"
#include "cpu/weight_store.h"
#include "runtime/backend.h"

// What the kernels of the CPU back end share.
namespace treadle::core::cpu {

struct Resources {
  const Routines& routines;
  ThreadPool pool;
  WeightStore weights;
};

// Null if the node is of a form that the kernel does not run.
using KernelMaker = std::unique_ptr<Kernel> (*)(const Node&, Resources&);

// A family's file holds one static instance, which makes its kernels known by their op's name.
struct KernelRegistration {
  KernelRegistration(std::initializer_list<std::pair<const std::string_view, KernelMaker>> makers);
};

class CpuKernel : public Kernel {
 protected:
  explicit CpuKernel(Resources& resources) : routines_(resources.routines), pool_(resources.pool) {}

  // Roughly the cycles that one plain pass over these floats takes.
  int64_t pass_cycles(int64_t floats) const { return floats * 2 / routines_.lanes; }

  const Routines& routines_;
  ThreadPool& pool_;
};

template <class K>
std::unique_ptr<Kernel> make_kernel(const Node& node, Resources& resources) {
  return std::make_unique<K>(node, resources);
}

template <class K>
std::unique_ptr<Kernel> make_float_kernel(const Node& node, Resources& resources) {
  return node.input(0)->dtype() == DType::f32 ? make_kernel<K>(node, resources) : nullptr;
}

// Null if the input is absent.
inline const float* floats_of(const Call& call, int input) {
  return call.has(input) ? call.in(input).as<const float>() : nullptr;
}

// A call's scratch memory: a part that all workers share, then a part for each.
class Scratch {
 public:
  // Returns the bytes to ask for.
  size_t plan(int64_t shared_floats, int64_t worker_floats, int64_t workers) {
    shared_ = round_up(shared_floats, kLine);
    each_ = round_up(worker_floats, kLine);
    return (shared_ + each_ * workers) * sizeof(float);
  }
  static float* shared(const Call& call) { return static_cast<float*>(call.scratch()); }
  float* of(const Call& call, int worker) const { return shared(call) + shared_ + each_ * worker; }

 private:
  int64_t shared_ = 0, each_ = 0;
};

// A tensor seen as [outer, size, inner] around one axis.
struct AxisView {
  int64_t outer = 1, size = 1, inner = 1;

  static AxisView of(const Shape& shape, int64_t any_axis) {
    const int axis = normalize_axis(any_axis, shape.rank());
    return {shape.count(0, axis), shape[axis], shape.count(axis + 1, shape.rank())};
  }
  int64_t count() const { return outer * size * inner; }
};

// The coordinates of an element, from its row-major position.
inline Shape index_in(const Shape& shape, int64_t position) {
  Shape index = shape;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    index[axis] = position == 0 ? 0 : position % shape[axis];
    if (position != 0) position /= shape[axis];
  }
  return index;
}

// body(row, columns) for each row of `width` that the flat range touches.
template <class Body>
void for_row_pieces(Range flat, int64_t width, const Body& body) {
  for (int64_t row = flat.begin == 0 ? 0 : flat.begin / width; row * width < flat.end; ++row) {
    body(row, Range{std::max<int64_t>(flat.begin - row * width, 0), std::min(flat.end - row * width, width)});
  }
}

}  // namespace treadle::core::cpu
