#include "ragged/step.h"

#include <algorithm>

#include "ops/attention.h"
#include "ops/recurrent.h"
#include "ragged/flows.h"

namespace treadle::core::ragged {
namespace {

class StepPlanner {
 public:
  StepPlanner(const Node& node, const Layouts& layouts, const Dim& rows, std::optional<double> neutral)
      : node_(node), layouts_(layouts), rows_(rows), neutral_(neutral) {}

  Step plan() {
    require(node_.region_count() == 0, "the rows may take different paths through it");
    require(!node_.is_dynamic, "the size of its result is known only when it runs");
    check_inputs();
    if (node_.op().has(kView)) return {{reshaped(layouts_.at(node_.input(0)), node_.output()->dims())}};
    const AxisMapping mapping(node_);
    for (int output = 0; output < node_.output_count(); ++output) {
      step_.outputs.emplace_back(node_.output(output)->rank());
      for (int input = 0; input < std::ssize(node_.inputs()); ++input) {
        if (!node_.input(input) || node_.op().is_size_input(input)) continue;
        for (int axis = 0; axis < node_.input(input)->rank(); ++axis)
          if (is_dynamic(layout_of(input)[axis]))
            follow(ragged_flow(mapping, input, axis, output), input, axis, output);
      }
      complete(output);
    }
    add_conditions();
    return std::move(step_);
  }

 private:
  const Layout& layout_of(int input) const { return layouts_.at(node_.input(input)); }

  bool has_rows(const Factors& factors) const {
    return std::ranges::any_of(factors, [&](const Dim& factor) { return mentions(factor, rows_); });
  }

  void check_inputs() const {
    for (int input = 0; input < std::ssize(node_.inputs()); ++input) {
      const Value* value = node_.input(input);
      if (!value || value->constant()) continue;
      const bool is_fine = node_.op().is_size_input(input) ? only_sizes_output(node_, input) : layouts_.contains(value);
      require(is_fine, "it computes with a size, which differs from call to call");
    }
  }

  void follow(const AxisFlow& flow, int input, int axis, int output) {
    const Factors& factors = layout_of(input)[axis];
    if (flow.kind == AxisFlow::kPassed) return pass(factors, flow.to, output);
    require(!has_rows(factors), "it mixes the rows of the batch");
    const bool is_window = flow.kind == AxisFlow::kWindow;
    const bool keeps_size = flow.to >= 0 && node_.output(output)->dims()[flow.to] == product(factors);
    // Within merged axes the padding lies in between, which only an op that treats all positions alike can take.
    const bool ignores_order = !is_window && flow.kind != AxisFlow::kCausal && !node_.is(op::ConvTranspose) &&
                               !node_.is_any({op::ArgMax, op::ArgMin});
    require(factors.size() == 1 || ignores_order, "it steps along dynamic dimensions that have been merged");
    if (flow.to >= 0)
      step_.outputs[output][flow.to] = keeps_size ? factors : Factors{node_.output(output)->dims()[flow.to]};

    const WindowAxis& window = flow.window;
    const bool is_same = is_window && window.padding != WindowAxis::Padding::given;
    if (is_same) step_.keys.push_back(leading_pad(window, factors[0]));
    const bool reads_padding =
        is_window ? is_same || window.ceil_mode || window.pad_end > 0 : flow.kind != AxisFlow::kCausal;
    if (reads_padding) fill(input, axis, flow.neutral ? flow.neutral : neutral_);
  }

  void fill(int input, int axis, std::optional<double> neutral) {
    require(neutral.has_value(), "no padding along axis {} would leave its result as it is", axis);
    require(has_rows(unmerged(layout_of(input), rows_)), "it reads to the end of a tensor that all rows share");
    Step::Fill& fill = step_.fills[input];
    if (std::ranges::count(fill.axes, axis) == 0) fill.axes.push_back(axis);
    fill.value = *neutral;
  }

  // Sizes that the shape rule could not prove equal might broadcast for some call, which must then run alone.
  void pass(const Factors& factors, int to, int output) {
    Factors& known = step_.outputs[output][to];
    if (known.empty()) known = factors.size() == 1 ? Factors{node_.output(output)->dims()[to]} : factors;
    require(known.size() == factors.size(), "its operands have their dynamic dimensions merged in different ways");
    for (size_t i = 0; i < factors.size(); ++i) expect_equal(known[i], factors[i]);
    require(product(known) == node_.output(output)->dims()[to],
            "it broadcasts dynamic dimensions that have been merged");
  }

  void expect_equal(const Dim& a, const Dim& b) {
    if (a == b) return;
    require(!mentions(a, rows_) && !mentions(b, rows_), "it pairs the rows of the batch with another axis");
    step_.checks.push_back({SizeCheck::kEqual, a, b});
  }

  // Gives a layout to the axes that no dynamic dimension has flowed to.
  void complete(int output) {
    Layout& layout = step_.outputs[output];
    const bool repeats = node_.is_any({op::Expand, op::Tile});
    for (size_t axis = 0; axis < layout.size(); ++axis) {
      if (!layout[axis].empty()) continue;
      const Dim& size = node_.output(output)->dims()[axis];
      require(!mentions(size, rows_) || (repeats && whole_ratio(size, rows_)), "it tells the rows of the batch apart");
      if (node_.is(op::Tile) && mentions(size, rows_))
        require(node_.input(0)->dims()[axis] == 1, "it tells the rows of the batch apart");
      layout[axis] = {size};
    }
    require(std::ranges::count(unmerged(layout, rows_), rows_) <= 1, "it mixes the rows of the batch");
  }

  void add_conditions() {
    const auto require_one_row_each = [&](const Factors& batch) {
      require(batch == Factors{rows_}, "its batch is not that of the model");
    };
    if (is_recurrent(node_) && is_dynamic(layout_of(kRecurrentX)[0])) require_one_row_each(layout_of(kRecurrentX)[1]);
    if (node_.is(op::Attention) && is_dynamic(layout_of(Attention::kKey)[2])) require_one_row_each(step_.outputs[0][0]);
    if (node_.is(op::Attention)) {
      // Queries are placed from the end of the keys.
      const Attention attention = Attention::of(node_.attrs);
      const Dim lead = node_.input(Attention::kKey)->dims()[2] - node_.input(Attention::kQuery)->dims()[2];
      if (attention.causal || attention.window != 0) step_.keys.push_back(lead);
    }
    if (node_.is(op::Gather) && node_.input(1)->constant() && node_.input(1)->constant()->count() > 0) {
      const int64_t last = std::ranges::max(node_.input(1)->constant()->ints());
      const Dim& size = node_.input(0)->type.dim(node_.attrs.integer("axis"));
      if (!size.is_constant()) step_.checks.push_back({SizeCheck::kAtLeast, size - 1, last});
    }
  }

  const Node& node_;
  const Layouts& layouts_;
  const Dim& rows_;
  std::optional<double> neutral_;
  Step step_;
};

}  // namespace

bool keeps_rows_apart(const Node& node, const Dim& rows) {
  const AxisMapping mapping(node);
  for (int input = 0; input < std::ssize(node.inputs()); ++input) {
    for (int axis = 0; node.input(input) && axis < node.input(input)->rank(); ++axis)
      if (mentions(node.input(input)->dims()[axis], rows) && !mapping.passed_to(input, axis)) return false;
  }
  return true;
}

Step plan_step(const Node& node, const Layouts& layouts, const Dim& rows, std::optional<double> neutral) {
  return StepPlanner(node, layouts, rows, neutral).plan();
}

}  // namespace treadle::core::ragged
