// NonMaxSuppression, CombinedNMS and SoftSuppression.

#include "cuda/ops/suppression.cuh"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "cuda/ops/walk.h"
#include "cuda/registry.h"
#include "ops/combined_nms.h"

namespace treadle::core::cuda {
namespace {

const Function& suppression_function(Target& target, const char* name) {
  return target.function(Source{"cuda/ops/suppression.cuh"}, name);
}

// The scratch memory of suppress_lanes.
class LaneMemory {
 public:
  LaneMemory(int64_t lanes, int64_t count, int64_t limit)
      : lanes_(lanes),
        count_(count),
        limit_(std::clamp<int64_t>(limit, 0, count)),
        key_room_(static_cast<int64_t>(std::bit_ceil<uint64_t>(count))) {}

  size_t bytes() const {
    return lanes_ * (limit_ * (sizeof(BoxEdges) + sizeof(KeptBox)) + key_room_ * sizeof(uint64_t) + sizeof(uint32_t));
  }

  // With the operands and the sizes filled in too.
  SuppressionArgs arguments(const Call& call, int64_t classes) const {
    checked_count(call.in(0).shape);
    checked_count(call.in(1).shape);
    SuppressionArgs args{.boxes = call.in(0).as<const BoxEdges>(),
                         .scores = call.in(1).as<const float>(),
                         .classes = static_cast<uint32_t>(classes),
                         .count = static_cast<uint32_t>(count_),
                         .limit = static_cast<uint32_t>(limit_),
                         .suppressors = static_cast<BoxEdges*>(call.scratch()),
                         .key_room = static_cast<uint32_t>(key_room_)};
    args.keys = reinterpret_cast<uint64_t*>(args.suppressors + lanes_ * limit_);
    args.kept = reinterpret_cast<KeptBox*>(args.keys + lanes_ * key_room_);
    args.kept_counts = reinterpret_cast<uint32_t*>(args.kept + lanes_ * limit_);
    return args;
  }

 private:
  int64_t lanes_, count_, limit_, key_room_;
};

// Its limits and thresholds are read on the host.
class LimitedKernel : public Kernel {
 public:
  Use use(int input) const override { return input < 2 ? Use::data : Use::host_data; }
};

class SuppressionKernel : public LimitedKernel {
 public:
  SuppressionKernel(const Node& /*node*/, Target& target)
      : suppress_(suppression_function(target, "suppress_lanes")), list_(suppression_function(target, "list_kept")) {}

  size_t bind(Call& call) const override {
    const Shape& shape = call.in(1).shape;
    const Value* limit = call.node().input(2);
    return LaneMemory(shape[0] * shape[1], shape[2],
                      limit && limit->constant() ? limit->constant()->get_int(0) : shape[2])
        .bytes();
  }

  void run(Call& call) const override {
    CudaStream& stream = CudaStream::of(call);
    const Shape& shape = call.in(1).shape;
    const int64_t lanes = shape[2] == 0 ? 0 : shape[0] * shape[1];
    SuppressionArgs args =
        LaneMemory(lanes, shape[2], call.has(2) ? call.in(2).get_int(0) : 0).arguments(call, shape[1]);
    args.box_strides = {args.count, 0, 1};
    args.score_strides = {args.classes * args.count, args.count, 1};
    args.iou = call.has(3) ? static_cast<float>(call.in(3).get(0)) : 0;
    args.threshold = call.has(4) ? static_cast<float>(call.in(4).get(0)) : -HUGE_VALF;
    args.is_centred = call.attrs().flag("center_boxes");
    stream.launch(suppress_, {.grid = {lanes}, .threads = kSuppressionThreads}, args);

    auto& counts = call.state<std::vector<uint32_t>>();
    counts.resize(lanes);
    if (lanes > 0) stream.copy(counts.data(), args.kept_counts, lanes * sizeof(uint32_t), Stream::Copy::to_host);
    const int64_t total = std::accumulate(counts.begin(), counts.end(), int64_t{0});
    const KeptRowsArgs rows{args, call.allocate(0, {total, 3}).as<int64_t>()};
    stream.launch(list_, {.grid = {total > 0 ? lanes : 0}, .threads = 32}, rows);
  }

 private:
  const Function &suppress_, &list_;
};

class CombinedKernel : public Kernel {
 public:
  CombinedKernel(const Node& node, Target& target)
      : nms_(CombinedNms::of(node.attrs)),
        suppress_(suppression_function(target, "suppress_lanes")),
        write_(suppression_function(target, "write_best")) {}

