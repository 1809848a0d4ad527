// Steps that were written out one after another become one recurrence. Both rewrites start from the last step.
#include <algorithm>
#include <utility>

#include "ops/compose.h"
#include "passes/cells/recurrence.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// More than the nodes of one step.
constexpr size_t kStepNodes = 64;

// The values that `root` is computed from, nearest first, as far as the operands of matmuls by weights.
struct Neighbourhood {
  std::vector<Span> values, multiplied;
  Values shared_weights;
};

void add_once(std::vector<Span>& spans, Value* value) {
  if (!is_rows(value)) return;
  const Span span = FormReader::origin(Span::all_of(value));
  if (std::ranges::count(spans, span) == 0) spans.push_back(span);
}

// A state may be joined to the input, or scaled by a reset gate, before it is multiplied.
void add_multiplied(std::vector<Span>& spans, Value* operand, int depth) {
  add_once(spans, operand);
  const Node* node = skip_row_views(operand)->producer();
  if (depth > 0 && node && (node->is(op::Concat) || node->is(op::Mul)))
    for (Value* input : node->inputs()) add_multiplied(spans, input, depth - 1);
}

Neighbourhood neighbourhood_of(Value* root) {
  Neighbourhood near;
  add_once(near.values, root);
  for (size_t i = 0; i < near.values.size() && i < kStepNodes; ++i) {
    const Span span = near.values[i];
    const Node* node = span.value->producer();
    const auto weights = node && node->is(op::MatMul) ? constant_operand(*node) : std::nullopt;
    if (weights) {
      if (weights->value->users().size() > 1) near.shared_weights.push_back(weights->value);
      add_multiplied(near.multiplied, weights->other, 2);
    }
    // Near the root, a matmul may be an LSTM's projection.
    if (weights ? i < 2 : node && node->op().has(kElementwise))
      for (Value* input : node->inputs()) add_once(near.values, input);
  }
  for (const Span& span : near.values)
    if (splat_of(span.value) == 0.0) add_once(near.multiplied, span.value);
  return near;
}

// The operands of the elementwise nodes just behind an LSTM's new c, among which is the old one.
std::vector<Span> earlier_cell_states(Value* h) {
  constexpr int kDepth = 4;
  std::vector<Span> found = cell_states_behind(h);
  const auto roots = std::ssize(found);
  for (size_t depth = 0, first = 0; depth < kDepth; ++depth) {
    for (const size_t last = found.size(); first < last; ++first) {
      const Node* node = found[first].value->producer();
      if (node && (node->is(op::Add) || node->is(op::Sub) || node->is(op::Mul) || node->is(op::Clip)))
        for (Value* input : node->inputs()) add_once(found, input);
    }
  }
  return {found.begin() + roots, found.end()};
}

// The first reading of `h` as a step that `accepts` takes. If there is a `later` step, only of its kind.
std::optional<Step> find_step(Value* h, const Step* later, const std::function<bool(const Step&)>& accepts) {
  const bool may_be_lstm = !later || later->cell.kind == Cell::Kind::LSTM;
  std::vector<Span> outputs = neighbourhood_of(h).multiplied;
  std::vector<Span> cell_states = may_be_lstm ? earlier_cell_states(h) : std::vector<Span>();
  if (!later || !may_be_lstm) cell_states.emplace_back();
  outputs.emplace_back();
  for (const Span& before_h : outputs) {
    // The likeliest c is the one that this h was computed from.
    const std::vector<Span> behind =
        before_h.value && before_h.is_whole() ? cell_states_behind(before_h.value) : std::vector<Span>();
    std::ranges::stable_partition(cell_states, [&](const Span& c) { return std::ranges::count(behind, c) > 0; });
    for (const Span& before_c : cell_states) {
      Miss ignored = Miss::update;
      auto step = read_step(h, {before_h, before_c}, nullptr, ignored);
      if (step && !step->inputs.empty() && accepts(*step)) return step;
    }
  }
  return std::nullopt;
}

