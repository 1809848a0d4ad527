#pragma once

#include <chrono>
#include <unordered_map>

#include "cli/stream/rows.h"

namespace treadle::cli {

// What --state keeps: the streams, their names, and how far the input has been read. With no path it keeps nothing.
class Journal {
 public:
  // Resumes from the file, if there is one, and says from which row. A file's rows are then read again, to find the
  // place.
  Journal(Stream& stream, std::string path, bool has_ids, bool reads_file);

  // Whether an earlier process has dealt with this row. Throws if the file is not what that one read.
  bool has_seen(const Row& row);
  // Call once the row's results have been printed.
  void note(const Row& row);
  int64_t rows() const { return rows_; }
  int64_t id_of(const std::string& name);
  const Words& names() const { return names_; }  // by id

  // Saving takes at most a tenth of the time.
  void save_if_due();
  void save();

 private:
  using Clock = std::chrono::steady_clock;

  // Of the input that is being read.
  struct Progress {
    int64_t rows = 0;
    uint64_t first = 0, all = 0;  // hashes

    void add(const Row& row);
  };

  Stream& stream_;
  std::string path_;
  bool has_ids_;
  Words names_;
  std::unordered_map<std::string, int64_t> ids_;
  int64_t rows_ = 0, saved_rows_ = 0;  // of all inputs so far
  Progress read_, resumed_;
  Clock::time_point due_;
};

}  // namespace treadle::cli
