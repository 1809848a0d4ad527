#include "dlpack.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "dlpack_exchange.h"
#include "gil.h"

namespace treadle::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using Array = nb::ndarray<nb::ro>;

// DLPack's number for CUDA's default stream; it forbids 0.
constexpr ConsumerStream kLegacyStream = 1;

nb::dlpack::dtype dlpack_type(DType dtype) {
  using enum nb::dlpack::dtype_code;
  const auto code = dtype == DType::boolean ? Bool
                    : dtype == DType::bf16  ? Bfloat
                    : dtype <= DType::f64   ? Float
                    : dtype <= DType::i64   ? Int
                                            : UInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

std::optional<DType> dtype_in(const Array& array) {
  const DType* dtype = std::ranges::find(kDTypes, array.dtype(), dlpack_type);
  return dtype == std::end(kDTypes) ? std::nullopt : std::optional(*dtype);
}

bool is_gpu(int device) { return device == nb::device::cuda::value || device == nb::device::cuda_managed::value; }

Place place_of(const Array& array) {
  const int device = array.device_type();
  if (device == nb::device::cpu::value || device == nb::device::cuda_host::value) return Place::host;
  if (is_gpu(device) && array.device_id() == 0) return Place::gpu;
  throw Error("expected an array on the host or on the first visible GPU; CUDA_VISIBLE_DEVICES chooses that");
}

bool is_dense(const Array& array) {
  int64_t stride = 1;
  for (size_t axis = array.ndim(); array.size() > 0 && axis-- > 0;) {
    if (array.shape(axis) != 1 && array.stride(axis) != stride) return false;
    stride *= static_cast<int64_t>(array.shape(axis));
  }
  return reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() == 0;
}

// The version is asked for because only versioned capsules can say that they are read-only.
nb::object ask_for_capsule(nb::handle array, const nb::dict& keywords) {
  try {
    return call(array.attr("__dlpack__"), "max_version"_a = nb::make_tuple(1, 0), **keywords);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    return call(array.attr("__dlpack__"), **keywords);
  }
}

// Anything without DLPack stays as it is, since it may be a buffer. None if the producer cannot export it.
nb::object capsule_of(nb::handle object, ConsumerStream stream) {
  if (!nb::hasattr(object, "__dlpack__")) return nb::borrow(object);
  // PyTorch exports no tensor that autograd tracks.
  const bool is_tracked = nb::getattr(object, "requires_grad", nb::none()).is(Py_True);
  const nb::object array = is_tracked ? call(object.attr("detach")) : nb::borrow(object);
  if (nb::object capsule = exchanged_capsule(array, stream)) return capsule;
  const bool is_on_gpu = nb::hasattr(array, "__dlpack_device__") &&
                         is_gpu(static_cast<int>(nb::int_(nb::object(call(array.attr("__dlpack_device__"))[0]))));
  nb::dict keywords;
  if (is_on_gpu) keywords["stream"] = stream == kDefaultStream ? kLegacyStream : stream;
  try {
    return ask_for_capsule(array, keywords);
  } catch (const nb::python_error& error) {
    if (is_on_gpu || !error.matches(PyExc_BufferError)) throw;
    return nb::none();
  }
}

template <class Wanted>
std::optional<Array> imported(nb::handle object, ConsumerStream stream) {
  const nb::object capsule = capsule_of(object, stream);
  Wanted array;
  if (capsule.is_none() || !nb::try_cast(capsule, array, false)) return std::nullopt;
  return Array(array);
}

Shape shape_of(const Array& array) { return {array.shape_ptr(), array.shape_ptr() + array.ndim()}; }

Tensor borrowed(const Array& array, DType dtype) {
  return Tensor::borrow(dtype, shape_of(array), const_cast<void*>(array.data()), place_of(array),
                        std::make_shared<Array>(array));
}

// Copies the axes from `axis` on, and returns the end of what it wrote.
char* gather(const Array& array, size_t axis, const char* from, char* to) {
  const auto item = static_cast<int64_t>(array.itemsize());
  if (axis == array.ndim()) return std::copy_n(from, item, to);
  const auto size = static_cast<int64_t>(array.shape(axis));
  if (axis + 1 == array.ndim() && array.stride(axis) == 1) return std::copy_n(from, size * item, to);
  for (int64_t i = 0; i < size; ++i) to = gather(array, axis + 1, from + i * array.stride(axis) * item, to);
  return to;
}

Tensor dense_on_host(const Array& array, DType dtype) {
  Tensor dense(dtype, shape_of(array));
  if (dense.count() > 0) gather(array, 0, static_cast<const char*>(array.data()), static_cast<char*>(dense.data()));
  return dense;
}

// The array's own library makes the copy, on its current stream: PyTorch by the first name, CuPy by the second.
Tensor dense_on_gpu(nb::handle object, DType dtype, ConsumerStream stream) {
  for (const char* method : {"contiguous", "copy"}) {
    if (!nb::hasattr(object, method)) continue;
    const std::optional<Array> copy = imported<Array>(call(object.attr(method)), stream);
    if (copy && is_dense(*copy)) return borrowed(*copy, dtype);
  }
  throw Error("an array on the GPU must be contiguous, or have a method contiguous() or copy() that makes it so");
}

template <class Library>
nb::object export_as(const Tensor& tensor) {
  std::array<size_t, 16> sizes{};
  std::ranges::copy(tensor.shape(), sizes.begin());
  const nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const int device = tensor.place() == Place::gpu ? nb::device::cuda::value : nb::device::cpu::value;
  return nb::ndarray<Library>(tensor.data(), tensor.shape().size(), sizes.data(), owner, nullptr,
                              dlpack_type(tensor.dtype()), device)
      .cast();
}

}  // namespace

std::optional<Imported> import_readable(nb::handle object, ConsumerStream stream) {
  const std::optional<Array> array = imported<Array>(object, stream);
  if (!array) return std::nullopt;
  const bool is_on_gpu = place_of(*array) == Place::gpu;
  const std::optional<DType> dtype = dtype_in(*array);
  if (!dtype && is_on_gpu) throw Error("an array on the GPU must hold real numbers or bools");
  if (!dtype) return std::nullopt;
  if (is_dense(*array)) return Imported{borrowed(*array, *dtype)};
  return Imported{is_on_gpu ? dense_on_gpu(object, *dtype, stream) : dense_on_host(*array, *dtype), true};
}

std::optional<Tensor> import_writable(nb::handle object, ConsumerStream stream) {
  const std::optional<Array> array = imported<nb::ndarray<>>(object, stream);
  const std::optional<DType> dtype = array ? dtype_in(*array) : std::nullopt;
  if (!dtype || !is_dense(*array)) return std::nullopt;
  return borrowed(*array, *dtype);
}

nb::object export_to_numpy(const Tensor& tensor) { return export_as<nb::numpy>(tensor); }

nb::object export_dlpack(const Tensor& tensor) { return export_as<nb::array_api>(tensor); }

}  // namespace treadle::python
