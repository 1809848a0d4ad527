// Convolution as a GEMM whose rows are read from the image in place. A window is a few runs of consecutive floats,
// at the same offsets from its corner everywhere; to keep that true at the borders, a band of the image at a time is
// copied with its padding.
#include <cstring>

#include "cpu/conv/layer.h"

namespace treadle::core::cpu {
namespace {

using namespace lower;

bool is_padded(const Geometry& g) { return g.y.padded() != g.y.in || g.x.padded() != g.x.in; }

// Where the window of an output pixel starts, in pixels of the padded images.
int64_t corner_of(const Geometry& g, int64_t pixel) {
  const int64_t line = pixel / g.x.out;
  return (line / g.y.out * g.y.padded() + line % g.y.out * g.y.window.stride) * g.x.padded() +
         pixel % g.x.out * g.x.window.stride;
}

// How many pixels of the padded image a window spans.
int64_t window_span(const Geometry& g) { return (g.y.window.extent() - 1) * g.x.padded() + g.x.window.extent(); }

class DirectConv final : public Layer {
 public:
  DirectConv(const Node& node, Resources& resources) : routines_(resources.routines) {
    const Filters filters(node);
    window_ = filters.conv.window;
    epilogue_ = Epilogue(filters.conv.activation);
    channels_ = filters.channels;
    filters_ = filters.count / filters.conv.groups;
    depth_ = filters.taps * channels_;
    runs_per_row_ = filters.conv.groups == 1 && window_[1].dilation == 1 ? 1 : window_[1].size;
    MatrixSource source = MatrixSource::strided(nullptr, depth_, 1, filters_, depth_);
    for (int64_t group = 0; group < filters.conv.groups; ++group) {
      source.data = filters.weights.as<float>() + group * filters_ * depth_;
      const float* bias = pack_bias(resources, node.input(kGemmBias), group * filters_, filters_);
      groups_.push_back({pack(resources, source), bias});
    }
  }

  std::string_view name() const override { return "Conv"; }

  Geometry geometry(const Shape& input) const override {
    return Geometry::of(input, window_, filters_ * std::ssize(groups_));
  }

  int64_t cycles(const Geometry& g) const override {
    return std::ssize(groups_) * GemmSize{g.pixels(), depth_, filters_}.cycles(routines_);
  }

  Partition partition(const Geometry& g, int threads) const override {
    if (groups_.size() > 1) return Partition::by_rows(threads, g.pixels(), g.out_channels, cycles(g));
    return {routines_, threads, {g.pixels(), depth_, filters_}, block_rows(g.in_channels), is_padded(g)};
  }

  int64_t scratch_floats(const Geometry& g) const override {
    if (!is_padded(g)) return run_table_floats();
    const auto whole = static_cast<int64_t>(
        checked_bytes(DType::f32, {g.batch, g.y.padded(), g.x.padded(), g.in_channels}) / sizeof(float));
    // A band's corners are at most a line apart, plus what each new line and each new image skips.
    const int64_t band = std::min(band_pixels(g), g.pixels()), width = g.x.padded();
    const int64_t new_lines = std::min(band / g.x.out + 1, g.batch * g.y.out - 1);
    const int64_t new_images = std::min(new_lines / g.y.out + 1, g.batch - 1);
    const int64_t lines = new_lines * std::min(g.y.window.stride, g.y.padded()) +
                          new_images * (g.y.padded() - (g.y.out - 1) * g.y.window.stride);
    const int64_t span = lines * width + std::min(band * g.x.window.stride, width) + window_span(g);
    return run_table_floats() + std::min(whole, span * g.in_channels);
  }

  void compute(const Geometry& g, Images images, Range pixels, Range channels, float* scratch) const override {
    auto* runs = reinterpret_cast<int64_t*>(scratch);
    const int64_t line_floats = g.x.padded() * g.in_channels;
    for (int64_t row = 0, *next = runs; row < window_[0].size; ++row) {
      for (int64_t k = 0; k < runs_per_row_; ++k) {
        *next++ = row * window_[0].dilation * line_floats + k * window_[1].dilation * g.in_channels;
      }
    }
    if (groups_.size() > 1) channels = {0, filters_};
    if (!is_padded(g)) return multiply(g, images, 0, pixels, channels, runs);
    float* band = scratch + run_table_floats();
    for_blocks(pixels, band_pixels(g), [&](Range part) {
      const Range span{corner_of(g, part.begin), corner_of(g, part.end - 1) + window_span(g)};
      copy_padded(g, images.x, span, band);
      multiply(g, {band, images.residual, images.y}, span.begin, part, channels, runs);
    });
  }

