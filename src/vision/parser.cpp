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

}  // namespace

ParserRegistration::ParserRegistration(std::vector<ParserKind> added) {
  for (ParserKind& kind : added) kinds().emplace(kind.name, kind);
}

ParserKind parser_named(const std::string& name) {
  const std::lock_guard lock(kinds_mutex);
  // The user's come first, so that no later built-in parser takes a name from them.
  for (const std::string& key : {std::string(kCustomPrefix) + name, name})
    if (kinds().contains(key)) return kinds().at(key);
  std::vector<std::string> names;
  for (const auto& [key, kind] : kinds()) names.push_back(kind.name);
  fail("there is no parser named '{}'; the parsers are {}, and --plugin can add more", name, joined(names));
}

Misread::Misread(const std::string& parser, std::string_view expected, double found, std::string_view remedy)
    : Error(fmt::format("the outputs are not what the parser {} reads: expected {}, found {:g}\n  {}", parser, expected,
                        found, remedy)) {}

std::vector<float> first_row(const treadle::Tensor& output) {
  View row = api::host_view(output);
  if (row.rank() > 1) row.shape[0] = std::min<int64_t>(row.shape[0], 1);
  return row.floats();
}

std::vector<float> all_floats(const treadle::Tensor& output) { return api::host_view(output).floats(); }

void make_probabilities(std::span<float> scores) {
  if (scores.empty()) return;
  const auto [lowest, highest] = std::ranges::minmax(scores);
  // A sum in float16 is this far off.
  if (lowest >= 0 && std::abs(std::accumulate(scores.begin(), scores.end(), 0.F) - 1) < 0.01F) return;
  float sum = 0;
  for (float& score : scores) sum += score = std::exp(score - highest);
  for (float& score : scores) score /= sum;
}

float sigmoid(float logit) { return 1 / (1 + std::exp(-logit)); }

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
