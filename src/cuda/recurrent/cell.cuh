#pragma once

// The persistent kernel of LSTM, GRU and RNN. A team runs one layer in one direction for a few tiles of rows, from the
// first step to the last. ops/recurrent.h has the equations, and cell_program.cpp defines the macros.

#include "cuda/recurrent/exchange.cuh"
#include "cuda/recurrent/product.cuh"

enum class Kind { lstm, gru, rnn };
enum class Skipped { zero, repeat, state };

constexpr Kind kKind = Kind(KIND);
constexpr Skipped kSkipped = Skipped(SKIPPED);
constexpr int kGates = GATES, kHidden = HIDDEN, kState = STATE, kDirections = DIRECTIONS, kLayers = LAYERS;
constexpr int kTiles = kTiling.tiles;

// The state's product; a second one within the step, for a projection or a GRU that resets first; and the product of
// the layer below's state. The last two have no chunks where there is no such thing.
constexpr Matrix kRecurrent = RECURRENT_MATRIX, kInner = INNER_MATRIX, kFeed = FEED_MATRIX;
constexpr int kGroups = kRecurrent.groups, kUnits = kTiling.units(kGroups);
constexpr bool kHasInner = kInner.chunks > 0;
constexpr int kExchanges = kHasInner ? 2 : 1;

using StateExchange = Exchange<kGroups, WIDTH>;
constexpr int kSentPieces = StateExchange::kSentPieces;

// What a team does.
struct Role {
  int layer, direction;
  int64_t first_row;
  int64_t stride;  // from one step's vector to the next's, in vectors

  __forceinline__ explicit Role(const CellArguments& arguments)
      : layer(team_index() % kLayers),
        direction(team_index() / kLayers % kDirections),
        first_row(arguments.first_row + int64_t{team_index() / (kLayers * kDirections)} * kTiles * kRows),
        stride(step() * arguments.rows * kDirections) {}

  __forceinline__ bool is_backward() const { return BACKWARD || direction == 1; }
  __forceinline__ int step() const { return is_backward() ? -1 : 1; }
  __forceinline__ bool is_top() const { return layer == kLayers - 1; }
  __forceinline__ int weight_set() const { return direction * kLayers + layer; }
};

struct Weights {
  Product<kRecurrent> recurrent;
  Product<kInner> inner;
  Product<kFeed> feed;
  UnitConstants constants[kGroups];

  static constexpr int kPackedPieces =
      Product<kRecurrent>::kPackedPieces + Product<kInner>::kPackedPieces + Product<kFeed>::kPackedPieces;

  __forceinline__ Weights(Supply& supply, const Seat& seat, const UnitConstants* of_units)
      : recurrent(supply), inner(supply), feed(supply) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) constants[group] = of_units[seat.unit<kGroups>(group)];
  }
};

__forceinline__ float bounded(float x, float bound) { return bound > 0 ? math::clamp(x, -bound, bound) : x; }
__forceinline__ float gate(float x) { return GATE(bounded(x, GATE_CLIP)); }
__forceinline__ float candidate(float x) { return CANDIDATE(bounded(x, GATE_CLIP)); }

// Updates c and returns h, before any projection.
__forceinline__ float lstm(const float* z, const UnitConstants& constants, float& c) {
  const auto peeping = [&](float sum, int which) {
    return gate(PEEPHOLES ? sum + constants.peephole[which] * c : sum);
  };
  const float i = peeping(z[0], 0), f = COUPLED ? 1 - i : peeping(z[1], 1);
  c = bounded(f * c + i * candidate(z[2]), CELL_CLIP);
  return peeping(z[3], 2) * OUTPUT(c);
}

