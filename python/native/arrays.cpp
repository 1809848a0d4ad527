// Between Tensors and the arrays of NumPy and of whatever speaks DLPack.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "binding.h"

namespace treadle::python {
namespace {

using Array = nb::ndarray<nb::ro>;

constexpr DType kDTypes[] = {DType::f32, DType::f16, DType::bf16, DType::f64, DType::i8,  DType::i16,    DType::i32,
                             DType::i64, DType::u8,  DType::u16,  DType::u32, DType::u64, DType::boolean};

nb::dlpack::dtype dlpack_type(DType dtype) {
  using enum nb::dlpack::dtype_code;
  const auto code = dtype == DType::boolean ? Bool
                    : dtype == DType::bf16  ? Bfloat
                    : dtype <= DType::f64   ? Float
                    : dtype <= DType::i64   ? Int
                                            : UInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

bool is_row_major(const Array& array) {
  int64_t stride = 1;
  for (size_t axis = array.ndim(); array.size() > 0 && axis-- > 0;) {
    if (array.shape(axis) != 1 && array.stride(axis) != stride) return false;
    stride *= static_cast<int64_t>(array.shape(axis));
  }
  return true;
}

nb::module_ numpy() { return nb::module_::import_("numpy"); }

// Python's buffers reach NumPy's arrays in a fraction of DLPack's time, which counts in a streamed step.
class Buffer {
 public:
  Buffer(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), &view_, flags) != 0) PyErr_Clear();
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    const nb::gil_scoped_acquire locked;
    PyBuffer_Release(&view_);
  }

  // Its `obj` is null if the array is not as the flags ask.
  const Py_buffer* operator->() const { return &view_; }

 private:
  Py_buffer view_{};
};

// Looked up when the module loads, and never released.
struct {
  nb::handle ndarray, empty;
  std::array<nb::handle, std::size(kDTypes)> dtypes;
} known;

