#include "import/keras/entry.h"

#include <mutex>

#include "base/file.h"
#include "import/keras/module/convert.h"
#include "import/keras/module/files/readers.h"

namespace treadle::core::keras {
namespace {

// By content, since Keras 2 wrote HDF5 under any name, .keras too.
Layer read_model(const std::string& path) {
  static std::mutex mutex;  // not every build of HDF5 is thread-safe
  const std::lock_guard lock(mutex);
  return MappedFile::open(path)->bytes().starts_with("PK") ? read_archive(path) : read_h5(path);
}

}  // namespace
}  // namespace treadle::core::keras

void treadle_read_keras(const std::string& path, const treadle::core::ImportOptions& options,
                        treadle::core::Model& model) {
  model = treadle::core::keras::convert_model(treadle::core::keras::read_model(path), options);
}
