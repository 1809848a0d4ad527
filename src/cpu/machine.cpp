#include "cpu/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

namespace treadle::core::cpu {
namespace {

namespace fs = std::filesystem;

// An absent limit is spelt "max" or -1, and neither reads as a positive number.
std::optional<int> group_quota(const fs::path& folder) {
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::clamp<int64_t>((quota + period / 2) / period, 1, CPU_SETSIZE));
}

}  // namespace

std::optional<int> quota_cores(const fs::path& root) {
  std::optional<int> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, group);) {
    if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    const fs::path mount = root / "sys/fs/cgroup" / controllers;
    for (fs::path path = fs::path(group).relative_path();; path = path.parent_path()) {
      if (const auto cores = group_quota(mount / path)) tightest = std::min(*cores, tightest.value_or(*cores));
      if (path.empty()) break;
    }
  }
  return tightest;
}

int usable_cores() {
  cpu_set_t mask;
  // The call fails only on a machine with more cores than the mask has bits.
  const int allowed = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : CPU_SETSIZE;
  return std::min(allowed, quota_cores().value_or(allowed));
}

int64_t cache_floats() {
  // Arm's C library reports no size; 512 KB is a core's usual share there.
  static const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return (reported > 0 ? std::clamp<int64_t>(reported, 256 << 10, 2 << 20) : 512 << 10) / int64_t{sizeof(float)};
}

}  // namespace treadle::core::cpu
