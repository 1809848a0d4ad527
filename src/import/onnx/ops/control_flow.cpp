#include "ops/control_flow.h"

#include "import/onnx/ops/shared.h"

namespace treadle::core::onnx {
namespace {

Values chained(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// A body's outputs from `first` on: the carried values, and then those to stack.
LoopResults loop_results(const Values& outputs, size_t first, size_t carried) {
  require(outputs.size() >= first + carried, "the body has {} outputs, but needs at least {}", outputs.size(),
          first + carried);
  const std::span<Value* const> rest = std::span(outputs).subspan(first);
  const auto kept = rest.first(carried), stacked = rest.subspan(carried);
  return {nullptr, {kept.begin(), kept.end()}, {stacked.begin(), stacked.end()}};
}

Values branch(Builder& b, SourceNode& n) {
  const Subgraph then_branch = n.subgraph("then_branch"), else_branch = n.subgraph("else_branch");
  return build_if(
      b, n.in(0), [&](Builder& inner) { return then_branch.build(inner, {}); },
      [&](Builder& inner) { return else_branch.build(inner, {}); });
}

Values loop(Builder& b, SourceNode& n) {
  const Subgraph body = n.subgraph("body");
  const auto step = [&](Builder& inner, const LoopArguments& arguments) {
    Values header{arguments.index, inner.scalar(DType::boolean, 1)};
    for (const int input : {0, 1})
      if (body.input_is_vector(input)) header[input] = unsqueeze(inner, header[input], {0});
    const Values outputs = body.build(inner, chained(header, arguments.carried));
    LoopResults results = loop_results(outputs, 1, arguments.carried.size());
    results.condition = outputs[0];
    return results;
  };
  return build_loop(b, {.count = n.optional(0), .condition = n.optional(1), .carried = n.inputs(2)}, step).outputs();
}

// One of Scan's attributes that have a value for each port, or none at all.
int64_t port_setting(const SourceNode& n, std::string_view name, size_t port) {
  const Ints values = n.ints(name);
  require(values.empty() || port < values.size(), "the attribute '{}' has too few values", name);
  return values.empty() ? 0 : values[port];
}

// `operands` are the states and then the scanned inputs. Stacked outputs are filled up to `length`, if there is one.
Values scan_operands(Builder& b, const SourceNode& n, const Values& operands, size_t states, Value* length) {
  const Subgraph body = n.subgraph("body");
  const std::string_view directions = n.opset() < 9 ? "directions" : "scan_input_directions";
  LoopPorts ports;
  ports.carried.assign(operands.begin(), operands.begin() + static_cast<int64_t>(states));
  for (size_t i = 0; states + i < operands.size(); ++i)
    ports.sliced.push_back({move_axis(b, operands[states + i], port_setting(n, "scan_input_axes", i), 0),
                            port_setting(n, directions, i) != 0});
  for (size_t i = 0; states + i < static_cast<size_t>(body.output_count()); ++i)
    ports.stacked.push_back({length, port_setting(n, "scan_output_directions", i) != 0});
  const auto step = [&](Builder& inner, const LoopArguments& arguments) {
    return loop_results(body.build(inner, chained(arguments.carried, arguments.sliced)), 0, states);
  };
  Values outputs = build_loop(b, ports, step).outputs();
  for (size_t i = states; i < outputs.size(); ++i)
    outputs[i] = move_axis(b, outputs[i], 0, port_setting(n, "scan_output_axes", i - states));
  return outputs;
}

// In opset 8 every operand has a batch axis first, and each row may have its own length.
Values scan_rows(Builder& b, const SourceNode& n, const Values& operands, size_t states) {
  LoopPorts ports;
  for (Value* operand : operands) ports.sliced.push_back({operand});
  if (n.optional(0)) ports.sliced.push_back({n.in(0)});
  const auto row = [&](Builder& inner, const LoopArguments& arguments) {
    Values sliced(arguments.sliced.begin(), arguments.sliced.begin() + std::ssize(operands));
    Value* length = axis_size(inner, sliced.back(), 0);
    for (size_t i = states; i < sliced.size() && n.optional(0); ++i)
      sliced[i] = slice_between(inner, sliced[i], 0, inner.integer(0), arguments.sliced.back());
    return LoopResults{.stacked = scan_operands(inner, n, sliced, states, length)};
  };
  return build_loop(b, ports, row).outputs();
}

Values scan(Builder& b, SourceNode& n) {
  const Values operands = n.inputs(n.opset() < 9 ? 1 : 0);
  const int64_t scanned = n.integer("num_scan_inputs");
  require(scanned > 0 && scanned <= std::ssize(operands), "num_scan_inputs is {}, but there are {} inputs", scanned,
          operands.size());
  const size_t states = operands.size() - scanned;
  return n.opset() < 9 ? scan_rows(b, n, operands, states) : scan_operands(b, n, operands, states, nullptr);
}

Values sequence_map(Builder& b, SourceNode& n) {
  const Subgraph body = n.subgraph("body");
  LoopPorts ports{.count = b.op("ListLength", {n.in(0)})};
  for (int i = 0; i < body.output_count(); ++i)
    ports.carried.push_back(b.op("ListNew", {b.integer(0)}, {{"dtype", body.output_dtype(i)}}));
  const auto step = [&](Builder& inner, const LoopArguments& arguments) {
    Values elements = n.inputs();
    for (Value*& input : elements)
      if (input->type.is_list) input = inner.op("ListGet", {input, arguments.index});
    Values lists = body.build(inner, elements);
    for (size_t i = 0; i < lists.size(); ++i) lists[i] = inner.op("ListInsert", {arguments.carried[i], lists[i]});
    return LoopResults{.carried = lists};
  };
  return build_loop(b, ports, step).outputs();
}

constexpr OpEntry kEntries[] = {
    {"If", branch},
    {"Loop", loop, "The body's condition counts even if the node has no condition input, as in ONNX Runtime"},
    {"Scan", scan},
    {"SequenceMap", sequence_map},
};
const OpFamily kFamily("Control flow", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