bool is_zero(const Span& state) { return !state.value || splat_of(state.value) == 0.0; }

// Matmuls of a zero state may have been folded away.
bool has_weights_of(const Step& step, const Step& later) {
  if (step.cell != later.cell || step.projection != later.projection || step.reset_bias != later.reset_bias ||
      !std::ranges::equal(step.inputs, later.inputs, [](const Span& a, const Span& b) {
        return a.width == b.width && (row_count(a.value) == 1) == (row_count(b.value) == 1);
      }))
    return false;
  for (size_t i = 0; i < step.gates.size(); ++i) {
    const GateWeights &a = step.gates[i], &b = later.gates[i];
    const bool peeps_at_zero = i < 2 && a.peephole.empty() && is_zero(step.before.c);
    if (a.inputs != b.inputs || a.bias != b.bias || (a.peephole != b.peephole && !peeps_at_zero) ||
        (a.recurrent != b.recurrent && !(a.recurrent.empty() && is_zero(step.before.h))))
      return false;
  }
  return true;
}

std::optional<Step> step_before(const Step& later, const Step& last) {
  const States& joint = later.before;
  if (!joint.h.value || !joint.h.is_whole() || (joint.c.value && !joint.c.is_whole())) return std::nullopt;
  return find_step(joint.h.value, &later,
                   [&](const Step& step) { return step.after.c == joint.c && has_weights_of(step, last); });
}

// Whether `h` follows matmuls by shared weights, and no later node uses those weights.
bool may_be_last_step(const Site& at, Value* h) {
  const Values shared = neighbourhood_of(h).shared_weights;
  const auto is_used_later = [&](const Value* weights) {
    return std::ranges::any_of(weights->users(),
                               [&](const Node* user) { return user != &at.node && at.walk.ahead.contains(user); });
  };
  return !shared.empty() && std::ranges::none_of(shared, is_used_later);
}

std::optional<RecurrenceInputs> inputs_of(Builder& b, const std::vector<Step>& steps) {
  const Step& first = steps.front();
  Values all;
  for (const Step& step : steps)
    for (const Span& input : step.inputs) all.push_back(input.value);
  // A decoder computes its inputs from its earlier steps.
  const Value* c = first.after.c.value;
  if (depends_on(all, {first.after.h.value->producer(), c ? c->producer() : nullptr})) return std::nullopt;

  const auto initial = [&](const Span& state) { return is_zero(state) ? nullptr : columns_of(b, state.value, state); };
  RecurrenceInputs inputs{.h = initial(first.before.h), .c = initial(first.before.c)};
  for (size_t i = 0; i < first.inputs.size(); ++i) {
    Values parts;
    for (const Step& step : steps) {
      const Span& input = step.inputs[i];
      parts.push_back(reshape(b, columns_of(b, input.value, input), Ints{1, -1, input.width}));
    }
    inputs.sequences.push_back(concat(b, parts, 0));
  }
  return inputs;
}

bool roll_up_steps(Site& at) {
  Value* h = at.node.output();
  if ((!at.node.op().has(kElementwise) && !at.node.is(op::MatMul)) || !is_rows(h) || !may_be_last_step(at, h))
    return false;
  std::optional<Step> previous;
  const auto last = find_step(h, nullptr, [&](const Step& step) {
    // Without an activation any sum of matmuls would read as the steps of an RNN.
    if (step.cell.kind == Cell::Kind::RNN && step.cell.candidate.is_identity()) return false;
    if (!step.is_recurrent() || (step.after.c.value && !step.after.c.is_whole())) return false;
    previous = step_before(step, step);
    return previous.has_value();
  });
  if (!last) return false;
  std::vector<Step> steps{*last};
  for (; previous; previous = step_before(steps.back(), *last)) steps.push_back(*previous);
  std::ranges::reverse(steps);
  // A zero state that has more rows than the input would have broadcast it.
  if (row_count(h) != 1 && std::ranges::all_of(last->inputs, [](const Span& x) { return row_count(x.value) == 1; }))
    return false;
  const auto inputs = inputs_of(at.b, steps);
  if (!inputs || !agrees_with_graph(*last, nullptr)) return false;

  const std::vector<std::string> own_sources = at.b.sources;
  add_sources(steps, nullptr, at.b.sources);
  const Node& recurrence = build_recurrence(at.b, *last, *inputs);
  at.b.sources = own_sources;
  at.walk.remarks.push_back(
      fmt::format("{}: {} unrolled steps recognised as {}", at.node.label(), steps.size(), describe(recurrence)));
  Graph& graph = at.node.graph();
  Value* y = squeeze(at.b, recurrence.output(), {2});
  for (int64_t t = 0; t < std::ssize(steps); ++t) {
    Value* state = steps[t].after.h.value;
    graph.replace(state, shaped_like(at.b, element(at.b, y, 0, t), state));
  }
  if (Value* c = last->after.c.value) graph.replace(c, final_state(at.b, recurrence, 2, c));
  graph.sort();
  return true;
}

