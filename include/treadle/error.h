#pragma once

#include <stdexcept>

namespace treadle {

// Anything that a model, an input or the machine can cause. The message is meant for the user.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A call that was stopped at the caller's request. The Context or Stream is as it was before the call.
class Cancelled : public std::runtime_error {
 public:
  Cancelled() : std::runtime_error("the call was cancelled") {}
};

}  // namespace treadle
