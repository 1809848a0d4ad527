#pragma once

#include "cli/stream/rows.h"

namespace treadle::cli {

// A tensor seen as streams, each with steps of the same number of values.
class Steps {
 public:
  // Either axis may be -1.
  Steps(Tensor tensor, const StreamPort& port) : tensor_(std::move(tensor)), port_(port) {}

  const Tensor& tensor() const { return tensor_; }
  int64_t width() const;
  int64_t offset(int64_t stream, int64_t step, int64_t value) const;
  // Throws if the dtype cannot hold the number.
  void set(int64_t stream, int64_t step, int64_t value, double number) const;

 private:
  Tensor tensor_;
  StreamPort port_;
};

// Prints a line for each step of the outputs: CSV under a header, or JSON.
class StepPrinter {
 public:
  StepPrinter(const Engine& engine, std::vector<StreamPort> ports, std::string id_column, bool prints_json);

  // One stream's steps; `lengths` has their count by output. An output that has no time goes with the last step.
  void print(std::span<const Tensor> outputs, int64_t row, const std::vector<int64_t>& lengths, const std::string& id);

 private:
  void print_header(const std::vector<Steps>& outputs) const;

  Words names_;
  std::vector<StreamPort> ports_;
  std::string id_column_;
  bool prints_json_, has_header_ = false;
};

}  // namespace treadle::cli
