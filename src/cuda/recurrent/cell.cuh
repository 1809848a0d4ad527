#pragma once

// The persistent kernel of LSTM, GRU and RNN. A team runs one layer in one direction for a few tiles of rows, from the
// first step to the last. ops/recurrent.h has the equations, and cell_program.cpp defines the macros.

#include "cuda/recurrent/cell_row.cuh"
#include "cuda/recurrent/exchange.cuh"
#include "cuda/recurrent/matmul.cuh"

// The state's product; a second one within the step, for a projection or a GRU that resets first; and the matmul of
// the layer below's state. The last two have no chunks where there is no such thing.
constexpr Matrix kRecurrent = RECURRENT_MATRIX, kInner = INNER_MATRIX, kFeed = FEED_MATRIX;
constexpr bool kHasInner = kInner.chunks > 0;
constexpr int kExchanges = kHasInner ? 2 : 1;

using StateExchange = Exchange<kGroups, WIDTH>;
constexpr int kSentPieces = StateExchange::kSentPieces;
// While one tile computes, the next one's state is loaded.
constexpr bool kFetchesAhead = kTeam == Team::grid && kTiles > 1;

struct Weights {
  Matmul<kRecurrent> recurrent;
  Matmul<kInner> inner;
  Matmul<kFeed> feed;
  UnitConstants constants[kGroups];

  static constexpr int kPackedPieces =
      Matmul<kRecurrent>::kPackedPieces + Matmul<kInner>::kPackedPieces + Matmul<kFeed>::kPackedPieces;

