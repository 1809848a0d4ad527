#include "import/foreign.h"

#include "ir/inference.h"

namespace treadle::core {
namespace {

const OpDef kStandIn{.name = "StandIn",
                     .min_inputs = 0,
                     .max_inputs = kVariadic,
                     .attrs = {{"op", ""}, {"is_supported", false}, {"outputs", 1}},
                     .infer = [](Inference& c) {
                       const DType dtype = c.has(0) ? c.dtype(0) : DType::f32;
                       c.outputs().assign(c.attrs().integer("outputs"), Type(dtype));
                     }};

}  // namespace

const OpDef* find_custom_op(std::string_view name) { return find_op(fmt::format("{}{}", kCustomPrefix, name)); }

Values add_custom_node(Builder& b, const OpDef& op, const Values& inputs, const AttributeReader& reader) {
  Attrs attrs;
  for (const Attr& declared : op.attrs.all()) {
    const std::string& name = declared.name;
    if (!reader.has(name)) continue;
    if (std::holds_alternative<int64_t>(declared.value)) attrs.set({name, reader.integer(name)});
    if (std::holds_alternative<double>(declared.value)) attrs.set({name, reader.real(name)});
    if (std::holds_alternative<std::string>(declared.value)) attrs.set({name, reader.text(name)});
    if (std::holds_alternative<Ints>(declared.value)) attrs.set({name, reader.ints(name)});
    if (std::holds_alternative<Floats>(declared.value)) attrs.set({name, reader.reals(name)});
  }
  return b.node(op, inputs, attrs).outputs();
}

Values add_stand_in(Builder& b, const std::string& op, bool is_supported, Values inputs, int64_t outputs) {
  std::erase_if(inputs, [](const Value* input) { return !input || input->type.is_list; });
  return b.node(kStandIn, inputs, {{"op", op}, {"is_supported", is_supported}, {"outputs", outputs}}).outputs();
}

bool is_stand_in(const Node& node) { return &node.op() == &kStandIn; }

bool is_unsupported(const Node& node) { return is_stand_in(node) && !node.attrs.flag("is_supported"); }

std::string shown_op(const Node& node) {
  if (is_stand_in(node)) return node.attrs.text("op");
  return std::string(node.op().name.substr(node.op().custom ? kCustomPrefix.size() : 0));
}

}  // namespace treadle::core
