#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace treadle::core {

// A whole file, mapped read-only. Errors name the path.
class MappedFile {
 public:
  static std::shared_ptr<const MappedFile> open(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

 private:
  explicit MappedFile(std::string_view bytes) : bytes_(bytes) {}
  std::string_view bytes_;
};

// A whole file in the process's own memory, aligned to a page. A mapping would change, or fault, when the file is
// overwritten.
struct FileCopy {
  static FileCopy read(const std::string& path);

  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

// Writes under a temporary name, which commit() renames: `path` is either whole or as it was.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  std::string path_, temporary_;
  std::FILE* file_ = nullptr;
};

}  // namespace treadle::core
