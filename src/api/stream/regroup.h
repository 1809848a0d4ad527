#pragma once

#include "api/stream/stepper.h"

namespace treadle::api {

// A call whose rows cannot all run together: takes its inputs apart and puts its outputs together, on the host.
class Regrouping {
 public:
  Regrouping(Stepper& stepper, Inputs inputs, int64_t rows);

  // The inputs of these rows, with the first `length` steps of each series.
  std::vector<Tensor> select(const std::vector<int>& rows, int64_t length) const;
  void add_outputs(const std::vector<int>& rows, std::span<const Tensor> outputs);
  // Each is as large as its largest row, with zeros after the others. `lengths` gets the steps, by output and row.
  std::vector<Tensor> join(std::vector<core::Ints>& lengths) const;

 private:
  struct Group {
    std::vector<int> rows;
    std::vector<core::Tensor> outputs;
  };

  Stepper& stepper_;
  int64_t rows_;
  bool has_gpu_input_ = false;
  std::vector<Tensor> inputs_;
  std::vector<Group> groups_;
};

}  // namespace treadle::api
