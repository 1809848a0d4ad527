#pragma once

#include <string>
#include <string_view>

namespace treadle::core {

// A copy of some bytes that has a path but is on no disk, for readers that take only paths. A mapping of it outlives
// it.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes);
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  std::string path() const;

 private:
  int descriptor_;
};

}  // namespace treadle::core
