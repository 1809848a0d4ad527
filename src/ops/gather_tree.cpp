#include <algorithm>

#include "ir/operands.h"
#include "ops/contents.h"

namespace treadle::core {
namespace {

enum Input : uint8_t { kTokens, kParents, kLengths, kEndToken, kInputCount };

void infer_tree(Inference& in) {
  for (int input = 0; input < kInputCount; ++input) in.require_integer(input);
  Dims dims = in.dims(kTokens, 3);
  const Dims parents = in.dims(kParents, 3);
  for (size_t axis = 0; axis < dims.size(); ++axis)
    dims[axis] = in.unify(dims[axis], parents[axis], "the sizes of the tokens and of their parents");
  in.unify(dims[1], in.dims(kLengths, 1)[0], "the batch size and the number of lengths");
  in.dims(kEndToken, 0);
  in.set({in.dtype(kTokens), std::move(dims)});
}

void gather_tree(Operands& op) {
  const View& y = op.out();
  const int64_t steps = y.shape[0], batch = y.shape[1], beams = y.shape[2], end = op.in(kEndToken).get_int(0);
  for (int64_t row = 0; row < batch; ++row) {
    const int64_t length = std::clamp<int64_t>(op.in(kLengths).get_int(row), 0, steps);
    const auto at = [&](int64_t step, int64_t beam) { return (step * batch + row) * beams + beam; };
    for (int64_t beam = 0; beam < beams; ++beam) {
      int64_t parent = beam, first_end = length;
      for (int64_t step = length - 1; step >= 0; --step) {
        require(parent >= 0 && parent < beams, "a parent at step {} is {}, but there are {} beams", step + 1, parent,
                beams);
        const int64_t token = op.in(kTokens).get_int(at(step, parent));
        y.set_int(at(step, beam), token);
        if (token == end) first_end = step;
        parent = op.in(kParents).get_int(at(step, parent));
      }
      for (int64_t step = first_end; step < steps; ++step) y.set_int(at(step, beam), end);
    }
  }
}

const OpRegistration kOps{
    // GatherTree(tokens [T, N, beams], parents [T, N, beams], lengths [N], end token): each beam of a beam search,
    // traced back from its row's last step. From its first end token on, it is all end tokens.
    {.name = "GatherTree",
     .min_inputs = kInputCount,
     .max_inputs = kInputCount,
     .infer = infer_tree,
     .reference = gather_tree},
};

}  // namespace
}  // namespace treadle::core
