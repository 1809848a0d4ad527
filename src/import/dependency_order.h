#pragma once

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "base/error.h"

namespace treadle::core {

// Of `count` numbered nodes, the `wanted` ones and all that they read, each after its inputs. Throws on a cycle.
// The walk keeps its own stack, since a file may hold a chain of any length.
inline std::vector<size_t> dependency_order(size_t count, const std::vector<size_t>& wanted,
                                            const std::function<std::vector<size_t>(size_t)>& inputs_of,
                                            const std::function<std::string(size_t)>& name_of) {
  enum class State : uint8_t { unseen, open, done };
  std::vector<State> states(count, State::unseen);
  std::vector<size_t> order;
  std::vector<std::pair<size_t, bool>> stack;  // a node, and whether its inputs are done
  const auto push = [&](const std::vector<size_t>& nodes) {
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) stack.emplace_back(*node, false);
  };
  push(wanted);
  while (!stack.empty()) {
    const auto [node, is_ready] = stack.back();
    stack.pop_back();
    if (is_ready) {
      states[node] = State::done;
      order.push_back(node);
    } else if (states[node] == State::unseen) {
      states[node] = State::open;
      stack.emplace_back(node, true);
      push(inputs_of(node));
    } else if (states[node] == State::open) {
      fail("the graph has a cycle: '{}' depends on itself", name_of(node));
    }
  }
  return order;
}

}  // namespace treadle::core
