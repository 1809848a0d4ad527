#include "lower/strided_view.h"

#include <algorithm>

#include "ir/inference.h"
#include "lower/rewrite.h"

namespace treadle::core::lower {
namespace {

// An offset, four sizes and four strides.
constexpr int kViewNumbers = 9;
// Three numbers stand for a check, and a size input holds kSmallTensor for five views.
constexpr size_t kMostChecks = 4;

bool reshape(StridedView& view, const Dims& sizes) {
  Dims strides(sizes.size(), 0);
  auto next = std::ssize(sizes);
  for (auto axis = std::ssize(view.sizes) - 1; axis >= 0;) {
    // A run of axes that lie as one.
    Dim extent = 1, stride = 0;
    for (; axis >= 0; --axis) {
      if (view.sizes[axis] == 1) continue;
      if (extent == 1) stride = view.strides[axis];
      if (view.strides[axis] != stride * extent) break;
      extent = extent * view.sizes[axis];
    }
    for (Dim covered = 1; covered != extent; covered = covered * sizes[next]) {
      if (--next < 0) return false;
      strides[next] = stride * covered;
    }
  }
  view.strides = strides;
  return product(std::span(sizes).first(next)) == 1;
}

// An index along an axis, counted from its beginning.
std::optional<Dim> from_beginning(const Dim& index, const Dim& size) {
  if (index.lower_bound() >= 0 && index.lower_bound() <= kMaxDimension) return index;
  if (index.upper_bound() < 0 && index.lower_bound() >= -kMaxDimension) return max(index + size, 0);
  return std::nullopt;
}

bool slice(StridedView& view, const Node& node) {
  const std::optional<Dims>& starts = node.input(1)->type.contents;
  const auto axes = constant_ints(node.input(3)), steps = constant_ints(node.input(4));
  if (!starts || (node.input(3) && !axes) || (node.input(4) && !steps)) return false;
  for (int i = 0; i < std::ssize(*starts); ++i) {
    const int axis = normalize_axis(axes ? (*axes)[i] : i, node.output()->rank());
    const auto start = from_beginning((*starts)[i], view.sizes[axis]);
    const int64_t step = steps ? (*steps)[i] : 1;
    if (!start || step < 1 || step > kMaxDimension) return false;
    view.offset = view.offset + *start * view.strides[axis];
    view.strides[axis] = view.strides[axis] * step;
  }
  return true;
}

bool pick(StridedView& view, const Node& gather) {
  const auto indices = constant_ints(gather.input(1));
  if (!indices || gather.input(1)->rank() != 0 || gather.attrs.integer("batch_dims") != 0) return false;
  const int axis = normalize_axis(gather.attrs.integer("axis"), gather.input(0)->rank());
  const Dim& size = view.sizes[axis];
  const int64_t index = indices->front();
  if (!size.is_constant() || index < -size.value() || index >= size.value()) return false;
  view.offset = view.offset + view.strides[axis] * (index < 0 ? index + size.value() : index);
  view.strides.erase(view.strides.begin() + axis);
  return true;
}

void expand(StridedView& view, const Dims& sizes) {
  const size_t added = sizes.size() - view.sizes.size();
  for (size_t axis = 0; axis < view.sizes.size(); ++axis) {
    if (view.sizes[axis] != sizes[added + axis])
      view.strides[axis] = view.strides[axis] * min(max(view.sizes[axis] - 1, 0), 1);
  }
  view.strides.insert(view.strides.begin(), added, 0);
}

bool apply(StridedView& view, const Node& node) {
  const Dims& sizes = node.output()->dims();
  if (node.is(op::Transpose)) {
    const Ints perm = *permutation_of(node.output());
    const Dims before = view.strides;
    for (size_t axis = 0; axis < perm.size(); ++axis) view.strides[axis] = before[perm[axis]];
  } else if (node.is(op::Expand)) {
    expand(view, sizes);
  } else if (!(node.is(op::Slice)    ? slice(view, node)
               : node.is(op::Gather) ? pick(view, node)
                                     : reshape(view, sizes))) {
    return false;
  }
  view.sizes = sizes;
  view.checks.insert(view.checks.end(), node.checks.begin(), node.checks.end());
  return view.checks.size() <= kMostChecks;
}

Value* sizes_vector(Builder& b, const SymbolOrigins& origins, const Dims& numbers) {
  Type type(DType::i64, {std::ssize(numbers)});
  type.contents = numbers;
  Value* vector = sizes_like(b, type, origins);
  require(vector != nullptr, "the sizes {} are needed before they are known", numbers);
  return vector;
}

}  // namespace

bool is_strided_move(const Node& node) {
  return (node.op().has(kView) || node.is_any({op::Transpose, op::Slice, op::Expand, op::Gather})) &&
         !node.is_dynamic && node.input(0)->type.has_rank() && node.output()->type.has_rank();
}

StridedView StridedView::dense(Value* value) {
  const Dims& sizes = value->dims();
  StridedView view{.base = value, .sizes = sizes};
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    view.strides.push_back(product(std::span(sizes).subspan(axis + 1)));
  return view;
}

StridedView StridedView::of(Value* value) {
  const Node* node = value->producer();
  if (!node || value->constant() || !is_strided_move(*node)) return dense(value);
  StridedView view = of(node->input(0));
  return apply(view, *node) ? view : dense(value);
}

StridedView StridedView::with_dense_rows(Value* value) {
  const StridedView view = of(value);
  return view.strides.back() == 1 || view.strides.back() == 0 || view.sizes.back() == 1 ? view : dense(value);
}

StridedView StridedView::with_aligned_rows(Value* value, int64_t alignment) {
  const StridedView view = of(value);
  const auto is_aligned = [&](const Dim& count) { return floor_div(count, alignment) * alignment == count; };
  bool suits = is_aligned(view.offset) && (view.strides.back() == 1 || view.sizes.back() == 1);
  // Rows that an Expand repeats are no use to a kernel that copies tiles.
  for (const Value* at = value; at != view.base; at = at->producer()->input(0)) {
    const Value* source = at->producer()->input(0);
    if (at->producer(op::Expand))
      suits &= at == value && source->rank() >= 2 && source->type.dim(-2) == at->type.dim(-2);
  }
  for (size_t axis = 0; axis + 1 < view.sizes.size(); ++axis)
    suits &= view.sizes[axis] == 1 || is_aligned(view.strides[axis]);
  return suits ? view : dense(value);
}

Layout Layout::encode(Builder& b, const SymbolOrigins& origins, std::span<const StridedView> views) {
  Dims numbers, checks;
  for (const StridedView& view : views) {
    const size_t end = numbers.size() + kViewNumbers;
    numbers.push_back(view.offset);
    numbers.insert(numbers.end(), view.sizes.begin(), view.sizes.end());
    numbers.insert(numbers.end(), view.strides.begin(), view.strides.end());
    numbers.resize(end);
    for (const SizeCheck& check : view.checks) checks.insert(checks.end(), {check.kind, check.a, check.b});
  }
  return {sizes_vector(b, origins, numbers), checks.empty() ? nullptr : sizes_vector(b, origins, checks)};
}

std::vector<Dims> Layout::sizes(Inference& in, int layout_input) {
  const Dims checks = in.has(layout_input + 1) ? in.contents(layout_input + 1).value() : Dims();
  for (size_t i = 0; i < checks.size(); i += 3) {
    const Dim &kind = checks[i], &a = checks[i + 1], &b = checks[i + 2];
    if (kind == SizeCheck::kEqual) in.require_equal(a, b, "an operand has a size of {} where {} is needed", a, b);
    if (kind == SizeCheck::kAtLeast) in.require_at_least(a, b, "an operand has a size of {}, below {}", a, b);
    if (kind == SizeCheck::kBroadcastable) in.broadcast({a}, {b});
  }
  const Dims& numbers = in.contents(layout_input).value();
  std::vector<Dims> sizes;
  for (auto view = numbers.begin(); view != numbers.end(); view += kViewNumbers)
    sizes.push_back(in.has(static_cast<int>(sizes.size())) ? Dims(view + 1, view + 5) : Dims());
  return sizes;
}

Dim Layout::size(const Node& node, int layout_input, int operand, int axis) {
  return node.input(layout_input)->type.contents.value()[operand * kViewNumbers + 1 + axis];
}

StridedOperand StridedOperand::of(const Operands& call, int layout_input, int operand) {
  if (!call.has(operand)) return {};
  const View& base = call.in(operand);
  const int64_t* numbers = call.in(layout_input).as<int64_t>() + int64_t{operand} * kViewNumbers;
  // A call that is only being bound has no data yet.
  StridedOperand view{base.data ? base.as<char>() + numbers[0] * size_of(base.dtype) : nullptr, base.dtype};
  for (int axis = 0; axis < 4; ++axis) {
    view.sizes[axis] = numbers[1 + axis];
    view.strides[axis] = view.sizes[axis] == 1 ? 0 : numbers[5 + axis];
  }
  return view;
}

StridedOperand StridedOperand::of(const View& dense) {
  StridedOperand view{dense.data, dense.dtype, {1, 1, 1, 1}};
  std::ranges::copy(dense.shape, view.sizes.end() - dense.rank());
  std::ranges::copy(dense.shape.broadcast_strides(4), view.strides.begin());
  return view;
}

}  // namespace treadle::core::lower
