#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace treadle::cli {

using Json = nlohmann::ordered_json;

// A source's names need not be UTF-8, and JSON must be. With no indent it is one line.
inline std::string json_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

inline void print_json(const Json& json) { fmt::print("{}\n", json_text(json, 2)); }

}  // namespace treadle::cli