// Nothing for any but NumPy's own arrays in native order.
std::optional<Tensor> view_of_buffer(nb::handle object) {
  if (!object.type().is(known.ndarray)) return std::nullopt;
  auto buffer = std::make_shared<Buffer>(object, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
  const Buffer& view = *buffer;
  constexpr std::string_view kFormats = "fe dbhilBHIL?";  // in the order of DType
  const size_t index = view->obj && view->format[1] == 0 ? kFormats.find(view->format[0]) : kFormats.npos;
  if (index == kFormats.npos || view->itemsize != size_of(kDTypes[index])) return std::nullopt;
  return Tensor::borrow(kDTypes[index], {view->shape, view->shape + view->ndim}, view->buf, Place::host,
                        std::move(buffer));
}

// NumPy has no bfloat16.
Tensor widened(const Tensor& tensor) {
  Tensor wide(DType::f32, tensor.shape());
  std::ranges::transform(std::span(static_cast<const uint16_t*>(tensor.data()), tensor.count()),
                         wide.values<float>().begin(), [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
  return wide;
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

void find_numpy() {
  known.ndarray = nb::object(numpy().attr("ndarray")).release();
  known.empty = nb::object(numpy().attr("empty")).release();
  for (const DType dtype : kDTypes)
    known.dtypes[static_cast<int>(dtype)] =
        numpy().attr("dtype")(to_string(dtype == DType::bf16 ? DType::f32 : dtype)).release();
}

std::optional<Tensor> view_of(nb::handle object) {
  if (std::optional<Tensor> view = view_of_buffer(object)) return view;
  Array array;
  if (!nb::try_cast(object, array, false)) return std::nullopt;
  const bool is_on_gpu =
      array.device_type() == nb::device::cuda::value || array.device_type() == nb::device::cuda_managed::value;
  const bool is_on_host =
      array.device_type() == nb::device::cpu::value || array.device_type() == nb::device::cuda_host::value;
  if (!is_on_host && !(is_on_gpu && array.device_id() == 0))
    throw Error("expected an array on the host or on the first visible GPU; CUDA_VISIBLE_DEVICES chooses that");
  const DType* dtype = std::ranges::find(kDTypes, array.dtype(), dlpack_type);
  if (dtype == std::end(kDTypes) || !is_row_major(array) ||
      reinterpret_cast<uintptr_t>(array.data()) % size_of(*dtype) != 0) {
    if (is_on_gpu) throw Error("an array on the GPU must be contiguous, and hold real numbers or bools");
    return std::nullopt;
  }
  return Tensor::borrow(*dtype, {array.shape_ptr(), array.shape_ptr() + array.ndim()}, const_cast<void*>(array.data()),
                        is_on_gpu ? Place::gpu : Place::host, std::make_shared<Array>(array));
}

Tensor to_tensor(nb::handle object, std::optional<DType> dtype, const std::string& name) {
  const std::optional<Tensor> view = view_of(object);
  // The engine words the error for a wrong dtype that cannot be mended here.
  if (view && (view->dtype() == dtype.value_or(view->dtype()) || view->place() == Place::gpu || dtype == DType::bf16))
    return *view;
  const nb::object array = numpy().attr("asarray")(object), found = array.attr("dtype");
  const nb::object wanted =
      dtype && dtype != DType::bf16 ? numpy().attr("dtype")(to_string(*dtype)) : found.attr("newbyteorder")("=");
  // Python's own numbers have no width, so only their kind counts.
  const bool is_literal = !nb::hasattr(object, "dtype");
  if (!nb::cast<bool>(numpy().attr("can_cast")(found, wanted, is_literal ? "same_kind" : "safe")))
    throw Error("'" + name + "' has the wrong element type: expected " + nb::str(wanted).c_str() + ", found " +
                nb::str(found).c_str() + ", which would lose values; convert it with astype()");
  const std::optional<Tensor> copy =
      view_of(numpy().attr("array")(is_literal ? nb::borrow(object) : array, wanted, "order"_a = "C"));
  if (!copy) throw Error("'" + name + "' must be an array of numbers or bools, not of " + nb::str(found).c_str());
  return *copy;
}

nb::object copy_to_numpy(const Tensor& tensor) {
  if (tensor.dtype() == DType::bf16) return to_array(tensor);
  const nb::object shape = nb::steal(PyTuple_New(std::ssize(tensor.shape())));
  for (int axis = 0; const int64_t size : tensor.shape())
    PyTuple_SET_ITEM(shape.ptr(), axis++, PyLong_FromLongLong(size));
  nb::object array = known.empty(shape, known.dtypes[static_cast<int>(tensor.dtype())]);
  const Buffer room(array, PyBUF_WRITABLE);
  if (room->len > 0) std::memcpy(room->buf, tensor.data(), room->len);
  return array;
}

nb::object to_array(const Tensor& tensor, nb::handle like) {
  if (tensor.place() == Place::host)
    return export_as<nb::numpy>(tensor.dtype() == DType::bf16 ? widened(tensor) : tensor);
  const std::string library = like ? nb::str(like.type().attr("__module__")).c_str() : "";
  if (library.starts_with("torch")) return export_as<nb::pytorch>(tensor);
  if (library.starts_with("cupy")) return export_as<nb::cupy>(tensor);
  return export_as<nb::array_api>(tensor);
}

DType to_dtype(nb::handle object) {
  const bool is_bfloat = nb::isinstance<nb::str>(object) && nb::cast<std::string>(object) == "bfloat16";
  const std::string name = is_bfloat ? "bfloat16" : nb::cast<std::string>(numpy().attr("dtype")(object).attr("name"));
  const DType* dtype = std::ranges::find(kDTypes, name, [](DType each) { return to_string(each); });
  if (dtype == std::end(kDTypes)) throw Error("expected a type of real numbers or bools, found " + name);
  return *dtype;
}

}  // namespace treadle::python
