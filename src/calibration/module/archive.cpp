#include "calibration/archive.h"

#include <zip.h>

#include <memory>

#include "base/error.h"
#include "base/limits.h"

using namespace treadle::core;

extern "C" __attribute__((visibility("default"))) void treadle_read_archive(
    const std::string& path, std::map<std::string, std::string>& members) {
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(zip_open(path.c_str(), ZIP_RDONLY, nullptr),
                                                               zip_discard);
  require(archive != nullptr, "expected a zip archive, as numpy.savez writes, found something else");
  std::string piece(size_t{1} << 20, '\0');
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive.get(), i, 0), zip_fclose);
    const char* name = zip_get_name(archive.get(), i, 0);
    require(file != nullptr && name != nullptr, "the archive cannot be read: {}", zip_strerror(archive.get()));
    // In pieces, so that memory follows the data and not the size that the archive claims.
    std::string& bytes = members[name];
    while (const zip_int64_t count = zip_fread(file.get(), piece.data(), piece.size())) {
      require(count > 0, "{} in the archive is damaged: {}", name, zip_file_strerror(file.get()));
      bytes.append(piece, 0, count);
      require(std::ssize(bytes) <= kMaxTensorBytes, "{} in the archive is larger than {} bytes", name, kMaxTensorBytes);
    }
  }
}
