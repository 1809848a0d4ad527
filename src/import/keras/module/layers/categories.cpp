// The layers that turn numbers into ids, and ids into vectors.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "import/grouping.h"
#include "import/keras/module/call.h"
#include "import/tensorflow/single_op.h"

namespace treadle::core::keras {
namespace {

std::string mode_of(const Layer& layer) { return layer.config["output_mode"].text("int"); }

Value* integers_of(const Call& call) { return cast(call.b, call.input(), DType::i64); }
Value* is_equal(Builder& b, Value* ids, int64_t id) { return b.op(op::Equal, {ids, b.integer(id)}); }

// In the layer's output mode. An id outside [0, depth) counts for nothing.
Value* encode(const Call& call, Value* ids, int64_t depth, DType dtype) {
  Builder& b = call.b;
  const std::string mode = mode_of(call.layer);
  require(!call["sparse"].flag(), "its output is sparse; make the layer with sparse=False");
  if (mode == "int") return cast(b, ids, dtype);
  const auto spread = [&](Value* x) {
    return one_hot(b, x, b.integer(depth), b.scalar(dtype, 1), b.scalar(dtype, 0), -1);
  };
  if (mode == "one_hot") return spread(ids->rank() > 1 && ids->type.dim(-1) == 1 ? squeeze(b, ids, {-1}) : ids);
  const bool is_binary = mode == "multi_hot" || mode == "binary";
  require(is_binary || mode == "count" || mode == "tf_idf", "there is no output mode '{}'", mode);
  Value* weights = call.keyword("count_weights");
  weights = weights != nullptr ? cast(b, weights, dtype) : fill(b, shape_of(b, ids), dtype, 1);
  if (ids->rank() > 2)
    return reduce(b, is_binary ? op::ReduceMax : op::ReduceSum, mul(b, spread(ids), unsqueeze(b, weights, {-1})), {1},
                  false);
  ids = where(b, b.op(op::Less, {ids, b.integer(0)}), b.integer(depth), ids);
  return tensorflow::convert_op(b, "DenseBincount", {ids, b.integer(depth), weights},
                                {{"binary_output", is_binary}})[0];
}

Flows category_encoding(const Call& call) {
  const int64_t depth = call.layer.config.either("num_tokens", "max_tokens").integer();
  return {{encode(call, integers_of(call), depth, call.output_dtype())}};
}

// Keras 2 keeps what adapt() learnt as a weight: sorted values over their counts.
WeightCount summary_weights(const Layer& layer) {
  return {0, layer.version.major == 2 && !layer.config.either("bin_boundaries", "bins").is_list() ? 1 : 0};
}

// The inner quantiles, or the values themselves if there are fewer than bins.
Floats quantiles_of(const Tensor& summary, int64_t bins) {
  require(summary.shape.rank() == 2 && summary.shape[0] == 2 && summary.shape[1] > 0 && bins > 0,
          "the layer has not been adapted");
  const Floats both = summary.doubles();
  const std::span values = std::span(both).first(both.size() / 2);
  if (std::ssize(values) < bins) return {values.begin(), values.end() - 1};
  Floats totals(values.size()), quantiles;
  std::partial_sum(both.begin() + std::ssize(values), both.end(), totals.begin());
  for (int64_t bin = 1; bin < bins; ++bin) {
    const double wanted = totals.back() * static_cast<double>(bin) / static_cast<double>(bins);
    const size_t above = std::lower_bound(totals.begin(), totals.end() - 1, wanted) - totals.begin();
    quantiles.push_back(above == 0 ? values[0]
                                   : std::lerp(values[above - 1], values[above],
                                               (wanted - totals[above - 1]) / (totals[above] - totals[above - 1])));
  }
  return quantiles;
}

Flows discretization(const Call& call) {
  Builder& b = call.b;
  const Config given = call.layer.config.either("bin_boundaries", "bins");
  require(given.is_list() || !call.layer.weights.empty(),
          "the file has no bin boundaries; adapt the layer, and save the model as .keras");
  const Floats boundaries = given.is_list() ? given.tensor(DType::f64).doubles()
                                            : quantiles_of(call.layer.weights[0], call["num_bins"].integer());
  Value* bins = tensorflow::convert_op(b, "Bucketize", {call.input()}, {{"boundaries", boundaries}})[0];
  const bool is_int32 = call.version().major >= 3 && mode_of(call.layer) == "int";
  return {{encode(call, cast(b, bins, DType::i64), std::ssize(boundaries) + 1,
                  is_int32 ? DType::i32 : call.output_dtype())}};
}

// With the layer's salt, if it has one.
Value* hashed(const Call& call, Value* ids, int64_t buckets) {
  Ints key = call["salt"] ? call["salt"].wide_ints() : Ints();
  if (key.size() == 1) key.push_back(key[0]);
  return call.b.op("HashDecimal", {ids}, {{"buckets", buckets}, {"key", key}});
}

// With a mask value, bin 0 is that value's alone.
Flows hashing(const Call& call) {
  Builder& b = call.b;
  const int64_t bins = call["num_bins"].integer();
  const bool has_mask = call["mask_value"] && bins > 1;
  Value* ids = hashed(call, integers_of(call), has_mask ? bins - 1 : bins);
  if (has_mask)
    ids = where(b, is_equal(b, integers_of(call), call["mask_value"].wide_integer()), b.integer(0), add(b, ids, 1.0));
  return {{encode(call, ids, bins, call.output_dtype())}};
}

Flows hashed_crossing(const Call& call) {
  Values features;
  for (const Flow& input : call.inputs) features.push_back(cast(call.b, input.value, DType::i64));
  require(features.size() >= 2, "it takes at least two inputs");
  const int64_t bins = call["num_bins"].integer();
  Value* ids = call.b.op("HashCross", {stack(call.b, features, -1)}, {{"buckets", bins}});
  return {{encode(call, ids, bins, call.output_dtype())}};
}

// Ids run over the mask's, then those for unknown tokens, then the tokens'.
struct Vocabulary {
  explicit Vocabulary(const Call& call)
      : tokens(call["vocabulary"].is_list() ? call["vocabulary"].wide_ints() : call.layer.vocabulary),
        unknown_token(call["oov_token"].wide_integer()),
        unknown_count(call["num_oov_indices"].integer(1)),
        first_unknown(call["mask_token"] && mode_of(call.layer) == "int" ? 1 : 0) {
    require(!tokens.empty(),
            "the file does not hold its vocabulary; give the layer a list, or save the model as .keras");
    require(unknown_count >= 0, "num_oov_indices is negative");
    // The list may or may not start with the special tokens.
    const auto is_unknown = [&](int64_t token) { return token == unknown_token; };
    if (std::ssize(tokens) >= first_token() && (first_unknown == 0 || tokens[0] == call["mask_token"].wide_integer()) &&
        std::all_of(tokens.begin() + first_unknown, tokens.begin() + first_token(), is_unknown))
      tokens.erase(tokens.begin(), tokens.begin() + first_token());
  }

