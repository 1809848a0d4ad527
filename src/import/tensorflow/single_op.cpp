#include "import/tensorflow/single_op.h"

#include <algorithm>

#include "import/tensorflow/converter.h"
#include "tf_graph.pb.h"

namespace treadle::core::tensorflow {
namespace {

void write(const Attr& attr, schema::AttrValue& to) {
  if (const auto* number = std::get_if<int64_t>(&attr.value)) {
    // Which kind it is, only the converter that reads it knows.
    to.set_i(*number);
    to.set_b(*number != 0);
    to.set_f(static_cast<float>(*number));
    to.set_type(static_cast<int32_t>(*number));
  }
  if (const auto* real = std::get_if<double>(&attr.value)) to.set_f(static_cast<float>(*real));
  if (const auto* text = std::get_if<std::string>(&attr.value)) to.set_s(*text);
  if (const auto* ints = std::get_if<Ints>(&attr.value))
    to.mutable_list()->mutable_i()->Add(ints->begin(), ints->end());
  if (const auto* reals = std::get_if<Floats>(&attr.value))
    for (const double real : *reals) to.mutable_list()->add_f(static_cast<float>(real));
}

}  // namespace

bool is_supported_op(std::string_view op) {
  // Strings are converted only where the whole graph shows what becomes of them.
  return find_converter(op) != nullptr && op.find("String") == std::string_view::npos;
}

Values convert_op(Builder& b, std::string_view op, const Values& inputs, const Attrs& attrs) {
  require(is_supported_op(op), "the op {} is not supported", op);
  schema::NodeDef def;
  for (const Attr& attr : attrs.all()) {
    schema::NodeDef::Attr& entry = *def.add_attr();
    entry.set_key(attr.name);
    write(attr, *entry.mutable_value());
  }
  SourceNode given{.name = "of the layer", .op = std::string(kInput)};
  SourceNode node{.name = std::string(op), .op = std::string(op), .def = &def};
  for (size_t i = 0; i < inputs.size(); ++i) node.inputs.push_back(given.output(i));
  const std::function<Value*(Edge)> value_of = [&](Edge edge) { return inputs.at(edge.index); };
  Call call(b, node, value_of);
  const Converter& converter = *find_converter(op);
  return converter.one ? Values{converter.one(call)} : converter.many(call);
}

int dtype_number(std::string_view name) {
  constexpr std::pair<std::string_view, int> kNumbers[] = {
      {"DT_FLOAT", 1}, {"DT_DOUBLE", 2},  {"DT_INT32", 3},  {"DT_UINT8", 4},     {"DT_INT16", 5},
      {"DT_INT8", 6},  {"DT_INT64", 9},   {"DT_BOOL", 10},  {"DT_BFLOAT16", 14}, {"DT_UINT16", 17},
      {"DT_HALF", 19}, {"DT_UINT32", 22}, {"DT_UINT64", 23}};
  const auto* found = std::ranges::find(kNumbers, name, &std::pair<std::string_view, int>::first);
  require(found != std::end(kNumbers), "the type {} is not supported", name);
  return found->second;
}

}  // namespace treadle::core::tensorflow
