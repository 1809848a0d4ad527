#pragma once

#include <array>

#include "cpu/gemm.h"
#include "lower/ops.h"

namespace treadle::core::cpu {

// One spatial axis of a sliding window over an input of known size.
struct Extent {
  int64_t in, out;
  WindowAxis window;  // with its pads spelled out

  // The input's length with the padding that the windows reach.
  int64_t padded() const { return std::max(window.pad_begin + in, (out - 1) * window.stride + window.extent()); }
  // The taps of one output's window that lie inside the input.
  Range taps(int64_t output) const;
  // The inputs that some outputs read.
  Range inputs(Range outputs) const;
  // The axis that computes just those outputs from just those inputs.
  Extent part(Range outputs) const;
};

// The sizes of a convolution or a pool on channels-last images.
struct Geometry {
  int64_t batch, in_channels, out_channels;
  Extent y, x;

  static Geometry of(const Shape& input, const std::array<WindowAxis, 2>& window, int64_t out_channels);
  int64_t pixels() const { return batch * y.out * x.out; }
  Shape output() const { return {batch, y.out, x.out, out_channels}; }
};

struct Images {
  const float* x;
  const float* residual;  // may be null
  float* y;
};

// A FusedConv or a FusedPool that can compute any part of its output.
class Layer {
 public:
  virtual ~Layer() = default;

  virtual std::string_view name() const = 0;
  virtual Geometry geometry(const Shape& input) const = 0;
  virtual int64_t cycles(const Geometry& geometry) const = 0;
  virtual Partition partition(const Geometry& geometry, int threads) const = 0;
  // Enough for any part of this geometry too.
  virtual int64_t scratch_floats(const Geometry& /*geometry*/) const { return 0; }
  // Pixels are counted through all the images. `channels` are all of them, or as partition() cut them.
  virtual void compute(const Geometry& geometry, Images images, Range pixels, Range channels, float* scratch) const = 0;

  // Computes all of it.
  void run(ThreadPool& pool, const Geometry& geometry, const Partition& partition, Images images, const Call& call,
           const Scratch& scratch) const;
};

// A FusedConv node's weights, as float32.
struct Filters {
  explicit Filters(const Node& node);

  lower::FusedConv conv;
  Tensor weights;           // [count, taps, channels]
  int64_t count, channels;  // all the filters, and the channels that each reads
  int64_t taps;

  bool is_depthwise() const { return channels == 1 && count == conv.groups && count > 1; }
};

std::unique_ptr<Layer> make_layer(const Node& node, Resources& resources);
std::unique_ptr<Layer> make_direct_conv(const Node& node, Resources& resources);
std::unique_ptr<Layer> make_depthwise_conv(const Node& node, Resources& resources);
std::unique_ptr<Layer> make_pool(const Node& node, Resources& resources);

// The side of the output tiles with which Winograd's algorithm is fastest on this FusedConv, or 0 if it does not pay.
int winograd_tile(const Node& node);
std::unique_ptr<Kernel> make_winograd_conv(const Node& node, Resources& resources);

}  // namespace treadle::core::cpu
