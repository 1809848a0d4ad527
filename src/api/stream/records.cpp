#include "api/stream/records.h"

#include <algorithm>
#include <cstring>

#include "ops/state_rows.h"

namespace treadle::api {

Records::Records(Stepper& stepper) : stepper_(stepper), rows_(stepper.plan->batch->row_of_state) {
  const core::Engine& start = stepper.runner(StreamPlan::kStart, true).compiled->engine;
  memory_ = start.host_ops().contains(std::string(core::op::StoreRows.name)) ? nullptr : stepper.whole->engine.memory();
  for (const core::Tensor& row : rows_) record_bytes_ += core::aligned_in_record(row.bytes());
  record_bytes_ = std::max(record_bytes_, core::kRecordAlignment);
}

// A page adds a sixteenth: little is idle, and pages stay few.
void Records::add_page() {
  const size_t count = std::max<size_t>(capacity_ / 16, 16);
  core::Buffer page(memory_);
  char* first = page.reserve(count * record_bytes_);
  pages_.push_back(std::move(page));
  capacity_ += count;
  for (size_t i = count; i-- > 0;) spare_.push_back(first + i * record_bytes_);
}

std::vector<core::Tensor> Records::read(char* record) const {
  const core::Tensor bytes =
      stepper_.to_host({{DType::u8, {static_cast<int64_t>(record_bytes_)}, record}, memory_ != nullptr});
  std::vector<core::Tensor> states;
  const char* next = bytes.as<char>();
  for (const core::Tensor& row : rows_) {
    states.push_back(core::Tensor::from_bytes(row.dtype, row.shape, next, row.bytes()));
    next += core::aligned_in_record(row.bytes());
  }
  return states;
}

void Records::check(const std::vector<core::Tensor>& states) const {
  for (size_t i = 0; i < rows_.size(); ++i)
    require(states[i].shape == rows_[i].shape, "expected {} for '{}' of one stream, found {}", rows_[i],
            stepper_.plan->split.states[i].name, states[i]);
}

void Records::write(char* record, const std::vector<core::Tensor>& states) const {
  check(states);
  const core::Tensor bytes(DType::u8, {static_cast<int64_t>(record_bytes_)});
  char* next = bytes.as<char>();
  for (const core::Tensor& state : states) {
    std::copy_n(state.as<char>(), state.bytes(), next);
    next += core::aligned_in_record(state.bytes());
  }
  if (memory_)
    memory_->write(record, bytes.data, record_bytes_);
  else
    std::memcpy(record, bytes.data, record_bytes_);
}

}  // namespace treadle::api
