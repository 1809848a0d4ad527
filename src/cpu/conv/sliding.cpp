// The layers whose channels do not mix: depthwise convolution and pooling.
#include <bit>

#include "cpu/conv/layer.h"

namespace treadle::core::cpu {
namespace {

using namespace lower;

class SlidingLayer : public Layer {
 public:
  Geometry geometry(const Shape& input) const override { return Geometry::of(input, window_, input[3]); }

  int64_t cycles(const Geometry& g) const override {
    return g.pixels() * divide_up(g.in_channels, routines_.lanes) * (2 + g.y.window.size * g.x.window.size);
  }

  Partition partition(const Geometry& g, int threads) const override {
    return Partition::by_rows(threads, g.pixels(), g.out_channels, cycles(g));
  }

  void compute(const Geometry& g, Images images, Range pixels, Range /*channels*/, float* /*scratch*/) const override {
    const WindowAxis &down = g.y.window, &across = g.x.window;
    const int64_t channels = g.in_channels, in_line = g.x.in * channels, out_line = g.x.out * channels;
    WindowRow row{.kind = kind_,
                  .width = g.x.in,
                  .channels = channels,
                  .size = across.size,
                  .stride = across.stride,
                  .dilation = across.dilation,
                  .pad = across.pad_begin,
                  .bias = bias_,
                  .epilogue = &epilogue_};
    for_row_pieces(pixels, g.x.out, [&](int64_t line, Range columns) {
      const int64_t image = line / g.y.out, y = line % g.y.out;
      const Range taps = g.y.taps(y);
      const int64_t top = taps.size() > 0 ? y * down.stride - down.pad_begin + taps.begin * down.dilation : 0;
      row.x = {images.x + (image * g.y.in + top) * in_line, down.dilation * in_line};
      row.rows = taps.size();
      row.pixels = columns;
      row.weights = weights_.from(taps.begin * across.size);
      row.residual = images.residual ? images.residual + line * out_line : nullptr;
      row.y = images.y + line * out_line;
      routines_.slide(row);
      finish(g, y, columns, {row.y, channels});
    });
  }

 protected:
  SlidingLayer(const Routines& routines, WindowRow::Kind kind, const std::array<WindowAxis, 2>& window)
      : routines_(routines), kind_(kind), window_(window) {}

  virtual void finish(const Geometry& /*g*/, int64_t /*y*/, Range /*columns*/, Out /*line*/) const {}

  const Routines& routines_;
  WindowRow::Kind kind_;
  std::array<WindowAxis, 2> window_;
  In weights_;
  const float* bias_ = nullptr;
  Epilogue epilogue_;
};

class DepthwiseConv final : public SlidingLayer {
 public:
  DepthwiseConv(const Filters& filters, const Value* bias, Resources& resources)
      : SlidingLayer(resources.routines, WindowRow::Kind::weighted, filters.conv.window) {
    epilogue_ = Epilogue(filters.conv.activation);
    bias_ = pack_bias(resources, bias, 0, filters.count);
    const int64_t stride = round_up(filters.count, routines_.lanes);
    const Out packed{resources.weights.allocate(filters.taps * stride), stride};
    routines_.transpose({filters.weights.as<float>(), filters.taps}, packed, filters.count, filters.taps);
    weights_ = packed;
  }

  std::string_view name() const override { return "DepthwiseConv"; }
};

class Pool final : public SlidingLayer {
 public:
  Pool(const FusedPool& pool, const Routines& routines)
      : SlidingLayer(routines, pool.average ? WindowRow::Kind::sum : WindowRow::Kind::max, pool.window),
        count_pads_(pool.count_pads) {}

  std::string_view name() const override { return kind_ == WindowRow::Kind::sum ? "AveragePool" : "MaxPool"; }

 private:
  int64_t counted_taps(Extent axis, int64_t output) const {
    if (count_pads_) {
      axis.in += axis.window.pad_begin + axis.window.pad_end;
      axis.window.pad_begin = 0;
    }
    return axis.taps(output).size();
  }

  // Turns sums into averages, a run of pixels with one divisor at a time.
  void finish(const Geometry& g, int64_t y, Range columns, Out line) const override {
    if (kind_ != WindowRow::Kind::sum) return;
    const int64_t rows = counted_taps(g.y, y);
    for (int64_t begin = columns.begin, end = begin; begin < columns.end; begin = end) {
      const int64_t count = counted_taps(g.x, begin);
      while (++end < columns.end && counted_taps(g.x, end) == count) {
      }
      divide(line[begin], (end - begin) * line.stride, std::max<int64_t>(rows * count, 1));
    }
  }

  // Only a power of two has an exact reciprocal: 41 times 1 / 41 is below 1.
  void divide(float* sums, int64_t count, uint64_t divisor) const {
    const Out row{sums, count};
    if (std::has_single_bit(divisor))
      routines_.unary({.alpha = 1 / static_cast<double>(divisor)}, row, row, 1, count);
    else
      routines_.reduce_columns(Binary::Add, row, sums, 1, count, static_cast<float>(divisor));
  }

  bool count_pads_;
};

}  // namespace

std::unique_ptr<Layer> make_depthwise_conv(const Node& node, Resources& resources) {
  return std::make_unique<DepthwiseConv>(Filters(node), node.input(kGemmBias), resources);
}

std::unique_ptr<Layer> make_pool(const Node& node, Resources& resources) {
  return std::make_unique<Pool>(FusedPool::of(node), resources.routines);
}

}  // namespace treadle::core::cpu
