#pragma once

#include "ir/operands.h"
#include "treadle/custom_op.h"

namespace treadle::core {

// Tensors among them are left out.
Attributes public_attributes(const Attrs& attrs);

// A kernel's operands as a user's function takes them.
class CustomCall {
 public:
  CustomCall(const Operands& operands, Place place);

  CustomOp::Call get() const { return {inputs_, outputs_, attributes_}; }

  // Whatever the user's code throws becomes an Error, which gains the node's name on its way out.
  template <class Action>
  static auto guard(const Action& action) {
    try {
      return action();
    } catch (const Cancelled&) {
      throw;
    } catch (const std::exception& error) {
      throw Error(error.what());
    }
  }

 private:
  std::vector<treadle::Tensor> inputs_, outputs_;
  Attributes attributes_;
};

}  // namespace treadle::core
