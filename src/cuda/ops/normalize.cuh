#pragma once

// Normalisations from the float type T to the float type OUT. The struct ARGS says which.
#include "cuda/ops/teams.cuh"

namespace treadle::core::cuda {

// How many elements of a lane each member keeps in registers.
inline constexpr int kHeld = 16;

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
  // Where the scale and the bias, whose data may be null, lie for each lane and then along it.
  Walk across, along;
  Strided affine_starts[2], affine_steps[2];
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

// One member's share of a lane. What does not fit in registers is read again on every pass.
class Share {
 public:
  __forceinline__ Share(const Team& team, const Lanes& lanes, const void* from)
      : team_(team),
        length_(lanes.length),
        stride_(lanes.stride.value),
        first_(lanes.first(team.lane)),
        from_(static_cast<const T*>(from)) {
    begin_kernel();
#pragma unroll
    for (int k = 0; k < kHeld; ++k) {
      const uint32_t i = team.member + k * team.members;
      held_[k] = i < length_ ? read(i) : 0;
    }
  }

  template <class Term, class Combine>
  __forceinline__ Real reduce(Real value, Term term, Combine combine) const {
    each([&](uint32_t, Real x) { value = combine(value, term(x)); });
    return team_.reduce(value, combine);
  }

  template <class Term>
  __forceinline__ Real sum(Term term) const {
    return reduce(0, term, [](Real a, Real b) { return a + b; });
  }

  // Stores result(i, x) for element i.
  template <class Result>
  __forceinline__ void write(void* to, Result result) const {
    each([&](uint32_t i, Real x) { static_cast<OUT*>(to)[first_ + i * stride_] = convert<OUT>(result(i, x)); });
  }

 private:
  __forceinline__ Real read(uint32_t i) const { return widen(from_[first_ + i * stride_]); }

  template <class Visit>
  __forceinline__ void each(Visit visit) const {
    uint32_t i = team_.member;
#pragma unroll
    for (int k = 0; k < kHeld; ++k, i += team_.members) {
      if (i >= length_) return;
      visit(i, held_[k]);
    }
    for (; i < length_; i += team_.members) visit(i, read(i));
  }

  const Team& team_;
  const uint32_t length_, stride_, first_;
  const T* from_;
  Real held_[kHeld];
};

// Its error grows with the magnitude of x, and so lies in terms that are too small to matter.
__forceinline__ float quick_exp(float x) { return __expf(x); }
__forceinline__ double quick_exp(double x) { return exp(x); }

__forceinline__ void run(const SoftmaxArgs& args) {
  const Team team(args.teams, args.lanes.count);
  const Share share(team, args.lanes, args.from);
  const Real largest = share.reduce(-infinity(), [](Real x) { return x; }, [](Real a, Real b) { return fmax(a, b); });
  const Real sum = share.sum([&](Real x) { return quick_exp(x - largest); });
  const Real log_sum = log(sum), scale = 1 / sum;
  share.write(args.to, [&](uint32_t, Real x) {
    return args.logarithm ? x - largest - log_sum : quick_exp(x - largest) * scale;
  });
}

__forceinline__ void run(const LayerNormArgs& args) {
  const Team team(args.teams, args.lanes.count);
  const Offsets<2> starts = locate<2>(args.across, team.lane, args.affine_starts);
  const Share share(team, args.lanes, args.from);
  const Real mean = args.centers ? share.sum([](Real x) { return x; }) / args.lanes.length : 0;
  const Real variance = share.sum([&](Real x) { return (x - mean) * (x - mean); }) / args.lanes.length;
  const Real factor = 1 / sqrt(variance + static_cast<Real>(args.epsilon));
  const auto write = [&](auto step) {
    const auto affine = [&](int which, uint32_t i, Real absent) {
      const T* data = reinterpret_cast<const T*>(args.affine_steps[which].data);
      return data ? widen(data[starts.at[which] + step(args.affine_steps[which], i)]) : absent;
    };
    share.write(args.to, [&](uint32_t i, Real x) { return (x - mean) * factor * affine(0, i, 1) + affine(1, i, 0); });
  };
  if (args.along.rank == 1) return write([](const Strided& steps, uint32_t i) { return i * steps.strides[0]; });
  write([&](const Strided& steps, uint32_t i) { return locate(args.along, i, steps); });
}

__forceinline__ void run(const LrnArgs& args) {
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
  static_cast<OUT*>(args.to)[position] = convert<OUT>(x(channel) / pow(base, static_cast<Real>(args.beta)));
}

extern "C" __global__ void __launch_bounds__(kMaxTeamThreads) normalize(const __grid_constant__ ARGS args) {
  run(args);
}

#endif

}  // namespace treadle::core::cuda
