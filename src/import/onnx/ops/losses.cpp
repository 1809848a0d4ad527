#include "import/onnx/ops/shared.h"

namespace treadle::core::onnx {
namespace {

// Of log-probabilities [N, classes, ...], against the node's labels and class weights.
Value* negative_log_likelihood(Builder& b, const SourceNode& n, Value* scores) {
  Value *labels = cast(b, n.in(1), DType::i64), *zero = scalar_like(b, scores, 0);
  Value* ignored = equals(b, labels, b.integer(n.wide_integer("ignore_index", kOpenEnd)));
  labels = where(b, ignored, b.integer(0), labels);
  Value* weights = where(b, ignored, zero, n.optional(2) ? gather(b, n.in(2), labels, 0) : scalar_like(b, scores, 1));
  Value* picked = squeeze(b, b.op("GatherElements", {scores, unsqueeze(b, labels, {1})}, {{"axis", 1}}), {1});
  Value* losses = where(b, ignored, zero, mul(b, b.op("Neg", {picked}), weights));
  enum Reduction : uint8_t { kMean, kSum, kNone };
  const int reduction = n.choice("reduction", {"mean", "sum", "none"});
  if (reduction == kNone) return losses;
  Value* total = b.op("ReduceSum", {losses});
  return reduction == kSum ? total : div(b, total, b.op("ReduceSum", {weights}));
}

Values cross_entropy(Builder& b, SourceNode& n) {
  Value* scores = b.op("LogSoftmax", {n.in(0)}, {{"axis", 1}});
  return {negative_log_likelihood(b, n, scores), scores};
}

constexpr OpEntry kEntries[] = {
    {"NegativeLogLikelihoodLoss",
     [](Builder& b, SourceNode& n) { return Values{negative_log_likelihood(b, n, n.in(0))}; }},
    {"SoftmaxCrossEntropyLoss", cross_entropy},
};
const OpFamily kFamily("Losses", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
