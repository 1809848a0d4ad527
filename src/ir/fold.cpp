#include "ir/fold.h"

#include <algorithm>

#include "ir/inference.h"
#include "ir/operands.h"

namespace treadle::core {
namespace {

class ConstantOperands final : public Operands {
 public:
  explicit ConstantOperands(const Node& node) : Operands(&node), results(node.output_count()) {
    for (const Value* input : node.inputs()) inputs_.push_back(input ? input->constant() : nullptr);
    for (Tensor& result : results) outputs_.push_back(&result);
  }

  const View& allocate(int output, const Shape& shape) override {
    return results[output] = Tensor(node().output(output)->dtype(), shape);
  }
  const List& list(int) const override { no_lists(); }
  List take_list(int) override { no_lists(); }
  void set_list(int, List) override { no_lists(); }

  std::vector<Tensor> results;

 private:
  [[noreturn]] static void no_lists() { fail("a list is never a constant"); }
};

}  // namespace

std::optional<std::vector<Tensor>> fold(const Node& node) {
  const Type* type = node.is(op::Dequantize) ? &node.output()->type : nullptr;
  if (node.is(op::Unpack) || (type && type->has_rank() && type->rank() > 1)) return std::nullopt;
  return evaluate(node);
}

std::optional<std::vector<Tensor>> evaluate(const Node& node) {
  const OpDef& op = node.op();
  if (!op.reference && !op.has(kView)) return std::nullopt;
  // With no inputs, any other op reads the state of a run.
  if (op.max_inputs == 0 && !node.is(op::Const)) return std::nullopt;
  size_t read = 0;
  for (const Value* input : node.inputs()) {
    if (input && !input->constant()) return std::nullopt;
    read += input ? input->constant()->bytes() : 0;
  }
  const size_t budget = std::max<size_t>(kMaxFoldedBytes, 4 * read);
  size_t written = 0;
  for (const Value* output : node.outputs()) {
    const std::optional<Shape> shape = output->type.fixed_shape();
    if (output->type.is_list || (!shape && !op.has(kSizesItself))) return std::nullopt;
    // What sizes itself gives at most an index per axis for each element that it reads.
    written += shape ? checked_bytes(output->dtype(), *shape) : read * sizeof(int64_t) * kMaxRank;
  }
  if (written > budget) return std::nullopt;
  if (op.has(kView)) return std::vector{node.input(0)->constant()->reshaped(*node.output()->type.fixed_shape())};

  ConstantOperands operands(node);
  for (int i = 0; i < node.output_count() && !op.has(kSizesItself); ++i)
    operands.allocate(i, *node.output(i)->type.fixed_shape());
  try {
    if (written > 0 || op.has(kSizesItself)) op.reference(operands);
  } catch (const Error& error) {
    fail("{}: {}", node.label(), error.what());
  }
  return std::move(operands.results);
}

}  // namespace treadle::core
