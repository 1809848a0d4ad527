#pragma once

#include <vector>

#include "ir/graph.h"
#include "ir/op_def.h"

namespace treadle::core {

// What a kernel reads and writes. The shape rule has accepted the inputs and, unless the op sizes itself, the
// outputs have their shape and their (uninitialised) memory. Kernels do not run if every output is empty.
class Operands {
 public:
  Operands(const Operands&) = delete;
  Operands& operator=(const Operands&) = delete;

  const Node& node() const { return *node_; }
  const Attrs& attrs() const { return node_->attrs; }
  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  bool has(int input) const { return input < input_count() && inputs_[input] != nullptr; }
  const View& in(int input) const { return *inputs_[input]; }
  const View& out(int output = 0) const { return *outputs_[output]; }

  // For ops that size themselves: gives an output its shape and memory.
  virtual const View& allocate(int output, const Shape& shape) = 0;

  virtual const List& list(int input) const = 0;
  // The list to change: the input itself if nothing else reads it, so that appending does not copy.
  virtual List take_list(int input) = 0;
  virtual void set_list(int output, List list) = 0;

 protected:
  explicit Operands(const Node* node) : node_(node) {}
  ~Operands() = default;

  const Node* node_;
  std::vector<const View*> inputs_;
  std::vector<View*> outputs_;
};

}  // namespace treadle::core
