#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "ir/builder.h"

namespace treadle::core::cuda::recurrent {

// The op PersistentLoop: a Loop whose body has become code for loop.cuh.
//
//   inputs   an int64 vector of the iteration count and each stacked length; carried..., sliced..., fixed...,
//   matrices... outputs  carried..., stacked...
//
// The kernel's ports are the outputs, then the inputs from the first carried to the last fixed one. The matrices are
// constants, each [columns, depth].
struct PersistentLoop {
  static constexpr OpHandle kOp{"PersistentLoop"};
  static constexpr int64_t kBatch = -1;  // among a stacked port's sizes

  enum Part : uint8_t { kSetup, kBegin, kStep, kEnd };
  std::array<std::string, 4> code;

  int64_t carried = 0, sliced = 0, matrices = 0;
  // A carried value that has the batch axis, and which that is; -1 if there is one row.
  int64_t batch_carried = 0, batch_axis = -1;
  // For each stacked port, its dtype, and the rank and the sizes of one step.
  Ints stacked;

  // What the code asks of a block: the width of each row that outlives an iteration, and of each that an op computes; a
  // width and a period for each Shuffle; and the number of Reducers.
  Ints kept, computed, shuffles;
  int64_t reducers = 0;

  static PersistentLoop of(const Node& node);
  Node& add(Builder& builder, const Values& inputs) const;
};

bool runs_once(const Node& persistent_loop);
std::vector<Tensor> matrices_of(const Node& persistent_loop);

// A Loop in the form above, not yet added to the graph.
struct CompiledLoop {
  PersistentLoop op;
  Values fixed;  // of the loop's graph, or constants of its body
  std::vector<Tensor> matrices;
  Dim rows = 1;
};

// Nothing unless the loop runs to its count, its body treats the rows of a batch alike and apart, and every op in it is
// one that row.cuh has.
std::optional<CompiledLoop> compile_loop(const Node& loop);

}  // namespace treadle::core::cuda::recurrent
