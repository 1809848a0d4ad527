#include "ragged/propagate.h"

#include <algorithm>
#include <unordered_set>

#include "ops/attention.h"
#include "ops/checks.h"
#include "ops/compose.h"
#include "ops/recurrent.h"
#include "passes/values.h"
#include "ragged/masks.h"
#include "ragged/respell.h"

namespace treadle::core::ragged {
namespace {

void add_once(Dims& list, const Dim& size) {
  if (!size.is_constant() && std::ranges::count(list, size) == 0) list.push_back(size);
}

class Propagator {
 public:
  Propagator(Graph& graph, Batching& batching) : graph_(graph), batching_(batching), masks_(graph, batching.rows) {}

  Propagation run() {
    for (const Value* input : graph_.params()) note(input, plain_layout(input->dims()));
    for (Node* node : graph_.nodes()) visit(*node);
    // The parts of a respelled node are visited in another order than they stand in, and share their masks.
    graph_.sort();
    batching_.lengths = masks_.wanted();
    return std::move(result_);
  }

 private:
  bool is_reached(const Value* value) const {
    return !value || result_.layouts.contains(value) || sizes_.contains(value);
  }

  void note(const Value* value, Layout layout) {
    for (const Dim& factor : unmerged(layout, batching_.rows)) add_once(batching_.padded, factor);
    result_.layouts[value] = std::move(layout);
  }

  void visit(Node& node) {
    if (!std::ranges::all_of(node.inputs(), [&](const Value* input) { return is_reached(input); })) return;
    const auto is_known = [](const Value* value) { return value->constant() || value->type.contents; };
    if (!node.is_dynamic && std::ranges::all_of(node.outputs(), is_known)) {
      for (const Value* output : node.outputs()) {
        sizes_.insert(output);
        if (output->constant()) note(output, plain_layout(output->dims()));
      }
      return add_checks(node.checks);
    }
    Step step;
    try {
      step =
          plan_step(node, result_.layouts, batching_.rows, ratios_.contains(&node) ? std::optional(0.0) : std::nullopt);
    } catch (const Error& reason) {
      if (!visit_respelled(node)) result_.reasons.push_back(fmt::format("{}: {}", node.label(), reason.what()));
      return;
    }
    apply(node, step);
  }

  bool visit_respelled(Node& node) {
    if (node.is_dynamic || ratios_.contains(&node) || !keeps_rows_apart(node, batching_.rows)) return false;
    const Respelled other = respell(node, batching_.rows);
    if (other.outputs.empty()) return false;
    ratios_.insert(other.ratios.begin(), other.ratios.end());
    add_checks(node.checks);
    for (int i = 0; i < node.output_count(); ++i) graph_.replace(node.output(i), other.outputs[i]);
    graph_.erase(node);
    for (Node* part : passes::cone_of(other.outputs, [&](const Value* value) { return is_reached(value); }))
      visit(*part);
    return true;
  }

  void apply(Node& node, Step& step) {
    Builder b(node);
    add_lengths(b, node);
    for (const auto& [input, fill] : step.fills) {
      Value* x = node.input(input);
      node.set_input(input, masks_.filled(b, x, result_.layouts.at(x), fill.axes, fill.value));
      if (node.input(input) != x) batching_.masked.push_back(x->dims());
    }
    for (const Dim& key : step.keys) add_once(batching_.keys, key);
    add_checks(step.checks);
    add_checks(node.checks);
    for (int i = 0; i < node.output_count(); ++i) note(node.output(i), std::move(step.outputs[i]));
    if (!node.op().has(kView)) batching_.tensors.push_back(node.output()->dims());
    batching_.gemms += node.is_any({op::Conv, op::ConvTranspose, op::MatMul, op::Attention}) ? 1 : 0;
    batching_.recurrences += is_recurrent(node) ? 1 : 0;
  }

  // For the ops that can stop at each row's end by themselves.
  void add_lengths(Builder& b, Node& node) {
    const auto limit = [&](int input, const Dim& size, DType dtype) {
      if (size.is_constant()) return;
      Value* own = cast(b, masks_.lengths(b, size), dtype);
      node.set_input(input, node.input(input) ? b.op(op::Min, {node.input(input), own}) : own);
    };
    if (is_recurrent(node)) limit(kRecurrentLengths, node.input(kRecurrentX)->dims()[0], DType::i32);
    if (node.is(op::Attention)) limit(Attention::kLengths, node.input(Attention::kKey)->dims()[2], DType::i64);
    if (node.is(op::CheckLengths) && !node.input(1)->constant()) {
      // The lengths must also fit each row's own steps, so what they leave of those is checked too.
      Value* own = cast(b, masks_.lengths(b, node.input(1)->type.contents->front()), node.input(0)->dtype());
      node.set_input(0, sub(b, own, b.op(op::CheckLengths, {sub(b, own, node.input(0)), node.input(1)})));
    }
  }

  void add_checks(const std::vector<SizeCheck>& checks) {
    for (const SizeCheck& check : checks) {
      const auto is_same = [&](const SizeCheck& other) {
        return other.kind == check.kind && other.a == check.a && other.b == check.b;
      };
      if (std::ranges::none_of(batching_.checks, is_same)) batching_.checks.push_back(check);
    }
  }

  Graph& graph_;
  Batching& batching_;
  Masks masks_;
  Propagation result_;
  std::unordered_set<const Value*> sizes_;  // known from the inputs' sizes alone
  std::unordered_set<const Node*> ratios_;
};

}  // namespace

Propagation propagate(Graph& graph, Batching& batching) { return Propagator(graph, batching).run(); }

}  // namespace treadle::core::ragged
