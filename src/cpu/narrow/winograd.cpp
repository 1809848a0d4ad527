// A quantised 3x3 convolution by Winograd's F(4x4, 3x3), for a microkernel that multiplies 16-bit words anyway. With
// the filter transform scaled to integers, the results are those of the direct algorithm to the bit.
#include <cstring>
#include <numeric>

#include "cpu/conv/winograd_tiles.h"
#include "cpu/machine.h"
#include "cpu/narrow/layer.h"

namespace treadle::core::cpu {
namespace {

using namespace lower;

constexpr int kSize = 4, kPatch = 6, kPositions = kPatch * kPatch, kTaps = 9;
// 24 G, but for a factor of 4 in the last row.
constexpr int kFilterTransform[kPatch][3] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}};
constexpr int kLargestWeight = INT16_MAX / (12 * 12);
// Sums wrap at 2^32 and hold 64 times the result, times an odd number.
constexpr int64_t kLargestResult = INT32_MAX / 64;

// [filters, taps, channels], less their zero points.
struct CenteredFilters {
  explicit CenteredFilters(const Node& node) {
    const Tensor& stored = *node.input(kGemmWeights)->constant();
    const Value* zero_points = node.input(kGemmWeightZeroPoint);
    count = stored.shape[0];
    channels = stored.shape[3];
    weights.resize(stored.count());
    for (int64_t n = 0, i = 0; n < count; ++n) {
      const int64_t zero_point = zero_points ? zero_points->constant()->get_int(n) : 0;
      for (; i < (n + 1) * kTaps * channels; ++i) {
        const int weight = stored.dtype == DType::i8 ? stored.as<int8_t>()[i] : stored.as<uint8_t>()[i];
        weights[i] = static_cast<int16_t>(weight - zero_point);
      }
    }
  }

  int at(int64_t filter, int tap, int64_t channel) const {
    return weights[(filter * kTaps + tap) * channels + channel];
  }

  // Whether no input can take the sum over a run of this many channels past kLargestResult.
  bool fits_in_runs_of(int64_t run) const {
    for (int64_t n = 0; n < count; ++n) {
      for (int64_t first = 0; first < channels; first += run) {
        int64_t sum = 0, magnitude = 0;
        for (int tap = 0; tap < kTaps; ++tap) {
          for (int64_t c = first; c < std::min(first + run, channels); ++c) {
            sum += at(n, tap, c);
            magnitude += std::abs(at(n, tap, c));
          }
        }
        if (UINT8_MAX * (magnitude + std::abs(sum)) / 2 > kLargestResult) return false;
      }
    }
    return true;
  }

  std::vector<int16_t> weights;
  int64_t count, channels;
};

class WordWinograd final : public NarrowLayer {
 public:
  WordWinograd(const Node& node, Resources& resources, const NarrowKernel& kernel, const CenteredFilters& filters)
      : NarrowLayer(node, resources),
        kernel_(kernel),
        in_channels_(filters.channels),
        depth_(round_up(filters.channels, 2)),
        run_(depth_),
        zeros_(allocate<int32_t>(resources.weights, kStripColumns + channels_)),
        weights_(allocate<int16_t>(resources.weights, kPositions * depth_ * round_up(channels_, kWordPanel))) {
    for (int64_t runs = 2; !filters.fits_in_runs_of(run_); ++runs) run_ = round_up(divide_up(depth_, runs), 2);
    const int64_t fitting = cache_floats() * 4 / 2 / (kPositions * depth_ * 2);
    block_ = std::clamp<int64_t>(fitting / kTileRows * kTileRows, kFewestBlockTiles, kWordBlock);
    if (!node.input(kGemmDynamicScale)) epilogue_.offsets = zeros_;
    pool_.run(divide_up(channels_, kWordPanel), [&](int64_t panel, int) { transform(filters, panel * kWordPanel); });
  }

