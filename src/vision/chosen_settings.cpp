#include "treadle/chosen_settings.h"

#include <algorithm>

#include "api/model_state.h"
#include "vision/choice.h"

namespace treadle {
namespace {

bool may_be_image(const core::Value* input) {
  const core::Dims dims = input->type.shape.value_or(core::Dims());
  const auto is_channels = [](const core::Dim& dim) { return dim == 1 || dim == 3; };
  return dims.size() == 4 ? is_channels(dims[1]) || is_channels(dims[3]) : dims.size() == 3 && dims[0] == 3;
}

}  // namespace

std::vector<ChosenSetting> chosen_settings(const Model& model, const Settings& added) {
  const core::Model& read = api::ModelState::of(model).model;
  const Settings given = core::vision::merged_settings(read.settings, added);
  if (given.empty() && std::ranges::none_of(read.graph->params(), may_be_image)) return {};
  std::vector<ChosenSetting> chosen;
  try {
    const core::vision::Choice choice = core::vision::choose_settings(read, given);
    for (const auto& [key, value] : choice.settings) chosen.push_back({key, value, choice.reasons.at(key)});
  } catch (const Error& error) {
    Settings known = given;
    known.emplace("parser", "unknown");
    for (const auto& [key, value] : known) chosen.push_back({key, value, key == "parser" ? error.what() : "given"});
  }
  std::erase_if(chosen, [](const ChosenSetting& setting) { return setting.key.ends_with(".text"); });
  std::ranges::stable_partition(chosen, [](const ChosenSetting& setting) { return setting.key == "parser"; });
  return chosen;
}

}  // namespace treadle
