#pragma once

#include "import/tensorflow/source_graph.h"

namespace treadle::core::tensorflow {

// Ops that the rewrites make.
// (x, p){complement}: x times the mean of a dropout mask that keeps with probability p, or 1 - p.
inline constexpr std::string_view kMeanDropout = "(mean_dropout)";
// (x, paddings, crops): pads the axes from 1 on by the difference.
inline constexpr std::string_view kDilationPad = "(dilation_pad)";
// A BlockLSTM with each row's length as its first input, giving the outputs and the last h and c.
inline constexpr std::string_view kRaggedLstm = "(ragged_lstm)";
// (keys, values, queries, value for a missing key)
inline constexpr std::string_view kStaticLookup = "(static_lookup)";
// (keys)
inline constexpr std::string_view kTableSize = "(table_size)";

// Where a BlockLSTM has every step's c and h among its outputs.
inline constexpr int kBlockCellStates = 1, kBlockOutputs = 6;

// Replaces the nodes that TensorFlow's Python layer writes for one operation by that operation. Takes what
// needed_nodes gives, which must be called again afterwards.
void rewrite_idioms(SourceGraph& graph, const SourceNodes& needed);

}  // namespace treadle::core::tensorflow
