// A loop over a batch that suppresses each class and keeps the best of all, as the Object Detection API writes it,
// becomes one CombinedNMS. Its releases spell that in hundreds of nodes and in several ways. So only the limits and the
// thresholds are read from the body, and the op must then give exactly what the body gives on hard examples.
#include "passes/detection/suppression_loops.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "ops/combined_nms.h"
#include "passes/detection/evaluate.h"
#include "passes/detection/uniform_rows.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// Checking larger ones would take seconds.
constexpr int64_t kMostScores = 1 << 23;
constexpr size_t kMostThresholds = 4;

// The loop's body as a function of one image's boxes and scores.
struct ImageStep {
  static std::optional<ImageStep> of(const Node& loop);

  std::optional<Tensors> run(const Tensor& image_boxes, const Tensor& image_scores) const {
    Tensors all = arguments;
    all[boxes_param] = image_boxes.reshaped(*body->param(boxes_param)->type.fixed_shape());
    all[scores_param] = image_scores.reshaped(*body->param(scores_param)->type.fixed_shape());
    return evaluate(*body, all);
  }

  const Graph* body;
  Value *boxes, *scores;  // [N, B, 1 or C, 4] and [N, B, C]
  size_t boxes_param, scores_param;
  Tensors arguments;
};

std::optional<ImageStep> ImageStep::of(const Node& loop) {
  const LoopPorts ports = LoopPorts::of(loop);
  if (ports.sliced.empty() || !is_tensor_with_rank(ports.sliced[0].value) || loop.region().param(0)->is_used())
    return std::nullopt;
  const Dim images = ports.sliced[0].value->dims()[0];
  if (!maps_rows(loop, images)) return std::nullopt;
  ImageStep step{.body = &loop.region(), .arguments = Tensors(loop.region().param_count())};
  for (size_t i = 0; i < ports.sliced.size(); ++i) {
    Value* value = ports.sliced[i].value;
    const size_t param = ports.sliced_param(i);
    const std::optional<Shape> shape = step.body->param(param)->type.fixed_shape();
    if (!shape) return std::nullopt;
    if (const std::optional<Tensor> row = uniform_row(value, images)) {
      step.arguments[param] = row->reshaped(*shape);
    } else if (value->dtype() == DType::f32 && shape->rank() == 3 && shape->back() == 4 && !step.boxes) {
      step.boxes = value;
      step.boxes_param = param;
    } else if (value->dtype() == DType::f32 && shape->rank() == 2 && shape->count() <= kMostScores && !step.scores) {
      step.scores = value;
      step.scores_param = param;
    } else {
      return std::nullopt;
    }
  }
  for (size_t i = 0; i < ports.invariant.size(); ++i) {
    if (!ports.invariant[i]->constant()) return std::nullopt;
    step.arguments[ports.invariant_param(i)] = *ports.invariant[i]->constant();
  }
  if (!step.boxes || !step.scores) return std::nullopt;
  const Dims &boxes = step.boxes->dims(), &scores = step.scores->dims();
  return boxes[1] == scores[1] && (boxes[2] == 1 || boxes[2] == scores[2]) ? std::optional(step) : std::nullopt;
}

// What the body may compute, if all its suppressions are alike.
std::vector<CombinedNms> hypotheses(const ImageStep& step) {
  std::set<std::pair<int64_t, double>> limits;
  std::set<double> thresholds, compared;
  int64_t classes = 0, total = 0;
  for (const Node* node : step.body->nodes()) {
    if (node->is(op::Less) && node->input(0)->dtype() == DType::f32 && scalar_of(node->input(0)))
      compared.insert(*scalar_of(node->input(0)));
    if (!node->is(op::NonMaxSuppression)) continue;
    const std::optional<Dim> limit = node->input(2) ? contents_of(node->input(2)) : std::nullopt;
    const std::optional<double> iou = node->input(3) ? scalar_of(node->input(3)) : std::nullopt;
    if (!limit || !iou) return {};
    limits.emplace(std::clamp<int64_t>(limit->upper_bound(), 0, kMaxDimension), *iou);
    thresholds.insert(node->input(4) ? scalar_of(node->input(4)).value_or(-HUGE_VAL) : -HUGE_VAL);
    ++classes;
  }
  for (const Value* result : step.body->results())
    if (const auto shape = result->type.fixed_shape(); shape && shape->rank() > 0) total = (*shape)[0];
  if (limits.size() != 1 || thresholds.size() != 1 || step.scores->dims()[2] != classes || total == 0) return {};
  // Early releases drop the low scores themselves.
  if (*thresholds.begin() == -HUGE_VAL && compared.size() <= kMostThresholds) thresholds.merge(compared);
  std::vector<CombinedNms> all;
  for (const double threshold : thresholds)
    for (const auto clip : {CombinedNms::Clip::after, CombinedNms::Clip::before, CombinedNms::Clip::never})
      all.push_back({limits.begin()->first, total, static_cast<float>(limits.begin()->second),
                     static_cast<float>(threshold), clip});
  return all;
}

