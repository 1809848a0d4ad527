#include "streaming/single_step.h"

#include "api/compiled.h"
#include "streaming/streamed.h"
#include "support/networks.h"

namespace treadle::core::test {
namespace {

void expect_same_step(const Model& model) {
  const streaming::Split split = streaming::split(model);
  const std::optional<Model> single = streaming::single_step(split, split.step);
  ASSERT_TRUE(single.has_value());
  const std::map<std::string, int> ops = count_ops(*single->graph);
  EXPECT_EQ(ops.at("Loop"), 1);
  for (const char* op : {"LSTM", "GRU", "RNN"}) EXPECT_FALSE(ops.contains(op));
  std::vector<Tensor> inputs;
  for (const Value* input : single->graph->params())
    inputs.push_back(random_tensor(input->type.fixed_shape().value(), inputs.size()));
  EXPECT_TRUE(are_close(run(*single, inputs), run(split.step, inputs)));
}

TEST(SingleStep, GivesWhatTheStepDoes) {
  using enum treadle::Recurrent::Cell;
  for (const treadle::Recurrent::Cell cell : {tanh, lstm, gru})
    expect_same_step(api::Access::compiled(build(treadle::test::sensor_network(cell), treadle::test::kCpu))->model());
}

TEST(SingleStep, IsNotForAModelThatKeepsAHistory) {
  const streaming::Split split = streaming::split(
      series_model([](Builder& b, Value* x) { return gru(b, conv(b, x, 3, {{"pads", Ints{2, 0}}})); }));
  EXPECT_FALSE(streaming::single_step(split, split.step).has_value());
}

}  // namespace
}  // namespace treadle::core::test
