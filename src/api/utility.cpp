#include "treadle/utility.h"

#include <algorithm>

#include "api/access.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/text_file.h"

namespace treadle::utility {
namespace {

using core::require;

template <class Enum>
std::vector<std::string> names_up_to(Enum last) {
  std::vector<std::string> names;
  for (int i = 0; i <= static_cast<int>(last); ++i) names.push_back(to_string(static_cast<Enum>(i)));
  return names;
}

template <class Enum>
Enum parse_choice(std::string_view word, const std::vector<std::string>& names, std::string_view what) {
  const auto found = std::ranges::find(names, word);
  require(found != names.end(), "{}: expected one of {}, found '{}'", what, core::joined(names), word);
  return static_cast<Enum>(found - names.begin());
}

// Without its shape, which would cost more than the element.
core::View elements_of(const Tensor& tensor) {
  return tensor.place() == Place::host ? core::View{tensor.dtype(), {}, tensor.data()} : api::host_view(tensor);
}

}  // namespace

std::vector<std::string> device_names() { return names_up_to(Device::reference); }
std::vector<std::string> precision_names() { return names_up_to(Precision::fp8); }
Device parse_device(std::string_view word) { return parse_choice<Device>(word, device_names(), "device"); }
Precision parse_precision(std::string_view word) {
  return parse_choice<Precision>(word, precision_names(), "precision");
}

int find_port(const std::vector<std::string>& names, std::string_view name) { return core::find_port(names, name); }

size_t port_index(const std::vector<Port>& ports, const std::string& name, std::string_view kind) {
  return api::port_index(names_of(ports), name, kind);
}

std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::name);
  return names;
}

size_t checked_bytes(DType dtype, const Shape& shape) { return core::checked_bytes(dtype, core::Shape(shape)); }

Type type_of(const Tensor& tensor) { return {tensor.dtype(), Sizes(tensor.shape().begin(), tensor.shape().end())}; }

double element(const Tensor& tensor, int64_t index) { return elements_of(tensor).get(index); }
int64_t integer_element(const Tensor& tensor, int64_t index) { return elements_of(tensor).get_int(index); }
void set_element(const Tensor& tensor, int64_t index, double value) { elements_of(tensor).set(index, value); }

FileContents read_file(const std::string& path, size_t max_bytes) {
  const auto file = core::MappedFile::open(path);
  require(file->bytes().size() <= max_bytes, "{}: expected at most {} bytes, found {}", path, max_bytes,
          file->bytes().size());
  return {file->bytes(), file};
}

FileContents read_text(const std::string& path, size_t max_bytes) {
  FileContents file = read_file(path, max_bytes);
  file.bytes = core::checked_text(file.bytes, path);
  return file;
}

void write_file(const std::string& path, std::string_view bytes) {
  core::AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

std::vector<std::string_view> split_lines(std::string_view text) { return core::split_lines(text); }
std::vector<std::string> split(std::string_view text, std::string_view separators) {
  return core::split(text, separators);
}
std::string_view trimmed(std::string_view text) { return core::trimmed(text); }
std::string lower_case(std::string_view text) { return core::lower_case(text); }
std::optional<double> parse_real(std::string_view text) { return core::parse_real(text); }
std::optional<int64_t> parse_integer(std::string_view text) { return core::parse_integer(text); }

std::string_view unquoted(std::string_view text) {
  const bool is_quoted = text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-./:").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

void notice(std::string_view message) { core::notice(message); }
void progress(std::string_view stage) { core::progress(stage); }

}  // namespace treadle::utility