 private:
  struct Group {
    Matrix weights;
    const float* bias;
  };

  int64_t run_table_floats() const { return round_up(2 * window_[0].size * runs_per_row_, kLine); }

  // Enough that copying the neighbours which two bands share costs little.
  static int64_t band_pixels(const Geometry& g) {
    const int64_t shared = window_span(g) / (g.y.window.stride * g.x.window.stride);
    return round_up(std::max(kMaxBlockRows, 2 * shared), kTileRows);
  }

  void copy_padded(const Geometry& g, const float* x, Range span, float* to) const {
    const int64_t channels = g.in_channels, pad = g.x.window.pad_begin;
    for_row_pieces(span, g.x.padded(), [&](int64_t line, Range columns) {
      const int64_t image = line / g.y.padded(), row = line % g.y.padded() - g.y.window.pad_begin;
      const bool is_inside = row >= 0 && row < g.y.in;
      const int64_t begin = std::clamp(pad, columns.begin, columns.end);
      const int64_t end = is_inside ? std::clamp(pad + g.x.in, begin, columns.end) : begin;
      to = std::fill_n(to, (begin - columns.begin) * channels, 0.F);
      if (end > begin) {
        to = std::copy_n(x + ((image * g.y.in + row) * g.x.in + begin - pad) * channels, (end - begin) * channels, to);
      }
      to = std::fill_n(to, (columns.end - end) * channels, 0.F);
    });
  }

  // images.x starts at the pixel `first` of the padded images.
  void multiply(const Geometry& g, Images images, int64_t first, Range pixels, Range columns,
                const int64_t* runs) const {
    const bool is_pointwise = g.y.out == g.y.padded() && g.x.out == g.x.padded() && depth_ == channels_ &&
                              window_[0].stride == 1 && window_[1].stride == 1;
    std::array<int64_t, kMaxBlockRows> offsets;
    Gemm gemm{.a = {nullptr, g.in_channels},
              .columns = columns,
              .epilogue = &epilogue_,
              .row_offsets = is_pointwise ? nullptr : offsets.data(),
              .run_offsets = runs,
              .runs = window_[0].size * runs_per_row_};
    for_blocks(pixels, block_rows(g.in_channels), [&](Range block) {
      if (!is_pointwise) list_corners(g, first, block, offsets.data());
      gemm.rows = block.size();
      for (int64_t group = 0; group < std::ssize(groups_); ++group) {
        const int64_t column = group * filters_ + columns.begin;
        gemm.a.data = images.x + group * channels_ + (is_pointwise ? (block.begin - first) * g.in_channels : 0);
        gemm.b = groups_[group].weights;
        gemm.bias = groups_[group].bias + columns.begin;
        gemm.c = Out{images.y, g.out_channels}.from(block.begin, column);
        gemm.addend = In{images.residual, g.out_channels}.from(block.begin, column);
        routines_.multiply(gemm);
      }
    });
  }

  static void list_corners(const Geometry& g, int64_t first, Range pixels, int64_t* offsets) {
    const int64_t step = g.x.window.stride * g.in_channels;
    for_row_pieces(pixels, g.x.out, [&](int64_t line, Range columns) {
      const int64_t start = (corner_of(g, line * g.x.out) - first) * g.in_channels;
      for (int64_t column = columns.begin; column < columns.end; ++column) *offsets++ = start + column * step;
    });
  }

  const Routines& routines_;
  std::array<WindowAxis, 2> window_;
  Epilogue epilogue_;
  int64_t channels_, filters_;  // of one group
  int64_t depth_, runs_per_row_;
  std::vector<Group> groups_;
};

}  // namespace

std::unique_ptr<Layer> make_direct_conv(const Node& node, Resources& resources) {
  return std::make_unique<DirectConv>(node, resources);
}

}  // namespace treadle::core::cpu