  size_t bind(Call& call) const override {
    State& state = call.state<State>();
    const Geometry& g = state.geometry = Geometry::of(call.in(kGemmX).shape, gemm_.window, channels_);
    state.tiles = {kSize, divide_up(g.y.out, kSize), divide_up(g.x.out, kSize)};
    const GemmSize size{g.batch * state.tiles.down * state.tiles.across, kPositions * depth_, channels_};
    state.partition = Partition(kernel_, pool_.threads_for(size.cycles(kernel_)), size, block_, true);
    return state.scratch.plan(0, kSumCount + kResultCount + kPositions * plane() / 2 + depth_,
                              std::min<int64_t>(pool_.threads(), state.partition.tasks()));
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    const Levels levels = input_levels(call);
    const Staging staging = NarrowInput(kernel_, levels.dtype, levels.zero_point).staging;
    pool_.run(state.partition.tasks(), [&](int64_t task, int worker) {
      auto* sums = reinterpret_cast<uint32_t*>(state.scratch.of(call, worker));
      auto* results = reinterpret_cast<int32_t*>(sums + kSumCount);
      const Rows<int16_t> inputs{reinterpret_cast<int16_t*>(results + kResultCount), plane()};
      auto* padding = reinterpret_cast<uint8_t*>(inputs[kPositions]);
      std::memset(padding, staging.zero_point ^ staging.flip, in_channels_);
      const Job job{call, state, staging, levels.scale, sums, {results, kResultCount / kSize}, inputs, padding};
      const Range columns = state.partition.columns(task);
      if (columns.size() > 0)
        for_blocks(state.partition.rows(task), block_, [&](Range tiles) { convolve(job, tiles, columns); });
    });
  }

  std::string describe(Call& call) const override {
    return fmt::format("QuantizedConv 3x3 {} to {}, int8 on {} by Winograd, {}", in_channels_, call.out().shape,
                       kernel_.name, call.state<State>().partition.describe());
  }

 private:
  // Fewer do not repay reading the weights.
  static constexpr int64_t kFewestBlockTiles = 18;
  static constexpr int64_t kSumCount = word_position(kPositions);
  static constexpr int64_t kResultCount = kWordBlock * kSize * kSize * kStripColumns;

  struct State {
    Geometry geometry;
    TileGrid tiles;
    Partition partition;
    Scratch scratch;
  };

  struct Job {
    const Call& call;
    const State& state;
    const Staging& staging;
    float input_scale;
    uint32_t* sums;
    Rows<int32_t> results;  // by a tile's line, a strip for each pixel
    Rows<int16_t> inputs;   // by position, a row for each tile
    const uint8_t* padding;
  };

  // The words from one position's rows to the next's.
  int64_t plane() const { return skewed_stride(block_ * depth_ * 2) / 2; }

  // The weights lie by panel, run of channels, position, pair of channels and filter.
  void transform(const CenteredFilters& filters, int64_t column) {
    for (int64_t c = 0; c < in_channels_; ++c) {
      const int64_t first = c / run_ * run_, length = std::min(run_, depth_ - first);
      int16_t* pair = weights_ + (column * depth_ + first * kWordPanel) * kPositions + (c - first) / 2 * 2 * kWordPanel;
      for (int64_t n = 0; n < std::min(kWordPanel, channels_ - column); ++n) {
        for (int y = 0; y < kPatch; ++y) {
          int row[3] = {};
          for (int tap = 0; tap < kTaps; ++tap)
            row[tap % 3] += kFilterTransform[y][tap / 3] * filters.at(column + n, tap, c);
          for (int x = 0; x < kPatch; ++x) {
            pair[(y * kPatch + x) * length * kWordPanel + 2 * n + c % 2] =
                static_cast<int16_t>(std::inner_product(row, row + 3, kFilterTransform[x], 0));
          }
        }
      }
    }
  }

  void spread(const Job& job, int64_t tile, Rows<int16_t> to) const {
    const TileGrid& tiles = job.state.tiles;
    const uint8_t* pixels[kPositions];
    tiles.list_pixels(job.state.geometry, tiles.corner_of(tile), job.call.in(kGemmX).as<const uint8_t>(), job.padding,
                      pixels);
    narrow_.spread_patch({pixels, in_channels_, job.staging.flip, job.staging.zero_point}, to);
  }

