// What an engine is made of.
#include "api/compiled.h"
#include "base/module.h"
#include "import/foreign.h"
#include "inspect/html/page.h"
#include "streaming/rows.h"

namespace treadle {

const Options& options_of(const Engine& engine) { return api::Access::compiled(engine)->options; }

const std::map<std::string, std::string>& metadata_of(const Engine& engine) {
  return api::Access::compiled(engine)->model().metadata;
}

RowAxes row_axes(const Engine& engine) {
  const core::streaming::RowAxes axes = core::streaming::find_row_axes(*api::Access::compiled(engine)->model().graph);
  return {axes.inputs, axes.outputs};
}

std::vector<Layer> layers_of(const Engine& engine) {
  std::vector<Layer> layers;
  for (const core::Node* node : api::Access::compiled(engine)->engine.lowered_graph().nodes())
    if (!node->is(core::op::Const) && !node->op().has(core::kView)) layers.push_back({shown_op(*node), node->sources});
  return layers;
}

std::map<std::string, int> host_ops(const Engine& engine) { return api::Access::compiled(engine)->engine.host_ops(); }

void write_html(const HtmlPage& page, const std::string& path) {
  reinterpret_cast<decltype(&treadle_write_html)>(core::module_symbol("html", "treadle_write_html"))(page, path);
}

}  // namespace treadle
