// Graphviz's dot places the boxes. It is given sizes alone, and no user's text.
#include "inspect/html/layout.h"

#include <gvc.h>

#include <memory>
#include <mutex>

#include "base/error.h"

extern "C" gvplugin_library_t gvplugin_dot_layout_LTX_library;

namespace treadle::core::inspect {
namespace {

constexpr double kPointsPerInch = 72;
// Past this many arrows, routing curves and the last rounds of straightening take minutes.
constexpr size_t kManyArrows = 1500;

void set(void* object, std::string name, std::string value) {
  std::string none;
  agsafeset(object, name.data(), value.data(), none.data());
}

}  // namespace

void lay_out(Drawing& drawing) {
  static std::mutex mutex;  // Graphviz is not thread-safe
  const std::lock_guard lock(mutex);
  const lt_symlist_t plugins[] = {{"gvplugin_dot_layout_LTX_library", &gvplugin_dot_layout_LTX_library}, {}};
  static GVC_t* const context = gvContextPlugins(plugins, 0);
  agseterr(AGMAX);
  const std::unique_ptr<Agraph_t, decltype(&agclose)> graph(agopen(nullptr, Agdirected, nullptr), agclose);
  const bool is_large = drawing.arrows.size() > kManyArrows;
  set(graph.get(), "ranksep", "0.35");
  set(graph.get(), "splines", is_large ? "line" : "spline");
  set(graph.get(), "nslimit", is_large ? "0.2" : "4");
  set(graph.get(), "mclimit", is_large ? "0.1" : "1");
  std::vector<Agnode_t*> nodes;
  for (const Drawing::Box& box : drawing.boxes) {
    Agnode_t* node = nodes.emplace_back(agnode(graph.get(), nullptr, 1));
    set(node, "shape", "box");
    set(node, "label", "");
    set(node, "fixedsize", "true");
    set(node, "width", fmt::format("{:f}", box.width / kPointsPerInch));
    set(node, "height", fmt::format("{:f}", box.height / kPointsPerInch));
  }
  std::vector<Agedge_t*> edges;
  for (const Drawing::Arrow& arrow : drawing.arrows)
    set(edges.emplace_back(agedge(graph.get(), nodes[arrow.from], nodes[arrow.to], nullptr, 1)), "dir", "none");
  require(gvLayout(context, graph.get(), "dot") == 0, "Graphviz could not lay out the graph");

  drawing.width = GD_bb(graph.get()).UR.x;
  drawing.height = GD_bb(graph.get()).UR.y;
  for (size_t i = 0; i < nodes.size(); ++i) {
    Drawing::Box& box = drawing.boxes[i];
    box.x = ND_coord(nodes[i]).x - box.width / 2;
    box.y = drawing.height - ND_coord(nodes[i]).y - box.height / 2;
  }
  for (size_t i = 0; i < edges.size(); ++i) {
    const splines* curve = ED_spl(edges[i]);
    for (int k = 0; curve && k < static_cast<int>(curve->list[0].size); ++k)
      drawing.arrows[i].path.insert(drawing.arrows[i].path.end(),
                                    {curve->list[0].list[k].x, drawing.height - curve->list[0].list[k].y});
  }
  gvFreeLayout(context, graph.get());
}

}  // namespace treadle::core::inspect
