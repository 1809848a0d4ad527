// Ops that give the same data another shape.

#include <algorithm>

#include "ops/axis_mapping.h"
#include "ops/contents.h"

namespace treadle::core {
namespace {

void set_view(Inference& in, Dims dims) {
  Type result(in.dtype(0), std::move(dims));
  if (small_shape(result)) result.contents = in.contents(0);
  in.set(std::move(result));
}

void set_unknown_sizes(Inference& in, std::optional<int> rank) { in.set(unsized_type(in.dtype(0), rank)); }

// The size that -1 stands for. Common factors go first, which keeps expressions simple and lets a size of 0 through.
Dim inferred_size(Inference& in, Dims have, const Dims& target, size_t inferred_axis) {
  Dim known = 1;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    if (axis == inferred_axis) continue;
    if (const auto common = std::ranges::find(have, target[axis]); common != have.end())
      have.erase(common);
    else
      known = known * target[axis];
  }
  const Dim total = product(have);
  const Dim size = known == 0 ? Dim(0) : floor_div(total, known);
  in.require_equal(size * known, total, "the input's elements do not divide into the target shape {}", target);
  return size;
}

// Whether a size that is computed from others can be 0 or -1, and so mean something else, while the input has elements.
bool may_be_special(const Dim& size, const Type& x, const Dims& target) {
  if (size.is_constant() || size.lower_bound() > 0) return false;
  if (!x.has_rank()) return true;
  const Dim total = product(x.dims());
  const auto holds_it = [&](const Dim& dim) { return !dim.is_constant() && broadcast(dim, size) == dim; };
  return total != product(target) && std::ranges::none_of(x.dims(), holds_it) && floor_div(total, size) * size != total;
}

void infer_reshape(Inference& in) {
  const Type& x = in.in(0);
  const std::optional<int> rank = vector_length(in, 1);
  if (!in.contents(1)) return set_unknown_sizes(in, rank);

  const Dims& written = *in.contents(1);
  require(std::ranges::count(written, Dim(-1)) <= 1,
          "the target shape {} has two inferred sizes; at most one is allowed\n"
          "  if the first size is the batch, write it as N or 0",
          written);
  Dims target = written;
  std::optional<size_t> inferred_axis;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    if (target[axis] == -1) {
      inferred_axis = axis;
    } else if (target[axis] == 0 && in.attrs().flag("zero_copies")) {
      require(!x.has_rank() || axis < x.dims().size(),
              "the target shape {} copies a size from axis {}, which the input lacks", written, axis);
      target[axis] = x.has_rank() ? x.dims()[axis] : Inference::fresh();
    } else {
      const Dim& size = written[axis];
      const bool is_special = may_be_special(size, x, written);
      const bool may_copy = is_special && in.attrs().flag("zero_copies");
      const bool may_infer = is_special && size.lower_bound() < 0 && std::ranges::count(written, Dim(-1)) == 0;
      if (may_infer || (may_copy && !x.has_rank())) return set_unknown_sizes(in, rank);
      in.require_at_least(size, 0, "the target shape {} has a negative size", written);
      if (may_copy && axis < x.dims().size()) target[axis] = size + max(1 - size, 0) * x.dims()[axis];
    }
  }
  if (inferred_axis)
    target[*inferred_axis] = x.has_rank() ? inferred_size(in, x.dims(), target, *inferred_axis) : Inference::fresh();
  else if (x.has_rank())
    in.require_equal(product(x.dims()), product(target),
                     "the target shape {} does not have as many elements as the input", written);
  set_view(in, std::move(target));
}

std::vector<bool> axis_set(const Ints& axes, int rank) {
  std::vector<bool> named(rank);
  for (const int64_t axis : axes) {
    require(!named[normalize_axis(axis, rank)], "the axes {} name one axis twice", axes);
    named[normalize_axis(axis, rank)] = true;
  }
  return named;
}

void squeeze_all(Inference& in) {
  Dims kept;
  for (const Dim& dim : in.in(0).dims()) {
    const Truth is_one = equal(dim, 1);
    if (is_one == Truth::unknown) return set_unknown_sizes(in, std::nullopt);
    if (is_one == Truth::no) kept.push_back(dim);
  }
  set_view(in, std::move(kept));
}

void infer_squeeze(Inference& in) {
  const Type& x = in.in(0);
  const std::optional<int> count = in.has(1) ? vector_length(in, 1) : 0;
  if (!x.has_rank() || !count) return set_unknown_sizes(in, std::nullopt);
  if (!in.has(1)) return squeeze_all(in);
  const std::optional<Ints> axes = in.ints(1);
  require(*count <= x.rank(), "there are more axes to remove than the input has");
  if (!axes) return set_unknown_sizes(in, x.rank() - *count);
  const std::vector<bool> removed = axis_set(*axes, x.rank());
  Dims kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (removed[axis])
      in.require_equal(x.dim(axis), 1, "axis {} has size {}; only a size of 1 can be squeezed", axis, x.dim(axis));
    else
      kept.push_back(x.dim(axis));
  }
  set_view(in, std::move(kept));
}

void infer_unsqueeze(Inference& in) {
  const Type& x = in.in(0);
  const std::optional<int> count = vector_length(in, 1);
  if (!x.has_rank() || !count) return set_unknown_sizes(in, std::nullopt);
  const std::optional<Ints> axes = in.ints(1);
  if (!axes) return set_unknown_sizes(in, x.rank() + *count);
  Dims dims;
  auto next = x.dims().begin();
  for (const bool is_new : axis_set(*axes, x.rank() + *count)) dims.push_back(is_new ? Dim(1) : *next++);
  set_view(in, std::move(dims));
}

void map_squeeze_axes(AxisMapping& mapping) {
  const std::optional<Ints> axes = mapping.node().input(1) ? mapping.axes_input(1) : std::nullopt;
  if (!axes) return map_view_axes(mapping);
  mapping.pass_except(*axes, {}, false);
  mapping.layouts = AxisMapping::Layouts::any;
}

void map_unsqueeze_axes(AxisMapping& mapping) {
  const Tensor* axes = mapping.node().input(1)->constant();
  if (!axes) return;
  const std::vector<bool> is_new = axis_set(axes->ints(), mapping.node().output()->rank());
  int from = 0;
  for (int axis = 0; axis < std::ssize(is_new); ++axis)
    if (!is_new[axis]) mapping.pass(0, from++, axis);
}

const OpRegistration kRegistration{
    // Reshape(x, shape): one size may be -1, for whatever is left. With zero_copies, a 0 is the input's size there.
    {.name = "Reshape",
     .min_inputs = 2,
     .max_inputs = 2,
     .attrs = {{"zero_copies", false}},
     .traits = kView,
     .size_inputs = input_mask(1),
     .infer = infer_reshape},
    // Squeeze(x, axes?): removes axes of size 1; all of them if `axes` is absent.
    {.name = "Squeeze",
     .max_inputs = 2,
     .traits = kView,
     .size_inputs = input_mask(1),
     .infer = infer_squeeze,
     .map_axes = map_squeeze_axes},
    // Unsqueeze(x, axes): inserts axes of size 1, numbered as in the result.
    {.name = "Unsqueeze",
     .min_inputs = 2,
     .max_inputs = 2,
     .traits = kView,
     .size_inputs = input_mask(1),
     .infer = infer_unsqueeze,
     .map_axes = map_unsqueeze_axes},
};

}  // namespace
}  // namespace treadle::core
