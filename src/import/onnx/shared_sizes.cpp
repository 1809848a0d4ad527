#include "import/onnx/shared_sizes.h"

#include <algorithm>
#include <map>

#include "ir/inference.h"
#include "ops/control_flow.h"

namespace treadle::core::onnx {
namespace {

// One axis of one input, with a symbol of its own. Those found to be joined form a tree.
struct Occurrence {
  int input, axis;
  Dim shared;
  int64_t parent;
};

class Untying {
 public:
  explicit Untying(const Graph& graph) : graph_(graph) {
    for (const Value* input : graph.params()) types_.push_back(input->type);
    std::map<int64_t, int> counts;
    for (const Type& type : types_)
      for (const Dim& size : type.shape.value_or(Dims()))
        if (size.symbol_id()) ++counts[*size.symbol_id()];
    for (int input = 0; input < std::ssize(types_); ++input) {
      for (int axis = 0; types_[input].has_rank() && axis < types_[input].rank(); ++axis) {
        Dim& size = (*types_[input].shape)[axis];
        if (!size.symbol_id() || counts[*size.symbol_id()] == 1) continue;
        const Dim own = Dim::symbol(to_string(size));
        occurrences_.emplace(*own.symbol_id(), Occurrence{input, axis, size, *own.symbol_id()});
        size = own;
      }
    }
  }

  std::optional<std::vector<Type>> run() {
    // Long expressions of many symbols become opaque and hide what lies behind them, so each round may find more.
    do {
      if (!is_any_apart()) return std::nullopt;
    } while (join_checked_sizes());
    return types_;
  }

 private:
  int64_t root_of(int64_t symbol) const {
    while (occurrences_.at(symbol).parent != symbol) symbol = occurrences_.at(symbol).parent;
    return symbol;
  }

  bool is_any_apart() const {
    std::map<int64_t, int64_t> roots;  // by shared symbol
    return std::ranges::any_of(occurrences_, [&](const auto& entry) {
      const int64_t root = root_of(entry.first);
      return roots.emplace(*entry.second.shared.symbol_id(), root).first->second != root;
    });
  }

  bool join_checked_sizes() {
    const std::unique_ptr<Graph> copy = graph_.clone();
    for (int i = 0; i < copy->param_count(); ++i) copy->param(i)->type = types_[i];
    infer(*copy);
    std::vector<const Node*> originals;
    for_each_node(graph_, [&](const Node& node) { originals.push_back(&node); });
    auto original = originals.begin();
    bool is_any_new = false;
    for_each_node(*copy, [&](const Node& node) {
      // Coordinates that count through a tensor's axes, as Transformers' masks have, stand for those axes.
      if (node.is(op::GatherND) && !node.is_dynamic)
        is_any_new |= join({SizeCheck::kEqual, product(node.input(0)->dims()), product(node.input(1)->dims())});
      if (node.is(op::Loop)) is_any_new |= join_growing_sizes(node);
      // What had to be checked with the names shared, too, does not ask for equal sizes.
      if (node.checks.size() <= (*original++)->checks.size()) return;
      for (const SizeCheck& check : node.checks) is_any_new |= join(check);
    });
    for (const auto& [symbol, occurrence] : occurrences_)
      size_at(occurrence) = size_at(occurrences_.at(root_of(symbol)));
    return is_any_new;
  }

  // A carried size that changes has a new symbol in the body, where no check can tell what it was at first.
  bool join_growing_sizes(const Node& loop) {
    const Values carried = LoopPorts::of(loop).carried;
    Dim all = 0;
    for (size_t port = 0; port < carried.size(); ++port) {
      const Type &first = carried[port]->type, &any = loop.region().params()[LoopPorts::carried_param(port)]->type;
      for (int axis = 0; first.has_rank() && any.has_rank() && axis < first.rank(); ++axis)
        if ((*first.shape)[axis] != (*any.shape)[axis]) all = all + (*first.shape)[axis];
    }
    return join({SizeCheck::kEqual, all, all});
  }

  bool join(const SizeCheck& check) {
    if (check.kind == SizeCheck::kAtLeast) return false;
    bool is_new = false;
    for (const Dim& a : check.a.symbols()) {
      for (const Dim& b : check.b.symbols()) {
        const auto x = occurrences_.find(*a.symbol_id());
        const auto y = occurrences_.find(*b.symbol_id());
        if (x == occurrences_.end() || y == occurrences_.end() || x->second.shared != y->second.shared) continue;
        const auto [first, second] = std::minmax({root_of(x->first), root_of(y->first)});
        occurrences_.at(second).parent = first;
        is_new |= first != second;
      }
    }
    return is_new;
  }

  Dim& size_at(const Occurrence& occurrence) { return (*types_[occurrence.input].shape)[occurrence.axis]; }

  const Graph& graph_;
  std::vector<Type> types_;
  std::map<int64_t, Occurrence> occurrences_;  // by their own symbols
};

}  // namespace

std::optional<std::vector<Type>> untie_shared_sizes(const Graph& graph) {
  try {
    return Untying(graph).run();
  } catch (const Error&) {  // the graph holds together only with the sizes equal
    return std::nullopt;
  }
}

}  // namespace treadle::core::onnx
