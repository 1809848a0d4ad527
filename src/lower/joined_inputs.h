#pragma once

#include "ir/graph.h"
#include "lower/ops.h"

// A FusedConv of images that are joined along their channels can read each where it lies, so that no Concat copies
// them.
namespace treadle::core::lower {

inline constexpr int kMostJoinedParts = 8;

// The channels [first, first + count) of one of the node's inputs. Both are multiples of 8, as its channels are.
struct JoinedPart {
  int input;
  int64_t first, count;
};

// After every other fusion. The first part is input kGemmX, and the others follow the residual.
void read_joined_inputs(Graph& graph);
// None for a node that has not been through that.
std::vector<JoinedPart> joined_parts(const Node& node);
// For a shape rule: the sizes of the joined image.
Dims joined_dims(Inference& in, const std::vector<JoinedPart>& parts);

}  // namespace treadle::core::lower
