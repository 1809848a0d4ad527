#pragma once

#include <numeric>

#include "import/tensorflow/converter.h"

namespace treadle::core::tensorflow {

// Where a node keeps its channels. Treadle's ops have them first, and TensorFlow's by default last.
class Layout {
 public:
  Layout(const Call& c, int rank) : b_(c.b), rank_(rank), is_last_(!c.node.text("data_format").starts_with("NC")) {}

  int rank() const { return rank_; }
  int channel_axis() const { return is_last_ ? rank_ - 1 : 1; }
  int first_spatial_axis() const { return is_last_ ? 1 : 2; }

  Value* channels_first(Value* x) const { return is_last_ ? transpose(b_, x, order(1, rank_ - 1)) : x; }
  Value* restore(Value* x) const { return is_last_ ? transpose(b_, x, order(rank_ - 1, 1)) : x; }

  // From one step or size per axis, which is 1 for the batch and the channels, to the spatial axes' own.
  Ints spatial(const Ints& values, std::string_view what) const {
    if (values.empty()) return Ints(rank_ - 2, 1);
    require(std::ssize(values) == rank_ && values[0] == 1 && values[channel_axis()] == 1,
            "{} is {}; expected {} numbers, with 1 for the batch and the channels", what, values, rank_);
    const auto first = values.begin() + first_spatial_axis();
    return {first, first + rank_ - 2};
  }

 private:
  // The permutation that puts axis `from` at `to`.
  Ints order(int to, int from) const {
    Ints axes(rank_);
    std::iota(axes.begin(), axes.end(), 0);
    axes.erase(axes.begin() + from);
    axes.insert(axes.begin() + to, from);
    return axes;
  }

  Builder& b_;
  int rank_;
  bool is_last_;
};

}  // namespace treadle::core::tensorflow
