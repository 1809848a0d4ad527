#include <algorithm>

#include "api/model_state.h"
#include "base/text.h"
#include "import/foreign.h"
#include "ops/recurrent.h"
#include "streaming/time_axis.h"
#include "treadle/inspect.h"
#include "treadle/utility.h"

namespace treadle {
namespace core {
namespace {

using Words = std::vector<std::string>;

// Sizes that an export has fixed, though the network would take any.
Words baked_sizes(const Model& model) {
  Words warnings;
  const Values inputs = model.graph->params();
  const auto is_free = [&](const Dim& dim) {
    return std::ranges::any_of(
        inputs, [&](const Value* x) { return x->type.has_rank() && std::ranges::count(x->dims(), dim) > 0; });
  };
  std::optional<int64_t> steps;
  for (const Node* node : model.graph->nodes()) {
    if (is_recurrent(*node) && !steps && node->output()->dims()[0].is_constant())
      steps = node->output()->dims()[0].value();
    for (const SizeCheck& check : node->checks) {
      const Dims symbols = (check.a - check.b).symbols();
      if (check.kind != SizeCheck::kEqual || symbols.empty() || !(check.a.is_constant() || check.b.is_constant()) ||
          !std::ranges::all_of(symbols, is_free))
        continue;
      warnings.push_back(
          fmt::format("{} is declared free, but {} has a size baked in: it needs {} = {}; export the model again with "
                      "that size dynamic",
                      joined(symbols, " or "), node->label(), check.a, check.b));
    }
  }
  const auto is_fixed = [](const Value* x) { return x->type.fixed_shape().has_value(); };
  const auto remedy = [](const Value* x) {
    return fmt::format("--shape {}=... with a word for that size can free it", utility::shell_word(x->name));
  };
  const auto main = std::ranges::find_if(inputs, [](const Value* x) { return x->type.has_rank() && x->rank() >= 2; });
  if (main == inputs.end()) return warnings;
  if (steps)
    warnings.push_back(
        fmt::format("the length is baked in: the recurrence always takes {} steps; {}", *steps, remedy(*main)));
  if ((*main)->dims()[0].is_constant() && (is_fixed(*main) || (*main)->dims()[0] == 1))
    warnings.push_back(
        fmt::format("the batch is baked in: '{}' is {}; {}", (*main)->name, (*main)->type, remedy(*main)));
  return warnings;
}

}  // namespace
}  // namespace core

Description describe(const Model& described) {
  const core::Model& model = api::ModelState::of(described).model;
  Description description{.precision = model.precision,
                          .keep_fp32 = model.keep_fp32,
                          .remarks = model.remarks,
                          .warnings = core::baked_sizes(model),
                          .settings = model.settings};
  std::erase_if(description.settings, [](const auto& entry) { return entry.first.ends_with(".text"); });
  for_each_node(*model.graph, [&](const core::Node& node) {
    if (!node.is(core::op::Const)) ++description.ops[shown_op(node)];
    if (is_unsupported(node))
      description.unsupported.push_back(fmt::format("{} (node '{}')", shown_op(node), core::joined(node.sources)));
  });
  return description;
}

std::optional<Size> time_size(const Model& model) {
  const std::optional<core::Dim> time = core::streaming::find_time(*api::ModelState::of(model).model.graph);
  return time ? std::optional(api::Access::size(*time)) : std::nullopt;
}

}  // namespace treadle
