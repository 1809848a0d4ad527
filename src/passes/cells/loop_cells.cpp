// Takes one cell at a time out of a loop. What is left reads the cell's output as a sliced port, so a stack comes
// apart layer by layer, and hoisting removes a loop that has no state left.
#include "passes/cells/loop_cells.h"

#include <algorithm>

#include "ops/compose.h"
#include "passes/cells/masks.h"
#include "passes/cells/recurrence.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// Pairs of states are tried, so their number is bounded.
constexpr size_t kMaxStates = 64;

// In the order of Miss.
constexpr const char* kMisses[] = {
    "no carried value is updated as the state of an LSTM, a GRU or an RNN is",
    "what scales its state is not a gate: an activation of a sum",
    "its gates differ in their activation or their clipping",
    "it blends its state as a GRU does, but has no reset gate in either usual place",
    "a gate's argument is not a sum of matmuls of the input and the state by constant weights",
    "its state feeds no gate through a matrix, or it has no input"};

// A carried value, and what it becomes in the rows that take the step.
struct State {
  LoopEdit::Carried* port;
  Value* updated;
  Mask mask;
};

std::vector<State> states_of(LoopEdit& loop) {
  std::vector<State> states;
  for (LoopEdit::Carried& port : loop.carried) {
    if (!is_rows(port.param) || !is_rows(port.next) || !is_rows(port.initial) || states.size() == kMaxStates) continue;
    State& state = states.emplace_back(&port, skip_row_views(port.next));
    for (const Select& select : selects_of(loop, port.next))
      if (select.otherwise == port.param && select.taken && is_rows(select.taken))
        state = {&port, select.taken, select.mask};
  }
  return states;
}

// How the rest of the body reads a cell's output.
struct Readers {
  Cell::Skipped skipped = Cell::Skipped::zero;
  Values exact;                               // inner values that equal y in every row
  std::vector<LoopEdit::Carried*> repeaters;  // ports that hold the last output
};

class CellFinder {
 public:
  explicit CellFinder(LoopEdit& loop)
      : loop_(loop), outer_([&loop](const Value* value) { return loop.outer(value); }) {}

  // Leaves the loop as it is.
  bool find() {
    if (!loop_.is_counted()) return missed("it stops on a condition, not after a number of steps");
    const std::vector<State> states = states_of(loop_);
    for (const State& h : states) {
      if (try_states(h, nullptr)) return true;
      for (const State& c : states)
        if (c.port != h.port && c.mask == h.mask && try_states(h, &c)) return true;
    }
    return false;
  }

  std::string_view reason() const { return reason_.empty() ? kMisses[static_cast<int>(miss_)] : reason_; }

  bool replace() {
    Builder& b = loop_.at.b;
    const std::vector<std::string> own_sources = b.sources;
    add_sources({step_}, outer_, b.sources);
    step_.cell.skipped = readers_.skipped;
    const Node& recurrence = build_recurrence(b, step_, inputs_);
    b.sources = own_sources;
    loop_.at.walk.remarks.push_back(fmt::format("{}: recognised as {}", loop_.at.node.label(), describe(recurrence)));

    Value* y = squeeze(b, recurrence.output(), {2});
    readers_.exact.push_back(h_.updated);
    for (Value* inner : readers_.exact) loop_.replace(inner, loop_.add_sliced(shaped_like(b, y, inner)));
    loop_.resolve(h_.port->output, final_state(b, recurrence, 1, h_.port->param));
    if (c_.port) loop_.resolve(c_.port->output, final_state(b, recurrence, 2, c_.port->param));
    for (LoopEdit::Carried* port : readers_.repeaters)
      loop_.resolve(port->output, shaped_like(b, squeeze(b, last_step_or_zeros(b, y), {0}), port->param));
    loop_.count = steps_;
    return loop_.commit();
  }

 private:
  bool missed(std::string_view reason) {
    reason_ = reason;
    return false;
  }

  bool try_states(const State& h, const State* c) {
    const States before{Span::all_of(h.port->param), c ? Span::all_of(c->port->param) : Span()};
    auto step = read_step(h.updated, before, outer_, miss_);
    if (!step || (c && step->after.c != FormReader::origin(Span::all_of(c->updated)))) return false;
    if (!step->is_recurrent() || step->inputs.empty()) {
      if (step->cell.kind != Cell::Kind::RNN) miss_ = Miss::no_product;
      return false;
    }
    step_ = std::move(*step);
    h_ = h;
    c_ = c ? *c : State();
    if (!gather_inputs() || !choose_readers()) return false;
    return agrees_with_graph(step_, outer_) || missed("it reads as a cell, but gives other numbers than that cell");
  }

