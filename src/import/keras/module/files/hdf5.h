#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace treadle::core::keras {

// An HDF5 file that is open for reading. Links and storage that lead out of the file are never followed.
class Hdf5File {
 public:
  static Hdf5File open(const std::string& path);
  static Hdf5File from_bytes(std::string_view bytes);
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;
  ~Hdf5File();

  // Paths are relative to the root, which is "".
  bool has(const std::string& path) const;
  // The strings of an attribute; nothing if it is absent.
  std::optional<std::vector<std::string>> texts(const std::string& path, const std::string& attribute) const;
  // A dataset of numbers: float64 if it is that, and otherwise float32.
  Tensor tensor(const std::string& path) const;

 private:
  explicit Hdf5File(int64_t id);
  int64_t id_;
};

}  // namespace treadle::core::keras
