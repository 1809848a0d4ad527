#include "import/tensorflow/text.h"

#include <algorithm>
#include <limits>
#include <set>

#include "base/text_file.h"
#include "import/tensorflow/converter.h"
#include "import/tensorflow/rewrites.h"
#include "import/tensorflow/tensors.h"
#include "tf_graph.pb.h"

namespace treadle::core::tensorflow {
namespace {

constexpr std::string_view kPrefix = "string:";

// If the text is just what AsString would write.
std::optional<int64_t> spelled_integer(const std::string& text) {
  const std::optional<int64_t> number = parse_integer(text);
  return number && std::to_string(*number) == text ? number : std::nullopt;
}

int64_t code_of(const std::string& text) {
  constexpr int kUnusedBits = 8;  // so that codes lie at the far negative end
  const auto hash = static_cast<int64_t>(std::hash<std::string>()(text) >> kUnusedBits);
  return spelled_integer(text).value_or(std::numeric_limits<int64_t>::min() + hash);
}

bool is_text_constant(const SourceNode& node) {
  return node.op == "Const" && node.at("value").tensor().dtype() == kStringDType;
}

bool holds_words(const SourceNode& constant) {
  const auto& texts = constant.at("value").tensor().string_val();
  return texts.empty() ||
         !std::ranges::all_of(texts, [](const auto& text) { return spelled_integer(text).has_value(); });
}

Value* constant(Call& c) {
  const schema::TensorData& texts = c.node.at("value").tensor();
  require(texts.content().empty(), "packed strings are not supported");
  schema::TensorData codes;
  constexpr int kInt64 = 9;
  codes.set_dtype(kInt64);
  *codes.mutable_shape() = texts.shape();
  for (const std::string& text : texts.string_val()) codes.add_int64_val(code_of(text));
  if (texts.string_val().empty()) codes.add_int64_val(code_of(""));
  return to_value(c.b, codes);
}

Value* as_string(Call& c) {
  require(is_integer(c.in(0)->dtype()) && c.in(0)->dtype() != DType::u64 && c.node.integer("width", -1) <= 0,
          "only integers can become strings, and without padding");
  return cast(c.b, c.in(0), DType::i64);
}

Value* hash_to_bucket(Call& c) {
  return c.b.op("HashDecimal", {c.in(0)}, {{"buckets", c.node.integer("num_buckets")}, {"key", c.node.ints("key")}});
}

bool reads_digits(const SourceNode& node) {
  return node.is_any({"StringToHashBucketFast", "StringToHashBucketStrong", "StringToNumber"});
}

// The outputs that are strings if that input is one; nothing if the op cannot take it.
std::optional<Ints> text_outputs(const SourceNode& node, size_t input) {
  if (reads_digits(node) || node.is_any({"Shape", "ShapeN", "Size", "Rank", "Equal", "NotEqual", kTableSize}))
    return Ints{};
  if (node.op == kStaticLookup) return input % 2 == 0 ? Ints{} : Ints{0};
  if (node.is_any({"SparseFillEmptyRows", "SparseReorder", "SparseSlice", "SparseConcat"})) return Ints{1};
  if (node.is_any({"Reshape",  "ExpandDims",  "Squeeze",  "Transpose", "Tile",          "BroadcastTo",
                   "Fill",     "Pack",        "ConcatV2", "Slice",     "StridedSlice",  "Gather",
                   "GatherV2", "GatherNd",    "Select",   "SelectV2",  "SparseToDense", "RaggedTensorToTensor",
                   "Unique",   kLoopVariable, kLoopExit,  kChoice}))
    return Ints{0};
  return std::nullopt;
}

// Calls `visit` for each reader of the strings that flow from the sources, or with null for an output.
void follow_text(const Edges& sources, const std::function<void(SourceNode*, bool is_able)>& visit) {
  std::set<std::pair<const SourceNode*, int>> seen;
  for (Edges pending = sources; !pending.empty();) {
    const Edge edge = pending.back();
    pending.pop_back();
    if (!seen.emplace(edge.node, edge.index).second) continue;
    for (const auto [user, output] : edge.node->uses) {
      if (output == edge.index && !user) visit(nullptr, false);
      for (size_t input = 0; user && input < user->inputs.size(); ++input) {
        if (user->inputs[input] != edge) continue;
        const std::optional<Ints> outputs = text_outputs(*user, input);
        visit(user, outputs.has_value());
        for (const int64_t index : outputs.value_or(Ints())) pending.push_back(user->output(index));
      }
    }
  }
}

const ConverterRegistration kConverters{
    {"string:Const", constant},
    {"AsString", as_string},
    {"StringToHashBucketFast StringToHashBucketStrong", hash_to_bucket},
    {"StringToNumber", [](Call& c) { return cast(c.b, c.in(0), c.node.dtype("out_type", DType::f32)); }},
};

}  // namespace

void mark_text_nodes(const SourceNodes& needed, bool is_tolerant) {
  Edges sources, words;
  std::set<SourceNode*> renamed;
  for (SourceNode* node : needed) {
    if (is_text_constant(*node)) renamed.insert(node);
    if (is_text_constant(*node) || node->op == "AsString") sources.push_back(node->output());
    if (is_text_constant(*node) && holds_words(*node)) words.push_back(node->output());
  }
  follow_text(sources, [&](SourceNode* user, bool is_able) {
    require(user || is_tolerant,
            "an output is a string, and string tensors are not supported\n  name a tensor of numbers before it with "
            "--output");
    if (user && !is_able && find_converter(user->op)) renamed.insert(user);
  });
  follow_text(words, [&](SourceNode* user, bool) {
    if (user && reads_digits(*user)) renamed.insert(user);
  });
  for (SourceNode* node : renamed) node->op.insert(0, kPrefix);
}

}  // namespace treadle::core::tensorflow
