// 3x3 convolution by Winograd's algorithm. A block of tiles is transformed, multiplied at each position of the
// transform by that position's weights, and transformed back a panel of filters at a time.
#include <bitset>

#include "cpu/conv/direct_tile.h"
#include "cpu/conv/winograd_tiles.h"
#include "cpu/machine.h"

namespace treadle::core::cpu {
namespace {

using namespace lower;

constexpr int kTaps = 9, kMaxPositions = 36;

class WinogradConv final : public PackedKernel {
 public:
  WinogradConv(const Node& node, Resources& resources)
      : PackedKernel(resources), size_(winograd_tile(node)), positions_((size_ + 2) * (size_ + 2)) {
    const Filters filters(node);
    conv_ = filters.conv;
    epilogue_ = Epilogue(conv_.activation);
    channels_ = filters.channels;
    filters_ = filters.count;
    zeros_ = resources.weights.allocate(channels_);
    bias_ = pack_bias(resources, node.input(kGemmBias), 0, filters_);
    const int64_t floats = packed_floats(routines_, positions_ * channels_, filters_);
    // Weights that come from beyond the core's cache need more tiles to repay their journey.
    block_ = (floats <= cache_floats() * 3 / 4 ? 4 : 10) * kTileRows;
    weights_ = resources.weights.allocate(floats);
    transform_filters(filters);
    direct_.emplace(routines_, size_, channels_, filters_, weights_);
  }

  size_t bind(Call& call) const override {
    State& state = call.state<State>();
    state.geometry = Geometry::of(call.in(kGemmX).shape, conv_.window, filters_);
    state.height = call.out().shape[1];
    state.width = call.out().shape[2];
    state.tiles = {size_, divide_up(state.height * conv_.pool[0], size_),
                   divide_up(state.width * conv_.pool[1], size_)};
    const GemmSize size{state.geometry.batch * state.tiles.down * state.tiles.across, positions_ * channels_, filters_};
    state.partition = Partition(routines_, pool_.threads_for(size.cycles(routines_)), size, block_, true);
    const int64_t block = std::min(block_, size.rows);
    return state.scratch.plan(0, positions_ * (plane(block, channels_) + plane(block, routines_.panel)),
                              std::min<int64_t>(pool_.threads(), state.partition.tasks()));
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    const Images images{floats_of(call, kGemmX), floats_of(call, kGemmResidual), call.out().as<float>()};
    pool_.run(state.partition.tasks(), [&](int64_t task, int worker) {
      for_blocks(state.partition.rows(task), block_, [&](Range tiles) {
        convolve(state, images, tiles, state.partition.columns(task), state.scratch.of(call, worker));
      });
    });
  }

  std::string describe(Call& call) const override {
    return fmt::format("WinogradConv F({}) {} to {}, {}", size_, channels_, call.out().shape,
                       call.state<State>().partition.describe());
  }

 private:
  struct State {
    Geometry geometry;
    int64_t height, width;  // after pooling
    TileGrid tiles;
    Partition partition;
    Scratch scratch;
  };

  using Pixels = std::array<const float*, kMaxPositions>;
  using Corner = TileGrid::Corner;  // before pooling

  // The floats from one position's rows to the next's.
  int64_t plane(int64_t tiles, int64_t channels) const {
    return skewed_stride(tiles * round_up(channels, routines_.lanes) * 4) / 4;
  }

  // The weights lie by panel, then position, then channel.
  void transform_filters(const Filters& filters) {
    MatrixSource source =
        MatrixSource::strided(filters.weights.as<float>(), channels_ * kTaps, 1, filters_, channels_ * kTaps);
    for (int64_t& k : source.row_offsets) k = k % kTaps * channels_ + k / kTaps;
    const int64_t panels = divide_up(filters_, routines_.panel), panel_floats = channels_ * kTaps * routines_.panel;
    std::vector<float> packed(panel_floats * std::min<int64_t>(pool_.threads(), panels));
    pool_.run(panels, [&](int64_t panel, int worker) {
      const int64_t column = panel * routines_.panel, width = panel_width(column);
      float* taps = packed.data() + worker * panel_floats;
      pack_panel(routines_, source, column, taps);
      routines_.winograd_filters(size_, taps, channels_, width,
                                 {weights_ + column * positions_ * channels_, channels_ * width});
    });
  }

