#include "c/boundary.h"

#include <algorithm>

#include "treadle/format.h"

struct treadle_error {
  int32_t code;
  std::string message;
};

namespace treadle::c {
namespace {

static_assert(static_cast<int>(DType::f32) == TREADLE_FLOAT32 && static_cast<int>(DType::boolean) == TREADLE_BOOL &&
              static_cast<int>(Place::gpu) == TREADLE_GPU);

class BadArgument : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

// Reporting it must allocate nothing.
treadle_error out_of_memory{TREADLE_OUT_OF_MEMORY, "out of memory"};

treadle_error* describe_exception() {
  try {
    throw;
  } catch (const BadArgument& error) {
    return new treadle_error{TREADLE_BAD_ARGUMENT, error.what()};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::exception& error) {
    return new treadle_error{TREADLE_FAILED, error.what()};
  } catch (...) {
    return new treadle_error{TREADLE_FAILED, "a plugin threw something that is no exception"};
  }
}

bool is_left_out(const treadle_tensor& tensor) {
  return tensor.dtype == 0 && tensor.rank == 0 && !tensor.shape && !tensor.data && tensor.bytes == 0;
}

bool is_same(const treadle_tensor& view, const Tensor& tensor) {
  return view.data && view.data == tensor.data() && view.dtype == static_cast<int>(tensor.dtype()) &&
         view.place == static_cast<int>(tensor.place()) && view.shape && view.rank == tensor.shape().size() &&
         std::equal(tensor.shape().begin(), tensor.shape().end(), view.shape) && view.bytes >= tensor.bytes();
}

}  // namespace

void refuse(const char* argument, const std::string& problem) {
  throw BadArgument(fmt::format("the argument '{}' {}", argument, problem));
}

treadle_error* current_error() noexcept {
  try {
    return describe_exception();
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

Tensor to_tensor(const treadle_tensor& tensor, const char* argument) {
  constexpr size_t kMaxRank = 12;
  if (tensor.dtype < TREADLE_FLOAT32 || tensor.dtype > TREADLE_BOOL)
    refuse(argument, fmt::format("has the dtype {}, which names no type", tensor.dtype));
  if (tensor.place != TREADLE_HOST && tensor.place != TREADLE_GPU)
    refuse(argument, fmt::format("has the place {}, which is neither the host nor the GPU", tensor.place));
  if (tensor.rank > kMaxRank) refuse(argument, fmt::format("has rank {}; the highest is {}", tensor.rank, kMaxRank));
  if (tensor.rank > 0 && !tensor.shape) refuse(argument, "has a null shape");
  Tensor borrowed;
  try {
    borrowed = Tensor::borrow(static_cast<DType>(tensor.dtype), Shape(tensor.shape, tensor.shape + tensor.rank),
                              tensor.data, static_cast<Place>(tensor.place));
  } catch (const Error& error) {
    refuse(argument, fmt::format("is no tensor: {}", error.what()));
  }
  if (tensor.bytes < borrowed.bytes())
    refuse(argument, fmt::format("is {}, which needs {} bytes, but has {}", borrowed, borrowed.bytes(), tensor.bytes));
  return borrowed;
}

treadle_tensor to_view(const Tensor& tensor) {
  return {static_cast<int32_t>(tensor.dtype()),
          static_cast<int32_t>(tensor.place()),
          tensor.shape().size(),
          tensor.shape().data(),
          tensor.data(),
          tensor.bytes()};
}

const treadle_tensor* Results::show(std::span<const Tensor> tensors) {
  tensors_.assign(tensors.begin(), tensors.end());
  views_.resize(tensors.size());
  std::ranges::transform(tensors_, views_.begin(), to_view);
  return views_.data();
}

const Tensor* Results::behind(const treadle_tensor& view) const {
  const auto found = std::ranges::find_if(tensors_, [&](const Tensor& tensor) { return is_same(view, tensor); });
  return found == tensors_.end() ? nullptr : &*found;
}

std::span<const Tensor> Arguments::take(const treadle_tensor* tensors, size_t count, const char* argument,
                                        const Results& last) {
  const std::span views = given(tensors, count, argument);
  tensors_.resize(count);
  for (size_t i = 0; i < count; ++i) {
    // A context knows its own output when that is fed back, and moves it out of the way of the next.
    if (const Tensor* output = last.behind(views[i]))
      tensors_[i] = *output;
    else if (!is_same(views[i], tensors_[i]))
      tensors_[i] = is_left_out(views[i]) ? Tensor() : to_tensor(views[i], argument);
  }
  return tensors_;
}

}  // namespace treadle::c

int32_t treadle_error_code(const treadle_error* error) { return error ? error->code : TREADLE_OK; }

const char* treadle_error_message(const treadle_error* error) { return error ? error->message.c_str() : ""; }

void treadle_error_free(treadle_error* error) {
  if (error != &treadle::c::out_of_memory) delete error;
}
