// Ops that take regular parts of a tensor.

#include <algorithm>
#include <utility>

#include "import/tensorflow/converter.h"

namespace treadle::core::tensorflow {
namespace {

constexpr int64_t kMaxPieces = 1 << 16;

std::optional<int64_t> known(const Value* scalar) {
  return scalar->constant() ? std::optional(scalar->constant()->get_int(0)) : std::nullopt;
}

// Gathers ranges along several axes. Those that are constant become one Slice, and each of the others its own, so
// that an unknown bound leaves only its own axis's size unknown.
class Slicer {
 public:
  explicit Slicer(Builder& b) : b_(b) {}

  void take(int64_t axis, Value* start, Value* end, Value* step) {
    if (known(start) == 0 && known(end) >= kMaxDimension && known(step) == 1) return;
    (known(start) && known(end) && known(step) ? constant_ : computed_).push_back({start, end, b_.integer(axis), step});
  }

  Value* apply(Value* x) const {
    if (!constant_.empty()) x = slice(x, constant_);
    for (const Values& range : computed_) x = slice(x, {range});
    return x;
  }

 private:
  Value* slice(Value* x, const std::vector<Values>& ranges) const {
    Values inputs{x};
    for (size_t field = 0; field < ranges[0].size(); ++field) {
      Values column;
      for (const Values& range : ranges) column.push_back(range[field]);
      inputs.push_back(int_vector(b_, column));
    }
    return b_.op("Slice", inputs);
  }

  Builder& b_;
  std::vector<Values> constant_, computed_;  // each is start, end, axis, step
};

Value* sized_slice(Call& c) {
  Builder& b = c.b;
  const Values starts = c.elements(1), sizes = c.elements(2);
  require(starts.size() == sizes.size(), "it has {} starts but {} sizes", starts.size(), sizes.size());
  Slicer slicer(b);
  for (int64_t axis = 0; axis < std::ssize(starts); ++axis) {
    Value* end = add(b, starts[axis], sizes[axis]);
    if (known(sizes[axis]) == -1)
      end = b.integer(kOpenEnd);
    else if (!known(sizes[axis]))
      end = where(b, b.op("Less", {sizes[axis], b.integer(0)}), axis_size(b, c.in(0), axis), end);
    slicer.take(axis, starts[axis], end, b.integer(1));
  }
  return slicer.apply(c.in(0));
}

// Python's x[...] of `x`, whose parts the masks tell apart. Axes after an ellipsis are counted from the end, so the
// rank need not be known.
Value* strided_slice_of(Call& c, Value* x) {
  Builder& b = c.b;
  const Values starts = c.elements(1), ends = c.elements(2), steps = c.elements(3);
  const int count = static_cast<int>(starts.size());
  require(ends.size() == starts.size() && steps.size() == starts.size(), "begin, end and strides differ in length");
  const auto has = [&](std::string_view mask, int i) { return (c.node.integer(mask, 0) >> i & 1) != 0; };
  const auto bound = [&](std::string_view mask, int i, Value* given, int64_t forward, int64_t backward) {
    if (!has(mask, i)) return given;
    return where(b, b.op("Less", {steps[i], b.integer(0)}), b.integer(backward), b.integer(forward));
  };

  Slicer slicer(b);
  std::vector<std::pair<int64_t, Value*>> picks;
  Ints new_axes;
  const auto read_part = [&](int i, int64_t& from, int64_t& to, int direction) {
    if (has("new_axis_mask", i)) return new_axes.push_back(std::exchange(to, to + direction));
    if (has("shrink_axis_mask", i)) {
      picks.emplace_back(from, starts[i]);
    } else {
      slicer.take(from, bound("begin_mask", i, starts[i], 0, -1), bound("end_mask", i, ends[i], kOpenEnd, -kOpenEnd),
                  steps[i]);
      to += direction;
    }
    from += direction;
  };
  int ellipsis = 0;
  for (int64_t from = 0, to = 0; ellipsis < count && !has("ellipsis_mask", ellipsis); ++ellipsis)
    read_part(ellipsis, from, to, 1);
  int64_t from = -1, to = -1;
  for (int i = count - 1; i > ellipsis; --i) read_part(i, from, to, -1);

  // Dropping the innermost first leaves the other axes' numbers as they are.
  std::reverse(picks.begin(), picks.end());
  x = slicer.apply(x);
  for (const auto& [axis, index] : picks) x = gather(b, x, index, axis);
  return unsqueeze(b, x, new_axes);
}

// Slicing the elements' own positions says where the update goes.
Value* update_strided_slice(Call& c) {
  Builder& b = c.b;
  Value *x = c.in(0), *shape = shape_of(b, x);
  Value* places = strided_slice_of(c, reshape(b, iota(b, element_count(b, x)), shape));
  Value* updates = expand(b, c.in(4), shape_of(b, places));
  return reshape(b, b.op("ScatterND", {reshape(b, x, Ints{-1}), unsqueeze(b, places, {-1}), updates}), shape);
}

int64_t piece_count(const Call& c, std::string_view attr) {
  const int64_t count = c.node.integer(attr);
  require(count >= 0 && count <= kMaxPieces, "cannot make {} pieces", count);
  return count;
}

Values unpack(Call& c) {
  const int64_t axis = c.node.integer("axis", 0), count = piece_count(c, "num");
  // The reshape checks a size that is known only at run time.
  const bool is_sure = c.in(0)->type.has_rank() && c.in(0)->type.dim(axis) == Dim(count);
  Value* x = is_sure ? c.in(0) : split_axis(c.b, c.in(0), axis, {c.b.integer(count)});
  Values pieces;
  for (int64_t i = 0; i < count; ++i) pieces.push_back(element(c.b, x, axis, i));
  return pieces;
}

const ConverterRegistration kConverters{
    {"Slice", sized_slice},
    {"StridedSlice", [](Call& c) { return strided_slice_of(c, c.in(0)); }},
    {"TensorStridedSliceUpdate", update_strided_slice},
    {"Split", [](Call& c) { return split_evenly(c.b, c.in(1), c.integer(0), piece_count(c, "num_split")); },
     "output*num_split"},
    {"SplitV", [](Call& c) { return split(c.b, c.in(0), c.integer(2), c.in(1), piece_count(c, "num_split")); },
     "output*num_split"},
    {"Unpack", unpack, "output*num"},
};

}  // namespace
}  // namespace treadle::core::tensorflow
