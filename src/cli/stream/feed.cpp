#include "cli/stream/feed.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "cli/common.h"

namespace treadle::cli {
namespace {

constexpr size_t kMaxLineBytes = size_t{1} << 20;
constexpr int kWaitMilliseconds = 20;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool is_readable(int descriptor, int milliseconds) {
  pollfd wanted{descriptor, POLLIN, 0};
  return poll(&wanted, 1, milliseconds) > 0;
}

}  // namespace

Feed::Feed(std::string path) : path_(std::move(path)) {
  if (!is_file()) return;
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat status{};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) fail("cannot read {}: {}", path_, std::strerror(errno));
  may_grow_ = S_ISREG(status.st_mode);
}

Feed::~Feed() {
  if (is_file()) close(descriptor_);
}

bool Feed::read_more() {
  if (has_ended_ || !is_readable(descriptor_, 0)) return false;
  buffer_.erase(0, std::exchange(next_, 0));
  require(buffer_.size() <= kMaxLineBytes, "{}: line {} is longer than {} bytes", name(), line_number_ + 1,
          kMaxLineBytes);
  char block[1 << 16];
  const ssize_t count = read(descriptor_, block, sizeof(block));
  if (count < 0 && errno != EINTR && errno != EAGAIN) fail("cannot read {}: {}", name(), std::strerror(errno));
  if (count > 0) buffer_.append(block, count);
  if (count != 0) return count > 0;
  if (may_grow_) {
    struct stat own{}, named{};
    const bool is_replaced =
        fstat(descriptor_, &own) == 0 && stat(path_.c_str(), &named) == 0 && own.st_ino != named.st_ino;
    require(!is_replaced && own.st_size >= lseek(descriptor_, 0, SEEK_CUR),
            "{} has been replaced or cut short while it was followed", path_);
    return false;
  }
  has_ended_ = true;
  if (!buffer_.empty()) buffer_ += '\n';
  return true;
}

std::optional<std::string> Feed::next_line() {
  do {
    if (next_ < buffer_.size() && std::exchange(follows_return_, false) && buffer_[next_] == '\n') ++next_;
    const size_t end = buffer_.find_first_of("\r\n", next_);
    if (end == std::string::npos) continue;
    std::string line = buffer_.substr(next_, end - next_);
    follows_return_ = buffer_[end] == '\r';
    next_ = end + 1;
    if (++line_number_ == 1 && line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
    require(line.find('\0') == std::string::npos, "{}: line {} is not UTF-8 text", name(), line_number_);
    return line;
  } while (read_more());
  return std::nullopt;
}

// A regular file is always readable, so it can only be looked at again.
void Feed::wait() const { is_readable(may_grow_ ? -1 : descriptor_, kWaitMilliseconds); }

}  // namespace treadle::cli
