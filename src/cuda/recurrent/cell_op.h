#pragma once

#include "ir/builder.h"
#include "ops/recurrent.h"

namespace treadle::core::cuda::recurrent {

// PersistentLSTM, PersistentGRU and PersistentRNN are a stack of like layers, each reading the y of the one below.
// They have their Cell's attributes, and "to", the dtype of y.
//
// Each layer has the original op's inputs, in a run of its own. The first layer's x is already multiplied by W, has the
// bias added and is laid out as [T, N, D * H * G]; that layer has no W and no bias, and the others have no x. The first
// layer's lengths and mask hold for all. The outputs are the last layer's y, then each layer's h and any c.
inline constexpr std::string_view kPersistentOps[] = {"PersistentLSTM", "PersistentGRU", "PersistentRNN"};
const OpDef& persistent_op(Cell::Kind kind);

constexpr int layer_input(int layer, RecurrentInput input) { return layer * kRecurrentInputCount + input; }
constexpr int state_count(const Cell& cell) { return cell.kind == Cell::Kind::LSTM ? 2 : 1; }
inline int layer_count(const Node& node) {
  return (static_cast<int>(node.inputs().size()) - 1) / kRecurrentInputCount + 1;
}

inline constexpr RecurrentInput kWeightInputs[] = {kRecurrentW,        kRecurrentR,          kRecurrentBias,
                                                   kRecurrentPeephole, kRecurrentProjection, kRecurrentResetBias};

}  // namespace treadle::core::cuda::recurrent
