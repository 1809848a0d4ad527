#include "passes/values.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>

namespace treadle::core::passes {
namespace {

std::optional<double> uniform_element(const Tensor& tensor) {
  if (tensor.count() == 0) return std::nullopt;
  const size_t width = size_of(tensor.dtype);
  const auto* bytes = tensor.as<const char>();
  if (std::memcmp(bytes, bytes + width, tensor.bytes() - width) != 0) return std::nullopt;
  return tensor.get(0);
}

}  // namespace

bool is_used(const Node& node) {
  for (int i = 0; i < node.output_count(); ++i)
    if (node.output(i)->is_used()) return true;
  return false;
}

bool does_work(const Node& node) { return !node.is(op::Const) && !node.op().has(kShapeOnly); }

Node* private_producer(const Value* value, OpHandle op) { return value->only_user() ? value->producer(op) : nullptr; }

std::vector<Node*> cone_of(const Values& roots, const std::function<bool(const Value*)>& is_given) {
  std::vector<Node*> order;
  std::unordered_set<const Node*> seen;
  std::vector<std::pair<Node*, size_t>> path;
  const auto enter = [&](const Value* value) {
    if (value && value->producer() && !is_given(value) && seen.insert(value->producer()).second)
      path.emplace_back(value->producer(), 0);
  };
  for (const Value* root : roots) {
    enter(root);
    while (!path.empty()) {
      auto& [node, next] = path.back();
      if (next < node->inputs().size()) {
        enter(node->input(next++));
      } else {
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

bool depends_on(const Values& values, const std::vector<const Node*>& nodes) {
  return std::ranges::any_of(cone_of(values, [](const Value*) { return false; }),
                             [&](const Node* node) { return std::ranges::count(nodes, node) > 0; });
}

bool is_tensor_with_rank(const Value* value) { return !value->type.is_list && value->type.has_rank(); }

bool has_one_element(const Value* value) {
  return is_tensor_with_rank(value) && std::ranges::all_of(value->dims(), [](const Dim& dim) { return dim == 1; });
}

bool same_shape(const Value* a, const Value* b) {
  return is_tensor_with_rank(a) && is_tensor_with_rank(b) && a->dims() == b->dims();
}

std::optional<double> scalar_of(const Value* value) {
  const Tensor* tensor = value->constant();
  return tensor && tensor->count() == 1 ? std::optional(tensor->get(0)) : std::nullopt;
}

std::optional<Dim> contents_of(const Value* value) {
  const auto& contents = value->type.contents;
  return contents && contents->size() == 1 ? std::optional(contents->front()) : std::nullopt;
}

std::optional<double> splat_of(const Value* value) {
  bool only_zero = false;  // sums and casts keep no other number as it is
  while (!value->constant()) {
    const Node* node = value->producer();
    if (!node) return std::nullopt;
    if (node->is(op::ReduceSum) || node->is(op::Cast))
      only_zero = true;
    else if (!node->op().has(kView) && !node->is(op::Expand) && !node->is(op::Tile) && !node->is(op::Transpose) &&
             !node->is(op::Slice) && !node->is(op::Gather))
      return std::nullopt;
    value = node->input(0);
  }
  const auto number = uniform_element(*value->constant());
  return only_zero && number != 0.0 ? std::nullopt : number;
}

std::optional<Ints> constant_ints(const Value* value) {
  return value && value->constant() ? std::optional(value->constant()->ints()) : std::nullopt;
}

std::optional<Operand> constant_operand(const Node& node) {
  if (node.inputs().size() != 2) return std::nullopt;
  for (int i : {1, 0})
    if (node.input(i) && node.input(i)->constant()) return Operand{node.input(i), node.input(1 - i), i};
  return std::nullopt;
}

bool is_index_type(DType dtype) { return dtype == DType::i32 || dtype == DType::i64; }

Value* skip_views(Value* value) {
  while (value->producer() && value->producer()->op().has(kView)) value = value->producer()->input(0);
  return value;
}

Value* skip_views_and_casts(Value* value) {
  while (true) {
    value = skip_views(value);
    const Node* cast = value->producer(op::Cast);
    if (!cast || !is_index_type(value->dtype()) || !is_index_type(cast->input(0)->dtype())) return value;
    value = cast->input(0);
  }
}

Value* before_broadcast(const Value* value) {
  const Node* node = value->producer();
  if (!node || (!node->is(op::Expand) && !node->is(op::Tile))) return nullptr;
  Value* source = node->input(0);
  if (!source->type.has_rank() || !value->type.has_rank()) return nullptr;
  for (int axis = 0; node->is(op::Tile) && axis < source->rank(); ++axis)
    if (source->dims()[axis] != 1 && source->dims()[axis] != value->dims()[axis]) return nullptr;
  return source;
}

std::optional<Ints> permutation_of(const Node& transpose) {
  if (!transpose.input(0)->type.has_rank()) return std::nullopt;
  const int rank = transpose.input(0)->rank();
  const Ints& given = transpose.attrs.ints("perm");
  Ints perm(rank);
  for (int axis = 0; axis < rank; ++axis)
    perm[axis] = given.empty() ? rank - 1 - axis : normalize_axis(given[axis], rank);
  return perm;
}

bool only_rearranges(const Node& node) {
  return (node.op().has(kView) || node.is(op::Transpose)) && node.input(0)->type.has_rank() &&
         node.output()->type.has_rank();
}

std::optional<int> axis_before(const Node& node, int axis) {
  if (!only_rearranges(node)) return std::nullopt;
  if (node.is(op::Transpose)) return static_cast<int>((*permutation_of(node))[axis]);
  const std::span<const Dim> from = node.input(0)->dims(), to = node.output()->dims();
  const Dim inner = product(to.subspan(axis + 1));
  for (int i = static_cast<int>(from.size()) - 1; i >= 0; --i)
    if (from[i] == to[axis] && product(from.subspan(i + 1)) == inner) return i;
  return std::nullopt;
}

}  // namespace treadle::core::passes
