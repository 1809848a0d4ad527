// Lays each graph out, and hands it to the page's script as JSON.
#include "inspect/html/page.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "api/compiled.h"
#include "api/model_state.h"
#include "base/file.h"
#include "base/log.h"
#include "import/foreign.h"
#include "inspect/html/layout.h"
#include "lower/ops.h"

namespace treadle::core::inspect {
namespace {

using Json = nlohmann::ordered_json;
using Times = std::unordered_map<const void*, KernelTime>;  // by node

constexpr std::string_view kTemplate =
#include "page.inc"
    ;
// These agree with page.css.
constexpr double kLetterWidth = 6.7, kBoxHeight = 50, kMargin = 10;
constexpr size_t kLongestLine = 36;

bool is_gemm(const Node& node) { return node.is(lower::FusedConv::kOp) || node.is(lower::Dense::kOp); }

// For a node of a lowered graph that did not join the GEMM before it, or did not become one.
std::string why_not_fused(const Node& node) {
  if (node.is(op::MatMul) || node.is(op::Conv) || node.is(op::ConvTranspose))
    return node.input(1)->constant() ? "only matrices, and windows of one or two axes, are packed and take an epilogue"
                                     : "its weights are not constant, so they are not packed and it takes no epilogue";
  if (!node.is(lower::Elementwise::kOp) && !node.op().has(kElementwise)) return "";
  for (const Value* input : node.inputs()) {
    if (!input || !input->producer() || !is_gemm(*input->producer())) continue;
    if (input->is_result()) return "the GEMM's own result is an output";
    if (std::set(input->users().begin(), input->users().end()).size() > 1)
      return "other nodes read the GEMM's result too";
    return "a GEMM's epilogue holds one bias, one residual and one activation, and this is more";
  }
  return "";
}

class GraphDrawer {
 public:
  // `inputs` and `outputs` name the ports; those of a region have no names.
  GraphDrawer(const Times& times, const Graph& graph, bool is_lowered, const std::vector<std::string>& inputs,
              const std::vector<std::string>& outputs)
      : times_(times), is_lowered_(is_lowered) {
    for (const Value* param : graph.params()) {
      const size_t index = param->index();
      if (index < inputs.size() || (param->is_used() && !param->constant()))
        boxes_[param] = add({{"kind", "port"},
                             {"op", "input"},
                             {"name", index < inputs.size() ? inputs[index] : param->name},
                             {"type", to_string(param->type)}});
    }
    for (const Node* node : graph.nodes())
      if (!node->is(op::Const)) add_node(*node);
    for (size_t i = 0; i < graph.results().size(); ++i) {
      const Value* result = graph.results()[i];
      if (i < outputs.size() || !result->constant())
        connect({result}, add({{"kind", "port"},
                               {"op", "output"},
                               {"name", i < outputs.size() ? outputs[i] : ""},
                               {"type", to_string(result->type)}}));
    }
  }

  Json draw() {
    if (!nodes_.empty()) lay_out(drawing_);
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const Drawing::Box& box = drawing_.boxes[i];
      nodes_[i]["box"] = {std::lround(box.x), std::lround(box.y), std::lround(box.width), std::lround(box.height)};
    }
    Json arrows = Json::array();
    for (const Drawing::Arrow& arrow : drawing_.arrows) {
      Json path = Json::array();
      for (const double coordinate : arrow.path) path.push_back(std::lround(coordinate));
      arrows.push_back({{"from", arrow.from}, {"to", arrow.to}, {"path", path}});
    }
    return {{"width", std::ceil(drawing_.width)},
            {"height", std::ceil(drawing_.height)},
            {"nodes", nodes_},
            {"arrows", arrows}};
  }

