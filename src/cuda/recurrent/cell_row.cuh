#pragma once

// What the persistent kernel of a cell reads from and writes to global memory.

#include "cuda/recurrent/team.cuh"

enum class Kind { lstm, gru, rnn };
enum class Skipped { zero, repeat, state };

constexpr Kind kKind = Kind(KIND);
constexpr Skipped kSkipped = Skipped(SKIPPED);
constexpr int kGates = GATES, kHidden = HIDDEN, kState = STATE, kDirections = DIRECTIONS, kLayers = LAYERS;
constexpr int kTiles = kTiling.tiles;
constexpr int kGroups = RECURRENT_MATRIX.groups, kUnits = kTiling.units(kGroups);

// What a team does.
struct Role {
  int layer, direction;
  int64_t first_row;
  int64_t stride;  // from one step's vector to the next's, in vectors

  __forceinline__ explicit Role(const CellArguments& arguments)
      : layer(team_index() % kLayers),
        direction(team_index() / kLayers % kDirections),
        first_row(arguments.first_row + int64_t{team_index() / (kLayers * kDirections)} * kTiles * kRows),
        stride(pinned_uniform(step() * arguments.rows * kDirections)) {}

  __forceinline__ bool is_backward() const { return BACKWARD || direction == 1; }
  __forceinline__ int step() const { return is_backward() ? -1 : 1; }
  __forceinline__ bool is_top() const { return layer == kLayers - 1; }
  __forceinline__ int weight_set() const { return direction * kLayers + layer; }
};

// One unit's gates of the projected input, as they were loaded.
class Projected {
 public:
  __forceinline__ void load(const INPUT_TYPE* from) {
    if constexpr (kGates == 4) {
      bits_ = *reinterpret_cast<const Bits*>(from);
    } else {
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) bits_.at[gate] = load_bits(from + gate);
    }
  }

  __forceinline__ float operator[](int gate) const { return value<INPUT_TYPE>(gate); }

 private:
  using Bits = Pack<uint32_t, kGates == 4 ? sizeof(INPUT_TYPE) : 4>;

  template <class T>
  __forceinline__ float value(int gate) const {
    if constexpr (kIsNarrow<T>) {
      return widen(T{static_cast<uint16_t>(kGates == 4 ? bits_.at[gate / 2] >> gate % 2 * 16 : bits_.at[gate])});
    } else {
      return __uint_as_float(bits_.at[gate]);
    }
  }

  Bits bits_ = {};
};

// A thread's units of one batch row, in one layer and direction. A row past the batch's end reads the first row's
// inputs and writes nothing.
class CellRow {
 public:
  __forceinline__ CellRow(const CellArguments& arguments, const Role& role, const ThreadPosition& position, int tile)
      : arguments_(arguments),
        role_(role),
        position_(position),
        row_(role.first_row + tile * kRows + position.row),
        writes_(pinned(role.is_top() && position.copy == 0 && has_row())) {}

  __forceinline__ bool is_unit(int group, int width) const { return width >= kUnits || unit(group) < width; }

  // Reads the initial state, and returns the row's length.
  __forceinline__ int begin(float* h, float* c) {
    const CellArguments::Layer& layer = arguments_.layers[role_.layer];
    const int steps = arguments_.steps;
    length_ = !has_row() ? 0 : LENGTHS ? max(0, min(arguments_.lengths[row_], steps)) : steps;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      h[group] = layer.h0 != nullptr && owns(group, kState) ? layer.h0[state_offset(group, kState)] : 0;
      c[group] = layer.c0 != nullptr && owns(group, kHidden) ? layer.c0[state_offset(group, kHidden)] : 0;
    }
    return length_;
  }

  // Step `t` will be the first.
  __forceinline__ void start(int t) {
    const int64_t first_unit = place_of(t) * kHidden + (is_unit(0, kHidden) ? unit(0) : 0);
    input_ = static_cast<const INPUT_TYPE*>(arguments_.projected) + first_unit * kGates;
    y_ = y_of(t);
    fetch(t);
  }

  // Gives step t's projected input and whether the row takes it, and fetches the next of the `left` that follow.
  __forceinline__ bool read(int t, int left, float* input) {
    const bool taken = (!LENGTHS || t < length_) && (!MASK || unmasked_ != 0);
#pragma unroll
    for (int i = 0; i < kGroups * kGates; ++i) input[i] = projected_[i / kGates][i % kGates];
    const int64_t stride = role_.stride * (kHidden * kGates);
    input_ += stride;
    if (left > 0) fetch(t + role_.step());
    if (role_.layer == 0 && left > kPrefetchSteps) prefetch(input_ + kPrefetchSteps * stride);
    return taken;
  }

  // The y of the step that was read last.
  __forceinline__ void write(bool taken, const float* h) {
    started_ |= taken;
    store(y_, taken, h);
    y_ += role_.stride * kState;
  }

  // For a step that none of the team's rows take.
  __forceinline__ void skip(int t, const float* h) const { store(y_of(t), false, h); }

  __forceinline__ void end(const float* h, const float* c) const {
    const CellArguments::Layer& layer = arguments_.layers[role_.layer];
    if (position_.copy > 0) return;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      if (owns(group, kState)) layer.h[state_offset(group, kState)] = h[group];
      if (kKind == Kind::lstm && owns(group, kHidden)) layer.c[state_offset(group, kHidden)] = c[group];
    }
  }

 private:
  // Far enough ahead for device memory to answer.
  static constexpr int kPrefetchSteps = 4;

  __forceinline__ int unit(int group) const { return position_.unit<kGroups>(group); }
  __forceinline__ bool has_row() const { return kTiles * kRows == 1 || row_ < arguments_.rows; }
  __forceinline__ bool owns(int group, int width) const { return has_row() && is_unit(group, width); }
  __forceinline__ int64_t state_offset(int group, int width) const {
    return (role_.direction * arguments_.rows + row_) * width + unit(group);
  }

  // Where the row lies at step `t`: in the mask, and among the vectors of y and of the projected input.
  __forceinline__ int64_t index_of(int t) const { return t * arguments_.rows + (has_row() ? row_ : 0); }
  __forceinline__ int64_t place_of(int t) const { return index_of(t) * kDirections + role_.direction; }
  __forceinline__ OUTPUT_TYPE* y_of(int t) const {
    return static_cast<OUTPUT_TYPE*>(arguments_.y) + place_of(t) * kState + unit(0);
  }

  __forceinline__ void fetch(int t) {
    if constexpr (MASK) unmasked_ = load_bits(arguments_.mask + index_of(t));
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      if (role_.layer == 0 && (group == 0 || is_unit(group, kHidden)))
        projected_[group].load(input_ + group * kGroupUnits * kGates);
    }
  }

  __forceinline__ void store(OUTPUT_TYPE* y, bool taken, const float* h) const {
    const bool shown = taken || kSkipped == Skipped::state || (kSkipped == Skipped::repeat && started_);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      if (writes_ && is_unit(group, kState)) y[group * kGroupUnits] = convert<OUTPUT_TYPE>(shown ? h[group] : 0);
    }
  }

  const CellArguments& arguments_;
  const Role& role_;
  const ThreadPosition& position_;
  const int64_t row_;
  const bool writes_;
  int length_;
  const INPUT_TYPE* input_;
  OUTPUT_TYPE* y_;
  Projected projected_[kGroups];
  uint32_t unmasked_;
  bool started_ = false;
};