// Boxes that crowd each other, stick out, lie far outside, or are empty or flipped; and scores that tie, also with the
// threshold. About `passing` of the scores are not below it.
Tensors hard_example(const ImageStep& step, float threshold, int64_t passing) {
  std::mt19937 random(static_cast<uint32_t>(passing));
  const auto uniform = [&] { return static_cast<float>(random() >> 8) * 0x1p-24F; };
  const int64_t count = step.scores->dims()[1].value(), classes = step.scores->dims()[2].value(),
                sets = step.boxes->dims()[2].value();
  const Tensor boxes(DType::f32, {1, count, sets, 4}), scores(DType::f32, {1, count, classes});
  for (int64_t i = 0; i < count * sets; ++i) {
    float* box = boxes.as<float>() + 4 * i;
    for (const int axis : {0, 1}) {
      box[axis] = random() % 3 == 0 ? 0.9F : 1.4F * uniform() - 0.3F;
      box[axis + 2] = box[axis] + (random() % 16 == 0 ? 0 : 0.4F * uniform());
      if (random() % 16 == 0) std::swap(box[axis], box[axis + 2]);
      if (random() % 16 == 0) box[axis + 2] *= 1e5F;
    }
  }
  const float level = std::isfinite(threshold) ? threshold : -1;
  for (float& score : std::span(scores.as<float>(), scores.count())) {
    const std::array above{level, std::nextafter(level, HUGE_VALF), level + 0.5F, level + uniform(), level + uniform()};
    score = static_cast<int64_t>(random() % scores.count()) < passing ? above[random() % above.size()]
                                                                      : level - 2 * uniform();
  }
  return {boxes, scores};
}

// For each of the loop's outputs, the op's that equals it on every example.
std::optional<std::vector<int>> matching_outputs(const ImageStep& step, const Node& combined) {
  const CombinedNms nms = CombinedNms::of(combined.attrs);
  const int64_t all = step.scores->dims()[1].value() * step.scores->dims()[2].value();
  std::vector<std::set<int>> matches(step.body->results().size() - 1, {0, 1, 2, 3});
  for (const int64_t passing :
       {std::min(nms.total, all) / 2, std::min(nms.total * 3 / 2, all) + 1, all / 2 + 2, all + 3, int64_t{0}}) {
    const Tensors example = hard_example(step, nms.threshold, passing);
    const std::optional<Tensors> expected = step.run(example[0], example[1]), found = evaluate(combined, example);
    if (!expected || !found) return std::nullopt;
    for (size_t i = 0; i < matches.size(); ++i) {
      const Tensor& row = (*expected)[1 + i];
      std::erase_if(matches[i], [&](int k) {
        const Tensor& own = (*found)[k];
        return own.dtype != row.dtype || own.rank() != row.rank() + 1 || own.doubles() != row.doubles();
      });
      if (matches[i].empty()) return std::nullopt;
    }
  }
  if (std::ranges::any_of(matches, [](const std::set<int>& own) { return own.size() > 1; })) return std::nullopt;
  std::vector<int> outputs;
  for (const std::set<int>& own : matches) outputs.push_back(*own.begin());
  return outputs;
}

bool combine_suppression(Site& site) {
  if (!site.node.is(op::Loop) || std::ranges::none_of(site.node.region().nodes(),
                                                      [](const Node* node) { return node->is(op::NonMaxSuppression); }))
    return false;
  const std::optional<ImageStep> step = ImageStep::of(site.node);
  if (!step || step->scores->dims()[1] == 0) return false;
  for (const CombinedNms& nms : hypotheses(*step)) {
    const Node& combined = site.b.node(op::CombinedNMS, {step->boxes, step->scores}, nms.attrs());
    const std::optional<std::vector<int>> outputs = matching_outputs(*step, combined);
    if (!outputs) continue;
    site.walk.remarks.push_back(
        fmt::format("{}: became CombinedNMS over {} classes", site.node.label(), step->scores->dims()[2]));
    Values replacements;
    for (const int output : *outputs) replacements.push_back(combined.output(output));
    return site.replace(replacements);
  }
  return false;
}

}  // namespace

Rewrites suppression_rewrites() { return {{"combine_suppression", combine_suppression}}; }

}  // namespace treadle::core::passes