  bool gather_inputs() {
    inputs_ = {.h = h_.port->initial, .c = c_.port ? c_.port->initial : nullptr};
    inputs_.lengths = h_.mask.flags ? lengths_of(loop_, h_.mask) : nullptr;
    steps_ = inputs_.lengths ? steps_without_early_stop(loop_, h_.mask, inputs_.lengths) : nullptr;
    if (!steps_) steps_ = loop_.count;
    Sequences sequences(loop_, steps_);
    for (const Span& input : step_.inputs) {
      Value* whole = sequences.sequence(input.value);
      if (!whole) return missed("its cell's input cannot be computed before the loop, as when an output is fed back");
      inputs_.sequences.push_back(columns_of(loop_.at.b, whole, input));
    }
    if (!h_.mask.flags || inputs_.lengths) return true;
    inputs_.mask = mask_sequence(loop_, sequences, h_.mask);
    return inputs_.mask || missed("its cell's mask cannot be computed before the loop");
  }

  // The selects of the new state that give `skipped` in the other rows.
  Readers readers_for(Cell::Skipped skipped) {
    Readers readers{skipped};
    for (const Node* node : h_.mask.flags ? loop_.body.nodes() : std::vector<Node*>()) {
      const bool may_select = node->output_count() == 1 && node->op().has(kElementwise);
      const auto select = may_select ? select_by(loop_, node->output(), h_.mask) : std::nullopt;
      if (!select || select->taken != h_.updated) continue;
      const auto repeater = std::ranges::find_if(loop_.carried, [&](const LoopEdit::Carried& port) {
        return port.param == select->otherwise && port.next == node->output() && splat_of(port.initial) == 0.0;
      });
      if (skipped == Cell::Skipped::repeat && repeater != loop_.carried.end()) {
        if (&*repeater != h_.port) readers.repeaters.push_back(&*repeater);
      } else if (skipped == Cell::Skipped::repeat ||
                 select->otherwise != (skipped == Cell::Skipped::state ? h_.port->param : nullptr)) {
        continue;
      }
      readers.exact.push_back(node->output());
    }
    return readers;
  }

  // How much of the body would still be needed. The op gives out y and the final states, and nothing else of the cell.
  std::optional<size_t> work_left(const Readers& readers) {
    std::vector<LoopEdit::Carried*> resolved = readers.repeaters;
    resolved.push_back(h_.port);
    if (c_.port) resolved.push_back(c_.port);
    std::unordered_set<const Value*> given(readers.exact.begin(), readers.exact.end());
    given.insert(h_.updated);
    Values outputs;
    for (const LoopEdit::Carried* port : resolved) outputs.push_back(port->output);
    const auto needed = loop_.needed(given, outputs);
    if (std::ranges::any_of(resolved, [&](const LoopEdit::Carried* port) { return needed.contains(port->param); }) ||
        (h_.mask.flags && !is_masked_out(loop_, h_.updated, h_.mask, needed)))
      return std::nullopt;
    return needed.size();
  }

  bool choose_readers() {
    std::optional<size_t> least;
    for (const auto skipped : {Cell::Skipped::zero, Cell::Skipped::state, Cell::Skipped::repeat}) {
      const Readers readers = readers_for(skipped);
      const auto left = work_left(readers);
      if (!left || (least && *least <= *left)) continue;
      least = left;
      readers_ = readers;
    }
    return least ||
           missed("more of its cell is read than the output, such as the cell state or the gates of each step");
  }

  LoopEdit& loop_;
  OuterValue outer_;
  Miss miss_ = Miss::update;
  std::string_view reason_;
  Step step_;
  State h_{}, c_{};
  Value* steps_ = nullptr;
  RecurrenceInputs inputs_;
  Readers readers_;
};

bool recognise_cell(LoopEdit& loop) {
  CellFinder finder(loop);
  return finder.find() && finder.replace();
}

}  // namespace

void explain_loops(Graph& graph, Remarks& remarks) {
  Traversal walk(graph, remarks);
  for (Node* node : graph.nodes()) {
    if (node->is(op::Loop)) {
      Site site(*node, walk);
      LoopEdit loop(site);
      if (CellFinder finder(loop); !finder.find())
        remarks.push_back(fmt::format("{}: stays a loop: {}", node->label(), finder.reason()));
    }
    for (int i = 0; i < node->region_count(); ++i) explain_loops(node->region(i), remarks);
    walk.leave(*node);
  }
  graph.erase_dead();
}

Rewrites cell_rewrites() { return {{"recognise_cell", on_loop<recognise_cell>}}; }

}  // namespace treadle::core::passes
