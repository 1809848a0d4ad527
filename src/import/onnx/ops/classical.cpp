// What scikit-learn's pipelines put before and after a network: scalers, encoders, linear models and labels.

#include <cmath>

#include "base/log.h"
#include "import/grouping.h"
#include "import/onnx/ops/shared.h"

namespace treadle::core::onnx {
namespace {

Value* features(Builder& b, const SourceNode& n) { return cast(b, n.in(0), DType::f32); }

Tensor floats_tensor(const Floats& values) { return Tensor::from_doubles(DType::f32, {std::ssize(values)}, values); }
Tensor ints_tensor(const Ints& values) { return Tensor::from_ints(DType::i64, {std::ssize(values)}, values); }
Value* floats_of(Builder& b, const SourceNode& n, std::string_view name) {
  return b.constant(floats_tensor(n.reals(name)));
}

Values scaler(Builder& b, SourceNode& n) {
  Value* y = features(b, n);
  if (n.has("offset")) y = sub(b, y, floats_of(b, n, "offset"));
  return {n.has("scale") ? mul(b, y, floats_of(b, n, "scale")) : y};
}

// A row whose norm is 0 stays as it is.
Values normalizer(Builder& b, SourceNode& n) {
  enum Norm : uint8_t { kMax, kL1, kL2 };
  const int kind = n.choice("norm", {"MAX", "L1", "L2"});
  Value* x = features(b, n);
  Value* terms = kind == kMax ? x : kind == kL1 ? b.op(op::Abs, {x}) : mul(b, x, x);
  Value* norm = reduce(b, kind == kMax ? op::ReduceMax : op::ReduceSum, terms, {-1}, true);
  if (kind == kL2) norm = b.op(op::Sqrt, {norm});
  return {div(b, x, where(b, equals(b, norm, scalar_like(b, x, 0)), scalar_like(b, x, 1), norm))};
}

Values binarizer(Builder& b, SourceNode& n) {
  Value* x = widened(b, n.in(0));
  return {cast(b, less(b, scalar_like(b, x, n.real("threshold", 0)), x), n.in(0)->dtype())};
}

Values imputer(Builder& b, SourceNode& n) {
  Value* x = n.in(0);
  const double missing = n.real("replaced_value_float", 0);
  Value* missing_integer = b.integer(n.wide_integer("replaced_value_int64", 0));
  if (!is_float(x->dtype())) {
    Value* imputed = cast(b, b.ints(n.ints("imputed_value_int64s")), x->dtype());
    return {where(b, equals(b, x, cast(b, missing_integer, x->dtype())), imputed, x)};
  }
  Value* is_missing = std::isnan(missing) ? b.op(op::IsNaN, {x}) : equals(b, x, scalar_like(b, x, missing));
  return {where(b, is_missing, cast(b, floats_of(b, n, "imputed_value_floats"), x->dtype()), x)};
}

Values one_hot_encoder(Builder& b, SourceNode& n) {
  require(n.has("cats_int64s"), "string tensors are not supported");
  const Tensor categories = ints_tensor(n.ints("cats_int64s"));
  Value* depth = b.integer(categories.count());
  Value* places = look_up(b, categories, iota(b, depth), cast(b, n.in(0), DType::i64), depth);
  if (!n.flag("zeros", true)) places = checked_ids(b, places, categories.count());
  return {one_hot(b, places, depth, b.scalar(DType::f32, 1), b.scalar(DType::f32, 0), -1)};
}

// The keys or the values.
Tensor encoder_side(SourceNode& n, const std::string& side) {
  if (n.has(side + "_int64s")) return ints_tensor(n.ints(side + "_int64s"));
  if (n.has(side + "_floats")) return floats_tensor(n.reals(side + "_floats"));
  require(n.has(side + "_tensor"), "string tensors are not supported");
  return n.tensor(side + "_tensor");
}

Values label_encoder(Builder& b, SourceNode& n) {
  const Tensor keys = encoder_side(n, "keys"), values = encoder_side(n, "values");
  require(keys.rank() == 1 && keys.shape == values.shape, "the keys are {}, but the values {}", keys, values);
  Value* fallback = n.has("default_tensor")  ? as_scalar(b, b.constant(n.tensor("default_tensor")))
                    : is_float(values.dtype) ? b.scalar(DType::f32, n.real("default_float", -0.0))
                                             : b.integer(n.wide_integer("default_int64", -1));
  n.set_output_type(element_type(values.dtype));
  return {look_up(b, keys, b.constant(values), cast(b, n.in(0), keys.dtype), cast(b, fallback, values.dtype))};
}

Value* as_rows(Builder& b, Value* x) { return x->rank() == 1 ? unsqueeze(b, x, {0}) : x; }

Values array_feature_extractor(Builder& b, SourceNode& n) {
  return {gather(b, as_rows(b, n.in(0)), reshape(b, n.in(1), Ints{-1}), -1)};
}

// Each input is cut, or filled with zeros, to its stated width.
Values feature_vectorizer(Builder& b, SourceNode& n) {
  const Ints widths = n.ints("inputdimensions");
  require(std::ssize(widths) == n.input_count(), "it has {} inputs, but {} widths", n.input_count(), widths.size());
  Values columns;
  for (int i = 0; i < n.input_count(); ++i) {
    Value* x = slice(b, flatten(b, as_rows(b, cast(b, n.in(i), DType::f32)), 1), 1, 0, widths[i]);
    Value* missing = sub(b, b.integer(widths[i]), axis_size(b, x, 1));
    columns.push_back(b.op(op::Pad, {x, int_vector(b, {b.ints({0, 0, 0}), missing})}));
  }
  return {concat(b, columns, 1)};
}

Value* linear_scores(Builder& b, const SourceNode& n, int64_t count) {
  Value* weights = transpose(b, reshape(b, floats_of(b, n, "coefficients"), Ints{count, -1}), {1, 0});
  Value* scores = b.op(op::MatMul, {as_rows(b, features(b, n)), weights});
  return n.reals("intercepts").empty() ? scores : add(b, scores, floats_of(b, n, "intercepts"));
}

Value* post_transform(Builder& b, const SourceNode& n, Value* scores) {
  enum Transform : uint8_t { kNone, kLogistic, kSoftmax };
  const int transform = n.choice("post_transform", {"NONE", "LOGISTIC", "SOFTMAX"});
  return transform == kNone ? scores : transform == kLogistic ? b.op(op::Sigmoid, {scores}) : softmax(b, scores, 1);
}

Values linear_regressor(Builder& b, SourceNode& n) {
  return {post_transform(b, n, linear_scores(b, n, n.integer("targets", 1)))};
}

Values linear_classifier(Builder& b, SourceNode& n) {
  const Ints labels = n.ints("classlabels_ints");
  const int64_t count = labels.empty() ? std::ssize(n.texts("classlabels_strings")) : std::ssize(labels);
  require(count > 1 && count == std::ssize(n.reals("intercepts")),
          "it must have a score for each of two or more labels");
  Value* scores = linear_scores(b, n, count);
  Value* best = b.op(op::ArgMax, {scores}, {{"axis", 1}});
  if (labels.empty()) notice("a classifier's labels are strings, so it gives their positions instead");
  return {labels.empty() ? best : gather(b, b.ints(labels), best, 0), post_transform(b, n, scores)};
}

constexpr std::string_view kNumbers = "Numbers, not strings", kTransforms = "No SOFTMAX_ZERO or PROBIT";

constexpr OpEntry kEntries[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", array_feature_extractor, kNumbers},
    {"ai.onnx.ml.Binarizer", binarizer},
    {"ai.onnx.ml.FeatureVectorizer", feature_vectorizer},
    {"ai.onnx.ml.Imputer", imputer},
    {"ai.onnx.ml.LabelEncoder", label_encoder, kNumbers},
    {"ai.onnx.ml.LinearClassifier", linear_classifier,
     "No SOFTMAX_ZERO or PROBIT. Gives the positions of labels that are strings"},
    {"ai.onnx.ml.LinearRegressor", linear_regressor, kTransforms},
    {"ai.onnx.ml.Normalizer", normalizer},
    {"ai.onnx.ml.OneHotEncoder", one_hot_encoder, kNumbers},
    {"ai.onnx.ml.Scaler", scaler},
    {"ai.onnx.ml.ZipMap", [](Builder&, SourceNode& n) { return Values{n.in(0)}; },
     "Gives the probabilities as a tensor, with a column for each label"},
};
const OpFamily kFamily("scikit-learn", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
