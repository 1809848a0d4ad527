#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace treadle::core::cpu {

// The cores that this process may use: those of its affinity mask, within its control group's quota.
int usable_cores();

// The tightest CPU quota, in whole cores, of the process's control groups (v1 or v2) and their ancestors.
std::optional<int> quota_cores(const std::filesystem::path& root = "/");

// The floats that fit one core's second-level cache.
int64_t cache_floats();

}  // namespace treadle::core::cpu
