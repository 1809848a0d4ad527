#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <future>

#include "base/error.h"

namespace treadle::core {
namespace {

// Mapping and unmapping stop all of a process's threads, which costs more than copying a small file.
constexpr size_t kMostCopiedBytes = 256 << 10;

void check(bool ok, const char* action, const std::string& path) {
  if (!ok) fail("cannot {} {}: {}", action, path, std::strerror(errno));
}

// Only root may give a file away. Where the group cannot be kept either, the new group gets what everyone had.
void copy_permissions(const struct stat& from, int to) {
  const bool has_group = fchown(to, from.st_uid, from.st_gid) == 0 || fchown(to, -1, from.st_gid) == 0;
  const mode_t group = has_group ? from.st_mode & S_IRWXG : (from.st_mode & S_IRWXO) << 3;
  fchmod(to, (from.st_mode & (S_IRWXU | S_IRWXO)) | group);
}

// A plain file, open for reading.
class OpenFile {
 public:
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  explicit OpenFile(const std::string& path)
      : descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)), path_(path) {
    check(descriptor >= 0, "read", path);
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor); }

  size_t size() const {
    struct stat status = {};
    check(fstat(descriptor, &status) == 0, "read", path_);
    require(S_ISREG(status.st_mode), "cannot read {}: expected a file, found {}", path_,
            S_ISDIR(status.st_mode) ? "a folder" : "a pipe or device");
    return status.st_size;
  }

  // Bytes [begin, end) of the file, to the same place in `whole`.
  void read(char* whole, size_t begin, size_t end) const {
    while (begin < end) {
      const ssize_t found = pread(descriptor, whole + begin, end - begin, static_cast<off_t>(begin));
      check(found >= 0, "read", path_);
      require(found > 0, "cannot read {}: it changed while it was being read", path_);
      begin += found;
    }
  }

  const int descriptor;

 private:
  const std::string& path_;
};

}  // namespace

// Page faults are most of the time, so it takes huge pages, and several threads for a large file.
FileCopy FileCopy::read(const std::string& path) {
  constexpr size_t kHugePage = 2 << 20, kBytesPerThread = 8 << 20, kMostThreads = 4;
  const OpenFile file(path);
  const size_t size = file.size(), room = std::max<size_t>(size, 1);
  void* data = mmap(nullptr, room, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | (size < kHugePage ? MAP_POPULATE : 0), -1, 0);
  require(data != MAP_FAILED, "out of memory: {} needs {} bytes", path, size);
  const std::shared_ptr<char> copy(static_cast<char*>(data), [room](char* start) { munmap(start, room); });
  madvise(data, room, MADV_HUGEPAGE);
  const size_t parts = std::clamp<size_t>(size / kBytesPerThread, 1, kMostThreads);
  const auto read_part = [&](size_t part) { file.read(copy.get(), size * part / parts, size * (part + 1) / parts); };
  std::vector<std::future<void>> others;
  for (size_t part = 1; part < parts; ++part) others.push_back(std::async(read_part, part));
  read_part(0);
  for (std::future<void>& other : others) other.get();
  return {{copy.get(), size}, copy};
}

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path) {
  const OpenFile file(path);
  const size_t size = file.size();
  if (size <= kMostCopiedBytes) {
    auto copy = std::make_unique_for_overwrite<char[]>(size);
    const ssize_t found = pread(file.descriptor, copy.get(), size, 0);
    check(found >= 0, "read", path);
    return std::shared_ptr<const MappedFile>(new MappedFile({copy.release(), static_cast<size_t>(found)}));
  }
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  check(data != MAP_FAILED, "map", path);
  return std::shared_ptr<const MappedFile>(new MappedFile({static_cast<const char*>(data), size}));
}

MappedFile::~MappedFile() {
  if (bytes_.size() <= kMostCopiedBytes)
    delete[] bytes_.data();
  else
    munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  // Renaming would replace a device such as /dev/null with a plain file.
  struct stat status = {};
  const bool exists = stat(path_.c_str(), &status) == 0;
  require(!exists || S_ISREG(status.st_mode), "cannot write {}: it is not a plain file", path_);
  static std::atomic<int> serial;
  temporary_ = fmt::format("{}.{}-{}.tmp", path_, getpid(), serial++);
  const int descriptor = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666);
  check(descriptor >= 0, "write", path_);
  if (exists) copy_permissions(status, descriptor);
  file_ = fdopen(descriptor, "wb");
  check(file_ != nullptr, "write", path_);
}

AtomicFile::~AtomicFile() {
  std::fclose(file_);
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  check(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file_) == 1, "write", path_);
}

void AtomicFile::commit() {
  check(std::fflush(file_) == 0 && fsync(fileno(file_)) == 0, "write", path_);
  check(std::rename(temporary_.c_str(), path_.c_str()) == 0, "write", path_);
  temporary_.clear();
}

}  // namespace treadle::core