  size_t bind(Call& call) const override { return memory(call).bytes(); }

  void run(Call& call) const override {
    CudaStream& stream = CudaStream::of(call);
    const CombinedNmsSizes sizes(call.in(0).shape, call.in(1).shape);
    if (sizes.classes == 0) {
      for (int i = 0; i < call.output_count(); ++i) stream.zero(call.out(i).data, call.out(i).bytes());
      return;
    }
    SuppressionArgs args = memory(call).arguments(call, sizes.classes);
    const auto sets = static_cast<uint32_t>(sizes.sets);
    args.box_strides = {args.count * sets, sets == 1 ? 0U : 1U, sets};
    args.score_strides = {args.count * args.classes, 1, args.classes};
    args.iou = nms_.iou;
    args.threshold = nms_.threshold;
    args.clips_before = nms_.clip == CombinedNms::Clip::before;
    args.clips_after = nms_.clip == CombinedNms::Clip::after;
    const Launch shape{.grid = {sizes.images * sizes.classes}, .threads = kSuppressionThreads};
    stream.launch(suppress_, shape, args);
    stream.launch(write_, shape,
                  BestBoxesArgs{args, static_cast<uint32_t>(nms_.total), call.out(0).as<BoxEdges>(),
                                call.out(1).as<float>(), call.out(2).as<float>(), call.out(3).as<int32_t>()});
  }

 private:
  LaneMemory memory(const Call& call) const {
    const Shape& shape = call.in(1).shape;
    // Boxes that may yet be dropped must leave room for those after them.
    return {shape[0] * shape[2], shape[1],
            nms_.clip == CombinedNms::Clip::after ? nms_.per_class : std::min(nms_.per_class, nms_.total)};
  }

  CombinedNms nms_;
  const Function &suppress_, &write_;
};

class SoftKernel : public LimitedKernel {
 public:
  SoftKernel(const Node& /*node*/, Target& target) : suppress_(suppression_function(target, "suppress_softly")) {}

  size_t bind(Call& call) const override {
    return call.in(1).count() * (sizeof(double) + sizeof(int32_t) + sizeof(float)) + sizeof(uint32_t);
  }

  void run(Call& call) const override {
    CudaStream& stream = CudaStream::of(call);
    checked_count(call.in(0).shape);
    const uint32_t count = checked_count(call.in(1).shape);
    SoftSuppressionArgs args{.boxes = call.in(0).as<const float>(),
                             .scores = call.in(1).as<const float>(),
                             .count = count,
                             .limit = static_cast<uint32_t>(std::clamp<int64_t>(call.in(2).get_int(0), 0, count)),
                             .overlap = call.in(3).get(0),
                             .threshold = call.in(4).get(0),
                             .sigma = call.in(5).get(0),
                             .is_matrix = call.attrs().flag("overlaps"),
                             .current = static_cast<double*>(call.scratch())};
    args.kept = reinterpret_cast<int32_t*>(args.current + count);
    args.kept_scores = reinterpret_cast<float*>(args.kept + count);
    args.kept_count = reinterpret_cast<uint32_t*>(args.kept_scores + count);
    stream.launch(suppress_, {.grid = {1}, .threads = kSuppressionThreads}, args);
    uint32_t kept = 0;
    stream.copy(&kept, args.kept_count, sizeof kept, Stream::Copy::to_host);
    const void* results[] = {args.kept, args.kept_scores};
    for (const int output : {0, 1}) {
      const View& to = call.allocate(output, {kept});
      if (kept > 0) stream.copy(to.data, results[output], to.bytes(), Stream::Copy::within);
    }
  }

 private:
  const Function& suppress_;
};

template <class K>
std::unique_ptr<Kernel> make_float_kernel(const Node& node, Target& target) {
  const bool is_float32 = node.input(0)->dtype() == DType::f32 && node.input(1)->dtype() == DType::f32;
  return is_float32 ? make_kernel<K>(node, target) : nullptr;
}

const KernelRegistration kKernels[] = {{op::NonMaxSuppression.name, make_float_kernel<SuppressionKernel>},
                                       {op::CombinedNMS.name, make_kernel<CombinedKernel>},
                                       {"SoftSuppression", make_float_kernel<SoftKernel>}};

}  // namespace
}  // namespace treadle::core::cuda
