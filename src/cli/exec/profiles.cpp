#include "cli/exec/profiles.h"

#include <nlohmann/json.hpp>

#include "treadle/inspect.h"

namespace treadle::cli {

Shape parse_shape(const std::string& input, const std::string& text) {
  Shape shape;
  for (const std::string& word : text == "scalar" ? Words() : split(text, "x")) {
    if (parse_integer(word).value_or(-1) < 0) misuse("the shape of " + input, "sizes such as 1x3x32x100", text);
    shape.push_back(*parse_integer(word));
  }
  return shape;
}

Profiles profiles_of(const ExecFlags& flags, const std::vector<Port>& inputs, Profiles stored) {
  stored.resize(std::max(stored.size(), flags.profile_count()));
  for (size_t index = 0; index < flags.profile_count(); ++index) {
    for (const std::string bound : {"min", "opt", "max"}) {
      const Pairs shapes = flags.profile_shapes(bound, index);
      ExecFlags::check_names(shapes, inputs);
      for (const Port& input : inputs)
        if (const auto sizes = ExecFlags::lookup(shapes, input.name))
          stored[index][input.name][bound] = parse_shape(input.name, *sizes);
    }
  }
  // As in trtexec, --shapes stands in for the profile of an input that has none, and one shape for all three.
  const Pairs shapes = flags.pairs("shapes");
  for (Profile& profile : stored) {
    for (const Port& input : inputs)
      if (const auto sizes = ExecFlags::lookup(shapes, input.name); sizes && !profile.contains(input.name))
        profile[input.name]["opt"] = parse_shape(input.name, *sizes);
    for (auto& [name, bounds] : profile)
      for (const char* bound : {"opt", "min", "max"})
        bounds.emplace(bound, (bounds.contains("opt") ? bounds.find("opt") : bounds.begin())->second);
  }
  return stored;
}

Profiles stored_profiles(const Engine& engine) {
  const auto& metadata = metadata_of(engine);
  const auto found = metadata.find(kProfilesKey);
  if (found == metadata.end()) return {};
  Profiles profiles = nlohmann::json::parse(found->second).get<Profiles>();
  for (Profile& profile : profiles) std::erase_if(profile, [](const auto& entry) { return entry.second.empty(); });
  return profiles;
}

std::string to_json(const Profiles& profiles) {
  return nlohmann::json(profiles).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace treadle::cli
