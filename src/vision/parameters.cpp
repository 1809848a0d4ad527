#include "treadle/parameters.h"

#include "treadle/custom_op.h"
#include "treadle/format.h"
#include "treadle/settings.h"

namespace treadle {
namespace {

using namespace utility;

std::vector<std::string> list_of(const std::string& text) {
  std::vector<std::string> items;
  for (const std::string& item : split(text, ","))
    if (!trimmed(item).empty()) items.emplace_back(trimmed(item));
  return items;
}

int64_t count_of(const std::string& key, const std::string& text, int64_t most) {
  const int64_t count = parse_integer(text).value_or(-1);
  require(count >= 0 && count <= most, "{}: expected a number from 0 to {}, found '{}'", key, most, text);
  return count;
}

std::map<std::string, Sizes> shapes_of(const std::string& text) {
  std::map<std::string, Sizes> shapes;
  for (const std::string& item : list_of(text)) {
    const size_t equals = item.rfind('=');
    require(equals != std::string::npos, "shapes: expected NAME=SIZES, such as image=Nx1x32xW, found '{}'", item);
    Sizes& sizes = shapes[item.substr(0, equals)];
    if (item.ends_with("=scalar")) continue;
    for (const std::string& word : split(item.substr(equals + 1), "x")) {
      require(!word.empty(), "shapes: expected a number or a word for each size, found '{}'", item);
      sizes.push_back(parse_integer(word) ? Size(*parse_integer(word)) : Size(word));
    }
  }
  return shapes;
}

}  // namespace

void Parameters::set(const std::string& key, const std::string& value) {
  constexpr int64_t kMostThreads = 1024;
  const std::map<std::string, std::vector<std::string>*> lists{
      {"keep_fp32", &options.keep_fp32}, {"inputs", &cut.inputs}, {"outputs", &cut.outputs}};
  if (lists.contains(key)) {
    *lists.at(key) = list_of(value);
  } else if (key == "device") {
    options.device = parse_device(value);
  } else if (key == "precision") {
    options.precision = parse_precision(value);
  } else if (key == "threads") {
    options.threads = static_cast<int>(count_of(key, value, kMostThreads));
  } else if (key == "max_loop_trips") {
    options.max_loop_trips = count_of(key, value, INT64_MAX);
  } else if (key == "signature") {
    cut.signature = value;
  } else if (key == "shapes") {
    cut.shapes = shapes_of(value);
  } else if (key == "plugins") {
    for (const std::string& path : list_of(value)) load_plugin(path);
  } else {
    validate_setting(key, value);
    settings[key] = value;
  }
}

}  // namespace treadle
