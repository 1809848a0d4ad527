#include "cli/stream/journal.h"

#include <bit>
#include <filesystem>

#include "cli/json.h"

namespace treadle::cli {
namespace {

// FNV-1a's, a word at a time. The hashes are saved, so they cannot be the standard library's.
uint64_t mixed(uint64_t hash, uint64_t word) { return std::rotl((hash ^ word) * 0x100000001b3, 29); }

}  // namespace

void Journal::Progress::add(const Row& row) {
  for (const char letter : row.id) all = mixed(all, static_cast<uint8_t>(letter));
  for (const double value : row.values) all = mixed(all + 1, std::bit_cast<uint64_t>(value));
  if (rows++ == 0) first = all;
}

Journal::Journal(Stream& stream, std::string path, bool has_ids, bool reads_file)
    : stream_(stream), path_(std::move(path)), has_ids_(has_ids) {
  if (path_.empty()) return;
  // A path that cannot be written shows now, and not after the first results.
  if (!std::filesystem::exists(path_)) {
    saved_rows_ = -1;
    save();
    return;
  }
  const std::string note = stream_.load(path_);
  try {
    const Json saved = Json::from_cbor(note);
    rows_ = saved_rows_ = saved.at("rows");
    names_ = saved.at("names").get<Words>();
    if (reads_file) resumed_ = {saved.at("input_rows"), saved.at("first"), saved.at("all")};
    require(rows_ == 0 || saved.at("has_ids") == has_ids, "{} was saved {} --id-column", path_,
            has_ids ? "without" : "with");
  } catch (const Json::exception&) {
    fail("{} was not saved by this command, so it does not say which rows it has had", path_);
  }
  for (const std::string& name : names_) ids_.emplace(name, std::ssize(ids_));
  notice(fmt::format("resuming from row {}: {} holds the state after {} rows{}", rows_ + 1, path_, rows_,
                     reads_file ? "" : ", and the first row of standard input is taken to be the next"));
}

bool Journal::has_seen(const Row& row) {
  if (resumed_.rows == 0) return false;
  read_.add(row);
  if (read_.first != resumed_.first) {
    notice(fmt::format("the input is not the one that was being read, so its first row is taken as row {}", rows_ + 1));
    read_ = resumed_ = {};
    return false;
  }
  if (read_.rows < resumed_.rows) return true;
  require(read_.all == resumed_.all, "its first {} rows have changed since {} was saved", read_.rows, path_);
  resumed_ = {};
  return true;
}

void Journal::note(const Row& row) {
  read_.add(row);
  ++rows_;
}

int64_t Journal::id_of(const std::string& name) {
  const auto [entry, is_new] = ids_.try_emplace(name, std::ssize(names_));
  if (is_new) names_.push_back(name);
  return entry->second;
}

void Journal::save_if_due() {
  if (Clock::now() >= due_) save();
}

void Journal::save() {
  if (path_.empty() || rows_ == saved_rows_) return;
  const Clock::time_point start = Clock::now();
  // Not as JSON text, which could not hold every id.
  std::string note;
  Json::to_cbor({{"rows", rows_},
                 {"input_rows", read_.rows},
                 {"first", read_.first},
                 {"all", read_.all},
                 {"has_ids", has_ids_},
                 {"names", names_}},
                note);
  stream_.save(path_, note);
  saved_rows_ = rows_;
  due_ = start + 10 * (Clock::now() - start);
}

}  // namespace treadle::cli
