#include "api/baked_sizes.h"
#include "api/model_state.h"
#include "base/text.h"
#include "import/foreign.h"
#include "ragged/batching.h"
#include "streaming/time_axis.h"
#include "treadle/inspect.h"

namespace treadle {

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
  if (description.unsupported.empty()) description.batching = core::ragged::describe_batching(model);
  return description;
}

std::optional<Size> time_size(const Model& model) {
  const std::optional<core::Dim> time = core::streaming::find_time(*api::ModelState::of(model).model.graph);
  return time ? std::optional(api::Access::size(*time)) : std::nullopt;
}

}  // namespace treadle
