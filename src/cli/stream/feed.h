#pragma once

#include <optional>
#include <string>

namespace treadle::cli {

// The lines of standard input, or of a file that may grow, as they come.
class Feed {
 public:
  // "-" is standard input.
  explicit Feed(std::string path);
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  ~Feed();

  // The next whole line, if it is there now.
  std::optional<std::string> next_line();
  // For more to come, or a signal, but not for long.
  void wait() const;

  bool is_file() const { return path_ != "-"; }
  std::string name() const { return is_file() ? path_ : "standard input"; }
  // A regular file never ends, since it may grow.
  bool has_ended() const { return has_ended_ && next_ == buffer_.size(); }
  int64_t line_number() const { return line_number_; }  // of the last line given, from 1

 private:
  bool read_more();

  std::string path_, buffer_;
  int descriptor_ = 0;
  size_t next_ = 0;
  int64_t line_number_ = 0;
  bool may_grow_ = false, has_ended_ = false, follows_return_ = false;
};

}  // namespace treadle::cli
