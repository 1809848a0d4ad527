// GatherElements, whose indices are as many as its results and so are read where they lie.
#include <atomic>
#include <numeric>
#include <utility>

#include "cpu/kernel.h"
#include "ops/indexing.h"

namespace treadle::core::cpu {
namespace {

template <class Index, class Element>
class GatherElementsKernel final : public CpuKernel {
 public:
  GatherElementsKernel(const Node& node, Resources& resources)
      : CpuKernel(resources), axis_(node.attrs.integer("axis")), counts_from_end_(counts_from_end(node.attrs)) {}

  void run(Call& call) const override {
    const View &x = call.in(0), &indices = call.in(1);
    const int axis = normalize_axis(axis_, x.rank()), last = x.rank() - 1;
    const int64_t size = x.shape[axis], length = indices.shape[last];
    Shape strides = x.shape.strides();
    const int64_t stride = std::exchange(strides[axis], 0);
    const Element* data = x.as<Element>();
    const Index* given = indices.as<Index>();
    Element* y = call.out().as<Element>();
    const Shape rows(std::span(indices.shape).first(last));
    const Axis along{size, stride, counts_from_end_ ? size : 0};
    std::atomic<bool> is_any_bad = false;
    pool_.split(indices.count(), 3 * indices.count(), [&](Range all, int) {
      Shape place = index_in(rows, all.begin / length);
      for_row_pieces(all, length, [&](int64_t row, Range part) {
        const Element* from = data + std::inner_product(place.begin(), place.end(), strides.begin(), int64_t{0});
        if (!gather_row(from, strides[last], along, given + row * length, y + row * length, part))
          is_any_bad.store(true, std::memory_order_relaxed);
        advance(place, rows);
      });
    });
    // Throws at the first.
    for (int64_t i = 0; is_any_bad && i < indices.count(); ++i) checked_index(call.attrs(), indices, i, size);
  }

 private:
  struct Axis {
    int64_t size, stride, wrap;  // the last is added to a negative index
  };

  // False at an index that is out of range.
  static bool gather_row(const Element* from, int64_t step, Axis axis, const Index* given, Element* to, Range part) {
    for (int64_t i = part.begin; i < part.end; ++i) {
      const int64_t index = given[i] < 0 ? given[i] + axis.wrap : given[i];
      if (index < 0 || index >= axis.size) return false;
      to[i] = from[i * step + index * axis.stride];
    }
    return true;
  }

  int64_t axis_;
  bool counts_from_end_;
};

template <class Index>
std::unique_ptr<Kernel> make_for(const Node& node, Resources& resources) {
  switch (size_of(node.output()->dtype())) {
    case 1: return make_kernel<GatherElementsKernel<Index, uint8_t>>(node, resources);
    case 2: return make_kernel<GatherElementsKernel<Index, uint16_t>>(node, resources);
    case 4: return make_kernel<GatherElementsKernel<Index, uint32_t>>(node, resources);
    default: return make_kernel<GatherElementsKernel<Index, uint64_t>>(node, resources);
  }
}

std::unique_ptr<Kernel> make(const Node& node, Resources& resources) {
  const DType index = node.input(1)->dtype();
  if (index == DType::i32) return make_for<int32_t>(node, resources);
  return index == DType::i64 ? make_for<int64_t>(node, resources) : nullptr;
}

const KernelRegistration kKernels{{"GatherElements", make}};

}  // namespace
}  // namespace treadle::core::cpu
