#include "import/keras/entry.h"

#include "base/module.h"

namespace treadle::core {
namespace {

Model read_keras(const std::string& path, const ImportOptions& options) {
  Model model;
  reinterpret_cast<decltype(&treadle_read_keras)>(module_symbol("keras", "treadle_read_keras"))(path, options, model);
  return model;
}

const ImporterRegistration kKeras({{".h5", ".hdf5", ".keras"}, read_keras});

}  // namespace
}  // namespace treadle::core
