#include "cuda/task_order.h"

namespace treadle::core::cuda {
namespace {

using Ranges = std::vector<Footprint::Range>;

void add(Ranges& ranges, const void* data, size_t bytes) {
  const auto begin = reinterpret_cast<uintptr_t>(data);
  if (bytes > 0) ranges.push_back({begin, begin + bytes});
}

bool overlap(const Ranges& some, const Ranges& others) {
  for (const auto& a : some) {
    for (const auto& b : others) {
      if (a.begin < b.end && b.begin < a.end) return true;
    }
  }
  return false;
}

bool conflict(const Footprint& a, const Footprint& b) {
  return overlap(a.writes, b.reads) || overlap(a.reads, b.writes) || overlap(a.writes, b.writes);
}

}  // namespace

Footprint Footprint::of(const Task& task) {
  const Call& call = *task.call;
  Footprint footprint;
  for (int i = 0; i < call.input_count(); ++i) {
    if (call.has(i) && task.kernel->use(i) == Kernel::Use::data)
      add(footprint.reads, call.in(i).data, call.in(i).bytes());
  }
  for (int i = 0; i < call.output_count(); ++i) add(footprint.writes, call.out(i).data, call.out(i).bytes());
  add(footprint.writes, call.scratch(), call.scratch_bytes());
  return footprint;
}

std::vector<std::vector<int>> find_predecessors(std::span<const Footprint> tasks) {
  const int count = static_cast<int>(tasks.size());
  std::vector<std::vector<int>> predecessors(count);
  std::vector<int> precedes(count, -1);  // the latest task that each is known to come before
  for (int task = 0; task < count; ++task) {
    for (int earlier = task - 1; earlier >= 0; --earlier) {
      if (precedes[earlier] != task) {
        if (!conflict(tasks[earlier], tasks[task])) continue;
        predecessors[task].push_back(earlier);
      }
      for (const int implied : predecessors[earlier]) precedes[implied] = task;
    }
  }
  return predecessors;
}

}  // namespace treadle::core::cuda
