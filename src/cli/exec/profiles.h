#pragma once

#include "cli/exec/flags.h"

// TensorRT's optimization profiles. They limit nothing: an engine only remembers them, as sizes to run or allocate for.
namespace treadle::cli {

// By input, and then by "min", "opt" and "max".
using Profile = std::map<std::string, std::map<std::string, Shape>>;
using Profiles = std::vector<Profile>;

// In an engine's metadata, as JSON. treadle.tensorrt reads and writes the same.
inline constexpr const char* kProfilesKey = "treadle.profiles";

Shape parse_shape(const std::string& input, const std::string& text);

// Those of the flags, over those that are `stored`.
Profiles profiles_of(const ExecFlags& flags, const std::vector<Port>& inputs, Profiles stored = {});
Profiles stored_profiles(const Engine& engine);
std::string to_json(const Profiles& profiles);

}  // namespace treadle::cli
