#pragma once

#include <cstring>
#include <stdexcept>

#include "treadle/engine.h"
#include "treadle/treadle_c.h"

// What every function of the C API does: check its arguments, and let no exception out.
namespace treadle::c {

// Throws what becomes TREADLE_BAD_ARGUMENT.
[[noreturn]] void refuse(const char* argument, const std::string& problem);

// For the exception that is being handled.
treadle_error* current_error() noexcept;

template <class Action>
treadle_error* guarded(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

template <class T>
T* given(T* pointer, const char* argument) {
  if (!pointer) refuse(argument, "is null");
  return pointer;
}

template <class T>
std::span<T> given(T* items, size_t count, const char* argument) {
  return {count == 0 ? items : given(items, argument), count};
}

// Clears a result, so that it is defined if the call fails.
template <class T>
T& result(T* pointer, const char* argument) {
  return *given(pointer, argument) = T();
}

// Other languages pass every handle as a plain pointer, so each begins with a mark of its kind.
enum class Kind : uint32_t { options = 0x7472'6501, engine, context, stream, pipeline };

template <Kind kOwn>
struct Handle {
  static constexpr Kind kKind = kOwn;
  Kind kind = kOwn;
};

template <class T>
bool is_handle(const T* pointer) {
  return pointer && std::memcmp(static_cast<const void*>(pointer), &T::kKind, sizeof(Kind)) == 0;
}

template <class T>
T& handle(T* pointer, const char* argument) {
  if (!is_handle(given(pointer, argument))) refuse(argument, "is not a handle of that kind");
  return *pointer;
}

template <class T>
void release(T* pointer) {
  if (is_handle(pointer)) delete pointer;
}

// These share the data.
Tensor to_tensor(const treadle_tensor& tensor, const char* argument);
treadle_tensor to_view(const Tensor& tensor);

// Views for the caller, which last until the next call.
class Results {
 public:
  const treadle_tensor* show(std::span<const Tensor> tensors);
  // The tensor that it has shown as this view, if any.
  const Tensor* behind(const treadle_tensor& view) const;

 private:
  std::vector<Tensor> tensors_;
  std::vector<treadle_tensor> views_;
};

// The caller's tensors, of which those that have not changed since the last call cost no allocation.
class Arguments {
 public:
  std::span<const Tensor> take(const treadle_tensor* tensors, size_t count, const char* argument,
                               const Results& last = {});

 private:
  std::vector<Tensor> tensors_;
};

const Engine& engine_of(const treadle_engine* engine, const char* argument);

}  // namespace treadle::c
