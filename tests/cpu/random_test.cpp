#include "ops/random.h"

#include "support/models.h"
#include "treadle/random.h"

namespace treadle::core::test {
namespace {

TEST(Random, ASeedRepeatsASequenceOfRuns) {
  Model model;
  Builder b(*model.graph);
  model.graph->set_results({random_normal(b, b.ints({5}), fresh_random_state(b, 0), DType::f32)});
  model.output_names = {"y"};
  const auto two_runs = [&](uint64_t seed) {
    set_seed(seed);
    const Floats first = run(model, {}, Device::cpu)[0].doubles();
    return std::pair(first, run(model, {}, Device::cpu)[0].doubles());
  };
  const auto runs = two_runs(7);
  EXPECT_NE(runs.first, runs.second);
  EXPECT_EQ(two_runs(7), runs);
  EXPECT_NE(two_runs(8).first, runs.first);
}

}  // namespace
}  // namespace treadle::core::test
