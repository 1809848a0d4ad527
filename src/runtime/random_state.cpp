// The one op that reads a Context's own state, and so is defined here and not in ops/.

#include "ir/inference.h"
#include "ops/random.h"
#include "runtime/frame.h"

namespace treadle::core {
namespace {

// The seeds make Philox's key, and each draw has a run of 2^64 blocks of the counter to itself.
void draw_state(Operands& operands) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;  // keeps small seeds of the two kinds from cancelling
  Session& session = static_cast<StepCall&>(operands).session();
  auto* state = operands.out().as<uint64_t>();
  state[0] = session.seed ^ static_cast<uint64_t>(operands.attrs().integer("seed")) * kGoldenRatio;
  state[1] = 0;
  state[2] = session.draws++;
}

const OpRegistration kOps{
    // RandomState(){seed}: a state for Random that the Context has not used before.
    {.name = op::RandomState,
     .min_inputs = 0,
     .max_inputs = 0,
     .attrs = {{"seed", 0}},
     .infer = [](Inference& in) { in.set({DType::u64, {3}}); },
     .reference = draw_state},
};

}  // namespace
}  // namespace treadle::core