// Whether `later` takes up where `earlier` stopped, with the same weights.
bool continues(const Node& later, const Node& earlier) {
  if (&later.op() != &earlier.op() || later.attrs != earlier.attrs ||
      Cell::of(later).direction != Cell::Direction::forward)
    return false;
  for (int input = kRecurrentW; input < kRecurrentInputCount; ++input) {
    Value* value = later.input(input);
    const int output = input == kRecurrentH0 ? 1 : input == kRecurrentC0 && later.is(op::LSTM) ? 2 : 0;
    if (output > 0 ? !value || skip_views(value) != earlier.output(output) : value != earlier.input(input))
      return false;
  }
  const auto has_fixed_length = [](const Node& node) {
    return !node.is_dynamic && node.output()->dims()[0].is_constant();
  };
  return !later.input(kRecurrentLengths) && !later.input(kRecurrentMask) && has_fixed_length(later) &&
         has_fixed_length(earlier) && earlier.output()->dims()[0] != 0;
}

bool is_continued(const Value* state, const Node& node) {
  return std::ranges::any_of(state->users(), [&](const Node* user) {
    return user->op().has(kView) ? is_continued(user->output(), node) : is_recurrent(*user) && continues(*user, node);
  });
}

bool join_recurrences(Site& at) {
  if (!is_recurrent(at.node) || is_continued(at.node.output(1), at.node)) return false;
  std::vector<const Node*> chain{&at.node};
  while (Value* state = chain.back()->input(kRecurrentH0)) {
    const Node* earlier = skip_views(state)->producer();
    if (!earlier || !continues(*chain.back(), *earlier)) break;
    chain.push_back(earlier);
  }
  std::ranges::reverse(chain);
  Values parts;
  for (const Node* node : chain) parts.push_back(node->input(kRecurrentX));
  if (chain.size() < 2 || depends_on(parts, {chain[0]})) return false;

  Values operands = chain[0]->inputs();
  operands[kRecurrentX] = concat(at.b, parts, 0);
  Node& joined = at.b.copy(*chain[0], operands);
  Graph& graph = at.node.graph();
  int64_t end = 0;
  for (const Node* node : chain) {
    const int64_t start = std::exchange(end, end + node->output()->dims()[0].value());
    joined.add_sources(*node);
    graph.replace(node->output(), slice(at.b, joined.output(), 0, start, end));
    graph.replace(node->output(1),
                  node == &at.node
                      ? joined.output(1)
                      : unsqueeze(at.b, squeeze(at.b, element(at.b, joined.output(), 0, end - 1), {1}), {0}));
  }
  if (at.node.is(op::LSTM)) graph.replace(at.node.output(2), joined.output(2));
  at.walk.remarks.push_back(fmt::format("{}: {} chained ops joined into one", joined.label(), chain.size()));
  graph.sort();
  return true;
}

}  // namespace

Rewrites unrolled_rewrites() { return {{"roll_up_steps", roll_up_steps}, {"join_recurrences", join_recurrences}}; }

}  // namespace treadle::core::passes