 private:
  size_t add(Json node) {
    size_t letters = 0;
    for (const char* line : {"op", "name", "type"})
      letters = std::max(letters, node[line].get_ref<std::string&>().size());
    Drawing::Box box{static_cast<double>(std::min(letters, kLongestLine)) * kLetterWidth + 2 * kMargin, kBoxHeight};
    double inner_width = kMargin;
    for (const Json& region : node.value("regions", Json::array())) {
      inner_width += region["width"].get<double>() + kMargin;
      box = {std::max(box.width, inner_width),
             std::max(box.height, kBoxHeight + region["height"].get<double>() + 2 * kMargin)};
    }
    drawing_.boxes.push_back(box);
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  void connect(const std::vector<const Value*>& values, size_t to) {
    std::set<size_t> sources;
    for (const Value* value : values)
      if (boxes_.contains(value)) sources.insert(boxes_[value]);
    for (const size_t from : sources) drawing_.arrows.push_back({from, to});
  }

  void add_node(const Node& node) {
    Json item = {{"kind", is_unsupported(node)      ? "unsupported"
                          : node.region_count() > 0 ? "region"
                                                    : "op"},
                 {"op", shown_op(node)},
                 {"name", node.sources.empty() ? "" : node.sources[0]},
                 {"type", node.output_count() > 0 ? to_string(node.output()->type) : ""},
                 {"sources", node.sources}};
    for (const Value* input : node.inputs())
      if (input)
        item["inputs"].push_back(
            fmt::format("{}{} {}", input->constant() ? "constant " : "", input->type, input->name));
    for (const Value* output : node.outputs())
      item["outputs"].push_back(fmt::format("{} {}", output->type, output->name));
    for (const Attr& attr : node.attrs.all())
      if (!is_stand_in(node) && !(Attrs{attr} == Attrs{*node.op().attrs.find(attr.name)}))
        item["attributes"].push_back(to_string(attr));
    if (const auto time = times_.find(&node); time != times_.end()) {
      item["us"] = time->second.microseconds;
      item["kernel"] = time->second.kernel;
    }
    if (const std::string reason = is_lowered_ ? why_not_fused(node) : ""; !reason.empty()) item["unfused"] = reason;
    // The regions of a back end's own ops are code for one kernel.
    for (int i = 0; i < node.region_count() && !node.is(lower::Elementwise::kOp); ++i)
      item["regions"].push_back(GraphDrawer(times_, node.region(i), is_lowered_, {}, {}).draw());
    if (!item.contains("regions") && item["kind"] == "region") item["kind"] = "op";
    const size_t box = add(std::move(item));
    connect({node.inputs().begin(), node.inputs().end()}, box);
    for (const Value* output : node.outputs()) boxes_[output] = box;
  }

  const Times& times_;
  bool is_lowered_;
  Drawing drawing_;
  std::vector<Json> nodes_;
  std::unordered_map<const Value*, size_t> boxes_;
};

void write_page(const HtmlPage& page, const std::string& path) {
  progress("laying out the graphs");
  Times times;
  for (const KernelTime& time : page.times) times[time.id] = time;
  Json data = {{"title", page.title}, {"notes", page.notes}};
  const auto add_view = [&](const std::string& name, const Model& model, const Graph& graph, bool is_lowered) {
    data["views"].push_back(
        {{"name", name},
         {"kernels", is_lowered},
         {"graph", GraphDrawer(times, graph, is_lowered, model.input_names, model.output_names).draw()}});
  };
  if (page.source) {
    const Model& source = api::ModelState::of(*page.source).model;
    add_view("Source", source, *source.graph, false);
  }
  if (page.engine) {
    const Engine& engine = api::Access::compiled(*page.engine)->engine;
    add_view("Optimised", engine.model(), *engine.model().graph, false);
    add_view("Kernels on " + to_string(page.engine->device()), engine.model(), engine.lowered_graph(), true);
  }
  // Inside a script element, only this character can start markup.
  std::string text;
  for (const char c : data.dump(-1, ' ', false, Json::error_handler_t::replace))
    text += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  constexpr std::string_view kPlace = "{{data}}";
  AtomicFile file(path);
  file.write(kTemplate.substr(0, kTemplate.find(kPlace)));
  file.write(text);
  file.write(kTemplate.substr(kTemplate.find(kPlace) + kPlace.size()));
  file.commit();
}

}  // namespace
}  // namespace treadle::core::inspect

void treadle_write_html(const treadle::HtmlPage& page, const std::string& path) {
  treadle::core::inspect::write_page(page, path);
}
