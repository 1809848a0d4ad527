#include "lower/joined_inputs.h"

#include <algorithm>

#include "ir/inference.h"
#include "lower/rewrite.h"
#include "lower/strided_view.h"

namespace treadle::core::lower {
namespace {

constexpr int64_t kChannelMultiple = 8;

bool has_whole_chunks(const Value* image) {
  const Dim channels = image->type.has_rank() && image->rank() == 4 ? image->dims()[3] : 0;
  return channels.is_constant() && channels != 0 && channels.value() % kChannelMultiple == 0;
}

// The image of which this one is some channels, and the first of those.
std::pair<Value*, int64_t> source_of(Value* part) {
  const StridedView view = part->producer(op::Slice) ? StridedView::of(part) : StridedView::dense(part);
  const bool is_channels = has_whole_chunks(view.base) && view.checks.empty() && view.offset.is_constant() &&
                           view.strides == StridedView::dense(view.base).strides &&
                           std::equal(view.sizes.begin(), view.sizes.end() - 1, view.base->dims().begin());
  if (!is_channels || view.offset.value() % kChannelMultiple != 0) return {part, 0};
  return {view.base, view.offset.value()};
}

bool can_read_parts(const Node* user, const Value* joined) {
  if (!user->is(FusedConv::kOp) || user->input(kGemmResidual) == joined || !joined_parts(*user).empty()) return false;
  const FusedConv conv = FusedConv::of(*user);
  return conv.groups == 1 && !conv.planar;
}

void read_parts(Node& conv) {
  const Node* concat = conv.is(FusedConv::kOp) ? conv.input(kGemmX)->producer(op::Concat) : nullptr;
  if (!concat || concat->output()->is_result() || concat->inputs().size() > kMostJoinedParts) return;
  const auto can_read = [&](const Node* user) { return can_read_parts(user, concat->output()); };
  if (normalize_axis(concat->attrs.integer("axis"), 4) != 3 ||
      !std::ranges::all_of(concat->inputs(), has_whole_chunks) ||
      !std::ranges::all_of(concat->output()->users(), can_read))
    return;
  Values inputs = conv.inputs();
  inputs.resize(kGemmResidual + 1);
  Ints parts;
  for (Value* part : concat->inputs()) {
    const auto [image, first] = source_of(part);
    (parts.empty() ? inputs[kGemmX] : inputs.emplace_back()) = image;
    parts.insert(parts.end(), {first, part->dims()[3].value()});
  }
  static const OpDef op = [&] {
    OpDef with_parts = conv.op();
    with_parts.max_inputs = kGemmResidual + kMostJoinedParts;
    with_parts.attrs.set({"parts", Ints{}});
    return with_parts;
  }();
  replace_node(conv, Builder(conv).node(op, inputs, Attrs(conv.attrs).set({"parts", parts})).output());
}

}  // namespace

void read_joined_inputs(Graph& graph) { rewrite_nodes(graph, read_parts); }

std::vector<JoinedPart> joined_parts(const Node& node) {
  std::vector<JoinedPart> parts;
  if (!node.attrs.find("parts")) return parts;
  const Ints& numbers = node.attrs.ints("parts");
  for (int i = 0; 2 * i < std::ssize(numbers); ++i)
    parts.push_back({i == 0 ? kGemmX : kGemmResidual + i, numbers[2 * i], numbers[2 * i + 1]});
  return parts;
}

Dims joined_dims(Inference& in, const std::vector<JoinedPart>& parts) {
  Dims joined = in.dims(kGemmX, 4);
  joined[3] = 0;
  for (const JoinedPart& part : parts) {
    for (int axis = 0; axis < 3; ++axis)
      joined[axis] = in.unify(joined[axis], in.dims(part.input, 4)[axis], "the sizes of the images that are joined");
    joined[3] = joined[3] + part.count;
  }
  return joined;
}

}  // namespace treadle::core::lower
