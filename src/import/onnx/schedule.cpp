#include "import/onnx/schedule.h"

#include <unordered_set>
#include <utility>

#include "import/foreign.h"
#include "import/onnx/op_table.h"

namespace treadle::core::onnx {

// A depth-first search from the outputs, with a stack of its own because a graph can be very deep.
class Scheduler::Search {
 public:
  Search(Scheduler& scheduler, const Nodes& nodes, Names inputs, Names outputs)
      : scheduler_(scheduler), nodes_(nodes), states_(nodes.size()), settled_(inputs.begin(), inputs.end()) {
    require(scheduler.depth_ <= kMaxRegionDepth,
            "subgraphs and functions nest more than {} deep, or a function calls itself", kMaxRegionDepth);
    schedule_.inputs = std::move(inputs);
    schedule_.outputs = std::move(outputs);
    for (int index = 0; index < nodes.size(); ++index)
      for (const std::string& name : nodes[index].output())
        require(name.empty() || producers_.emplace(name, index).second, "two nodes define the tensor '{}'", name);
    ++scheduler.depth_;
  }
  Search(const Search&) = delete;
  Search& operator=(const Search&) = delete;
  ~Search() { --scheduler_.depth_; }

  void add_weights(const format::Graph& graph) {
    for (const format::Tensor& dense : graph.initializer()) weights_[dense.name()] = {&dense, nullptr};
    for (const format::SparseTensor& sparse : graph.sparse_initializer())
      weights_[sparse.values().name()] = {nullptr, &sparse};
  }

  Schedule run() {
    for (const std::string_view name : schedule_.outputs)
      if (const int index = resolve(name); index >= 0) visit(index);
    // The first search found what is needed; one that starts from each such node in turn keeps the file's order.
    const std::vector<State> found = std::exchange(states_, std::vector<State>(nodes_.size()));
    schedule_.nodes.clear();
    for (int index = 0; index < nodes_.size(); ++index)
      if (found[index] == State::done) visit(index);
    return std::move(schedule_);
  }

 private:
  enum class State : uint8_t { unseen, open, done };
  struct Frame {
    int index;
    Names unread;
  };

  // The node that computes `name`, or -1 if none has to.
  int resolve(std::string_view name) {
    if (name.empty() || settled_.contains(name)) return -1;
    if (const auto producer = producers_.find(name); producer != producers_.end()) return producer->second;
    if (const auto weight = weights_.find(name); weight != weights_.end())
      schedule_.weights.push_back(weight->second);
    else
      schedule_.outer_names.insert(name);
    settled_.insert(name);
    return -1;
  }

  void include(const Schedule& inner) {
    schedule_.unsupported.insert(inner.unsupported.begin(), inner.unsupported.end());
  }

  void open(int index) {
    const format::Node& node = nodes_[index];
    Names reads(node.input().rbegin(), node.input().rend());
    for (const format::Attribute& attribute : node.attribute()) {
      if (!attribute.has_graph()) continue;
      const Schedule& inner = scheduler_.of(attribute.graph());
      reads.insert(reads.end(), inner.outer_names.begin(), inner.outer_names.end());
      include(inner);
    }
    if (const format::Function* function = scheduler_.function_called_by(node))
      include(scheduler_.of(*function));
    else if (const std::string op = qualified_name(node.domain(), node.op_type());
             !find_entry(op) && !find_custom_op(op))
      schedule_.unsupported.emplace(op, node_name(node));
    states_[index] = State::open;
    stack_.push_back({index, std::move(reads)});
  }

  void visit(int root) {
    if (states_[root] == State::unseen) open(root);
    while (!stack_.empty()) {
      Frame& top = stack_.back();
      if (top.unread.empty()) {
        states_[top.index] = State::done;
        schedule_.nodes.push_back(&nodes_[top.index]);
        stack_.pop_back();
        continue;
      }
      const int next = resolve(top.unread.back());
      top.unread.pop_back();
      if (next >= 0 && states_[next] == State::open) report_cycle(next);
      if (next >= 0 && states_[next] == State::unseen) open(next);
    }
  }

  [[noreturn]] void report_cycle(int start) const {
    constexpr int kMostShown = 12;
    std::string ring = node_name(nodes_[start]);
    int shown = 0;
    for (auto frame = stack_.rbegin(); frame->index != start && shown <= kMostShown; ++frame)
      ring += " -> " + (shown++ < kMostShown ? node_name(nodes_[frame->index]) : "...");
    fail("the graph has a cycle: {} -> {}", ring, node_name(nodes_[start]));
  }

  Scheduler& scheduler_;
  const Nodes& nodes_;
  std::vector<State> states_;
  std::vector<Frame> stack_;
  std::unordered_set<std::string_view> settled_;
  std::unordered_map<std::string_view, int> producers_;
  std::unordered_map<std::string_view, std::pair<const format::Tensor*, const format::SparseTensor*>> weights_;
  Schedule schedule_;
};

Scheduler::Scheduler(const format::Model& model) {
  for (const format::Function& function : model.functions())
    functions_[{qualified_name(function.domain(), function.name()), function.overload()}] = &function;
}

Schedule Scheduler::plan(const format::Graph& graph, Names inputs, Names outputs) {
  Search search(*this, graph.node(), std::move(inputs), std::move(outputs));
  search.add_weights(graph);
  return search.run();
}

const Schedule& Scheduler::of(const format::Graph& subgraph) {
  if (!schedules_.contains(&subgraph))
    schedules_.emplace(&subgraph, plan(subgraph, true_inputs(subgraph), output_names(subgraph)));
  return schedules_.at(&subgraph);
}

const Schedule& Scheduler::of(const format::Function& function) {
  if (!schedules_.contains(&function)) {
    Search search(*this, function.node(), {function.input().begin(), function.input().end()},
                  {function.output().begin(), function.output().end()});
    schedules_.emplace(&function, search.run());
  }
  return schedules_.at(&function);
}

const format::Function* Scheduler::function_called_by(const format::Node& node) const {
  const auto found = functions_.find({qualified_name(node.domain(), node.op_type()), node.overload()});
  return found == functions_.end() ? nullptr : found->second;
}

std::string qualified_name(const std::string& domain, const std::string& op_type) {
  return domain.empty() || domain == "ai.onnx" ? op_type : domain + "." + op_type;
}

std::string node_name(const format::Node& node) {
  if (!node.name().empty()) return node.name();
  for (const std::string& output : node.output())
    if (!output.empty()) return output;
  return node.op_type();
}

Names true_inputs(const format::Graph& graph) {
  std::unordered_set<std::string_view> seen;
  for (const format::Tensor& dense : graph.initializer()) seen.insert(dense.name());
  for (const format::SparseTensor& sparse : graph.sparse_initializer()) seen.insert(sparse.values().name());
  Names names;
  for (const format::ValueInfo& input : graph.input())
    if (!seen.contains(input.name())) names.push_back(input.name());
  return names;
}

Names output_names(const format::Graph& graph) {
  Names names;
  for (const format::ValueInfo& output : graph.output()) names.push_back(output.name());
  return names;
}

}  // namespace treadle::core::onnx
