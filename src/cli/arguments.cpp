#include "cli/arguments.h"

#include <algorithm>
#include <filesystem>

#include "cli/series.h"
#include "treadle/settings.h"

namespace treadle::cli {
namespace {

std::optional<int64_t> parse_size(std::string_view text) {
  const int64_t size = parse_integer(text).value_or(-1);
  return size >= 0 && size <= kMaxDimension ? std::optional(size) : std::nullopt;
}

bool is_word(std::string_view text) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         std::all_of(text.begin(), text.end(), is_letter);
}

}  // namespace

void misuse(std::string_view flag, std::string_view expected, std::string_view found) {
  throw UsageError(fmt::format("{}: expected {}, found '{}'", flag, expected, found));
}

Pairs pairs_of(const std::vector<std::string>& arguments, std::string_view flag, std::string_view form) {
  Pairs pairs;
  for (const std::string& argument : arguments) {
    const size_t equals = argument.find('=');
    if (equals == std::string::npos || equals == 0) misuse(flag, form, argument);
    pairs.emplace_back(argument.substr(0, equals), argument.substr(equals + 1));
  }
  return pairs;
}

void add_settings(Settings& settings, const std::vector<std::string>& arguments) {
  for (const auto& [key, value] : pairs_of(arguments, "a setting", "KEY=VALUE")) {
    try {
      validate_setting(key, value);
    } catch (const Error& error) {
      throw UsageError(error.what());
    }
    settings[key] = value;
  }
}

void protect_source(const std::string& source, const std::string& path) {
  std::error_code ignored;
  const bool is_rebuilt = is_engine_file(source) && !path.ends_with(".onnx") && !path.ends_with(".html");
  if (std::filesystem::equivalent(source, path, ignored) && !is_rebuilt)
    throw UsageError(fmt::format("writing {} would overwrite the source model", path));
}

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  require(!error, "cannot make the folder {}: {}", path, error.message());
}

std::string element_text(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::f64) return fmt::format("{}", element(tensor, index));
  if (is_float(tensor.dtype())) return fmt::format("{}", static_cast<float>(element(tensor, index)));
  const int64_t value = integer_element(tensor, index);
  return is_unsigned(tensor.dtype()) ? std::to_string(static_cast<uint64_t>(value)) : std::to_string(value);
}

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

// Equal words are one size, and each range is a size of its own.
Cut ModelArguments::cut() const {
  Cut cut{.inputs = inputs, .outputs = outputs, .signature = signature};
  for (const std::string& argument : shapes) {
    const ShapeArgument shape = ShapeArgument::parse(argument);
    Sizes sizes;
    for (const ShapeArgument::Size& size : shape.sizes)
      sizes.push_back(size.word.empty() && size.low == size.high ? Size(size.low) : Size(size.word));
    if (!cut.shapes.emplace(shape.name, sizes).second) misuse("--shape", "each input once", shape.name);
  }
  return cut;
}

Engine ModelArguments::build() const { return with_settings(treadle::build(path, options, cut()), settings); }

Engine ModelArguments::build(Model model) const {
  return with_settings(treadle::build(std::move(model), options), settings);
}

InputFiles InputFiles::read(const std::vector<std::string>& arguments, const std::vector<std::string>& columns) {
  InputFiles files;
  for (const auto& [name, path] : pairs_of(arguments, "--input", "NAME=FILE.npy")) {
    if (files.find(name)) misuse("--input", "each input once", name);
    const std::string extension = lower_case(std::filesystem::path(path).extension().string());
    const bool is_table = extension == ".csv" || extension == ".tsv" || extension == ".txt";
    // The columns are those of the series, and not of the lengths or states that follow it.
    const bool is_first = std::ranges::none_of(files.tables, &std::optional<Table>::has_value);
    files.names.push_back(name);
    std::optional<Table>& table = files.tables.emplace_back();
    if (is_table) table = read_table(path, is_first ? columns : std::vector<std::string>());
    files.tensors.push_back(table ? table->values : read_npy(path));
  }
  return files;
}

void InputFiles::fit_tables(const Model& model) {
  for (size_t i = 0; i < names.size(); ++i)
    if (tables[i]) tensors[i] = series_for(model, port_index(model.inputs(), names[i], "input"), *tables[i]);
}

void InputFiles::describe_in(Cut& cut, Model::Examples& examples) const {
  cut.inputs = names;
  for (size_t i = 0; i < names.size(); ++i)
    if (!tables[i]) examples[names[i]] = type_of(tensors[i]);
}

const Tensor* InputFiles::find(const std::string& name) const {
  const int index = find_port(names, name);
  return index < 0 ? nullptr : &tensors[index];
}

Type dynamic_type(DType dtype, size_t rank) { return {dtype, Sizes(rank, Size(""))}; }

}  // namespace treadle::cli
