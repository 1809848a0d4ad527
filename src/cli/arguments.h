#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/devices.h"
#include "import/import.h"
#include "runtime/engine.h"

namespace treadle::core::cli {

// A mistake in the command line itself, which ends with status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

// What every command that takes a model also takes.
struct ModelArguments {
  std::string path;
  Device device = Device::automatic;
  std::optional<Precision> precision;  // an engine's own, if not given
  int threads = 0;
  int64_t max_loop_trips = 0;
  std::vector<std::string> inputs, outputs, shapes;
  std::string signature;

  ImportOptions import_options() const;
  std::unique_ptr<Engine> make_engine(Model model) const;
};

// NAME=1x3xHx64:640
struct ShapeArgument {
  struct Size {
    std::string word;  // of a free size
    int64_t low = 1, high = 1;
  };
  std::string name;
  std::vector<Size> sizes;

  static ShapeArgument parse(const std::string& text);
};

// The tensors of NAME=FILE.npy arguments, in order.
struct InputFiles {
  std::vector<std::string> names;
  std::vector<Tensor> tensors;

  static InputFiles read(const std::vector<std::string>& arguments);
  // Makes them the inputs to import, and examples for a model that does not say what it takes.
  void describe_in(ImportOptions& options) const;
  const Tensor* find(const std::string& name) const;
};

// The dtype and rank, with every size free.
Type free_type(DType dtype, size_t rank);

}  // namespace treadle::core::cli
