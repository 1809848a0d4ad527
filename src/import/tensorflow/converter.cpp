#include "import/tensorflow/converter.h"

#include <map>

#include "import/tensorflow/cuts.h"
#include "tf_graph.pb.h"

namespace treadle::core::tensorflow {
namespace {

constexpr int64_t kMaxRepeatedOutputs = 1 << 16;

std::map<std::string_view, Converter>& registry() {
  static std::map<std::string_view, Converter> converters;
  return converters;
}

// Removes the first word from `words` and returns it.
std::string_view take_word(std::string_view& words) {
  const std::string_view word = words.substr(0, words.find(' '));
  words.remove_prefix(std::min(words.size(), word.size() + 1));
  return word;
}

std::string_view output_names(const SourceNode& node) {
  if (node.op == "Switch") return "output_false output_true";
  if (node.op == "Merge") return "output value_index";
  const Converter* converter = find_converter(node.op);
  return converter ? converter->outputs : unconverted_outputs(node.op);
}

// The attribute is a number, or a list with a dtype for each output.
int64_t repeat_count(const SourceNode& node, std::string_view attr) {
  const schema::AttrValue* value = node.find(attr);
  return value && value->has_list() ? value->list().type_size() : node.integer(attr, 0);
}

// How many outputs come before the one named `stop`; all of them if there is none.
int count_outputs(const SourceNode& node, std::string_view stop) {
  int total = 0;
  for (std::string_view names = output_names(node); !names.empty();) {
    const std::string_view name = take_word(names);
    const size_t star = name.find('*');
    if (name.substr(0, star) == stop) break;
    const int64_t repeats = star == std::string_view::npos ? 1 : repeat_count(node, name.substr(star + 1));
    require(repeats >= 0 && repeats <= kMaxRepeatedOutputs, "{} cannot have {} outputs", node.name, repeats);
    total += static_cast<int>(repeats);
  }
  return total;
}

}  // namespace

Edge Call::edge(int index) const {
  require(index >= -count() && index < count(), "it has only {} inputs", count());
  return node.inputs[index < 0 ? index + count() : index];
}

Value* Call::in(int index) const { return value_of_(edge(index)); }

Values Call::inputs(int first, int last) const {
  require(first < last, "it has only {} inputs", count());
  Values values;
  for (int i = first; i < last; ++i) values.push_back(in(i));
  return values;
}

const Tensor& Call::constant(int index) const {
  const Tensor* tensor = in(index)->constant();
  require(tensor != nullptr, "its input {} must be known when the model is built; fixing sizes with --shape may do it",
          edge(index).node->name);
  return *tensor;
}

Ints Call::ints(int index) const {
  const Tensor& tensor = constant(index);
  require(tensor.count() <= kSmallTensor, "expected one number per axis, found {}", tensor);
  return tensor.ints();
}

int64_t Call::integer(int index) const {
  const Tensor& tensor = constant(index);
  require(tensor.count() == 1, "expected one number as its input {}, found {}", edge(index).node->name, tensor);
  return tensor.get_int(0);
}

Values Call::elements(int index) const {
  Value* vector = in(index);
  require(vector->rank() == 1 && is_integer(vector->dtype()), "expected a vector of integers, found {}", vector->type);
  const int64_t length = fixed_size(vector, 0);
  require(length <= kSmallTensor, "expected one number per axis, found {}", vector->type);
  const SourceNode* pack = edge(index).from("Pack");
  Values scalars;
  for (int64_t i = 0; i < length; ++i) {
    if (const Tensor* known = vector->constant())
      scalars.push_back(b.integer(known->get_int(i)));
    else
      scalars.push_back(cast(b, pack ? value_of_(pack->inputs[i]) : element(b, vector, 0, i), DType::i64));
  }
  return scalars;
}

ConverterRegistration::ConverterRegistration(std::initializer_list<Converter> converters) {
  for (const Converter& converter : converters)
    for (std::string_view ops = converter.ops; !ops.empty();) registry().emplace(take_word(ops), converter);
}

const Converter* find_converter(std::string_view op) {
  const auto found = registry().find(op);
  return found == registry().end() ? nullptr : &found->second;
}

int output_offset(const SourceNode& node, std::string_view output) { return count_outputs(node, output); }

int output_count(const SourceNode& node) {
  if (node.op == "IdentityN") return static_cast<int>(node.inputs.size());
  return output_names(node).empty() ? 1 : count_outputs(node, "");
}

int64_t fixed_size(const Value* x, int64_t axis) {
  const Dim& size = x->type.dim(axis);
  require(size.is_constant(), "axis {} of {} must have a fixed size; --shape can fix those of the inputs", axis,
          x->type);
  return size.value();
}

}  // namespace treadle::core::tensorflow