// One tile of rows on its way through the steps. Version v of its state is the one after v steps.
class Tile {
 public:
  __forceinline__ Tile(const CellArguments& arguments, const Role& role, Supply& supply, int index)
      : arguments_(arguments),
        role_(role),
        index_(index),
        row_(role.first_row + index * kRows + seat_.row),
        state_(supply, kTeam == Team::grid || !role.is_top() ? history(team_index(), 0) : nullptr),
        inner_(kHasInner ? StateExchange(supply, kTeam == Team::grid ? history(team_index(), 1) : nullptr) : state_),
        fed_(supply),
        below_(role.layer > 0 ? history(team_index() - 1, 0) : nullptr) {
    if constexpr (kLayers > 1) fed_.initialize(kSentPieces);
  }

  // Reads the initial state, and returns the length of this thread's row.
  __forceinline__ int begin() {
    const CellArguments::Layer& layer = arguments_.layers[role_.layer];
    const int steps = arguments_.steps;
    length_ = !has_row() ? 0 : LENGTHS ? max(0, min(arguments_.lengths[row_], steps)) : steps;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      h_[group] = layer.h0 != nullptr && owns(group, kState) ? layer.h0[state_offset(group, kState)] : 0;
      c_[group] = layer.c0 != nullptr && owns(group, kHidden) ? layer.c0[state_offset(group, kHidden)] : 0;
    }
    return length_;
  }

  // Sends the initial state and starts to fetch for step `t`, the first.
  __forceinline__ void start(int t) {
    state_.send(seat_, 0, h_);
    at_ = place_of(t);
    if (role_.layer == 0) fetch_projected();
    if (role_.layer > 0) feed_.start(feed_record(0));
    fetch_mask(t);
  }

  // Takes step `t` from this version of the state; `left` more will follow.
  __forceinline__ void step(const Weights& weights, uint32_t version, int t, int left) {
    float input[kGroups * kGates], h[kGroups];
    if (role_.layer > 0) multiply_feed(weights, version, left > 0, input);
    float sums[kGroups * kRecurrent.gates];
    weights.recurrent.apply(seat_, state_.receive(version), sums);
    if (role_.layer == 0) {
#pragma unroll
      for (int i = 0; i < kGroups * kGates; ++i) input[i] = widen(projected_[i / kGates].at[i % kGates]);
    }

    const bool taken = t < length_ && (!MASK || unmasked_ != 0);
    if constexpr (kKind == Kind::lstm) {
      step_lstm(weights, version, input, sums, taken, h);
    } else if constexpr (kKind == Kind::gru) {
      step_gru(weights, version, input, sums, h);
    } else {
#pragma unroll
      for (int group = 0; group < kGroups; ++group) h[group] = candidate(input[group] + sums[group]);
    }
#pragma unroll
    for (int group = 0; group < kGroups; ++group)
      h_[group] = (taken || !kMaySkip) && is_unit(group, kState) ? h[group] : h_[group];
    state_.send(seat_, version + 1, h_);

    const int64_t at = at_;
    at_ += role_.stride;
    if (role_.layer == 0 && left > 0) fetch_projected();
    if (role_.layer == 0 && left > kPrefetchSteps) prefetch(projected_row() + kPrefetchSteps * kHidden * role_.stride);
    if (left > 0) fetch_mask(t + role_.step());
    started_ |= taken;
    write(at, taken || !kMaySkip);
  }

  // For a step that none of the team's rows take.
  __forceinline__ void skip(int t) const { write(place_of(t), false); }

  __forceinline__ void end(uint32_t version) const {
    const CellArguments::Layer& layer = arguments_.layers[role_.layer];
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      if (seat_.copy == 0 && owns(group, kState)) layer.h[state_offset(group, kState)] = h_[group];
      if (kKind == Kind::lstm && seat_.copy == 0 && owns(group, kHidden))
        layer.c[state_offset(group, kHidden)] = c_[group];
    }
    // A block must outlive the stores to its shared memory.
    if (kTeam == Team::cluster && version > 0) state_.receive(version);
  }

 private:
  static constexpr bool kMaySkip = LENGTHS || MASK;
  // Far enough ahead for device memory to answer.
  static constexpr int kPrefetchSteps = 6;

  struct alignas(kGates == 4 ? 4 * sizeof(INPUT_TYPE) : sizeof(INPUT_TYPE)) Projected {
    INPUT_TYPE at[kGates];
  };

  __forceinline__ int unit(int group) const { return seat_.unit<kGroups>(group); }
  __forceinline__ bool is_unit(int group, int width) const { return width >= kUnits || unit(group) < width; }
  __forceinline__ bool has_row() const { return kTiles * kRows == 1 || row_ < arguments_.rows; }
  __forceinline__ bool owns(int group, int width) const { return has_row() && is_unit(group, width); }
  __forceinline__ int64_t readable_row() const { return has_row() ? row_ : 0; }
  __forceinline__ int64_t state_offset(int group, int width) const {
    return (role_.direction * arguments_.rows + row_) * width + unit(group);
  }

  __forceinline__ uint4* history(int team, int exchange) const {
    const int64_t sequence = (int64_t{team} * kTiles + index_) * kExchanges + exchange;
    return static_cast<uint4*>(arguments_.history) + sequence * (arguments_.steps + 1) * kSentPieces;
  }
  // The input of the step from this version: the next version of the layer below.
  __forceinline__ const uint4* feed_record(uint32_t version) const {
    return below_ + uint64_t{version + 1} * kSentPieces;
  }

  // Where this row and direction lie at step `t`, among the vectors of y and of the projected input.
  __forceinline__ int64_t place_of(int t) const {
    return (t * arguments_.rows + readable_row()) * kDirections + role_.direction;
  }

  __forceinline__ const Projected* projected_row() const {
    return static_cast<const Projected*>(arguments_.projected) + at_ * kHidden + (is_unit(0, kHidden) ? unit(0) : 0);
  }

  __forceinline__ void fetch_projected() {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      if (group == 0 || is_unit(group, kHidden)) projected_[group] = projected_row()[group * kGroupUnits];
    }
  }

  __forceinline__ void write(int64_t at, bool taken) const {
    const bool shown = taken || kSkipped == Skipped::state || (kSkipped == Skipped::repeat && started_);
    auto* y = static_cast<OUTPUT_TYPE*>(arguments_.y) + at * kState;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      if (role_.is_top() && seat_.copy == 0 && owns(group, kState))
        y[unit(group)] = convert<OUTPUT_TYPE>(shown ? h_[group] : 0);
    }
  }

  __forceinline__ void fetch_mask(int t) {
    if constexpr (MASK)
      unmasked_ = reinterpret_cast<const uint8_t*>(arguments_.mask)[t * arguments_.rows + readable_row()];
  }

  // Runs while this layer's own state is still on its way.
  __forceinline__ void multiply_feed(const Weights& weights, uint32_t version, bool has_next, float* input) {
    if constexpr (kLayers > 1) {
      feed_.finish(feed_record(version), fed_.buffer(version));
      if (has_next) feed_.start(feed_record(version + 1));
      weights.feed.apply(seat_, fed_.buffer(version), input);
#pragma unroll
      for (int i = 0; i < kGroups * kGates; ++i) input[i] += weights.constants[i / kGates].bias[i % kGates];
    }
  }

  // Exchanges `values`, one per hidden unit, and replaces them by their product with the inner matrix.
  __forceinline__ void multiply_inner(const Weights& weights, uint32_t version, float* values) const {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) values[group] = is_unit(group, kHidden) ? values[group] : 0;
    inner_.send(seat_, version, values);
    weights.inner.apply(seat_, inner_.receive(version), values);
  }

  __forceinline__ void step_lstm(const Weights& weights, uint32_t version, const float* input, float* sums, bool taken,
                                 float* h) {
#pragma unroll
    for (int i = 0; i < kGroups * kGates; ++i) sums[i] += input[i];
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      float c = c_[group];
      h[group] = lstm(sums + group * kGates, weights.constants[group], c);
      if (taken || !kMaySkip) c_[group] = c;
    }
    if constexpr (kHasInner) {
      multiply_inner(weights, version, h);
#pragma unroll
      for (int group = 0; group < kGroups; ++group) h[group] = bounded(h[group], PROJECTION_CLIP);
    }
  }

  __forceinline__ void step_gru(const Weights& weights, uint32_t version, const float* input, const float* sums,
                                float* h) const {
    float z[kGroups], r[kGroups], inner[kGroups];
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      z[group] = gate(input[3 * group] + sums[kRecurrent.gates * group]);
      r[group] = gate(input[3 * group + 1] + sums[kRecurrent.gates * group + 1]);
      inner[group] = r[group] * h_[group];
    }
    if constexpr (kHasInner) multiply_inner(weights, version, inner);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      if constexpr (!kHasInner) inner[group] = r[group] * (sums[3 * group + 2] + weights.constants[group].reset_bias);
      h[group] = z[group] * h_[group] + (1 - z[group]) * candidate(input[3 * group + 2] + inner[group]);
    }
  }

  const CellArguments& arguments_;
  const Role& role_;
  const Seat seat_;
  const int index_;
  const int64_t row_;
  const StateExchange state_, inner_;
  const Mailbox<(kLayers > 1 ? WIDTH / kPieceElements * kRows : 0)> fed_;
  const uint4* const below_;
  Fetch<kSentPieces> feed_;
  Projected projected_[kGroups] = {};
  int64_t at_;
  float h_[kGroups], c_[kGroups];
  int length_;
  uint32_t unmasked_;
  bool started_ = false;
};