  __forceinline__ Weights(WeightSource& weight_source, const ThreadPosition& position, const UnitConstants* of_units)
      : recurrent(weight_source), inner(weight_source), feed(weight_source) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) constants[group] = of_units[position.unit<kGroups>(group)];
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
  __forceinline__ Tile(const CellArguments& arguments, const Role& role, const ThreadPosition& position,
                       WeightSource weight_source, int index)
      : role_(role),
        position_(position),
        index_(index),
        row_(arguments, role, position, index),
        state_(weight_source,
               kTeam == Team::grid || !role.is_top() ? history(arguments, team_index(), index, 0) : nullptr),
        inner_(kHasInner ? StateExchange(weight_source,
                                         kTeam == Team::grid ? history(arguments, team_index(), index, 1) : nullptr)
                         : state_),
        fed_(weight_source),
        below_(role.layer > 0 ? history(arguments, team_index() - 1, index, 0) : nullptr),
        next_(history(arguments, team_index(), (index + 1) % kTiles, 0) + (index + 1) / kTiles * kSentPieces) {
    if constexpr (kLayers > 1) fed_.initialize(kSentPieces);
  }

  // Reads the initial state, and returns the length of this thread's row.
  __forceinline__ int begin() { return row_.begin(h_, c_); }

  // Sends the initial state and starts to fetch for step `t`, the first.
  __forceinline__ void start(int t, Fetch<kSentPieces>& ahead) {
    state_.send(position_, 0, h_);
    if (kFetchesAhead && index_ == kTiles - 1) ahead.start(next_ - kSentPieces);
    row_.start(t);
    if (role_.layer > 0) feed_.start(feed_record(0));
  }

  // Takes step `t` from this version of the state; `left` more will follow.
  __forceinline__ void step(const Weights& weights, uint32_t version, int t, int left, Fetch<kSentPieces>& ahead) {
    // All that does not need the state comes first, while that is still on its way.
    float input[kGroups * kGates];
    const bool taken = row_.read(t, left, input);
    Accumulators<kRecurrent.slots()> running;
    if (role_.layer > 0) multiply_feed(weights, version, left > 0, running, input);

    float accumulators[kRecurrent.slots()], h[kGroups];
    const uint4* state =
        kFetchesAhead ? state_.receive(version, turn(version), ahead) : state_.receive(version, turn(version));
    // Of two tiles, the other has only just sent its state.
    if (kFetchesAhead && kTiles > 2) ahead.start(next_ + uint64_t{version} * kSentPieces);
    weights.recurrent.add_to(running, position_, state);
    if (kFetchesAhead && kTiles == 2) ahead.start(next_ + uint64_t{version} * kSentPieces);
    running.finish(position_, accumulators);
    if constexpr (kKind == Kind::lstm) {
      step_lstm(weights, version, input, accumulators, taken, h);
    } else if constexpr (kKind == Kind::gru) {
      step_gru(weights, version, input, accumulators, h);
    } else {
#pragma unroll
      for (int group = 0; group < kGroups; ++group) h[group] = candidate(input[group] + accumulators[group]);
    }
#pragma unroll
    for (int group = 0; group < kGroups; ++group)
      h_[group] = taken && row_.is_unit(group, kState) ? h[group] : h_[group];
    state_.send(position_, version + 1, h_);
    row_.write(taken, h_);
  }

  __forceinline__ void skip(int t) const { row_.skip(t, h_); }

  __forceinline__ void end(uint32_t version) const {
    row_.end(h_, c_);
    // A block must outlive the stores to its shared memory.
    if (kTeam == Team::cluster && version > 0) state_.receive(version, version);
  }

 private:
  static __forceinline__ uint4* history(const CellArguments& arguments, int team, int tile, int exchange) {
    const int64_t sequence = (int64_t{team} * kTiles + tile) * kExchanges + exchange;
    return static_cast<uint4*>(arguments.history) + sequence * (arguments.steps + 1) * kSentPieces;
  }
  __forceinline__ uint32_t turn(uint32_t version) const {
    return kTeam == Team::grid ? version * kTiles + index_ : version;
  }
  // The input of the step from this version: the next version of the layer below.
  __forceinline__ const uint4* feed_record(uint32_t version) const {
    return below_ + (uint64_t{version} + 1) * kSentPieces;
  }

  // The matmul joins the state's own, except in a GRU, whose reset gate must tell the two apart.
  template <class Running>
  __forceinline__ void multiply_feed(const Weights& weights, uint32_t version, bool has_next, Running& running,
                                     float* input) {
    if constexpr (kLayers > 1) {
      feed_.finish(feed_record(version), fed_.buffer(turn(version)));
      if (has_next) feed_.start(feed_record(version) + kSentPieces);
      float apart[kGroups * kGates];
      if constexpr (kKind == Kind::gru) {
        weights.feed.apply(position_, fed_.buffer(turn(version)), apart);
      } else {
        weights.feed.add_to(running, position_, fed_.buffer(turn(version)));
      }
#pragma unroll
      for (int i = 0; i < kGroups * kGates; ++i) {
        const float bias = weights.constants[i / kGates].bias[i % kGates];
        input[i] = kKind == Kind::gru ? bias + apart[i] : bias;
      }
    }
  }

  // Exchanges `values`, one per hidden unit, and replaces them by their product with the inner matrix.
  __forceinline__ void multiply_inner(const Weights& weights, uint32_t version, float* values) const {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) values[group] = row_.is_unit(group, kHidden) ? values[group] : 0;
    inner_.send(position_, version, values);
    weights.inner.apply(position_, inner_.receive(version, turn(version)), values);
  }

  __forceinline__ void step_lstm(const Weights& weights, uint32_t version, const float* input, float* accumulators,
                                 bool taken, float* h) {
#pragma unroll
    for (int i = 0; i < kGroups * kGates; ++i) accumulators[i] += input[i];
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      float c = c_[group];
      h[group] = lstm(accumulators + group * kGates, weights.constants[group], c);
      if (taken) c_[group] = c;
    }
    if constexpr (kHasInner) {
      multiply_inner(weights, version, h);
#pragma unroll
      for (int group = 0; group < kGroups; ++group) h[group] = bounded(h[group], PROJECTION_CLIP);
    }
  }

  __forceinline__ void step_gru(const Weights& weights, uint32_t version, const float* input, const float* accumulators,
                                float* h) const {
    float z[kGroups], r[kGroups], inner[kGroups];
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      z[group] = gate(input[3 * group] + accumulators[kRecurrent.gates * group]);
      r[group] = gate(input[3 * group + 1] + accumulators[kRecurrent.gates * group + 1]);
      inner[group] = r[group] * h_[group];
    }
    if constexpr (kHasInner) multiply_inner(weights, version, inner);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      if constexpr (!kHasInner)
        inner[group] = r[group] * (accumulators[3 * group + 2] + weights.constants[group].reset_bias);
      h[group] = z[group] * h_[group] + (1 - z[group]) * candidate(input[3 * group + 2] + inner[group]);
    }
  }

  const Role& role_;
  const ThreadPosition& position_;
  const int index_;
  CellRow row_;
  const StateExchange state_, inner_;
  const Mailbox<(kLayers > 1 ? WIDTH / kPieceElements * kRows : 0)> fed_;
  const uint4* const below_;
  const uint4* const next_;  // what the next tile will need after this one's first step
  Fetch<kSentPieces> feed_;
  float h_[kGroups], c_[kGroups];
};

