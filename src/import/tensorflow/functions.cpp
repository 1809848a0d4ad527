#include "import/tensorflow/functions.h"

#include <algorithm>

#include "import/tensorflow/converter.h"
#include "tf_graph.pb.h"

namespace treadle::core::tensorflow {
namespace {

constexpr int kMaxCallDepth = 100;

Edges outputs_of(SourceNode& node, size_t count) {
  Edges outputs;
  for (size_t i = 0; i < count; ++i) outputs.push_back(node.output(i));
  return outputs;
}

// One copy of a function's nodes. They hang between two IdentityN nodes, through which they belong to whatever loop
// or branch the arguments and controls do.
class Instance {
 public:
  Instance(SourceGraph& graph, const schema::FunctionDef& function, const std::string& scope, const Edges& arguments,
           const Edges& controls)
      : function_(function.signature().name()) {
    const auto& parameters = function.signature().input_arg();
    require(parameters.size() == std::ssize(arguments), "{}: the function {} takes {} arguments, not {}", scope,
            function_, parameters.size(), arguments.size());
    SourceNode& entry = graph.add(scope + "/(arguments)", "IdentityN", arguments, controls);
    for (int i = 0; i < parameters.size(); ++i) arguments_[parameters[i].name()] = entry.output(i);

    SourceNodes body;
    for (const schema::NodeDef& def : function.node_def()) {
      SourceNode& node = graph.add(scope + "/" + def.name(), def);
      if (node.op == "Enter") node.overrides.set({"frame_name", scope + "/" + node.text("frame_name")});
      body.push_back(nodes_[def.name()] = &node);
    }
    for (SourceNode* node : body) connect(*node);

    exit_ = &graph.add(scope + "/(results)", "IdentityN", {}, {{&entry, -1}});
    for (const auto& output : function.signature().output_arg()) {
      const auto is_named = [&](const auto& result) { return result.key() == output.name(); };
      const auto result = std::find_if(function.ret().begin(), function.ret().end(), is_named);
      require(result != function.ret().end(), "the function {} does not return its output {}", function_,
              output.name());
      exit_->inputs.push_back(tensor(result->value()));
    }
    for (const auto& effect : function.control_ret()) exit_->controls.push_back({node_named(effect.value()), -1});
  }

  Edges results() const { return outputs_of(*exit_, exit_->inputs.size()); }
  Edge finished() const { return {exit_, -1}; }

 private:
  void connect(SourceNode& node) const {
    for (std::string_view input : node.def->input()) {
      if (!input.starts_with('^'))
        node.inputs.push_back(tensor(input));
      else if (const auto argument = arguments_.find(input.substr(1)); argument != arguments_.end())
        node.controls.push_back(argument->second);
      else
        node.controls.push_back({node_named(input.substr(1)), -1});
    }
  }

  SourceNode* node_named(std::string_view name) const {
    const auto found = nodes_.find(name);
    require(found != nodes_.end(), "the function {} has no node named '{}'", function_, name);
    return found->second;
  }

  // Inside a function a tensor is an argument's name, or "node:output:index" with the op's own name for the output.
  Edge tensor(std::string_view name) const {
    if (const auto argument = arguments_.find(name); argument != arguments_.end()) return argument->second;
    const size_t first = name.find(':'), last = name.rfind(':');
    require(first != last, "the function {} has no tensor named '{}'", function_, name);
    SourceNode* node = node_named(name.substr(0, first));
    const int offset = output_offset(*node, name.substr(first + 1, last - first - 1));
    return node->output(offset + parse_output_index(name.substr(last + 1)));
  }

  std::string_view function_;
  std::unordered_map<std::string_view, Edge> arguments_;
  std::unordered_map<std::string_view, SourceNode*> nodes_;
  SourceNode* exit_;
};

class Inliner {
 public:
  Inliner(SourceGraph& graph, const schema::GraphDef& def) : graph_(graph) {
    for (const schema::FunctionDef& function : def.library().function())
      library_[function.signature().name()] = &function;
  }

  // Each round expands the calls that the one before brought in.
  void run() {
    size_t next = 0;
    for (int depth = 0; next < graph_.nodes().size(); ++depth) {
      require(depth <= kMaxCallDepth, "functions call one another more than {} deep; recursion is not supported",
              kMaxCallDepth);
      for (const size_t end = graph_.nodes().size(); next < end; ++next) expand(graph_.nodes()[next]);
    }
  }

