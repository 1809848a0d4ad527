#pragma once

#include <span>
#include <string>
#include <vector>

#include "cuda/recurrent/loop_op.h"
#include "ops/reduce.h"

namespace treadle::core::cuda::recurrent {

// A variable of the generated code: one batch row's part of a tensor.
struct Row {
  std::string name;
  DType dtype = DType::f32;
  int64_t width = 1;
  bool batched = false;  // it differs from row to row
};

// A stretch of a row.
struct Run {
  int64_t offset, length;
};

// Writes the code of a PersistentLoop in the terms of row.cuh, and notes what it will need.
class RowWriter {
 public:
  explicit RowWriter(PersistentLoop& op) : op_(op) {}

  void line(PersistentLoop::Part part, const std::string& text) { op_.code[part] += text + '\n'; }
  // A new variable, of the type of `like`.
  Row define(PersistentLoop::Part part, Row like, const std::string& expression);
  // Declares the Port for values like this one, and returns its name.
  std::string port(size_t index, const Row& like, bool reversed = false);

  // `expression` is in terms of a, b and c. Operands have the result's width, or 1.
  Row map(DType dtype, int64_t width, const std::string& expression, const std::vector<Row>& operands);
  Row reduce(Reduction reduction, const Row& row);
  std::pair<Row, Row> moments(const Row& row);  // the mean and the variance
  std::vector<Row> slice(const Row& row, std::span<const Run> runs);
  Row concatenate(std::span<const Row> parts);
  // By the next matrix; returns these runs of the matmul.
  std::vector<Row> multiply(const Row& row, std::span<const Run> runs);

 private:
  std::string name(char letter) { return letter + std::to_string(names_++); }
  std::string reducer();
  std::string shuffle(int64_t width, int64_t period);
  std::vector<Row> read_runs(const std::string& holder, bool batched, std::span<const Run> runs);

  PersistentLoop& op_;
  int names_ = 0;
};

}  // namespace treadle::core::cuda::recurrent