  int64_t first_token() const { return first_unknown + unknown_count; }
  int64_t size() const { return first_token() + std::ssize(tokens); }
  Value* token_ids(Builder& b) const {
    return b.op(op::Range, {b.integer(first_token()), b.integer(size()), b.integer(1)});
  }

  Ints tokens;
  int64_t unknown_token, unknown_count, first_unknown;
};

Value* tokens_of_ids(const Call& call, const Vocabulary& vocabulary) {
  Builder& b = call.b;
  Value *ids = integers_of(call), *count = b.integer(std::ssize(vocabulary.tokens));
  Value* places = clamp(b, sub(b, ids, b.integer(vocabulary.first_token())), b.integer(-1), count);
  Value* tokens = gather(b, concat(b, {b.ints(vocabulary.tokens), b.ints({vocabulary.unknown_token})}, 0), places, 0);
  return call["mask_token"] ? where(b, is_equal(b, ids, 0), b.integer(call["mask_token"].wide_integer()), tokens)
                            : tokens;
}

Value* unknown_ids(const Call& call, const Vocabulary& vocabulary, Value* tokens) {
  Builder& b = call.b;
  if (vocabulary.unknown_count <= 1) return b.integer(vocabulary.unknown_count == 0 ? -1 : vocabulary.first_unknown);
  Value* buckets = call["oov_method"].text("") == "farmhash"
                       ? hashed(call, tokens, vocabulary.unknown_count)
                       : b.op(op::Mod, {tokens, b.integer(vocabulary.unknown_count)});
  return add(b, buckets, b.integer(vocabulary.first_unknown));
}

Flows integer_lookup(const Call& call) {
  Builder& b = call.b;
  const Vocabulary vocabulary(call);
  if (call["invert"].flag()) return {{tokens_of_ids(call, vocabulary)}};
  const std::string mode = mode_of(call.layer);
  const int64_t depth = call["pad_to_max_tokens"].flag() ? call["max_tokens"].integer() : vocabulary.size();
  Value* tokens = integers_of(call);
  Value* ids = look_up(b, *b.ints(vocabulary.tokens)->constant(), vocabulary.token_ids(b), tokens,
                       unknown_ids(call, vocabulary, tokens));
  if (call["mask_token"])
    ids = where(b, is_equal(b, tokens, call["mask_token"].wide_integer()), b.integer(mode == "int" ? 0 : depth), ids);
  // With no id for them, Keras too refuses unknown tokens.
  if (vocabulary.unknown_count == 0) ids = checked_ids(b, ids, std::max(depth, vocabulary.size()) + 1);
  if (mode == "tf_idf") return {{mul(b, encode(call, ids, depth, call.dtype()), call.weight(0))}};
  return {{encode(call, ids, depth, mode == "int" || call.version().major >= 3 ? DType::i64 : call.dtype())}};
}

const LayerRegistration kLayers{
    {{"CategoryEncoding"}, category_encoding},
    {{"Discretization"}, discretization, 0, summary_weights},
    {{"Hashing"}, hashing},
    {{"HashedCrossing"}, hashed_crossing},
    {{"IntegerLookup"},
     integer_lookup,
     0,
     [](const Layer& layer) { return WeightCount{0, mode_of(layer) == "tf_idf" ? 1 : 0}; }},
};

}  // namespace
}  // namespace treadle::core::keras
