#include "ir/inference.h"
#include "ops/control_flow.h"
#include "ops/regions.h"

namespace treadle::core {
namespace {

constexpr const char* kErrorAttrs[] = {"then_error", "else_error"};

// Shapes may have sharpened since the branch was built, so that it no longer fits them. That is still no error
// until it is taken: the branch is then typed without shapes, which leaves its checks to run time.
void infer_branch(Graph& region, const Values& arguments) {
  // One retry at a time keeps the cost from doubling with each level of nesting.
  thread_local bool is_retrying = false;
  try {
    for (int i = 0; i < region.param_count(); ++i) region.param(i)->type = arguments[i]->type;
    infer(region);
  } catch (const Error&) {
    if (is_retrying) throw;
    for (Value* param : region.params()) {
      param->type = param->type.without_value();
      param->type.shape.reset();
    }
    is_retrying = true;
    const std::unique_ptr<bool, void (*)(bool*)> reset(&is_retrying, [](bool* flag) { *flag = false; });
    infer(region);
  }
}

void infer_if(Inference& c) {
  const Node& node = c.node();
  require(c.input_count() == 1 + node.region(0).param_count() + node.region(1).param_count(),
          "the inputs do not match the branches' parameters");
  for (int i = 0; i < c.input_count(); ++i) require(c.has(i), "input {} is missing", i);
  require_scalar(node.input(0), true, "the condition");
  std::vector<int> live;
  for (const int branch : {0, 1}) {
    infer_branch(node.region(branch), branch_arguments(node, branch));
    if (branch_error(node, branch).empty()) live.push_back(branch);
  }
  require(!live.empty(), "{}", branch_error(node, 0));
  const Values &first = node.region(live.front()).results(), &second = node.region(live.back()).results();
  require(first.size() == second.size(), "the branches return {} and {} values", first.size(), second.size());
  const Tensor* condition = node.input(0)->constant();
  for (int i = 0; i < std::ssize(first); ++i) {
    const Type either = join(first[i]->type, second[i]->type);
    // The node must run if a branch is an error, so its results must not look like constants.
    const Type& type = !condition ? either : (condition->get(0) != 0 ? first : second)[i]->type;
    c.set(i, live.size() == 2 ? type : type.without_value());
  }
}

const OpRegistration kOps{
    {.name = "If",
     .max_inputs = kVariadic,
     .attrs = {{kErrorAttrs[0], ""}, {kErrorAttrs[1], ""}},
     .infer = infer_if,
     .regions = 2},
};

}  // namespace

Values branch_arguments(const Node& node, int branch) {
  const auto first = node.inputs().begin() + 1 + (branch == 0 ? 0 : node.region(0).param_count());
  return {first, first + node.region(branch).param_count()};
}

const std::string& branch_error(const Node& node, int branch) { return node.attrs.text(kErrorAttrs[branch]); }

Values build_if(Builder& builder, Value* condition, const Branch& then_branch, const Branch& else_branch) {
  require_scalar(condition, true, "the condition");
  if (const Tensor* known = condition->constant()) {
    const std::vector<std::string> sources = builder.sources;
    Values results = (known->get(0) != 0 ? then_branch : else_branch)(builder);
    builder.sources = sources;
    return results;
  }
  Values inputs = {condition};
  Attrs attrs;
  Regions regions;
  for (const int branch : {0, 1}) {
    std::unique_ptr<Graph>& region = regions.emplace_back(std::make_unique<Graph>());
    Builder inner(*region, builder);
    check_nesting(++inner.region_depth, inner.loop_depth);
    try {
      Values results = (branch == 0 ? then_branch : else_branch)(inner);
      for (Value*& result : results) result = inner.capture(result);
      region->set_results(results);
      inputs.insert(inputs.end(), inner.captured().begin(), inner.captured().end());
    } catch (const Error& error) {
      const std::string_view message = error.what();
      if (message.find(kTooDeep) != std::string_view::npos) throw;
      attrs.set({kErrorAttrs[branch], message});
      region = std::make_unique<Graph>();
    }
  }
  return builder.node("If", inputs, attrs, std::move(regions)).outputs();
}

}  // namespace treadle::core