 private:
  void expand(SourceNode& node) {
    if (node.is_any({"PartitionedCall", "StatefulPartitionedCall"})) {
      expand_call(node, node.at("f").func().name());
    } else if (node.is_any({"While", "StatelessWhile"})) {
      expand_while(node);
    } else if (node.is_any({"If", "StatelessIf"})) {
      expand_branches(node, "Switch", {node.at("else_branch").func().name(), node.at("then_branch").func().name()});
    } else if (node.is_any({"Case", "StatelessCase"})) {
      std::vector<std::string_view> functions;
      for (const auto& function : node.at("branches").list().func()) functions.emplace_back(function.name());
      expand_branches(node, "_SwitchN", functions);
    } else if (node.def && library_.contains(node.op)) {
      expand_call(node, node.op);
    }
  }

  Instance instantiate(std::string_view function, const std::string& scope, const Edges& arguments,
                       const Edges& controls = {}) {
    const auto found = library_.find(function);
    require(found != library_.end(), "{}: the file lacks the function {}", scope, function);
    return {graph_, *found->second, scope, arguments, controls};
  }

  static void replace(SourceNode& node, Edges results, Edges controls) {
    node.op = "IdentityN";
    node.inputs = std::move(results);
    node.controls = std::move(controls);
  }

  Edge add(const SourceNode& origin, std::string_view op, Edges inputs, Edges controls = {}) {
    return graph_.add(origin.name, op, std::move(inputs), std::move(controls)).output();
  }

  void expand_call(SourceNode& node, std::string_view function) {
    const Instance body = instantiate(function, node.name, node.inputs, node.controls);
    replace(node, body.results(), {body.finished()});
  }

  void expand_while(SourceNode& node) {
    const Attr frame("frame_name", fmt::format("(While {})", graph_.nodes().size()));
    Edges variables, arguments, exits;
    for (const Edge& input : node.inputs) {
      const Edge enter = add(node, "Enter", {input}, node.controls);
      enter.node->overrides.set(frame);
      variables.push_back(add(node, "Merge", {enter}));
    }
    const Edges tested = instantiate(node.at("cond").func().name(), node.name + "/cond", variables).results();
    require(tested.size() == 1, "{}: the loop's condition has {} results", node.name, tested.size());
    const Edge condition = add(node, "LoopCond", tested);
    for (const Edge& variable : variables) {
      const Edge gate = add(node, "Switch", {variable, condition});
      arguments.push_back(gate.node->output(1));
      exits.push_back(add(node, "Exit", {gate}));
    }
    const Edges next = instantiate(node.at("body").func().name(), node.name + "/body", arguments).results();
    require(next.size() == variables.size(), "{}: the loop has {} variables but its body has {} results", node.name,
            variables.size(), next.size());
    for (size_t i = 0; i < next.size(); ++i) variables[i].node->inputs.push_back(add(node, "NextIteration", {next[i]}));
    replace(node, exits, {});
  }

  void expand_branches(SourceNode& node, std::string_view switch_op, const std::vector<std::string_view>& functions) {
    require(!node.inputs.empty() && !functions.empty(), "{} has no selector or no branch", node.name);
    SourceNode& pivot = *add(node, switch_op, {node.inputs[0], node.inputs[0]}, node.controls).node;
    pivot.overrides.set({"num_outs", functions.size()});
    const Edges arguments(node.inputs.begin() + 1, node.inputs.end());
    // The last merge gives no value: it keeps the effects of branches that have no results.
    std::vector<Edges> sides;
    for (size_t side = 0; side < functions.size(); ++side) {
      const std::string scope = fmt::format("{}/branch_{}", node.name, side);
      const Instance branch = instantiate(functions[side], scope, arguments, {pivot.output(side)});
      Edges results = branch.results();
      results.push_back(add(node, "Identity", {pivot.output(side)}, {branch.finished()}));
      if (side == 0) sides.resize(results.size());
      require(results.size() == sides.size(), "{}: the branches differ in their number of results", node.name);
      for (size_t i = 0; i < results.size(); ++i) sides[i].push_back(results[i]);
    }
    Edges merges;
    for (const Edges& inputs : sides) merges.push_back(add(node, "Merge", inputs));
    replace(node, Edges(merges.begin(), merges.end() - 1), {merges.back()});
  }

  SourceGraph& graph_;
  std::unordered_map<std::string_view, const schema::FunctionDef*> library_;
};

}  // namespace

void inline_functions(SourceGraph& graph, const schema::GraphDef& def) { Inliner(graph, def).run(); }

}  // namespace treadle::core::tensorflow
