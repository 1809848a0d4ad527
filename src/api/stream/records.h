#pragma once

#include "api/stream/stepper.h"

namespace treadle::api {

// The states of many streams, as records of one size where the ops of ops/state_rows.h read them. Records never move,
// and those that are given back are used again.
class Records {
 public:
  explicit Records(Stepper& stepper);

  char* take() {
    if (spare_.empty()) add_page();
    char* record = spare_.back();
    spare_.pop_back();
    return record;
  }
  void give_back(char* record) { spare_.push_back(record); }

  std::vector<core::Tensor> read(char* record) const;
  // Throws, having written nothing, unless the tensors are one row of each state.
  void write(char* record, const std::vector<core::Tensor>& states) const;
  void check(const std::vector<core::Tensor>& states) const;

 private:
  void add_page();

  Stepper& stepper_;
  const std::vector<core::Tensor>& rows_;
  core::Memory* memory_;
  size_t record_bytes_ = 0, capacity_ = 0;
  std::vector<core::Buffer> pages_;
  std::vector<char*> spare_;
};

}  // namespace treadle::api
