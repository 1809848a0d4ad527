#include "import/onnx/ops/shared.h"

namespace treadle::core::onnx {
namespace {

struct Moments {
  Value *mean, *variance;
};

// With the reduced axes kept.
Moments moments(Builder& b, Value* x, Value* axes) {
  x = widened(b, x);
  const auto mean_of = [&](Value* value) { return b.op("ReduceMean", {value, axes}, {{"keep_dims", true}}); };
  Value* mean = mean_of(x);
  Value* deviation = sub(b, x, mean);
  return {mean, mean_of(mul(b, deviation, deviation))};
}

double epsilon(const SourceNode& n) { return n.real("epsilon", 1e-5F); }

Values batch_norm_in_training(Builder& b, SourceNode& n) {
  Value* x = n.in(0);
  const Moments batch = moments(b, x, int_vector(b, {b.integer(0), slice(b, iota(b, rank_of(b, x)), 0, 2, kOpenEnd)}));
  Value *mean = reshape(b, batch.mean, Ints{-1}), *variance = reshape(b, batch.variance, Ints{-1});
  const double momentum = n.real("momentum", 0.9F);
  const auto blend = [&](Value* old, Value* fresh) {
    return add(b, mul(b, old, momentum), mul(b, cast(b, fresh, old->dtype()), 1 - momentum));
  };
  return {batch_norm(b, x, 1, {n.in(1), n.in(2), mean, variance, epsilon(n)}), blend(n.in(3), mean),
          blend(n.in(4), variance)};
}

Values batch_normalization(Builder& b, SourceNode& n) {
  if (n.flag("training_mode")) return batch_norm_in_training(b, n);
  Value* x = n.in(0);
  const NormStatistics statistics{n.in(1), n.in(2), n.in(3), n.in(4), epsilon(n)};
  // With spatial=0 the statistics have all the axes but the first, and broadcast as they are.
  if (n.in(3)->type.has_rank() && n.in(3)->rank() > 1) return {batch_norm(b, x, -1, statistics)};
  return {batch_norm(b, x, x->type.has_rank() && x->rank() == 1 ? 0 : 1, statistics)};
}

Values instance_normalization(Builder& b, SourceNode& n) {
  return {group_norm(b, n.in(0), axis_size(b, n.in(0), 1), n.in(1), n.in(2), epsilon(n))};
}

Values group_normalization(Builder& b, SourceNode& n) {
  Value *x = n.in(0), *channels = axis_size(b, x, 1);
  // Opset 18 has a scale and a bias for each group, and later ones for each channel.
  const auto per_channel = [&](Value* vector) {
    return gather(b, vector, div(b, iota(b, channels), div(b, channels, axis_size(b, vector, 0))), 0);
  };
  return {group_norm(b, x, b.integer(n.integer("num_groups")), per_channel(n.in(1)), per_channel(n.in(2)), epsilon(n))};
}

Values layer_normalization(Builder& b, SourceNode& n) {
  Value* x = n.in(0);
  const int64_t axis = n.integer("axis", -1);
  Value* y = layer_norm(b, x, n.in(1), n.optional(2), {{"axis", axis}, {"epsilon", epsilon(n)}});
  if (!n.wants(1) && !n.wants(2)) return {y};
  const Moments row = moments(b, x, slice(b, iota(b, rank_of(b, x)), 0, axis, kOpenEnd));
  const DType stash = element_type(n.integer("stash_type", 1)).dtype;
  return {y, cast(b, row.mean, stash), cast(b, b.op("Rsqrt", {add(b, row.variance, epsilon(n))}), stash)};
}

Values rms_normalization(Builder& b, SourceNode& n) {
  const Attrs attrs{{"axis", n.integer("axis", -1)}, {"epsilon", epsilon(n)}, {"rms", true}};
  return {cast(b, layer_norm(b, n.in(0), n.in(1), nullptr, attrs), n.in(1)->dtype())};
}

Values mean_variance_normalization(Builder& b, SourceNode& n) {
  const Moments all = moments(b, n.in(0), b.ints(n.has("axes") ? n.ints("axes") : Ints{0, 2, 3}));
  return {cast(b, div(b, sub(b, widened(b, n.in(0)), all.mean), add(b, b.op("Sqrt", {all.variance}), 1e-9)),
               n.in(0)->dtype())};
}

Values lp_normalization(Builder& b, SourceNode& n) {
  Value* x = widened(b, n.in(0));
  const int64_t p = n.integer("p", 2);
  require(p == 1 || p == 2, "p is {}, but must be 1 or 2", p);
  Value* norm = reduce(b, "ReduceSum", p == 1 ? b.op("Abs", {x}) : mul(b, x, x), {n.integer("axis", -1)}, true);
  if (p == 2) norm = b.op("Sqrt", {norm});
  return {cast(b, div(b, x, where(b, equals(b, norm, scalar_like(b, x, 0)), scalar_like(b, x, 1), norm)),
               n.in(0)->dtype())};
}

Values local_response(Builder& b, SourceNode& n) {
  return {b.op("LRN", {n.in(0)},
               {{"size", n.integer("size")},
                {"alpha", n.real("alpha", 1e-4F)},
                {"beta", n.real("beta", 0.75)},
                {"bias", n.real("bias", 1)}})};
}

Value* log_softmax(Builder& b, Value* x, int64_t axis) { return b.op("LogSoftmax", {x}, {{"axis", axis}}); }

Value* hardmax(Builder& b, Value* x, int64_t axis) {
  return one_hot(b, b.op("ArgMax", {x}, {{"axis", axis}}), axis_size(b, x, axis), scalar_like(b, x, 1),
                 scalar_like(b, x, 0), axis);
}

template <Value* (*kFunction)(Builder&, Value*, int64_t)>
Values like_softmax(Builder& b, SourceNode& n) {
  return {along_softmax_axis(b, n, n.in(0), n.opset(), kFunction)};
}

constexpr OpEntry kEntries[] = {
    {"BatchNormalization", batch_normalization, "The training outputs only from opset 14"},
    {"GroupNormalization", group_normalization},
    {"Hardmax", like_softmax<hardmax>},
    {"InstanceNormalization", instance_normalization},
    {"LRN", local_response},
    {"LayerNormalization", layer_normalization},
    {"LogSoftmax", like_softmax<log_softmax>},
    {"LpNormalization", lp_normalization},
    {"MeanVarianceNormalization", mean_variance_normalization},
    {"RMSNormalization", rms_normalization},
    {"SimplifiedLayerNormalization", rms_normalization,
     "ONNX Runtime's name for RMSNormalization; only its first output"},
    {"Softmax", like_softmax<softmax>},
};
const OpFamily kFamily("Normalisation", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
