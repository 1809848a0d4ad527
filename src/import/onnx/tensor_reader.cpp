#include "import/onnx/tensor_reader.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "import/onnx/element_type.h"
#include "ops/strided.h"

namespace treadle::core::onnx {
namespace {

namespace fs = std::filesystem;

// In all, once they are made dense: a few bytes of a file could otherwise ask for any amount of memory.
constexpr size_t kMaxSparseBytes = size_t{256} << 20;

template <class Field>
std::string_view bytes_of(const Field& field) {
  return {reinterpret_cast<const char*>(field.data()), field.size() * sizeof(*field.data())};
}

// Values narrower than their field sit in its low bytes.
template <class Field>
std::string low_bytes(const Field& field, size_t width) {
  std::string bytes;
  for (const auto& value : field) bytes.append(reinterpret_cast<const char*>(&value), width);
  return bytes;
}

std::string typed_bytes(const format::Tensor& proto, const ElementType& type) {
  if (type.is_narrow()) return low_bytes(proto.int32_data(), 1);
  switch (type.dtype) {
    case DType::f32: return std::string(bytes_of(proto.float_data()));
    case DType::f64: return std::string(bytes_of(proto.double_data()));
    case DType::i64: return std::string(bytes_of(proto.int64_data()));
    case DType::u32:
    case DType::u64: return low_bytes(proto.uint64_data(), size_of(type.dtype));
    default: return low_bytes(proto.int32_data(), size_of(type.dtype));
  }
}

// Elements fill each byte from its low bits.
Tensor unpack(const ElementType& type, const Shape& shape, std::string_view bytes) {
  std::vector<double> values(size_t{1} << type.narrow_bits);
  for (unsigned code = 0; code < values.size(); ++code) values[code] = type.decode(code);
  Tensor tensor(type.dtype, shape);
  const int64_t count = shape.count();
  for (int64_t i = 0, bit = 0; i < count; ++i, bit += type.narrow_bits)
    store(tensor, i, values[(static_cast<uint8_t>(bytes[bit / 8]) >> bit % 8) & (values.size() - 1)]);
  return tensor;
}

std::string external_entry(const format::Tensor& proto, std::string_view key) {
  for (const auto& entry : proto.external_data())
    if (entry.key() == key) return entry.value();
  return {};
}

uint64_t external_number(const format::Tensor& proto, std::string_view key, uint64_t fallback) {
  const std::string text = external_entry(proto, key);
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, fallback);
  require(text.empty() || (parsed.ec == std::errc() && parsed.ptr == end),
          "the {} of its external data is '{}', which is no size", key, text);
  return fallback;
}

// Hugging Face's cache keeps every file of a repository in one folder, and its snapshots hold only links to them.
bool are_blobs_of_one_cache(const fs::path& model, const fs::path& location, const fs::path& file) {
  std::error_code error;
  const fs::path blobs = fs::canonical(model, error).parent_path();
  const bool climbs = location.is_absolute() || std::ranges::count(location, fs::path("..")) > 0;
  return !climbs && fs::is_symlink(model, error) && blobs.filename() == "blobs" && file.parent_path() == blobs;
}

// With links resolved, since a model is often someone else's archive.
std::string confined_path(const std::string& model_path, const std::string& location) {
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model_path).parent_path(), error);
  const fs::path file = fs::canonical(folder / location, error);
  require(!error && fs::is_regular_file(file, error),
          "its external data file '{}' is missing\n  copy it to the model's folder, {}", location, folder.string());
  const bool is_inside = std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
  require((is_inside && !folder.empty()) || are_blobs_of_one_cache(model_path, location, file),
          "its external data '{}' lies outside the model's folder\n  put the file itself, not a link to it, beside the "
          "model",
          location);
  return file;
}

}  // namespace

const Tensor& TensorReader::read(const format::Tensor& proto) {
  Tensor& tensor = tensors_[&proto];
  try {
    if (!tensor) tensor = decode(proto);
  } catch (const Error& error) {
    fail("tensor '{}': {}", proto.name(), error.what());
  }
  return tensor;
}

const Tensor& TensorReader::read(const format::SparseTensor& proto) {
  Tensor& cached = tensors_[&proto];
  if (cached) return cached;
  const Tensor &values = read(proto.values()), &indices = read(proto.indices());
  const Shape shape(std::span(proto.dims().data(), proto.dims().size()));
  sparse_bytes_ += checked_bytes(values.dtype, shape);
  require(sparse_bytes_ <= kMaxSparseBytes,
          "the sparse tensors stand for more than {} bytes\n  save them as dense ones", kMaxSparseBytes);
  const Tensor dense(values.dtype, shape);
  // An index is either an offset or a row of coordinates.
  const Shape space = indices.rank() == 2 ? dense.shape : Shape{dense.count()};
  require(indices.count() == values.count() * space.rank(), "sparse tensor '{}' has {} values, but indices of type {}",
          proto.values().name(), values.count(), indices);
  for (int64_t i = 0; i < values.count(); ++i) {
    int64_t offset = 0;
    for (int axis = 0; axis < space.rank(); ++axis)
      offset = offset * space[axis] + checked_index(indices, i * space.rank() + axis, space[axis]);
    copy_elements(values, i, dense, offset);
  }
  return cached = dense;
}

Tensor TensorReader::decode(const format::Tensor& proto) {
  const ElementType& type = element_type(proto.data_type());
  const Shape shape(std::span(proto.dims().data(), proto.dims().size()));
  size_t size = checked_bytes(type.dtype, shape);
  if (type.is_narrow()) size = (shape.count() * type.narrow_bits + 7) / 8;

  std::string typed;
  std::string_view bytes = proto.raw_data();
  if (proto.is_external())
    bytes = external_bytes(proto, size);
  else if (bytes.empty())
    bytes = typed = typed_bytes(proto, type);
  require(bytes.size() == size, "{}{} needs {} bytes of data, but there are {}", type.name, shape, size, bytes.size());

  if (type.is_narrow()) return unpack(type, shape, bytes);
  // Any byte but 0 is true.
  const DType stored = type.dtype == DType::boolean ? DType::u8 : type.dtype;
  return Tensor::from_bytes(stored, shape, bytes.data(), size).converted(type.dtype);
}

std::string_view TensorReader::external_bytes(const format::Tensor& proto, uint64_t size) {
  const std::string location = external_entry(proto, "location");
  std::shared_ptr<const MappedFile>& file = files_[location];
  if (!file) file = MappedFile::open(confined_path(model_path_, location));
  const std::string_view bytes = file->bytes();
  const uint64_t offset = external_number(proto, "offset", 0), stated = external_number(proto, "length", 0);
  const uint64_t length = stated == 0 ? size : stated;
  require(offset <= bytes.size() && length <= bytes.size() - offset,
          "it needs {} bytes at offset {} of '{}', which has only {}\n  the file may have been cut short", length,
          offset, location, bytes.size());
  return bytes.substr(offset, length);
}

}  // namespace treadle::core::onnx
