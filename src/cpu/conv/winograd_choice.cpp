// Which convolutions take Winograd's algorithm, and with what tile.
#include "cpu/conv/winograd_tiles.h"
#include "cpu/machine.h"
#include "ops/round_numbers.h"

namespace treadle::core::cpu {
namespace {

using namespace lower;

constexpr int kTaps = 9;
constexpr int kMaxPositions = 36;
// With fewer channels or filters the transforms cost more than they save.
constexpr int64_t kLeastChannels = 16;

// A round filter counts exactly, and filters of one sign give exactly 0 where a mask has a hole. The transforms would
// add noise to both. Trained weights are neither, which their first few show.
bool must_be_exact(const Tensor& weights) {
  const Tensor floats = weights.converted(DType::f32);
  const std::span all(floats.as<const float>(), floats.count());
  const size_t length = floats.shape.count(1, floats.rank());
  for (size_t first = 0; first < all.size(); first += length)
    if (are_round(all.subspan(first, length))) return true;
  return std::ranges::all_of(all, [](float weight) { return weight >= 0; }) ||
         std::ranges::all_of(all, [](float weight) { return weight <= 0; });
}

}  // namespace

int winograd_tile(const Node& node) {
  const FusedConv conv = FusedConv::of(node);
  const Shape& weights = node.input(kGemmWeights)->constant()->shape;
  if (!suits_winograd(conv.window) || conv.groups != 1) return 0;
  const int64_t filters = weights[0], channels = weights.count(1, 4) / kTaps;
  if (std::min(filters, channels) < kLeastChannels || must_be_exact(*node.input(kGemmWeights)->constant())) return 0;

  // A dynamic batch counts as 1.
  const auto length = [&](int axis) { return planned_length(node.output()->dims()[axis + 1], conv.pool[axis]); };
  // Costs are in multiplications for one channel and filter.
  constexpr int64_t kReadFromMemory = 20;
  constexpr int64_t kReadFromSharedCache = 5;
  constexpr int64_t kMultiplicationsPerTransform = 4;
  const int64_t reading =
      filters * channels * kMaxPositions > 4 * cache_floats() ? kReadFromMemory : kReadFromSharedCache;
  const auto cost = [&](int64_t size, int64_t multiplications) {
    const int64_t tiles = divide_up(length(0), size) * divide_up(length(1), size);
    return multiplications * (std::max(tiles, reading) + tiles / kMultiplicationsPerTransform);
  };
  const int64_t direct = cost(1, kTaps), small = cost(2, 16), large = cost(4, kMaxPositions);
  return direct <= std::min(small, large) ? 0 : small <= large ? 2 : 4;
}

}  // namespace treadle::core::cpu
