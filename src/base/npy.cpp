#include "base/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/file.h"
#include "base/npy_bytes.h"

namespace treadle::core {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kCodes[kDTypeCount] = {"f4", "f2", "",   "f8", "i1", "i2", "i4",
                                                  "i8", "u1", "u2", "u4", "u8", "b1"};

// The text between `open` and `close` that follows a key of the header, which is a Python dict.
std::string_view field(std::string_view header, std::string_view key, char open, std::string_view close) {
  const size_t begin = header.find(open, header.find(':', header.find(key)));
  const size_t end = begin == std::string_view::npos ? begin : header.find_first_of(close, begin + 1);
  require(end != std::string_view::npos, "its header has no '{}'", key);
  return header.substr(begin + 1, end - begin - 1);
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (size_t at = 0; (at = text.find_first_not_of(", L", at)) != std::string_view::npos;) {
    int64_t size = 0;
    const auto [end, error] = std::from_chars(text.data() + at, text.data() + text.size(), size);
    require(error == std::errc(), "its shape ({}) is malformed", text);
    shape.push_back(size);
    at = end - text.data();
  }
  return shape;
}

Tensor from_column_major(const Tensor& stored) {
  Tensor tensor(stored.dtype, stored.shape);
  const size_t size = size_of(stored.dtype);
  Shape index(Ints(stored.rank()));
  for (int64_t i = 0; i < stored.count(); ++i, advance(index, stored.shape)) {
    int64_t from = 0;
    for (int axis = stored.rank() - 1; axis >= 0; --axis) from = from * stored.shape[axis] + index[axis];
    std::memcpy(tensor.as<char>() + i * size, stored.as<char>() + from * size, size);
  }
  return tensor;
}

}  // namespace

Tensor parse_npy(std::string_view bytes) {
  require(bytes.starts_with(kMagic) && bytes.size() >= 12, "expected a .npy file, as numpy.save writes, found {}",
          bytes.starts_with("PK") ? "a zip archive (.npz)" : "something else");
  const size_t start = bytes[6] == 1 ? 10 : 12;
  uint32_t length = 0;
  std::memcpy(&length, bytes.data() + 8, start - 8);
  require(length <= bytes.size() - start, "it is cut off in its header");
  const std::string_view header = bytes.substr(start, length), data = bytes.substr(start + length);

  const std::string_view code = field(header, "descr", '\'', "'");
  const auto* known = code.size() == 3 ? std::find(kCodes, kCodes + kDTypeCount, code.substr(1)) : kCodes + kDTypeCount;
  require(known != kCodes + kDTypeCount, "expected floats, integers or bools, found the element type '{}'", code);
  const Tensor tensor = Tensor::from_bytes(dtype_from_number(known - kCodes),
                                           parse_shape(field(header, "shape", '(', ")")), data.data(), data.size());
  const size_t size = size_of(tensor.dtype);
  for (size_t at = 0; code[0] == '>' && at < data.size(); at += size)
    std::reverse(tensor.as<char>() + at, tensor.as<char>() + at + size);
  const bool is_column_major = field(header, "fortran_order", ':', ",}").find("True") != std::string_view::npos;
  return is_column_major ? from_column_major(tensor) : tensor;
}

Tensor read_npy(const std::string& path) {
  const auto file = MappedFile::open(path);
  try {
    return parse_npy(file->bytes());
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

void write_npy(const std::string& path, const View& tensor) {
  if (tensor.dtype == DType::bf16) return write_npy(path, Tensor::from_floats(tensor.shape, tensor.floats()));
  std::string sizes;
  for (const int64_t size : tensor.shape) sizes += fmt::format("{}, ", size);
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}",
                                   kCodes[static_cast<int>(tensor.dtype)], sizes);
  const size_t prefix = kMagic.size() + 4;
  header.append(63 - (prefix + header.size()) % 64, ' ').push_back('\n');
  const char version_and_length[] = {1, 0, static_cast<char>(header.size() % 256),
                                     static_cast<char>(header.size() / 256)};
  AtomicFile file(path);
  file.write(std::string(kMagic).append(version_and_length, 4) + header);
  file.write({tensor.as<char>(), tensor.bytes()});
  file.commit();
}

}  // namespace treadle::core
