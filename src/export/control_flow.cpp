// Loops, branches and lists. ONNX's subgraphs read outer tensors by name, so only carried values are passed.
#include "ops/control_flow.h"

#include "export/writer.h"
#include "import/onnx/element_type.h"
#include "ops/compose.h"

namespace treadle::core::onnx {
namespace {

Value* as_scalar(Builder& b, Value* x, DType dtype) {
  if (!x) return nullptr;
  x = cast(b, x, dtype);
  return x->type.has_rank() && x->rank() == 0 ? x : reshape(b, x, Ints{});
}

std::vector<Type> types_of(const Values& values) {
  std::vector<Type> types;
  for (const Value* value : values) types.push_back(value->type);
  return types;
}

Texts export_loop(Writer& w, Builder& b, Node& n) {
  const LoopPorts ports = LoopPorts::of(n);
  Graph& body = n.region();
  Value* count = ports.count || ports.sliced.empty() ? ports.count : axis_size(b, ports.sliced[0].value, 0);
  // Without a first condition, ONNX would ignore the body's.
  Values inputs{as_scalar(b, count, DType::i64),
                ports.condition ? as_scalar(b, ports.condition, DType::boolean) : b.scalar(DType::boolean, 1)};
  inputs.insert(inputs.end(), ports.carried.begin(), ports.carried.end());
  const Texts input_names = w(inputs);
  Texts sequences;
  for (const LoopPorts::Sliced& port : ports.sliced)
    sequences.push_back(w(port.reversed ? reverse(b, port.value, 0) : port.value));
  for (size_t i = 0; i < ports.invariant.size(); ++i)
    w.bind(body.param(ports.invariant_param(i)), w(ports.invariant[i]));

  Builder inner(body);
  Values results = body.results();
  results[0] = as_scalar(inner, results[0], DType::boolean);
  body.set_results(results);
  std::vector<Type> parameters{Type(DType::i64, {}), Type(DType::boolean, {})};
  for (size_t i = 0; i < ports.carried.size(); ++i) parameters.push_back(body.param(LoopPorts::carried_param(i))->type);
  const Writer::Subgraph graph = w.subgraph(parameters, types_of(results), [&](const Texts& arguments) {
    w.bind(body.param(0), arguments[0]);
    for (size_t i = 0; i < ports.carried.size(); ++i) w.bind(body.param(LoopPorts::carried_param(i)), arguments[2 + i]);
    for (size_t i = 0; i < sequences.size(); ++i)
      w.bind(body.param(ports.sliced_param(i)), w.emit("Gather", {sequences[i], arguments[0]})[0]);
    return w.write(body);
  });
  Texts outputs = w.emit("Loop", input_names, {}, n.output_count());
  w.add_subgraph("body", graph);

  for (size_t i = 0; i < ports.stacked.size(); ++i) {
    std::string& steps = outputs[ports.stacked_output(i)];
    if (Value* length = ports.stacked[i].length) {
      const std::string wanted = w(int_vector(b, {length}));
      const std::string missing = w.emit("Sub", {wanted, w.emit("Shape", {steps}, {{"end", 1}})[0]})[0];
      steps =
          w.emit("Pad", {steps, w.emit("Concat", {w(b.ints({0})), missing}, {{"axis", 0}})[0], "", w(b.ints({0}))})[0];
    }
    if (ports.stacked[i].reversed)
      steps = w.emit("Slice", {steps, w(b.ints({-1})), w(b.ints({-kOpenEnd})), w(b.ints({0})), w(b.ints({-1}))})[0];
  }
  return outputs;
}

Texts export_if(Writer& w, Builder&, Node& n) {
  std::vector<Writer::Subgraph> graphs;
  const std::string condition = w(n.input(0));
  for (const int branch : {0, 1}) {
    require(branch_error(n, branch).empty(), "one of its branches cannot run: {}", branch_error(n, branch));
    const Graph& region = n.region(branch);
    const Texts arguments = w(branch_arguments(n, branch));
    for (int i = 0; i < region.param_count(); ++i) w.bind(region.param(i), arguments[i]);
    graphs.push_back(w.subgraph({}, types_of(n.outputs()), [&](const Texts&) { return w.write(region); }));
  }
  Texts outputs = w.emit("If", {condition}, {}, n.output_count());
  w.add_subgraph("then_branch", graphs[0]);
  w.add_subgraph("else_branch", graphs[1]);
  return outputs;
}

// ONNX's sequences have no unwritten elements, so only lists that grow from nothing can be written.
Texts export_list(Writer& w, Builder& b, Node& n) {
  const auto position = [&](int input) { return as_scalar(b, n.input(input), DType::i64); };
  Value* list = n.input(0);
  if (n.is(op::ListNew)) {
    require(list->constant() && list->constant()->get_int(0) == 0, "a sequence cannot have unwritten elements");
    return w.emit("SequenceEmpty", {}, {{"dtype", element_type(n.output()->dtype()).number}});
  }
  if (n.is(op::ListFromTensor)) return w.emit("SplitToSequence", {w(list)}, {{"keepdims", 0}});
  if (n.is(op::ListSplit)) return w.emit("SplitToSequence", w(n.inputs()), n.attrs);
  if (n.is(op::ListLength)) return w.emit("SequenceLength", {w(list)});
  if (n.is(op::ListGet)) return w.emit("SequenceAt", w({list, position(1)}));
  if (n.is(op::ListInsert)) return w.emit("SequenceInsert", w({list, n.input(1), position(2)}));
  if (n.is(op::ListErase)) return w.emit("SequenceErase", w({list, position(1)}));
  return w.emit("ConcatFromSequence", {w(list)}, n.is(op::ListStack) ? Attrs{{"axis", 0}, {"new_axis", 1}} : n.attrs);
}

const ExporterRegistration kExporters{
    {"Loop", export_loop},
    {"If", export_if},
    {"ListNew ListFromTensor ListSplit ListLength ListGet ListInsert ListErase ListStack ListConcat", export_list},
};

}  // namespace
}  // namespace treadle::core::onnx
