// A maximum over windows of int8 or uint8.
#include <cstring>

#include "cpu/conv/layer.h"
#include "cpu/narrow/select.h"

namespace treadle::core::cpu {
namespace {

// Every processor has vectors of this size.
using Bytes = uint8_t __attribute__((vector_size(16)));

class BytePool final : public CpuKernel {
 public:
  BytePool(const Node& node, Resources& resources)
      : CpuKernel(resources),
        window_(lower::FusedPool::of(node).window),
        flip_(node.input(0)->dtype() == DType::i8 ? 0x80 : 0) {}

  size_t bind(Call& call) const override {
    call.state<Geometry>() = Geometry::of(call.in(0).shape, window_, call.in(0).shape[3]);
    return 0;
  }

  void run(Call& call) const override {
    const Geometry& g = call.state<Geometry>();
    const int64_t channels = g.in_channels, whole = channels - channels % int64_t{sizeof(Bytes)};
    const int64_t cycles = g.pixels() * divide_up(channels, sizeof(Bytes)) * window_[0].size * window_[1].size;
    pool_.split(g.pixels(), cycles, [&](Range pixels, int) {
      for_row_pieces(pixels, g.x.out, [&](int64_t line, Range columns) {
        const uint8_t* image = call.in(0).as<uint8_t>() + line / g.y.out * g.y.in * g.x.in * channels;
        const Range down = inputs_of(g.y, line % g.y.out);
        for (int64_t x = columns.begin; x < columns.end; ++x) {
          const Range across = inputs_of(g.x, x);
          uint8_t* y = call.out().as<uint8_t>() + (line * g.x.out + x) * channels;
          pool_pixel<Bytes>(g, image, down, across, {0, whole}, y);
          pool_pixel<uint8_t>(g, image, down, across, {whole, channels}, y);
        }
      });
    });
  }

  std::string describe(Call& call) const override {
    return fmt::format("QuantizedMaxPool {}x{} to {}", window_[0].size, window_[1].size, call.out().shape);
  }

 private:
  // The first input inside one output's window, and a bound on the last.
  static Range inputs_of(const Extent& axis, int64_t output) {
    const int64_t first = output * axis.window.stride - axis.window.pad_begin;
    const int64_t skipped = first < 0 ? round_up(-first, axis.window.dilation) : 0;
    return {first + skipped, std::min(first + axis.window.extent(), axis.in)};
  }

  template <class T>
  void pool_pixel(const Geometry& g, const uint8_t* image, Range down, Range across, Range channels, uint8_t* y) const {
    const uint8_t flip = flip_;
    for (int64_t channel = channels.begin; channel < channels.end; channel += sizeof(T)) {
      T most{};
      for (int64_t row = down.begin; row < down.end; row += g.y.window.dilation) {
        for (int64_t column = across.begin; column < across.end; column += g.x.window.dilation) {
          T value;
          std::memcpy(&value, image + (row * g.x.in + column) * g.in_channels + channel, sizeof value);
          value ^= flip;
          most = value > most ? value : most;
        }
      }
      most ^= flip;
      std::memcpy(y + channel, &most, sizeof most);
    }
  }

  std::array<WindowAxis, 2> window_;
  uint8_t flip_;
};

}  // namespace

std::unique_ptr<Kernel> make_byte_pool(const Node& node, Resources& resources) {
  return make_kernel<BytePool>(node, resources);
}

}  // namespace treadle::core::cpu
