#pragma once

#include <deque>

#include "cuda/stream.h"
#include "runtime/arena.h"

namespace treadle::core::cuda {

// Made-up float operands for a node of fixed sizes, on which to time its kernel before the model has run.
class TrialCall final : public Call {
 public:
  static bool suits(const Node& node);
  TrialCall(const Node& node, const Kernel& kernel, CudaStream& stream, Memory& memory);

 private:
  View* add(const Value& value, bool has_data, Memory& memory);

  const View& allocate(int output, const Shape&) override { return out(output); }
  const List& list(int) const override { fail("a trial has no lists"); }
  List take_list(int input) override { return list(input); }
  void set_list(int output, List) override { list(output); }

  std::deque<View> views_;
  std::vector<Buffer> buffers_;
};

}  // namespace treadle::core::cuda
