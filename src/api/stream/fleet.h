#pragma once

#include <set>
#include <unordered_map>

#include "api/stream/records.h"
#include "api/stream/sequence.h"

namespace treadle::api {

// Streams by id. Where states have one size, they are records, and the rows of a call that have one length and one
// phase run as a batch. Otherwise each stream is a Sequence, and runs alone.
class Fleet {
 public:
  using Ids = std::span<const int64_t>;
  using SavedState = core::streaming::SavedState;

  explicit Fleet(Stepper& stepper);

  // If either throws, every stream is as it was.
  std::span<const Tensor> run(Inputs inputs, Ids ids, Ids lengths);
  std::span<const Tensor> flush(Inputs inputs, Ids ids, std::span<const core::Shape> last_shapes);
  // Of the last call, by output and row.
  const std::vector<core::Ints>& output_lengths() const { return output_lengths_; }

  std::vector<int64_t> ids() const;  // sorted
  const std::set<int64_t>& non_finite() const { return non_finite_; }
  // Those of them that were finite before the last call.
  Ids turned() const { return turned_; }
  bool has(int64_t id) const { return members_.contains(id); }
  void erase(int64_t id);
  SavedState save(int64_t id) const;  // throws if there is no such stream
  void check(const SavedState& state) const;
  void restore(int64_t id, const SavedState& state);

 private:
  struct Member {
    char* record = nullptr;
    std::unique_ptr<Sequence> sequence;
    int64_t position = 0;
    uint64_t last_call = 0;  // to find an id that a call names twice
  };
  // A row of the call in progress.
  struct Turn {
    Member* member;
    bool is_new;
    int64_t length;
    char* next_record = nullptr;
    bool is_finite = true;
  };

  void check_rows(Inputs inputs, Ids ids) const;
  void enrol(Ids ids, Ids lengths, int64_t longest);
  std::span<const Tensor> run_turns(Inputs inputs, int64_t longest);
  std::span<const Tensor> run_batch(Inputs inputs, const std::vector<int>& rows);
  void commit(Ids ids);
  void roll_back(Ids ids);
  bool is_finite(const SavedState& state) const;

  Stepper& stepper_;
  std::optional<Records> records_;
  std::unordered_map<int64_t, Member> members_;
  std::set<int64_t> non_finite_;
  std::vector<int64_t> turned_;
  uint64_t calls_ = 0;

  std::vector<Turn> turns_;
  std::vector<int> all_rows_;
  std::array<std::vector<char*>, 2> addresses_;
  std::vector<uint8_t> flags_;
  std::vector<Member*> found_;
  std::vector<Tensor> joined_;
  std::vector<core::Ints> output_lengths_;
};

}  // namespace treadle::api
