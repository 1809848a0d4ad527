#include "lower/channels_last.h"

#include "ops/compose.h"

namespace treadle::core::lower {
namespace {

template <class Bits>
void move_channels_last(const View& from, const View& to) {
  const int64_t channels = from.shape[1], taps = from.shape.count(2, from.rank());
  const Bits* source = from.as<Bits>();
  for (int64_t filter = 0; filter < from.shape[0]; ++filter) {
    Bits* target = to.as<Bits>() + filter * channels * taps;
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t tap = 0; tap < taps; ++tap) target[tap * channels + c] = *source++;
    }
  }
}

}  // namespace

Value* to_channels_last(Builder& b, Value* x, int rank) {
  return rank == 4 ? transpose(b, x, {0, 2, 3, 1}) : unsqueeze(b, transpose(b, x, {0, 2, 1}), {1});
}

Value* to_channels_first(Builder& b, Value* y, int rank) {
  return rank == 4 ? transpose(b, y, {0, 3, 1, 2}) : transpose(b, squeeze(b, y, {1}), {0, 2, 1});
}

std::array<WindowAxis, 2> image_window(const Node& node, const Ints& sizes) {
  const std::vector<WindowAxis> axes = window_of(node.attrs, sizes);
  return {axes.size() == 2 ? axes[0] : WindowAxis{}, axes.back()};
}

// The general Transpose would take seconds over a large model's weights.
Tensor channels_last_weights(const Tensor& w, const std::array<WindowAxis, 2>& window) {
  const Shape shape{w.shape[0], window[0].size, window[1].size, w.shape[1]};
  if (w.shape[1] == 1 || shape[1] * shape[2] == 1) return w.reshaped(shape);
  Tensor moved(w.dtype, shape);
  switch (size_of(w.dtype)) {
    case 1: move_channels_last<uint8_t>(w, moved); break;
    case 2: move_channels_last<uint16_t>(w, moved); break;
    default: move_channels_last<uint32_t>(w, moved);
  }
  return moved;
}

}  // namespace treadle::core::lower
