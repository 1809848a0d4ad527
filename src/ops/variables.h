#pragma once

#include "ir/builder.h"

// State that a model keeps from call to call, as TensorFlow's variables and Keras's stateful layers do. An ordinary run
// starts from the initial values and forgets the assignments; a stream carries them.
namespace treadle::core {

namespace op {
// Variable(initial, anchor){name}: the variable as the call finds it. `anchor` is any value that is no constant. It is
// never read, and keeps the node from being folded.
inline constexpr OpHandle Variable{"Variable"};
// Assign(x, value){name}: x as it is. The variable holds `value` on the next call.
inline constexpr OpHandle Assign{"Assign"};
}  // namespace op

Value* read_variable(Builder& b, const std::string& name, Value* initial);
// Gives `x` again, to be used in its place, which keeps the assignment alive.
Value* assign_variable(Builder& b, const std::string& name, Value* value, Value* x);
// The one that counts; null if there is none.
const Node* last_assignment(const Graph& graph, const std::string& name);

}  // namespace treadle::core
