// The convolutions and pools that lowering leaves, with a thread to each output element. Defines: X; SUM, the type of
// accumulators; AXES, the count of spatial axes; MODE, one of those below.
#include "cuda/conv/args.cuh"

enum Mode { Conv, ConvTranspose, MaxPool, MaxPoolIndices, AveragePool };

// The window of one output element.
struct Window {
  const PlainArgs& args;
  int64_t position[AXES], channel, image, taps = 1, plane = 1;

  __forceinline__ Window(const PlainArgs& args, int64_t index) : args(args) {
#pragma unroll
    for (int i = AXES - 1; i >= 0; --i) {
      position[i] = index % args.axis[i].output;
      index /= args.axis[i].output;
      taps *= args.axis[i].size;
      plane *= args.axis[i].input;
    }
    channel = index % args.y_channels;
    image = index / args.y_channels;
  }

  // The offset of this tap in a plane of the input, or -1.
  __forceinline__ int64_t offset(uint32_t tap) const {
    int64_t offset = 0, stride = 1;
#pragma unroll
    for (int i = AXES - 1; i >= 0; --i) {
      const PlainAxis& axis = args.axis[i];
      const int64_t shift = tap % static_cast<uint32_t>(axis.size) * axis.dilation - axis.pad_begin;
      tap /= static_cast<uint32_t>(axis.size);
      if (MODE == ConvTranspose && (position[i] - shift) % axis.stride != 0) return -1;
      const int64_t at =
          MODE == ConvTranspose ? (position[i] - shift) / axis.stride : position[i] * axis.stride + shift;
      if (at < 0 || at >= axis.input) return -1;
      offset += at * stride;
      stride *= axis.input;
    }
    return offset;
  }

  __forceinline__ int64_t padded_taps() const {
    int64_t count = 1;
#pragma unroll
    for (int i = 0; i < AXES; ++i) {
      const PlainAxis& axis = args.axis[i];
      const int64_t room = axis.pad_begin + axis.input + axis.pad_end - position[i] * axis.stride;
      count *= math::Min(axis.size, divide_up(room, axis.dilation));
    }
    return count;
  }
};

__forceinline__ X convolve(const PlainArgs& args, const Window& window) {
  const int64_t channels = args.x_channels / args.groups, filters = args.y_channels / args.groups;
  const int64_t first = window.channel / filters * channels;
  const X* x = static_cast<const X*>(args.x) + (window.image * args.x_channels + first) * window.plane;
  const X* weights =
      static_cast<const X*>(args.weights) +
      (MODE == Conv ? window.channel * channels : first * filters + window.channel % filters) * window.taps;
  const int64_t weights_stride = MODE == Conv ? window.taps : filters * window.taps;
  SUM sum = args.bias ? convert<SUM>(static_cast<const X*>(args.bias)[window.channel]) : 0;
  for (int tap = 0; tap < window.taps; ++tap) {
    const int64_t offset = window.offset(tap);
    for (int64_t c = 0; offset >= 0 && c < channels; ++c) {
      sum += convert<SUM>(x[c * window.plane + offset]) * convert<SUM>(weights[c * weights_stride + tap]);
    }
  }
  return convert<X>(sum);
}

__forceinline__ void pool(const PlainArgs& args, const Window& window, int64_t index) {
  const X* x = static_cast<const X*>(args.x);
  const int64_t plane = (window.image * args.x_channels + window.channel) * window.plane;
  int64_t best = -1, count = 0;
  SUM sum = 0;
  Wide<X> largest{};
  for (int tap = 0; tap < window.taps; ++tap) {
    const int64_t offset = window.offset(tap);
    if (offset < 0) continue;
    const Wide<X> value = widen(x[plane + offset]);
    sum += value;
    ++count;
    if (best < 0 || value > largest || (value != value && largest == largest)) {
      best = plane + offset;
      largest = value;
    }
  }
  if constexpr (MODE == MaxPoolIndices) {
    static_cast<int64_t*>(args.y)[index] = best;
  } else if constexpr (MODE == MaxPool) {
    static_cast<X*>(args.y)[index] = best < 0 ? convert<X>(-infinity()) : x[best];
  } else {
    if (args.count_pads) count = window.padded_taps();
    static_cast<X*>(args.y)[index] = convert<X>(count == 0 ? 0 : sum / count);
  }
}

extern "C" __global__ void plain_window(const __grid_constant__ PlainArgs args) {
  begin_kernel();
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index >= args.count) return;
  const Window window(args, index);
  if constexpr (MODE == Conv || MODE == ConvTranspose) {
    static_cast<X*>(args.y)[index] = convolve(args, window);
  } else {
    pool(args, window, index);
  }
}
