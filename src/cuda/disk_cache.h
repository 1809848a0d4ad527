#pragma once

#include <optional>
#include <string>
#include <string_view>

// Compiled kernels, kept in $TREADLE_CACHE, or else in treadle/ under $XDG_CACHE_HOME or ~/.cache. Many processes may
// share it. It holds code, so a folder that another user could write to is not used. Nothing here is an error: an
// entry that is damaged or cannot be written is compiled again.
namespace treadle::core::cuda {

// 32 hexadecimal digits.
std::string digest(std::string_view bytes);

std::optional<std::string> load_cached(const std::string& key);
void store_cached(const std::string& key, std::string_view bytes);

}  // namespace treadle::core::cuda
