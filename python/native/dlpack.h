#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "treadle/tensor.h"

// Between Tensors and whatever speaks DLPack.
namespace treadle::python {

inline constexpr DType kDTypes[] = {DType::f32, DType::f16, DType::bf16,   DType::f64, DType::i8,
                                    DType::i16, DType::i32, DType::i64,    DType::u8,  DType::u16,
                                    DType::u32, DType::u64, DType::boolean};

// The handle of the CUDA stream that will use an array. Its producer makes that stream wait for its own current one.
using ConsumerStream = uintptr_t;
inline constexpr ConsumerStream kDefaultStream = 0;

struct Imported {
  Tensor tensor;
  bool is_copy = false;
};

// A view if the array is dense and row-major, or else a copy. Nothing unless it holds real numbers or bools.
std::optional<Imported> import_readable(nanobind::handle array, ConsumerStream stream);
// Nothing unless the array is also dense, row-major and writable.
std::optional<Tensor> import_writable(nanobind::handle array, ConsumerStream stream);

// These share the tensor's data.
nanobind::object export_to_numpy(const Tensor& tensor);
nanobind::object export_dlpack(const Tensor& tensor);

}  // namespace treadle::python
