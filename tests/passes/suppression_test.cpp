#include "ops/compose.h"
#include "ops/control_flow.h"
#include "passes/optimized.h"
#include "support/suppression_cases.h"

namespace treadle::core::test {
namespace {

constexpr int64_t kBoxes = 200, kClasses = 3, kTotal = 20;

// How the Object Detection API's loop is written, or a near miss.
struct Spelling {
  bool clips_first = false;
  double window = 1;
  double last_iou = 0.5;
  bool is_window_given = false;  // by an input, so that it may differ from image to image
};

struct Objects {
  Value *boxes, *scores, *classes;

  Objects at(Builder& b, Value* indices) const {
    return {gather(b, boxes, indices, 0), gather(b, scores, indices, 0), gather(b, classes, indices, 0)};
  }
  Objects where(Builder& b, Value* mask) const { return at(b, squeeze(b, b.op("NonZero", {mask}), {0})); }
  Objects clipped(Builder& b, Value* window) const {
    Value* inside = clamp(b, boxes, scalar_like(b, boxes, 0), window);
    const auto side = [&](int axis) { return sub(b, element(b, inside, 1, axis + 2), element(b, inside, 1, axis)); };
    return Objects{inside, scores, classes}.where(b,
                                                  b.op(op::Less, {scalar_like(b, boxes, 0), mul(b, side(0), side(1))}));
  }
};

Values select_in_image(Builder& b, const Values& image, const Spelling& spelling) {
  Value* threshold = b.scalar(DType::f32, 0.25);
  Values boxes, scores, classes;
  for (int64_t label = 0; label < kClasses; ++label) {
    Value* column = element(b, image[1], 1, label);
    Objects own{squeeze(b, image[0], {1}), column, fill_like(b, column, static_cast<double>(label))};
    if (spelling.clips_first) own = own.where(b, b.op(op::Less, {threshold, column})).clipped(b, image[2]);
    Value* rows = b.op(op::NonMaxSuppression, {unsqueeze(b, own.boxes, {0}), unsqueeze(b, own.scores, {0, 1}),
                                               b.op(op::Min, {b.integer(10), axis_size(b, own.boxes, 0)}),
                                               b.scalar(DType::f32, label == kClasses - 1 ? spelling.last_iou : 0.5),
                                               spelling.clips_first ? nullptr : threshold});
    own = own.at(b, element(b, rows, 1, 2));
    boxes.push_back(own.boxes);
    scores.push_back(own.scores);
    classes.push_back(own.classes);
  }
  Objects all{concat(b, boxes, 0), concat(b, scores, 0), concat(b, classes, 0)};
  if (!spelling.clips_first) all = all.clipped(b, image[2]);
  Value* count = b.op(op::Min, {b.integer(kTotal), axis_size(b, all.scores, 0)});
  all = all.at(b, b.node(op::TopK, {all.scores, count}, {{"axis", 0}, {"largest", true}}).output(1));
  const auto padded = [&](Value* x) {
    Values pads(2 * static_cast<size_t>(x->rank()), b.integer(0));
    pads[x->rank()] = sub(b, b.integer(kTotal), count);
    return b.op(op::Pad, {x, int_vector(b, pads)});
  };
  return {cast(b, count, DType::i32), padded(all.classes), padded(all.boxes), padded(all.scores)};
}

Model detector_tail(const Spelling& spelling) {
  const Dim images = Dim::symbol("N");
  const std::vector<Type> inputs{
      {DType::f32, {images, kBoxes, 1, 4}}, {DType::f32, {images, kBoxes, kClasses}}, {DType::f32, {images}}};
  return make_model(inputs, [&](Builder& b, const Values& x) {
    Value* windows = spelling.is_window_given ? x[2] : div(b, fill_like(b, x[2], 300 * spelling.window), 300);
    const auto body = [&](Builder& inner, const LoopArguments& arguments) {
      return LoopResults{.stacked = select_in_image(inner, arguments.sliced, spelling)};
    };
    return build_loop(b, {.sliced = {{x[0]}, {x[1]}, {windows}}}, body).outputs();
  });
}

bool is_combined(const Spelling& spelling) {
  const Optimized model(detector_tail(spelling));
  const std::vector inputs{grid_boxes({2, kBoxes, 1, 4}, 1), grid_scores({2, kBoxes, kClasses}, 2),
                           floats({2}, {1, 0.5})};
  EXPECT_TRUE(are_close(run(model.after, inputs), run(model.before, inputs), 0));
  EXPECT_NE(model.count("CombinedNMS"), model.count("Loop"));
  return model.count("CombinedNMS") == 1;
}

TEST(SuppressionLoops, BecomeOneOp) {
  EXPECT_TRUE(is_combined({}));
  EXPECT_TRUE(is_combined({.clips_first = true}));
}

TEST(SuppressionLoops, NearMissesStayLoops) {
  EXPECT_FALSE(is_combined({.window = 0.99}));
  EXPECT_FALSE(is_combined({.window = 600}));
  EXPECT_FALSE(is_combined({.last_iou = 0.51}));
  EXPECT_FALSE(is_combined({.is_window_given = true}));
}

}  // namespace
}  // namespace treadle::core::test
