#include "passes/optimized.h"

#include "base/text.h"

namespace treadle::core::test {
namespace {

RewriteCounts& all_fired() {
  static RewriteCounts counts;
  return counts;
}

// A rewrite that stops firing still leaves right answers, so nothing else would notice it.
class EveryRewriteFires : public testing::Environment {
  void TearDown() override {
    const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
    if (tests.test_to_run_count() < tests.total_test_count()) return;
    for (const auto& [name, count] : all_fired()) EXPECT_GT(count, 0) << "no test makes " << name << " fire";
  }
};

const testing::Environment* const kEveryRewriteFires = testing::AddGlobalTestEnvironment(new EveryRewriteFires);

}  // namespace

std::vector<uint64_t> next_seeds(int count) {
  static std::map<const testing::TestInfo*, uint64_t> next;
  std::vector<uint64_t> seeds(count);
  for (uint64_t& seed : seeds) seed = next[testing::UnitTest::GetInstance()->current_test_info()]++;
  return seeds;
}

Type f32(const Dims& dims) { return {DType::f32, dims}; }

Value* weights(Builder& b, const Shape& shape, uint64_t seed, double scale) {
  return b.constant(random_tensor(shape, seed, DType::f32, scale));
}

std::vector<Tensor> inputs_for(const Model& model, int64_t steps, int64_t batch) {
  std::vector<Tensor> inputs;
  for (const Value* param : model.graph->params()) {
    Shape shape;
    for (const Dim& dim : param->dims())
      shape.push_back(dim.is_constant() ? dim.value() : dim == kSteps ? steps : batch);
    const double scale = is_float(param->dtype()) ? 2 : static_cast<double>(steps);
    inputs.push_back(random_tensor(shape, 100 + inputs.size() + steps, param->dtype(), scale));
  }
  return inputs;
}

Optimized::Optimized(Model model) : before(std::move(model)), after(before.clone()), fired(optimize(after)) {
  ops = count_ops(*after.graph);
  ops.erase("Const");
  for (const auto& [name, count] : fired) all_fired()[name] += count;
  Model again = after.clone();
  for (const auto& [name, count] : optimize(again))
    EXPECT_EQ(count, 0) << name << " has not settled in\n" << to_string(*after.graph);
}

testing::AssertionResult Optimized::agrees_on(const std::vector<Tensor>& inputs) const {
  testing::AssertionResult result = are_close(run(after, inputs), run(before, inputs));
  return result ? result : result << "\nbefore:\n" << to_string(*before.graph) << "after:\n" << to_string(*after.graph);
}

testing::AssertionResult Optimized::agrees(int64_t fewest_steps) const {
  for (const auto& [steps, batch] : {std::pair<int64_t, int64_t>{fewest_steps, 2}, {fewest_steps + 1, 1}, {7, 3}})
    if (testing::AssertionResult result = agrees_on(inputs_for(before, steps, batch)); !result)
      return result << "at " << steps << " steps of " << batch << " rows";
  return testing::AssertionSuccess();
}

std::string Optimized::remarks() const { return joined(after.remarks); }

const Node& Optimized::only(std::string_view op) const {
  std::vector<Node*> nodes = after.graph->nodes();
  std::erase_if(nodes, [&](const Node* node) { return !node->is(OpHandle(op)); });
  require(nodes.size() == 1, "expected one {} in\n{}", op, to_string(*after.graph));
  return *nodes[0];
}

}  // namespace treadle::core::test
