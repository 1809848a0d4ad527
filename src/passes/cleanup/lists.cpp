// Reads of a list whose making is in plain sight become work on tensors.
#include "passes/cleanup/lists.h"

#include <algorithm>

#include "ops/compose.h"
#include "passes/rewrite.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

constexpr int64_t kMaxElements = 4096;

std::optional<int64_t> position_in(const Value* index, int64_t length, int64_t places) {
  const auto given = scalar_of(index);
  if (!given || std::abs(*given) > kMaxElements) return std::nullopt;
  const int64_t position = static_cast<int64_t>(*given) + (*given < 0 ? length : 0);
  return position >= 0 && position < places ? std::optional(position) : std::nullopt;
}

bool apply_edit(const Node& edit, Values& elements) {
  if (edit.is(op::ListSet) && edit.attrs.flag("grow")) {
    const double place = scalar_of(edit.input(1)).value_or(0);
    if (place >= static_cast<double>(elements.size()) && place < kMaxElements)
      elements.resize(static_cast<size_t>(place) + 1);
  }
  const int64_t length = std::ssize(elements);
  const Value* index = edit.input(edit.is(op::ListInsert) ? 2 : 1);
  const int64_t places = edit.is(op::ListInsert) ? length + 1 : length;
  const auto position = index ? position_in(index, length, places) : places - 1;
  if (!position || *position < 0) return false;
  if (edit.is(op::ListSet)) elements[*position] = edit.input(2);
  if (edit.is(op::ListInsert)) elements.insert(elements.begin() + *position, edit.input(1));
  if (edit.is(op::ListErase)) elements.erase(elements.begin() + *position);
  return true;
}

bool is_list_read(const Node& node) {
  return node.is(op::ListGet) || node.is(op::ListLength) || node.is(op::ListStack) || node.is(op::ListConcat);
}

bool read_known_elements(Site& at) {
  const Node& node = at.node;
  const auto elements = is_list_read(node) ? elements_of(node.input(0)) : std::nullopt;
  if (!elements) return false;
  if (node.is(op::ListLength)) return at.replace(at.b.integer(std::ssize(*elements)));
  if (node.is(op::ListGet)) {
    const auto position = position_in(node.input(1), std::ssize(*elements), std::ssize(*elements));
    return position && (*elements)[*position] && at.replace((*elements)[*position]);
  }
  if (elements->empty() || !std::ranges::all_of(*elements, std::identity())) return false;
  return at.replace(node.is(op::ListStack) ? stack(at.b, *elements, 0)
                                           : concat(at.b, *elements, node.attrs.integer("axis")));
}

bool read_tensor_list(Site& at) {
  const Node& node = at.node;
  const Node* maker = is_list_read(node) ? node.input(0)->producer(op::ListFromTensor) : nullptr;
  if (!maker) return false;
  Value* x = maker->input(0);
  if (node.is(op::ListStack)) return at.replace(x);
  if (node.is(op::ListLength)) return at.replace(axis_size(at.b, x, 0));
  if (node.is(op::ListGet)) return at.replace(gather(at.b, x, reshape(at.b, node.input(1), Ints{}), 0));
  if (!x->type.has_rank()) return false;
  const int axis = normalize_axis(node.attrs.integer("axis"), x->rank() - 1);
  return at.replace(merge_axes(at.b, move_axis(at.b, x, 0, axis), axis));
}

bool length_of_new_list(Site& at) {
  if (!at.node.is(op::ListLength)) return false;
  const Node* maker = at.node.input(0)->producer();
  while (maker && maker->is(op::ListSet) && !maker->attrs.flag("grow")) maker = maker->input(0)->producer();
  if (!maker || !maker->is(op::ListNew)) return false;
  return at.replace(cast(at.b, reshape(at.b, maker->input(0), Ints{}), DType::i64));
}

// A split into single steps is a tensor's list, which loops can slice.
bool split_into_steps(Site& at) {
  const Node& node = at.node;
  if (!node.is(op::ListSplit) || scalar_of(node.input(1)) != 1.0 || node.input(1)->rank() != 0) return false;
  Value* x = node.input(0);
  if (!x->type.has_rank() || x->rank() == kMaxRank) return false;
  const int axis = normalize_axis(node.attrs.integer("axis"), x->rank());
  return at.replace(at.b.op("ListFromTensor", {unsqueeze(at.b, move_axis(at.b, x, axis, 0), {axis + 1})}));
}

// The bounds of the pieces that a ListSplit makes, if they are constants.
std::optional<Ints> split_points(const Node& split) {
  const Value* x = split.input(0);
  auto sizes = constant_ints(split.input(1));
  if (!sizes || !x->type.has_rank() || !x->type.dim(split.attrs.integer("axis")).is_constant()) return std::nullopt;
  const int64_t total = x->type.dim(split.attrs.integer("axis")).value();
  Ints points{0};
  if (split.input(1)->rank() == 0) {
    const int64_t chunk = sizes->front();
    if (chunk <= 0 || total / chunk > kMaxElements) return std::nullopt;
    while (points.back() < total) points.push_back(points.back() + std::min(chunk, total - points.back()));
    return points;
  }
  for (const int64_t size : *sizes) {
    if (size < 0 || size > total) return std::nullopt;
    points.push_back(points.back() + size);
  }
  return points.back() == total ? std::optional(points) : std::nullopt;
}

bool read_split_piece(Site& at) {
  const Node* split = at.node.is(op::ListGet) ? at.node.input(0)->producer(op::ListSplit) : nullptr;
  const auto points = split ? split_points(*split) : std::nullopt;
  if (!points) return false;
  const auto piece = position_in(at.node.input(1), std::ssize(*points) - 1, std::ssize(*points) - 1);
  return piece && at.replace(slice(at.b, split->input(0), split->attrs.integer("axis"), (*points)[*piece],
                                   (*points)[*piece + 1]));
}

}  // namespace

std::optional<Values> elements_of(const Value* list) {
  std::vector<const Node*> edits;
  const Node* node = list->producer();
  for (; node && (node->is(op::ListSet) || node->is(op::ListInsert) || node->is(op::ListErase));
       node = node->input(0)->producer()) {
    if (std::ssize(edits) == kMaxElements) return std::nullopt;
    edits.push_back(node);
  }
  const auto count = node && node->is(op::ListNew) ? scalar_of(node->input(0)) : std::nullopt;
  if (!count || *count < 0 || *count > kMaxElements) return std::nullopt;
  Values elements(static_cast<size_t>(*count));
  for (auto edit = edits.rbegin(); edit != edits.rend(); ++edit)
    if (!apply_edit(**edit, elements)) return std::nullopt;
  return elements;
}

Rewrites list_rewrites() {
  return {{"read_known_elements", read_known_elements},
          {"read_tensor_list", read_tensor_list},
          {"length_of_new_list", length_of_new_list},
          {"split_into_steps", split_into_steps},
          {"read_split_piece", read_split_piece}};
}

}  // namespace treadle::core::passes
