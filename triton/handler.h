#pragma once

#include "served_model.h"

namespace treadle::triton {

// Answers requests for one instance, on one thread.
class Handler {
 public:
  virtual ~Handler() = default;
  // Answers those that are not yet answered; a bad one fails alone. It is also called with none, when time has passed.
  virtual void answer(const Requests& requests) = 0;
};

// Each request stands alone.
std::unique_ptr<Handler> make_call_handler(const ServedModel::Engines& engines);
// Each request is a chunk of a sequence.
std::unique_ptr<Handler> make_sequence_handler(const Engine& engine, const Config& config);

}  // namespace treadle::triton
