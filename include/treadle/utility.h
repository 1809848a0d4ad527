#pragma once

#include <string_view>

#include "treadle/engine.h"

// For front ends and plugins, so that they read text, names and numbers as Treadle does.
namespace treadle::utility {

// The inverses of to_string. They throw with the words that there are.
Device parse_device(std::string_view word);
Precision parse_precision(std::string_view word);
// In the order of the enums.
std::vector<std::string> device_names();
std::vector<std::string> precision_names();

// The index of `name`, which may add or omit TensorFlow's ":0"; -1 if there is none.
int find_port(const std::vector<std::string>& names, std::string_view name);
// The same, but it throws with the list of them. `kind` is "input" or "output".
size_t port_index(const std::vector<Port>& ports, const std::string& name, std::string_view kind);
std::vector<std::string> names_of(const std::vector<Port>& ports);

constexpr bool is_float(DType dtype) { return dtype <= DType::f64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::u8 && dtype <= DType::u64; }
// The bytes of such a tensor. Throws if a size is negative, or past a documented limit.
size_t checked_bytes(DType dtype, const Shape& shape);
Type type_of(const Tensor& tensor);

// An element of a host tensor of any dtype, converted. A uint64 travels as its bits in the integer form.
double element(const Tensor& tensor, int64_t index);
int64_t integer_element(const Tensor& tensor, int64_t index);
// Into an integer tensor, it truncates and saturates.
void set_element(const Tensor& tensor, int64_t index, double value);

// A whole file, mapped for as long as `owner` lives.
struct FileContents {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};
// Errors name the path.
FileContents read_file(const std::string& path, size_t max_bytes = SIZE_MAX);
// Without its BOM. Throws unless it is UTF-8.
FileContents read_text(const std::string& path, size_t max_bytes = SIZE_MAX);
// The file is either whole or as it was.
void write_file(const std::string& path, std::string_view bytes);

// At any line ending.
std::vector<std::string_view> split_lines(std::string_view text);
std::vector<std::string> split(std::string_view text, std::string_view separators);
// Without the spaces and tabs around it.
std::string_view trimmed(std::string_view text);
// Without the pair of single or double quotes around it, if it has one.
std::string_view unquoted(std::string_view text);
std::string lower_case(std::string_view text);
// If the whole text is one.
std::optional<double> parse_real(std::string_view text);
std::optional<int64_t> parse_integer(std::string_view text);
// As one word for a POSIX shell.
std::string shell_word(std::string_view text);

// Both go to the logger of treadle/log.h.
void notice(std::string_view message);
void progress(std::string_view stage);

}  // namespace treadle::utility
