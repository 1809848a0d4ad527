#pragma once

#include <cstddef>
#include <vector>

#include "runtime/backend.h"

namespace treadle::core {

// A block that only grows: in a back end's memory, or on the host if that is null.
class Buffer {
 public:
  explicit Buffer(Memory* memory = nullptr) : memory_(memory) {}
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() { release(); }

  char* data() const { return data_; }
  size_t size() const { return size_; }
  // Growing loses the contents. The result is never null.
  char* reserve(size_t bytes) { return data_ && bytes <= size_ ? data_ : grow(bytes); }

 private:
  char* grow(size_t bytes);
  void release() noexcept;
  void swap(Buffer& other) noexcept;

  Memory* memory_ = nullptr;
  char* data_ = nullptr;
  size_t size_ = 0;
};

// Gives offsets to blocks whose lifetimes are known, reusing the lowest gap that fits.
class ArenaLayout {
 public:
  explicit ArenaLayout(size_t alignment) : alignment_(alignment) {}

  void clear();
  // For a block in use from step `first` to step `last`. Blocks come in order of `first`.
  size_t place(size_t bytes, int first, int last);
  size_t size() const { return size_; }

 private:
  struct Block {
    size_t begin, end;
    int last;
  };
  size_t alignment_;
  size_t size_ = 0;
  std::vector<Block> live_;  // by offset
};

}  // namespace treadle::core
