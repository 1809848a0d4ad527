#pragma once

// Normalisations of elements of the float type T. A lane is read several times; all but the first hit the cache.
#include "cuda/ops/teams.cuh"

namespace treadle::cuda {

struct SoftmaxArgs {
  Lanes lanes;
  Teams teams;
  const void* from;
  void* to;
  bool logarithm;
};

struct LayerNormArgs {
  Lanes lanes;
  Teams teams;
  const void* from;
  void* to;
  Walk walk;
  Strided affine[2];  // scale and bias; their data may be null
  double epsilon;
  bool centers;
};

struct LrnArgs {
  Lanes channels;
  Divisor channel_count;
  const void* from;
  void* to;
  uint32_t size;
  double factor, beta, bias;
};

#ifdef __CUDACC_RTC__

using Real = Wide<T>;

extern "C" __global__ void __launch_bounds__(kMaxTeamThreads) softmax(const __grid_constant__ SoftmaxArgs args) {
  const Team team(args.teams, args.lanes.count);
  const uint32_t first = args.lanes.first(team.lane), length = args.lanes.length, stride = args.lanes.stride.value;
  const auto x = [&](uint32_t i) { return widen(static_cast<const T*>(args.from)[first + i * stride]); };
  begin_kernel();
  const Real largest = team.reduce(0, length, Real(-infinity()), x, [](Real a, Real b) { return fmax(a, b); });
  const Real sum = team.sum(length, [&](uint32_t i) { return exp(x(i) - largest); });
  const Real log_sum = log(sum), scale = 1 / sum;
  for (uint32_t i = team.member; i < length; i += team.members) {
    const Real shifted = x(i) - largest;
    static_cast<T*>(args.to)[first + i * stride] =
        convert<T>(args.logarithm ? shifted - log_sum : exp(shifted) * scale);
  }
}

extern "C" __global__ void __launch_bounds__(kMaxTeamThreads) layer_norm(const __grid_constant__ LayerNormArgs args) {
  const Team team(args.teams, args.lanes.count);
  const uint32_t length = args.lanes.length, first = team.lane * length;
  const auto x = [&](uint32_t i) { return widen(static_cast<const T*>(args.from)[first + i]); };
  begin_kernel();
  const Real mean = args.centers ? team.sum(length, x) / length : 0;
  const Real variance = team.sum(length, [&](uint32_t i) { return (x(i) - mean) * (x(i) - mean); }) / length;
  const Real factor = 1 / sqrt(variance + static_cast<Real>(args.epsilon));
  const T *scale = reinterpret_cast<const T*>(args.affine[0].data),
          *bias = reinterpret_cast<const T*>(args.affine[1].data);
  for (uint32_t i = team.member; i < length; i += team.members) {
    const Offsets<2> offsets = locate<2>(args.walk, first + i, args.affine);
    Real value = (x(i) - mean) * factor;
    if (scale) value *= widen(scale[offsets.at[0]]);
    if (bias) value += widen(bias[offsets.at[1]]);
    static_cast<T*>(args.to)[first + i] = convert<T>(value);
  }
}

extern "C" __global__ void lrn(const __grid_constant__ LrnArgs args) {
  begin_kernel();
  const Lanes& channels = args.channels;
  const uint32_t position = thread_position();
  if (position >= channels.count * channels.length) return;
  const uint32_t channel = args.channel_count.remainder(channels.stride.quotient(position));
  const T* lane = static_cast<const T*>(args.from) + position - channel * channels.stride.value;
  const auto x = [&](uint32_t c) { return widen(lane[c * channels.stride.value]); };
  const uint32_t end = min(channels.length, channel + args.size / 2 + 1);
  Real squares = 0;
  for (uint32_t c = channel - min(channel, (args.size - 1) / 2); c < end; ++c) squares += x(c) * x(c);
  const Real base = static_cast<Real>(args.bias) + static_cast<Real>(args.factor) * squares;
  static_cast<T*>(args.to)[position] = convert<T>(x(channel) / pow(base, static_cast<Real>(args.beta)));
}

#endif

}  // namespace treadle::cuda
