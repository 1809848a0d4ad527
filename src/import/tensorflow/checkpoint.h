#pragma once

#include <memory>
#include <string>

#include "base/file.h"
#include "base/tensor.h"
#include "import/tensorflow/table/table.h"

namespace treadle::core::tensorflow {

// TensorFlow's tensor bundle: PREFIX.index says where in PREFIX.data-I-of-N each tensor lies.
class Checkpoint {
 public:
  explicit Checkpoint(std::string prefix);

  Tensor read(const std::string& key);

 private:
  std::string prefix_;
  Table index_;
  int shard_count_ = 0;
  std::map<int, std::shared_ptr<const MappedFile>> shards_;
};

}  // namespace treadle::core::tensorflow
