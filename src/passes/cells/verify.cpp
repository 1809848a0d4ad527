// A second opinion on the algebra, from the reference kernels.
#include <cmath>
#include <random>
#include <unordered_map>

#include "ir/inference.h"
#include "ops/compose.h"
#include "passes/cells/recurrence.h"

namespace treadle::core::passes {
namespace {

constexpr int64_t kRows = 2;

// Evaluates a step's nodes by building them on constants, in a graph of its own.
class Trial {
 public:
  Trial(const Step& step, const OuterValue& outer) : step_(step), outer_(outer) {}

  bool agrees() {
    RecurrenceInputs inputs{.h = columns(step_.before.h), .c = columns(step_.before.c)};
    for (const Span& input : step_.inputs) inputs.sequences.push_back(unsqueeze(b_, columns(input), {0}));
    for (const Node* node : nodes_of(step_, outer_)) run(*node);
    const auto results = fold(build_recurrence(b_, step_, inputs));
    return results && is_close((*results)[1], step_.after.h) &&
           (!step_.after.c.value || is_close((*results)[2], step_.after.c));
  }

 private:
  static Shape shape_for(const Value* value) {
    Shape shape;
    for (int axis = 0; axis < value->rank(); ++axis)
      shape.push_back(axis == row_axis(value) ? kRows : value->dims()[axis].value());
    return shape;
  }

  Value* filled(const Value* value, const std::function<double(int64_t)>& element) {
    const Tensor tensor(value->dtype(), shape_for(value));
    for (int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, element(i));
    return b_.constant(tensor);
  }

  Value* seeded(const Value* value) {
    Value*& known = values_[value];
    if (!known) known = filled(value, [&](int64_t) { return random_() * 0x1p-31 - 1; });
    return known;
  }

  Value* columns(const Span& span) { return span.value ? columns_of(b_, seeded(span.value), span) : nullptr; }

  Value* operand(const Node& node, Value* input) {
    if (!input) return nullptr;
    if (const auto known = values_.find(input); known != values_.end()) return known->second;
    const auto row =
        node.is(op::MatMul) || is_recurrent(node) || !is_rows(input) ? std::nullopt : constant_row(input, outer_);
    if (row) return filled(input, [&](int64_t i) { return (*row)[i % row->size()]; });
    if (input->constant()) return b_.constant(*input->constant());
    const auto number = constant_row(input, outer_);
    require(number.has_value(), "a step reads a value that is neither a state, an input nor a constant");
    return b_.scalar(input->dtype(), number->front());
  }

  // A view's own target would count the real rows.
  void run(const Node& node) {
    Values inputs = node.inputs();
    if (node.op().has(kView)) inputs.resize(1);
    for (Value*& input : inputs) input = operand(node, input);
    const Value* output = node.output();
    if (!node.op().has(kView)) {
      const auto results = fold(b_.copy(node, inputs));
      require(results.has_value(), "a step is too large to fold");
      for (const Value* each : node.outputs()) values_[each] = b_.constant((*results)[each->index()]);
      return;
    }
    Ints target;
    for (int axis = 0; axis < output->rank(); ++axis)
      target.push_back(axis == (is_rows(output) ? row_axis(output) : 0) ? -1 : output->dims()[axis].value());
    values_[output] = reshape(b_, inputs[0], target);
  }

  bool is_close(const Tensor& got, const Span& span) {
    const Tensor* wanted = columns(span)->constant();
    if (!wanted || wanted->count() != got.count()) return false;
    double error = 0, norm = 0;
    for (int64_t i = 0; i < got.count(); ++i) {
      error += std::pow(got.get(i) - wanted->get(i), 2);
      norm += std::pow(wanted->get(i), 2);
    }
    const double tolerance = size_of(got.dtype) > 2 ? 1e-4 : got.dtype == DType::f16 ? 1e-2 : 8e-2;
    return std::sqrt(error) <= tolerance * std::max(std::sqrt(norm), 1.0);
  }

  const Step& step_;
  const OuterValue& outer_;
  Graph graph_;
  Builder b_{graph_};
  std::mt19937 random_{1};
  std::unordered_map<const Value*, Value*> values_;
};

}  // namespace

bool agrees_with_graph(const Step& step, const OuterValue& outer) {
  try {
    return Trial(step, outer).agrees();
  } catch (const Error&) {
    return false;  // the nodes do not work row by row
  }
}

}  // namespace treadle::core::passes
