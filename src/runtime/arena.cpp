#include "runtime/arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

namespace treadle::core {
namespace {

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

void* allocate_on_host(size_t bytes) {
  // Large activations are walked with long strides, which small pages make slow.
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t alignment = bytes >= kHugePage ? kHugePage : 64;
  void* data = std::aligned_alloc(alignment, round_up(bytes, alignment));
  require(data != nullptr, "out of memory: cannot allocate {} bytes", bytes);
  if (bytes >= kHugePage) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return data;
}

}  // namespace

char* Buffer::grow(size_t bytes) {
  // Sizes that creep upwards should not reallocate on every call.
  const size_t wanted = std::max({bytes, size_ + size_ / 2, size_t{64}});
  release();
  data_ = static_cast<char*>(memory_ ? memory_->allocate(wanted) : allocate_on_host(wanted));
  size_ = wanted;
  return data_;
}

void Buffer::release() noexcept {
  if (data_) memory_ ? memory_->release(data_) : std::free(data_);
  data_ = nullptr;
  size_ = 0;
}

void Buffer::swap(Buffer& other) noexcept {
  std::swap(memory_, other.memory_);
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
}

void ArenaLayout::clear() {
  live_.clear();
  size_ = 0;
}

size_t ArenaLayout::place(size_t bytes, int first, int last) {
  if (bytes == 0) return 0;
  bytes = round_up(bytes, alignment_);
  std::erase_if(live_, [&](const Block& block) { return block.last < first; });
  size_t offset = 0;
  auto next = live_.begin();
  for (; next != live_.end() && next->begin < offset + bytes; ++next) offset = next->end;
  // Neighbours that end together are one block, which keeps the list short however many outputs stay to the end.
  next = live_.insert(next, {offset, offset + bytes, last});
  const auto joins = [](const Block& a, const Block& b) { return a.end == b.begin && a.last == b.last; };
  if (next != live_.begin() && joins(next[-1], *next)) --next;
  while (next + 1 != live_.end() && joins(*next, next[1])) {
    next->end = next[1].end;
    live_.erase(next + 1);
  }
  size_ = std::max(size_, offset + bytes);
  return offset;
}

}  // namespace treadle::core
