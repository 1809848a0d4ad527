// NonMaxSuppression and CombinedNMS. Each class of each image is a task.
#include <algorithm>
#include <cmath>

#include "cpu/kernel.h"
#include "cpu/suppressor.h"
#include "ops/combined_nms.h"

namespace treadle::core::cpu {
namespace {

using Box = Suppressor::Box;

constexpr int64_t kCyclesPerScore = 4;

Box ordered(const Box& box) {
  return {std::min(box[0], box[2]), std::min(box[1], box[3]), std::max(box[0], box[2]), std::max(box[1], box[3])};
}

Box box_at(const float* numbers) { return {numbers[0], numbers[1], numbers[2], numbers[3]}; }

// It keeps its memory from call to call.
struct Selections {
  std::vector<Suppressor> by_worker;
  std::vector<std::vector<int32_t>> kept;  // by image and class

  // add(suppressor, lane) offers the boxes of one class of one image.
  template <class Add>
  void select(ThreadPool& pool, int64_t lanes, int64_t boxes, float iou, int64_t limit, const Add& add) {
    by_worker.resize(pool.threads());
    kept.resize(std::max<size_t>(kept.size(), lanes));
    std::atomic<bool> is_out_of_memory = false;
    pool.split(lanes, lanes * boxes * kCyclesPerScore, [&](Range range, int worker) {
      try {
        for (int64_t lane = range.begin; lane < range.end; ++lane) {
          add(by_worker[worker], lane);
          const std::span<const int32_t> best = by_worker[worker].select(iou, limit);
          kept[lane].assign(best.begin(), best.end());
        }
      } catch (const std::bad_alloc&) {
        by_worker[worker] = {};
        is_out_of_memory = true;
      }
    });
    if (is_out_of_memory) throw std::bad_alloc();
  }
};

class SuppressionKernel final : public CpuKernel {
 public:
  SuppressionKernel(const Node& node, Resources& resources)
      : CpuKernel(resources), is_centred_(node.attrs.flag("center_boxes")) {}

  void run(Call& call) const override {
    const Shape& shape = call.in(1).shape;
    const int64_t classes = shape[1], count = shape[2], lanes = count == 0 ? 0 : shape[0] * classes;
    const double threshold = call.has(4) ? call.in(4).get(0) : -HUGE_VAL;
    Selections& selections = call.state<Selections>();
    selections.select(pool_, lanes, count, call.has(3) ? static_cast<float>(call.in(3).get(0)) : 0,
                      call.has(2) ? call.in(2).get_int(0) : 0, [&](Suppressor& suppressor, int64_t lane) {
                        const float *boxes = floats_of(call, 0) + lane / classes * count * 4,
                                    *scores = floats_of(call, 1) + lane * count;
                        for (int32_t i = 0; i < count; ++i)
                          if (scores[i] > threshold)
                            suppressor.add(corners(box_at(boxes + 4 * int64_t{i})), scores[i], i);
                      });
    int64_t total = 0;
    for (int64_t lane = 0; lane < lanes; ++lane) total += std::ssize(selections.kept[lane]);
    auto* rows = call.allocate(0, {total, 3}).as<int64_t>();
    for (int64_t lane = 0; lane < lanes; ++lane)
      for (const int64_t box : selections.kept[lane])
        rows = std::ranges::copy(std::array{lane / classes, lane % classes, box}, rows).out;
  }

 private:
  Box corners(const Box& box) const {
    if (!is_centred_) return ordered(box);
    return {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
  }

  bool is_centred_;
};

class CombinedKernel final : public CpuKernel {
 public:
  CombinedKernel(const Node& node, Resources& resources) : CpuKernel(resources), nms_(CombinedNms::of(node.attrs)) {}

  void run(Call& call) const override {
    const CombinedNmsSizes sizes(call.in(0).shape, call.in(1).shape);
    const float *boxes = floats_of(call, 0), *scores = floats_of(call, 1);
    State& state = call.state<State>();
    // Boxes that may yet be dropped must leave room for those after them.
    const int64_t limit = nms_.clip == Clip::after ? nms_.per_class : std::min(nms_.per_class, nms_.total);
    state.selections.select(pool_, sizes.images * sizes.classes, sizes.boxes, nms_.iou, limit,
                            [&](Suppressor& suppressor, int64_t lane) {
                              const int64_t image = lane / sizes.classes, label = lane % sizes.classes;
                              for (int32_t i = 0; i < sizes.boxes; ++i) {
                                const float score = scores[sizes.score_at(image, i, label)];
                                if (!(score > nms_.threshold)) continue;
                                const Box box = box_at(boxes + sizes.box_at(image, i, label));
                                if (nms_.clip != Clip::before)
                                  suppressor.add(ordered(box), score, i);
                                else if (has_area(clipped(box)))
                                  suppressor.add(ordered(clipped(box)), score, i);
                              }
                            });
    for (int64_t image = 0; image < sizes.images; ++image) write_best(call, sizes, image, state);
  }

 private:
  using Clip = CombinedNms::Clip;

  struct Found {
    float score;
    int32_t label, index;
    Box box;

    bool operator<(const Found& other) const {
      return std::tie(other.score, label, index) < std::tie(score, other.label, other.index);
    }
  };
  struct State {
    Selections selections;
    std::vector<Found> found;
  };

  static bool has_area(const Box& box) { return (box[2] - box[0]) * (box[3] - box[1]) > 0; }

  Box clipped(Box box) const {
    for (float& edge : box) edge = nms_.clip == Clip::never ? edge : std::clamp(edge, 0.F, 1.F);
    return box;
  }

  void write_best(const Call& call, const CombinedNmsSizes& sizes, int64_t image, State& state) const {
    std::vector<Found>& found = state.found;
    found.clear();
    for (int32_t label = 0; label < sizes.classes; ++label) {
      for (const int32_t i : state.selections.kept[image * sizes.classes + label]) {
        const Box box = clipped(box_at(floats_of(call, 0) + sizes.box_at(image, i, label)));
        if (nms_.clip == Clip::never || has_area(box))
          found.push_back({floats_of(call, 1)[sizes.score_at(image, i, label)], label, i, box});
      }
    }
    const int64_t count = std::min(std::ssize(found), nms_.total);
    std::partial_sort(found.begin(), found.begin() + count, found.end());
    call.out(3).as<int32_t>()[image] = static_cast<int32_t>(count);
    for (int64_t i = 0, row = image * nms_.total; i < nms_.total; ++i, ++row) {
      const Found own = i < count ? found[i] : Found{};
      std::ranges::copy(own.box, call.out(0).as<float>() + 4 * row);
      call.out(1).as<float>()[row] = own.score;
      call.out(2).as<float>()[row] = static_cast<float>(own.label);
    }
  }

  CombinedNms nms_;
};

std::unique_ptr<Kernel> make_suppression(const Node& node, Resources& resources) {
  return node.input(1)->dtype() == DType::f32 ? make_float_kernel<SuppressionKernel>(node, resources) : nullptr;
}

const KernelRegistration kKernels{{op::NonMaxSuppression.name, make_suppression},
                                  {op::CombinedNMS.name, make_kernel<CombinedKernel>}};

}  // namespace
}  // namespace treadle::core::cpu
