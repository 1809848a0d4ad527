#include <deque>

#include "c/boundary.h"
#include "treadle/image.h"

using namespace treadle;
using namespace treadle::c;

struct treadle_pipeline : Handle<Kind::pipeline> {
  explicit treadle_pipeline(const std::vector<Engine>& stages) : pipeline(stages) {}

  // Views of `findings`, which must be among those that it holds.
  const treadle_finding* show(const Findings& findings) {
    static_assert(sizeof(Corners) == 8 * sizeof(float) && sizeof(Keypoint) == 3 * sizeof(float));
    std::vector<treadle_finding>& views = lists.emplace_back();
    for (const Finding& finding : findings) {
      views.push_back({.text = finding.text.c_str(),
                       .class_id = finding.class_id,
                       .score = finding.score,
                       .corners = finding.box ? &finding.box->front().x : nullptr,
                       .parts = show(finding.parts),
                       .part_count = finding.parts.size(),
                       .keypoints = finding.keypoints.empty() ? nullptr : &finding.keypoints[0].x,
                       .keypoint_count = finding.keypoints.size(),
                       .mask = show(finding.mask),
                       .values = show(finding.values)});
    }
    return views.data();
  }

  const treadle_tensor* show(const std::optional<Tensor>& tensor) {
    return tensor ? &tensors.emplace_back(to_view(*tensor)) : nullptr;
  }

  Pipeline pipeline;
  Findings found;
  std::deque<std::vector<treadle_finding>> lists;
  std::deque<treadle_tensor> tensors;
};

namespace {

template <class Image>
treadle_error* run_on(treadle_pipeline* pipeline, const treadle_finding** findings, size_t* count, const Image& image) {
  return guarded([&] {
    result(findings, "findings");
    result(count, "count");
    treadle_pipeline& own = handle(pipeline, "pipeline");
    own.found = own.pipeline.run(image());
    own.lists.clear();
    own.tensors.clear();
    *findings = own.show(own.found);
    *count = own.found.size();
  });
}

}  // namespace

treadle_error* treadle_pipeline_create(treadle_engine* const* stages, size_t stage_count, treadle_pipeline** pipeline) {
  return guarded([&] {
    result(pipeline, "pipeline");
    std::vector<Engine> engines;
    for (const treadle_engine* stage : given(stages, stage_count, "stages"))
      engines.push_back(engine_of(stage, "stages"));
    if (engines.empty()) refuse("stages", "is empty");
    *pipeline = new treadle_pipeline(engines);
  });
}

treadle_error* treadle_pipeline_run(treadle_pipeline* pipeline, const treadle_tensor* image,
                                    const treadle_finding** findings, size_t* count) {
  return run_on(pipeline, findings, count, [&] { return to_tensor(*given(image, "image"), "image"); });
}

treadle_error* treadle_pipeline_run_encoded(treadle_pipeline* pipeline, const void* bytes, size_t size,
                                            const treadle_finding** findings, size_t* count) {
  return run_on(pipeline, findings, count,
                [&] { return decode_image({given(static_cast<const char*>(bytes), "bytes"), size}); });
}

void treadle_pipeline_free(treadle_pipeline* pipeline) { release(pipeline); }