// The shared memory between one tile's and the next's. The tiles of a grid have the same.
constexpr int kTilePieces =
    kTeam == Team::grid ? 0
                        : kTiling.mailbox_pieces(WIDTH) * kExchanges + kTiling.mailbox_pieces(kLayers > 1 ? WIDTH : 0);

// Tiles in an array, each built from its index.
template <int kCount>
struct Tiles : Tiles<kCount - 1> {
  Tile last;

  __forceinline__ Tiles(const CellArguments& arguments, const Role& role, const ThreadPosition& position,
                        const WeightSource& weight_source)
      : Tiles<kCount - 1>(arguments, role, position, weight_source),
        last(arguments, role, position,
             WeightSource{weight_source.weights, weight_source.shared + (kCount - 1) * kTilePieces}, kCount - 1) {}

  template <class Action>
  __forceinline__ void each(Action action) {
    Tiles<kCount - 1>::each(action);
    action(last);
  }
};

template <>
struct Tiles<0> {
  __forceinline__ Tiles(const CellArguments&, const Role&, const ThreadPosition&, const WeightSource&) {}
  template <class Action>
  __forceinline__ void each(Action) {}
};

extern "C" __global__ void __launch_bounds__(kThreads, 1) cell(const __grid_constant__ CellArguments arguments) {
  const Role role(arguments);
  const ThreadPosition position;
  WeightSource weight_source{static_cast<const uint4*>(arguments.weights) +
                             int64_t{role.weight_set() * kBlocks + block_index()} * Weights::kPackedPieces};
  const Weights weights(weight_source, position, arguments.constants + role.weight_set() * kUnits);
  Tiles<kTiles> tiles(arguments, role, position, weight_source);
  finish_setup();
  begin_kernel();

  // Every warp sees all of the team's rows, so all agree on where the longest ends.
  const int steps = arguments.steps;
  int longest = 0;
  tiles.each([&](Tile& tile) { longest = max(longest, tile.begin()); });
  longest = LENGTHS ? warp_reduce(longest, [](int a, int b) { return max(a, b); }) : pinned_uniform(steps);
  const auto write_beyond = [&] {
    for (int t = longest; t < steps; ++t) tiles.each([&](Tile& tile) { tile.skip(t); });
  };

  if (role.is_backward()) write_beyond();
  int t = role.is_backward() ? longest - 1 : 0;
  Fetch<kSentPieces> ahead;
  if (longest > 0) tiles.each([&](Tile& tile) { tile.start(t, ahead); });
  // Where the code is short, two steps a round make the choice of buffer a constant.
  constexpr int kRound =
      kRows == 1 && (kRecurrent.chunks + kInner.chunks + kFeed.chunks) * kRecurrent.slots() <= 128 ? 2 : 1;
#pragma unroll 1
  for (uint32_t first = 0; first < longest; first += kRound) {
#pragma unroll
    for (uint32_t turn = 0; turn < kRound; ++turn) {
      const uint32_t version = first / kRound * kRound + turn;
      if (turn > 0 && version == longest) break;
      tiles.each([&](Tile& tile) { tile.step(weights, version, t, longest - 1 - version, ahead); });
      t += role.step();
    }
  }
  if (!role.is_backward()) write_beyond();
  tiles.each([&](Tile& tile) { tile.end(longest); });
}
