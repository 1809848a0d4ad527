#include "dlpack_exchange.h"

#include <nanobind/ndarray.h>

namespace treadle::python {
namespace {

namespace nb = nanobind;

// DLManagedTensorVersioned and DLPackExchangeAPI, as version 1 of DLPack lays them out.
struct ManagedTensor {
  uint32_t major, minor;
  void* manager;
  void (*deleter)(ManagedTensor*);
  uint64_t flags;
  nb::dlpack::dltensor tensor;
};

struct ExchangeTable {
  uint32_t major, minor;
  void *previous, *allocate;
  int (*from_python)(void* array, ManagedTensor** out);
  void *to_python, *view_from_python;
  int (*current_stream)(int32_t device_type, int32_t device_id, void** out);
};

constexpr const char *kTableName = "dlpack_exchange_api", *kTensorName = "dltensor_versioned";

// A consumer renames the capsule when it takes the tensor.
void free_unless_taken(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kTensorName) == 0) return;
  auto* managed = static_cast<ManagedTensor*>(PyCapsule_GetPointer(capsule, kTensorName));
  if (managed->deleter != nullptr) managed->deleter(managed);
}

}  // namespace

nb::object exchanged_capsule(nb::handle array, ConsumerStream stream) {
  // A subclass that inherits the table may keep its data elsewhere.
  const nb::object own = array.type().attr("__dict__").attr("get")("__dlpack_c_exchange_api__");
  if (PyCapsule_IsValid(own.ptr(), kTableName) == 0) return {};
  const auto* table = static_cast<const ExchangeTable*>(PyCapsule_GetPointer(own.ptr(), kTableName));
  ManagedTensor* managed = nullptr;
  if (table->major == 1 && table->from_python(array.ptr(), &managed) == 0) {
    nb::object capsule = nb::steal(PyCapsule_New(managed, kTensorName, free_unless_taken));
    const auto [type, id] = managed->tensor.device;
    void* current = nullptr;
    if (type == nb::device::cpu::value) return capsule;
    if (table->current_stream(type, id, &current) == 0 && reinterpret_cast<uintptr_t>(current) == stream)
      return capsule;
  }
  PyErr_Clear();  // __dlpack__ words the error
  return {};
}

}  // namespace treadle::python
