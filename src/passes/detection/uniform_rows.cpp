#include "passes/detection/uniform_rows.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "passes/detection/evaluate.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// Exports take a dozen steps from an image's size to its window.
constexpr int kLongestDerivation = 24;

std::optional<Tensor> row_of_constant(const Tensor& all) {
  if (all.shape[0] == 0) return std::nullopt;
  Shape shape = all.shape;
  shape[0] = 1;
  const Tensor row = Tensor::copy_of({all.dtype, shape, all.data});
  // Each row equals the next.
  const bool repeats = std::memcmp(all.data, all.as<char>() + row.bytes(), all.bytes() - row.bytes()) == 0;
  return repeats ? std::optional(row) : std::nullopt;
}

// Whether each row of the output is made from that row of the inputs alone.
bool works_by_row(const Node& node) {
  if (node.op().has(kElementwise)) return true;
  if (node.is(op::Concat)) return normalize_axis(node.attrs.integer("axis"), node.output()->rank()) > 0;
  if (node.is(op::Gather))
    return node.input(1)->constant() && normalize_axis(node.attrs.integer("axis"), node.input(0)->rank()) > 0;
  return node.is_any({op::Unsqueeze, op::Squeeze}) && axis_before(node, 0) == 0;
}

class RowFinder {
 public:
  explicit RowFinder(Dim rows) : rows_(std::move(rows)) {}

  std::optional<Tensor> find(const Value* value, int depth) {
    if (!has_rows(value) || depth > kLongestDerivation) return std::nullopt;
    if (!known_.contains(value)) known_[value] = derive(value, depth);
    return known_[value];
  }

 private:
  bool has_rows(const Value* value) const {
    return is_tensor_with_rank(value) && value->rank() > 0 && value->dims()[0] == rows_;
  }

  std::optional<Tensor> derive(const Value* value, int depth) {
    if (value->constant()) return row_of_constant(*value->constant());
    const Node* node = value->producer();
    Dims dims = value->dims();
    dims[0] = 1;
    const std::optional<Ints> sizes = to_ints(dims);
    if (!node || !sizes) return std::nullopt;
    if (node->is(op::Loop)) {
      const Tensor* step = maps_rows(*node, rows_) ? node->region().results()[1 + value->index()]->constant() : nullptr;
      return step ? std::optional(step->reshaped(Shape(*sizes))) : std::nullopt;
    }
    if (node->is(op::Expand)) {
      const std::optional<Tensor> row = operand(*node, 0, depth);
      return row ? first_of(evaluate(*node,
                                     {*row, Tensor::from_ints(node->input(1)->dtype(), {std::ssize(*sizes)}, *sizes)}))
                 : std::nullopt;
    }
    if (!works_by_row(*node)) return std::nullopt;
    Tensors inputs(node->inputs().size());
    for (int i = 0; i < std::ssize(inputs); ++i) {
      const std::optional<Tensor> row = node->input(i) ? operand(*node, i, depth) : Tensor();
      if (!row) return std::nullopt;
      inputs[i] = *row;
    }
    return first_of(evaluate(*node, inputs));
  }

  // A constant that is the same for all rows, or the input's own row.
  std::optional<Tensor> operand(const Node& node, int index, int depth) {
    const Value* input = node.input(index);
    const bool broadcasts = node.op().has(kElementwise) || node.is(op::Expand);
    if (!is_tensor_with_rank(input)) return std::nullopt;
    const bool is_shared =
        broadcasts ? input->rank() < node.output()->rank() || input->dims()[0] == 1 : index > 0 && !node.is(op::Concat);
    if (is_shared && input->constant()) return *input->constant();
    return is_shared && rows_ != 1 ? std::nullopt : find(input, depth + 1);
  }

  static std::optional<Tensor> first_of(const std::optional<Tensors>& outputs) {
    return outputs ? std::optional(outputs->front()) : std::nullopt;
  }

  Dim rows_;
  std::map<const Value*, std::optional<Tensor>> known_;
};

}  // namespace

bool maps_rows(const Node& loop, const Dim& count) {
  const LoopPorts ports = LoopPorts::of(loop);
  const auto holds = [](const Value* condition) { return !condition || scalar_of(condition).value_or(0) != 0; };
  const bool is_counted = ports.count ? contents_of(ports.count) == count : !ports.sliced.empty();
  return is_counted && ports.carried.empty() && holds(ports.condition) && holds(loop.region().results()[0]) &&
         std::ranges::all_of(ports.sliced,
                             [&](const LoopPorts::Sliced& port) {
                               return !port.reversed && is_tensor_with_rank(port.value) &&
                                      port.value->dims()[0] == count;
                             }) &&
         std::ranges::all_of(ports.stacked, [&](const LoopPorts::Stacked& port) {
           return !port.reversed && (!port.length || contents_of(port.length) == count);
         });
}

std::optional<Tensor> uniform_row(const Value* value, const Dim& rows) { return RowFinder(rows).find(value, 0); }

}  // namespace treadle::core::passes
