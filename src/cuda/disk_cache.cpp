#include "cuda/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"

namespace treadle::core::cuda {
namespace {

constexpr size_t kDigestLength = 32;

std::filesystem::path configured_folder() {
  constexpr const char* kPlaces[][2] = {
      {"TREADLE_CACHE", "kernels"}, {"XDG_CACHE_HOME", "treadle/kernels"}, {"HOME", ".cache/treadle/kernels"}};
  for (const auto& [variable, below] : kPlaces) {
    const char* root = std::getenv(variable);
    if (root && *root) return std::filesystem::path(root) / below;
  }
  return {};
}

std::optional<std::string> entry_path(const std::string& key) {
  const std::filesystem::path folder = configured_folder();
  std::error_code ignored;
  std::filesystem::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0 || status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return std::nullopt;
  }
  return folder / key;
}

}  // namespace

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::optional<std::string> load_cached(const std::string& key) {
  const auto path = entry_path(key);
  if (!path || access(path->c_str(), R_OK) != 0) return std::nullopt;
  try {
    const auto file = MappedFile::open(*path);
    const std::string_view entry = file->bytes();
    if (entry.size() < kDigestLength || !entry.starts_with(digest(entry.substr(kDigestLength)))) return std::nullopt;
    return std::string(entry.substr(kDigestLength));
  } catch (const Error&) {
    return std::nullopt;
  }
}

void store_cached(const std::string& key, std::string_view bytes) {
  const auto path = entry_path(key);
  if (!path) return;
  try {
    AtomicFile file(*path);
    file.write(digest(bytes));
    file.write(bytes);
    file.commit();
  } catch (const Error&) {
    // A full or read-only disk costs only the time to compile again.
  }
}

}  // namespace treadle::core::cuda
