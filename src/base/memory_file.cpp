#include "base/memory_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace treadle::core {

MemoryFile::MemoryFile(std::string_view bytes) : descriptor_(memfd_create("treadle", MFD_CLOEXEC)) {
  ssize_t written = descriptor_ < 0 ? -1 : 0;
  while (written >= 0 && !bytes.empty()) {
    written = write(descriptor_, bytes.data(), bytes.size());
    if (written > 0) bytes.remove_prefix(written);
  }
  if (written >= 0) return;
  const int cause = errno;
  close(descriptor_);
  fail("cannot hold the model in memory: {}", std::strerror(cause));
}

MemoryFile::~MemoryFile() { close(descriptor_); }

std::string MemoryFile::path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

}  // namespace treadle::core
