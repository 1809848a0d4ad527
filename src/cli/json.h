#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace treadle::core::cli {

using Json = nlohmann::ordered_json;

// A source's names need not be UTF-8, and JSON must be.
inline void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace treadle::core::cli