// Tiles in an array, each built from its index.
template <int kCount>
struct Tiles : Tiles<kCount - 1> {
  Tile last;

  __forceinline__ Tiles(const CellArguments& arguments, const Role& role, Supply& supply)
      : Tiles<kCount - 1>(arguments, role, supply), last(arguments, role, supply, kCount - 1) {}

  template <class Action>
  __forceinline__ void each(Action action) {
    Tiles<kCount - 1>::each(action);
    action(last);
  }
};

template <>
struct Tiles<0> {
  __forceinline__ Tiles(const CellArguments&, const Role&, Supply&) {}
  template <class Action>
  __forceinline__ void each(Action) {}
};

extern "C" __global__ void __launch_bounds__(kThreads, 1) cell(const __grid_constant__ CellArguments arguments) {
  const Role role(arguments);
  Supply supply{static_cast<const uint4*>(arguments.weights) +
                int64_t{role.weight_set() * kBlocks + block_index()} * Weights::kPackedPieces};
  const Weights weights(supply, Seat(), arguments.constants + role.weight_set() * kUnits);
  Tiles<kTiles> tiles(arguments, role, supply);
  finish_setup();
  begin_kernel();

  // Every warp sees all of the team's rows, so all agree on where the longest ends.
  const int steps = arguments.steps;
  int longest = 0;
  tiles.each([&](Tile& tile) { longest = max(longest, tile.begin()); });
  longest = LENGTHS ? warp_reduce(longest, [](int a, int b) { return max(a, b); }) : pinned(steps);
  const auto write_beyond = [&] {
    for (int t = longest; t < steps; ++t) tiles.each([&](Tile& tile) { tile.skip(t); });
  };

  if (role.is_backward()) write_beyond();
  int t = role.is_backward() ? longest - 1 : 0;
  if (longest > 0) tiles.each([&](Tile& tile) { tile.start(t); });
#pragma unroll 1
  for (int version = 0; version < longest; ++version, t += role.step()) {
    tiles.each([&](Tile& tile) { tile.step(weights, version, t, longest - 1 - version); });
  }
  if (!role.is_backward()) write_beyond();
  tiles.each([&](Tile& tile) { tile.end(longest); });
}