  void multiply(const Job& job, int64_t tiles, int64_t column, Rows<int32_t> results) const {
    const int16_t* weights = weights_ + column * depth_ * kPositions;
    PanelGemm gemm{.a_stride = depth_ * 2,
                   .rows = tiles,
                   .width = kWordPanel,
                   .ahead_step = divide_up(kWordPanel * 4, divide_up(tiles, kTileRows))};
    for (int64_t first = 0; first < depth_; first += run_) {
      gemm.depth = std::min(run_, depth_ - first);
      for (int position = 0; position < kPositions; ++position) {
        gemm.a = reinterpret_cast<const char*>(job.inputs[position] + first);
        gemm.b = reinterpret_cast<const char*>(weights);
        gemm.c = reinterpret_cast<char*>(job.sums + word_position(position));
        weights += gemm.depth * kWordPanel;
        gemm.ahead = reinterpret_cast<const char*>(weights);
        kernel_.multiply_words(gemm);
      }
      for (int64_t i = 0; i < tiles; ++i)
        narrow_.gather_tile({job.sums + i * kStripColumns, results.from(0, i * kSize * kStripColumns), first > 0});
    }
  }

  // Tiles that are side by side go through the epilogue together.
  void finish_tiles(const Job& job, Range tiles, Range strip) const {
    const Geometry& g = job.state.geometry;
    for_row_pieces(tiles, job.state.tiles.across, [&](int64_t line, Range across) {
      const int64_t tile = line * job.state.tiles.across + across.begin;
      const auto [image, top, left] = job.state.tiles.corner_of(tile);
      const int64_t count = std::min(across.end * kSize, g.x.out) - left;
      const int64_t offset = (tile - tiles.begin) * kSize * kStripColumns;
      for (int64_t y = top; y < std::min(top + kSize, g.y.out); ++y) {
        const Out accumulators{reinterpret_cast<float*>(job.results[y - top] + offset), kStripColumns};
        if (epilogue_.offsets == nullptr)
          narrow_.center({accumulators, count, strip.size(), 0, zeros_, nullptr, {}, {&job.input_scale, 0}});
        const int64_t first = (image * g.y.out + y) * g.x.out + left;
        finish(job.call, accumulators, {first, first + count}, strip);
      }
    });
  }

  void convolve(const Job& job, Range tiles, Range columns) const {
    for (int64_t i = 0; i < tiles.size(); ++i) spread(job, tiles.begin + i, job.inputs.from(0, i * depth_));
    for (int64_t first = columns.begin; first < columns.end; first += kStripColumns) {
      const Range strip{first, std::min(first + kStripColumns, columns.end)};
      for (int64_t column = strip.begin; column < strip.end; column += kWordPanel)
        multiply(job, tiles.size(), column, job.results.from(0, column - first));
      finish_tiles(job, tiles, strip);
    }
  }

  const NarrowKernel& kernel_;
  int64_t in_channels_, depth_;  // the latter is padded to pairs
  int64_t run_;                  // the channels whose sum is transformed back at once
  int64_t block_;
  const int32_t* zeros_;
  int16_t* weights_;
};

// A dynamic batch counts as 1.
bool repays_transforms(const Node& node) {
  // Reading a weight from beyond the core's cache takes as long as using it on this many tiles.
  constexpr int64_t kTilesPerRead = 14, kTilesPerTransform = 4;
  const auto length = [&](int axis) { return planned_length(node.output()->dims()[axis]); };
  const int64_t tiles = divide_up(length(1), kSize) * divide_up(length(2), kSize);
  return kPositions * (std::max(tiles, kTilesPerRead) + tiles / kTilesPerTransform) < kTaps * length(1) * length(2);
}

}  // namespace

std::unique_ptr<Kernel> make_word_winograd(const Node& node, Resources& resources, const NarrowKernel& kernel) {
  const QuantizedGemm conv = QuantizedGemm::of(node);
  if (!kernel.multiply_words || !conv.is_conv || conv.groups != 1 || !suits_winograd(conv.window)) return nullptr;
  const Shape& shape = node.input(kGemmWeights)->constant()->shape;
  if (std::min(shape[0], shape[3]) < kWordPanel || !repays_transforms(node)) return nullptr;
  const CenteredFilters filters(node);
  if (std::ranges::any_of(filters.weights, [](int weight) { return std::abs(weight) > kLargestWeight; }))
    return nullptr;
  return std::make_unique<WordWinograd>(node, resources, kernel, filters);
}

}  // namespace treadle::core::cpu
