#pragma once

#include <map>
#include <string>

#include "base/file.h"
#include "base/tensor.h"
#include "onnx_format.pb.h"

namespace treadle::core::onnx {

// Decodes a model's tensors, each once. External data must lie in or below the model's folder, or in the
// same cache as a model that is itself a link.
class TensorReader {
 public:
  explicit TensorReader(std::string model_path) : model_path_(std::move(model_path)) {}

  const Tensor& read(const format::Tensor& proto);
  const Tensor& read(const format::SparseTensor& proto);

 private:
  Tensor decode(const format::Tensor& proto);
  std::string_view external_bytes(const format::Tensor& proto, uint64_t size);

  std::string model_path_;
  size_t sparse_bytes_ = 0;
  std::map<const void*, Tensor> tensors_;
  std::map<std::string, std::shared_ptr<const MappedFile>> files_;
};

}  // namespace treadle::core::onnx
