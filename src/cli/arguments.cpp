#include "cli/arguments.h"

#include <algorithm>
#include <charconv>

#include "base/npy.h"

namespace treadle::core::cli {
namespace {

[[noreturn]] void misuse(std::string_view flag, std::string_view expected, std::string_view found) {
  throw UsageError(fmt::format("{}: expected {}, found '{}'", flag, expected, found));
}

std::optional<int64_t> parse_size(std::string_view text) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  const bool is_size = error == std::errc() && end == text.data() + text.size() && size >= 0 && size <= kMaxDimension;
  return is_size ? std::optional(size) : std::nullopt;
}

bool is_word(std::string_view text) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         std::all_of(text.begin(), text.end(), is_letter);
}

// Equal words are one symbol, and each range is a symbol.
std::map<std::string, Dims> shapes_by_name(const std::vector<std::string>& arguments) {
  std::map<std::string, Dim> words;
  std::map<std::string, Dims> named;
  for (const std::string& argument : arguments) {
    const ShapeArgument shape = ShapeArgument::parse(argument);
    Dims dims;
    for (const ShapeArgument::Size& size : shape.sizes) {
      if (size.word.empty())
        dims.push_back(size.low == size.high ? Dim(size.low) : Dim::symbol());
      else
        dims.push_back(words.emplace(size.word, Dim::symbol(size.word)).first->second);
    }
    if (!named.emplace(shape.name, dims).second) misuse("--shape", "each input once", shape.name);
  }
  return named;
}

}  // namespace

ShapeArgument ShapeArgument::parse(const std::string& text) {
  constexpr std::string_view kExpected =
      "NAME=SIZES, such as image=Nx1x32xW (numbers, words without an x, or 'scalar')";
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals == 0) misuse("--shape", kExpected, text);
  ShapeArgument shape{text.substr(0, equals)};
  const std::string_view sizes = std::string_view(text).substr(equals + 1);
  for (size_t begin = 0; sizes != "scalar" && begin <= sizes.size();) {
    const std::string_view item = sizes.substr(begin, sizes.find('x', begin) - begin);
    begin += item.size() + 1;
    const size_t colon = item.find(':');
    const auto low = parse_size(item.substr(0, colon));
    const auto high = colon == std::string_view::npos ? low : parse_size(item.substr(colon + 1));
    if (is_word(item))
      shape.sizes.push_back({std::string(item)});
    else if (low && high && *low <= *high)
      shape.sizes.push_back({{}, *low, *high});
    else
      misuse("--shape", kExpected, text);
  }
  if (shape.sizes.size() > kMaxRank) misuse("--shape", fmt::format("at most {} sizes", kMaxRank), text);
  return shape;
}

ImportOptions ModelArguments::import_options() const {
  return {.inputs = inputs, .outputs = outputs, .shapes = shapes_by_name(shapes), .signature = signature};
}

std::unique_ptr<Engine> ModelArguments::make_engine(Model model) const {
  model.precision = precision.value_or(model.precision);
  std::unique_ptr<Backend> backend = make_backend(device, {model.precision, threads, model.kernel_choices});
  try {
    return std::make_unique<Engine>(std::move(model), std::move(backend), max_loop_trips);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

InputFiles InputFiles::read(const std::vector<std::string>& arguments) {
  InputFiles files;
  for (const std::string& argument : arguments) {
    const size_t equals = argument.find('=');
    if (equals == std::string::npos || equals == 0) misuse("--input", "NAME=FILE.npy", argument);
    const std::string name = argument.substr(0, equals);
    if (files.find(name)) misuse("--input", "each input once", name);
    files.names.push_back(name);
    files.tensors.push_back(read_npy(argument.substr(equals + 1)));
  }
  return files;
}

void InputFiles::describe_in(ImportOptions& options) const {
  options.inputs = names;
  for (size_t i = 0; i < names.size(); ++i) options.examples[names[i]] = free_type(tensors[i].dtype, tensors[i].rank());
}

const Tensor* InputFiles::find(const std::string& name) const {
  const int index = find_port(names, name);
  return index < 0 ? nullptr : &tensors[index];
}

Type free_type(DType dtype, size_t rank) {
  Dims dims(rank);
  std::generate(dims.begin(), dims.end(), [] { return Dim::symbol(); });
  return {dtype, dims};
}

}  // namespace treadle::core::cli
