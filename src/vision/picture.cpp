#include "vision/picture.h"

#include "base/file.h"
#include "base/module.h"

namespace treadle::core::vision {

Tensor read_picture(const std::string& path, int channels) {
  static auto* const decode = reinterpret_cast<DecodePicture*>(module_symbol("pictures", "treadle_decode_picture"));
  const auto file = MappedFile::open(path);
  Tensor picture;
  try {
    decode(file->bytes(), channels, picture);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
  return picture;
}

}  // namespace treadle::core::vision
