// Between Tensors and Python's arrays, with the conversions that lose nothing.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "binding.h"

namespace treadle::python {
namespace {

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
    const GilAcquire locked;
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
std::optional<Tensor> view_of_buffer(nb::handle object, int flags = 0) {
  if (!object.type().is(known.ndarray)) return std::nullopt;
  auto buffer = std::make_shared<Buffer>(object, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | flags);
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

// From float32. Nothing if that changes a value and `may_round` is false.
std::optional<Tensor> narrowed(const Tensor& wide, bool may_round) {
  Tensor narrow(DType::bf16, wide.shape());
  auto* next = static_cast<uint16_t*>(narrow.data());
  for (const float value : wide.values<float>()) {
    const auto bits = std::bit_cast<uint32_t>(value);
    if (!may_round && (bits & 0xffff) != 0 && !std::isnan(value)) return std::nullopt;
    const uint32_t nearest_even = bits + 0x7fff + (bits >> 16 & 1);
    *next++ = std::isnan(value) ? 0x7fc0 : nearest_even >> 16;
  }
  return narrow;
}

[[noreturn]] void refuse_type(const std::string& name, const std::string& wanted, nb::handle found) {
  throw Error("'" + name + "' has the wrong element type: expected " + wanted + ", found " + nb::str(found).c_str() +
              ", which would lose values; convert it with astype()");
}

// A dense copy that NumPy makes.
Tensor converted(nb::handle object, std::optional<DType> dtype, const std::string& name) {
  const nb::object array = call(numpy().attr("asarray"), object), found = array.attr("dtype");
  const nb::object wanted =
      dtype ? nb::borrow(known.dtypes[static_cast<int>(*dtype)]) : found.attr("newbyteorder")("=");
  const std::string wanted_name = dtype ? to_string(*dtype) : nb::str(wanted).c_str();
  // Python's own numbers have no width, so only their kind counts.
  const bool is_literal = !nb::hasattr(object, "dtype");
  if (!nb::cast<bool>(numpy().attr("can_cast")(found, wanted, is_literal ? "same_kind" : "safe")))
    refuse_type(name, wanted_name, found);
  const std::optional<Imported> copy = import_readable(
      call(numpy().attr("array"), is_literal ? nb::borrow(object) : array, wanted, "order"_a = "C"), kDefaultStream);
  if (!copy) throw Error("'" + name + "' must be an array of numbers or bools, not of " + nb::str(found).c_str());
  if (dtype != DType::bf16) return copy->tensor;
  const std::optional<Tensor> narrow = narrowed(copy->tensor, is_literal);
  if (!narrow) refuse_type(name, wanted_name, found);
  return *narrow;
}

}  // namespace

void find_numpy() {
  known.ndarray = nb::object(numpy().attr("ndarray")).release();
  known.empty = nb::object(numpy().attr("empty")).release();
  for (const DType dtype : kDTypes)
    known.dtypes[static_cast<int>(dtype)] =
        numpy().attr("dtype")(to_string(dtype == DType::bf16 ? DType::f32 : dtype)).release();
}

std::optional<Tensor> writable_view(nb::handle object, ConsumerStream stream) {
  if (std::optional<Tensor> view = view_of_buffer(object, PyBUF_WRITABLE)) return view;
  return import_writable(object, stream);
}

Imported to_input(nb::handle object, std::optional<DType> dtype, const std::string& name, ConsumerStream stream) {
  std::optional<Imported> given;
  if (std::optional<Tensor> view = view_of_buffer(object))
    given = {std::move(*view)};
  else if (!object.type().is(known.ndarray))
    given = import_readable(object, stream);
  // The engine words the error for a wrong dtype that cannot be mended here.
  if (given && (!dtype || given->tensor.dtype() == dtype || given->tensor.place() == Place::gpu))
    return std::move(*given);
  return {converted(given ? to_array(given->tensor) : nb::borrow(object), dtype, name), true};
}

Tensor to_tensor(nb::handle object, std::optional<DType> dtype, const std::string& name) {
  return to_input(object, dtype, name, kDefaultStream).tensor;
}

nb::object copy_to_numpy(const Tensor& tensor) {
  if (tensor.dtype() == DType::bf16) return to_array(tensor);
  const nb::object shape = nb::steal(PyTuple_New(std::ssize(tensor.shape())));
  for (int axis = 0; const int64_t size : tensor.shape())
    PyTuple_SetItem(shape.ptr(), axis++, PyLong_FromLongLong(size));
  nb::object array = known.empty(shape, known.dtypes[static_cast<int>(tensor.dtype())]);
  const Buffer room(array, PyBUF_WRITABLE);
  if (room->len > 0) std::memcpy(room->buf, tensor.data(), room->len);
  return array;
}

nb::object to_array(const Tensor& tensor, nb::handle like) {
  if (tensor.place() == Place::host) return export_to_numpy(tensor.dtype() == DType::bf16 ? widened(tensor) : tensor);
  nb::object array = export_dlpack(tensor);
  const std::string module = like ? nb::str(like.type().attr("__module__")).c_str() : "";
  // The data is complete, so PyTorch is given the bare capsule, which spares it most of a call's time.
  if (module.starts_with("torch"))
    return call(nb::module_::import_("torch").attr("from_dlpack"), call(array.attr("__dlpack__")));
  if (module.starts_with("cupy")) return call(nb::module_::import_("cupy").attr("from_dlpack"), array);
  return array;
}

DType to_dtype(nb::handle object) {
  const bool is_bfloat = nb::isinstance<nb::str>(object) && nb::cast<std::string>(object) == "bfloat16";
  const std::string name = is_bfloat ? "bfloat16" : nb::cast<std::string>(numpy().attr("dtype")(object).attr("name"));
  const DType* dtype = std::ranges::find(kDTypes, name, [](DType each) { return to_string(each); });
  if (dtype == std::end(kDTypes)) throw Error("expected a type of real numbers or bools, found " + name);
  return *dtype;
}

}  // namespace treadle::python