  int64_t panel_width(int64_t column) const {
    return std::min<int64_t>(routines_.panel, round_up(filters_ - column, routines_.lanes));
  }

  void convolve(const State& state, Images images, Range tiles, Range columns, float* scratch) const {
    const int64_t count = tiles.size(), padded_channels = round_up(channels_, routines_.lanes);
    const Out inputs{scratch, plane(count, channels_)}, accumulators{inputs[positions_], plane(count, routines_.panel)};
    Pixels pixels;
    std::bitset<kMaxBlockRows> is_uneven;
    for (int64_t i = 0; i < count; ++i) {
      const WinogradPatch patch = patch_of(state, images.x, state.tiles.corner_of(tiles.begin + i), pixels);
      is_uneven[i] = !routines_.winograd_input(size_, patch, inputs.from(0, i * padded_channels));
    }
    for (int64_t column = columns.begin; column < columns.end; column += routines_.panel) {
      const int64_t width = panel_width(column);
      Gemm gemm{
          .rows = count, .b = {weights_ + column * positions_ * channels_, channels_, width}, .columns = {0, width}};
      for (int position = 0; position < positions_; ++position, gemm.b.data += channels_ * width) {
        gemm.a = {inputs[position], padded_channels};
        gemm.c = {accumulators[position], width};
        routines_.multiply(gemm);
      }
      for (int64_t i = 0; i < count; ++i) {
        if (is_uneven[i]) continue;
        const Corner corner = state.tiles.corner_of(tiles.begin + i);
        routines_.winograd_output(size_, tile_of(state, images, corner, column, accumulators.from(0, i * width)));
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      if (!is_uneven[i]) continue;
      const Corner corner = state.tiles.corner_of(tiles.begin + i);
      direct_->gather(patch_of(state, images.x, corner, pixels), inputs.data);
      for (int64_t column = columns.begin; column < columns.end; column += routines_.panel)
        direct_->convolve(inputs.data, column, tile_of(state, images, corner, column, {}), accumulators.data);
    }
  }

  WinogradPatch patch_of(const State& state, const float* x, Corner corner, Pixels& pixels) const {
    const Geometry& g = state.geometry;
    state.tiles.list_pixels(g, corner, x, zeros_, pixels.data());
    return {pixels.data(), channels_, static_cast<int>(std::min<int64_t>(size_, g.y.out - corner.y)),
            static_cast<int>(std::min<int64_t>(size_, g.x.out - corner.x))};
  }

  WinogradTile tile_of(const State& state, Images images, Corner corner, int64_t column, In accumulators) const {
    const int down = conv_.pool[0] == 2 ? 1 : 0, across = conv_.pool[1] == 2 ? 1 : 0;
    const int64_t y = corner.y >> down, x = corner.x >> across, line_floats = state.width * filters_;
    const int64_t line = corner.image * state.height + y, at = x * filters_ + column;
    return {.accumulators = accumulators,
            .channels = std::min<int64_t>(routines_.panel, filters_ - column),
            .rows = static_cast<int>(std::min<int64_t>(size_ >> down, state.height - y)),
            .columns = static_cast<int>(std::min<int64_t>(size_ >> across, state.width - x)),
            .pixel_stride = filters_,
            .bias = bias_ + column,
            .residual = In{images.residual, line_floats}.from(line, at),
            .y = Out{images.y, line_floats}.from(line, at),
            .epilogue = &epilogue_,
            .pool_rows = 1 + down,
            .pool_columns = 1 + across};
  }

  int size_, positions_;
  FusedConv conv_;
  Epilogue epilogue_;
  int64_t channels_, filters_, block_;
  const float *zeros_, *bias_;
  float* weights_;
  std::optional<DirectTile> direct_;
};

}  // namespace

std::unique_ptr<Kernel> make_winograd_conv(const Node& node, Resources& resources) {
  return make_kernel<WinogradConv>(node, resources);
}

}  // namespace treadle::core::cpu
