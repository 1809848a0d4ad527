#include "import/keras/module/files/hdf5.h"

#include <hdf5.h>

#include <cstring>

namespace treadle::core::keras {
namespace {

// Deflate's best ratio. A dataset that claims more than this of its storage is damaged.
constexpr size_t kMaxCompression = 1032;
constexpr hssize_t kMaxAttributeBytes = 256 << 20;

void check(bool succeeded, const std::string& what) {
  require(succeeded, "the HDF5 file is damaged: '{}' cannot be read", what);
}

// Owns an identifier of any kind.
class Handle {
 public:
  Handle(hid_t id, const std::string& what) : id_(id) { check(id >= 0, what); }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { H5Idec_ref(id_); }

  hid_t operator*() const { return id_; }

 private:
  hid_t id_;
};

// Failures become Errors instead of being printed, and a file cannot have a filter plugin loaded.
void configure_library() {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  H5PLset_loading_state(0);
}

std::vector<std::string> read_variable_texts(hid_t attribute, hid_t type, size_t count, const std::string& what) {
  std::vector<char*> pointers(count);
  check(H5Aread(attribute, type, static_cast<void*>(pointers.data())) >= 0, what);
  std::vector<std::string> texts;
  for (char* pointer : pointers) {
    texts.emplace_back(pointer == nullptr ? "" : pointer);
    H5free_memory(pointer);
  }
  return texts;
}

std::vector<std::string> read_fixed_texts(hid_t attribute, hid_t type, size_t count, const std::string& what) {
  const size_t size = H5Tget_size(type);
  std::string bytes(size * count, '\0');
  check(H5Aread(attribute, type, bytes.data()) >= 0, what);
  std::vector<std::string> texts;
  for (size_t i = 0; i < count; ++i) texts.emplace_back(&bytes[i * size], strnlen(&bytes[i * size], size));
  return texts;
}

Shape shape_of_dataset(hid_t dataset, const std::string& path) {
  const Handle space(H5Dget_space(dataset), path);
  hsize_t sizes[H5S_MAX_RANK];
  const int rank = H5Sget_simple_extent_dims(*space, sizes, nullptr);
  check(rank >= 0, path);
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(static_cast<int64_t>(sizes[axis]));
  return shape;
}

}  // namespace

Hdf5File::Hdf5File(int64_t id) : id_(id) {
  require(id >= 0, "this is not a whole HDF5 file; it may be damaged, or its download cut short");
}

Hdf5File::~Hdf5File() { H5Fclose(id_); }

Hdf5File Hdf5File::open(const std::string& path) {
  configure_library();
  const Handle access(H5Pcreate(H5P_FILE_ACCESS), path);
  H5Pset_fapl_stdio(*access);  // the default driver resolves links, and a file in memory has no real path
  H5Pset_file_locking(*access, false, true);  // read-only and network file systems may have no locks
  return Hdf5File(H5Fopen(path.c_str(), H5F_ACC_RDONLY, *access));
}

Hdf5File Hdf5File::from_bytes(std::string_view bytes) {
  configure_library();
  const Handle access(H5Pcreate(H5P_FILE_ACCESS), "weights");
  H5Pset_fapl_core(*access, 1, false);
  H5Pset_file_image(*access, const_cast<char*>(bytes.data()), bytes.size());
  // The name tells open images apart, and must not be that of a file.
  const std::string name = fmt::format("/dev/null/{}", static_cast<const void*>(bytes.data()));
  return Hdf5File(H5Fopen(name.c_str(), H5F_ACC_RDONLY, *access));
}

bool Hdf5File::has(const std::string& path) const {
  for (size_t end = 0; end < path.size();) {
    end = std::min(path.find('/', end + 1), path.size());
    H5L_info_t link;
    if (H5Lget_info(id_, path.substr(0, end).c_str(), &link, H5P_DEFAULT) < 0) return false;
    require(link.type == H5L_TYPE_HARD, "'{}' is a link to elsewhere, which is not followed", path.substr(0, end));
  }
  return true;
}

std::optional<std::vector<std::string>> Hdf5File::texts(const std::string& path, const std::string& name) const {
  const std::string object = "/" + path;
  if (!has(path) || H5Aexists_by_name(id_, object.c_str(), name.c_str(), H5P_DEFAULT) <= 0) return std::nullopt;
  const Handle attribute(H5Aopen_by_name(id_, object.c_str(), name.c_str(), H5P_DEFAULT, H5P_DEFAULT), name);
  const Handle space(H5Aget_space(*attribute), name), type(H5Aget_type(*attribute), name);
  const hssize_t count = H5Sget_simple_extent_npoints(*space);
  if (count == 0) return std::vector<std::string>();  // NumPy gives an empty list the type float64
  const auto size = static_cast<hssize_t>(H5Tget_size(*type));
  check(count > 0 && size > 0 && count <= kMaxAttributeBytes / size && H5Tget_class(*type) == H5T_STRING, name);
  const auto read = H5Tis_variable_str(*type) > 0 ? read_variable_texts : read_fixed_texts;
  return read(*attribute, *type, count, name);
}

Tensor Hdf5File::tensor(const std::string& path) const {
  require(has(path), "the weight '{}' is missing from the file", path);
  const Handle dataset(H5Dopen2(id_, path.c_str(), H5P_DEFAULT), path);
  const Handle type(H5Dget_type(*dataset), path), creation(H5Dget_create_plist(*dataset), path);
  require(H5Pget_external_count(*creation) == 0 && H5Pget_layout(*creation) != H5D_VIRTUAL,
          "the weight '{}' is stored in another file, which is not opened", path);
  const H5T_class_t kind = H5Tget_class(*type);
  require(kind == H5T_FLOAT || kind == H5T_INTEGER,
          "the weight '{}' is of a type that cannot be read, such as bfloat16; save it as float32", path);

  const bool is_double = kind == H5T_FLOAT && H5Tget_size(*type) == sizeof(double);
  const DType dtype = is_double ? DType::f64 : DType::f32;
  const Shape shape = shape_of_dataset(*dataset, path);
  hsize_t file_size = 0;
  H5Fget_filesize(id_, &file_size);
  const size_t stored = std::min(H5Dget_storage_size(*dataset), file_size);
  check(checked_bytes(dtype, shape) / size_of(dtype) <= stored * kMaxCompression, path);
  Tensor tensor(dtype, shape);
  const hid_t memory_type = is_double ? H5T_NATIVE_DOUBLE : H5T_NATIVE_FLOAT;
  check(tensor.count() == 0 || H5Dread(*dataset, memory_type, H5S_ALL, H5S_ALL, H5P_DEFAULT, tensor.data) >= 0, path);
  return tensor;
}

}  // namespace treadle::core::keras
