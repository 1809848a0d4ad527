#include "vision/parser.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numeric>

#include "api/access.h"
#include "base/text.h"

namespace treadle {
namespace core::vision {
namespace {

constinit std::mutex kinds_mutex;

std::map<std::string, ParserKind>& kinds() {
  // Never destroyed: a parser may belong to a library or an interpreter that ends first.
  static auto* const all = new std::map<std::string, ParserKind>;
  return *all;
}

std::string likely_parser(const Model& model, const Settings& settings) {
  if (settings.contains("alphabet")) return "ctc";
  const Values& outputs = model.graph->results();
  if (std::ranges::any_of(model.output_names,
                          [](const std::string& name) { return name.find("detection_boxes") != std::string::npos; }))
    return "detections";
  const auto dims_of = [](const Value* output) { return output->type.shape.value_or(Dims()); };
  const auto holds_boxes = [&](const Value* output) {
    return dims_of(output).size() >= 3 && dims_of(output).back() == 4;
  };
  if (outputs.size() == 2 && std::ranges::any_of(outputs, holds_boxes)) return "boxes";
  const Dims dims = dims_of(outputs.at(0));
  const auto longer =
      dims.empty() ? 0 : std::count_if(dims.begin() + 1, dims.end(), [](const Dim& dim) { return dim != 1; });
  if (dims.size() >= 2 && longer <= 1) return "classes";
  if (dims.size() == 4 && longer == 2) return "db";
  // The attributes of a box are fewer than the boxes.
  if (dims.size() == 3) return dims[2].is_constant() && at_least(dims[1], dims[2]) != Truth::no ? "yolov5" : "yolov8";
  fail("cannot tell what the output '{}', {}, holds; name its parser with --parser", model.output_names[0],
       outputs[0]->type);
}

}  // namespace

ParserRegistration::ParserRegistration(std::vector<ParserKind> added) {
  for (ParserKind& kind : added) kinds().emplace(kind.name, kind);
}

ParserKind choose_parser(const Model& model, const Settings& settings) {
  const std::string name = settings.contains("parser") ? settings.at("parser") : likely_parser(model, settings);
  const std::lock_guard lock(kinds_mutex);
  // The user's come first, so that no later built-in parser takes a name from them.
  for (const std::string& key : {std::string(kCustomPrefix) + name, name})
    if (kinds().contains(key)) return kinds().at(key);
  std::vector<std::string> names;
  for (const auto& [key, kind] : kinds()) names.push_back(kind.name);
  fail("there is no parser named '{}'; the parsers are {}, and --plugin can add more", name, joined(names));
}

std::vector<float> first_row(const treadle::Tensor& output) {
  View row = api::host_view(output);
  if (row.rank() > 1) row.shape[0] = std::min<int64_t>(row.shape[0], 1);
  return row.floats();
}

void make_probabilities(std::span<float> scores) {
  if (scores.empty()) return;
  const auto [lowest, highest] = std::ranges::minmax(scores);
  // A sum in float16 is this far off.
  if (lowest >= 0 && std::abs(std::accumulate(scores.begin(), scores.end(), 0.F) - 1) < 0.01F) return;
  float sum = 0;
  for (float& score : scores) sum += score = std::exp(score - highest);
  for (float& score : scores) score /= sum;
}

}  // namespace core::vision

void register_parser(const std::string& name, Parser parser) {
  core::require(!name.empty() && parser, "a parser needs a name and a function");
  const std::lock_guard lock(core::vision::kinds_mutex);
  core::vision::ParserKind kind{
      name, {}, [parser = std::move(parser)](const core::vision::ParserSetup&) { return parser; }};
  core::require(core::vision::kinds().emplace(std::string(core::kCustomPrefix) + name, std::move(kind)).second,
                "the parser {} is registered twice", name);
}

}  // namespace treadle
