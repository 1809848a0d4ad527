#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "dlpack.h"
#include "gil.h"
#include "treadle/treadle.h"

namespace treadle::python {

namespace nb = nanobind;
using namespace nb::literals;
using Path = std::filesystem::path;

void find_numpy();
// With no copy; nothing unless it is a writable array in row-major order.
std::optional<Tensor> writable_view(nb::handle object, ConsumerStream stream);
// A view if it can be, or else a copy that loses nothing. `name` is for messages.
Imported to_input(nb::handle object, std::optional<DType> dtype, const std::string& name, ConsumerStream stream);
// The same for CUDA's default stream.
Tensor to_tensor(nb::handle object, std::optional<DType> dtype, const std::string& name);
// Shares data that the tensor owns. On the host it is NumPy's; on the GPU, of the same library as `like`.
nb::object to_array(const Tensor& tensor, nb::handle like = {});

// Of a tensor on the host.
nb::object copy_to_numpy(const Tensor& tensor);

// From a name, or from anything that numpy.dtype takes.
DType to_dtype(nb::handle object);

// Keeps a Python function for a caller that does not hold the GIL.
std::shared_ptr<nb::object> keep(nb::object function);

// Refuses a second thread, which the GIL no longer keeps out.
class Exclusive {
 public:
  explicit Exclusive(bool& is_busy) : is_busy_(is_busy) {
    if (is_busy) throw Error("another call is using this object; give each thread one of its own");
    is_busy = true;
  }
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;
  ~Exclusive() { is_busy_ = false; }

 private:
  bool& is_busy_;
};

const Engine& engine_of(nb::handle object);
nb::object to_python(Engine engine);
// In order.
nb::typed<nb::dict, nb::str, Type> types_of(const std::vector<Port>& ports);
Settings to_settings(const nb::kwargs& keywords);

void bind_types(nb::module_& module);
void bind_network(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_vision(nb::module_& module);
// These two add to the classes that those above have bound.
void bind_memory(nb::module_& module);
void bind_pickling();

}  // namespace treadle::python

// Arrays as Tensors, where no port says which dtype they must have.
template <>
struct nanobind::detail::type_caster<treadle::Tensor> {
  NB_TYPE_CASTER(treadle::Tensor, const_name("numpy.typing.NDArray[typing.Any]"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      if (!hasattr(source, "__dlpack__")) return false;
      value = treadle::python::to_tensor(source, std::nullopt, "an array");
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  static handle from_cpp(const treadle::Tensor& tensor, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      return treadle::python::to_array(tensor).release();
    } catch (const std::exception&) {
      return {};
    }
  }
};
