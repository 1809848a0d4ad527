#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "ir/model.h"

// The format is described in docs/reference/engine-file.md.
namespace treadle::core {

// `path` is left as it was if this fails.
void save_engine_file(const Model& model, const std::string& path);
std::string engine_file_bytes(const Model& model);

// The model's weights point into a copy of the file. Everything in it is verified.
Model load_engine_file(const std::string& path);
// The same for 64-byte aligned bytes that `owner` keeps alive. Errors name no path.
Model parse_engine_file(std::string_view bytes, const std::shared_ptr<const void>& owner);

bool starts_as_engine(std::string_view bytes);
// Whether the file starts as an engine file does. False if it cannot be read.
bool is_engine_file(const std::string& path);

// What the last 8 bytes of a file must be, given all before them.
uint64_t engine_checksum(std::string_view bytes);

}  // namespace treadle::core
