#include "file.h"

#include <glib.h>
#include <yaml-cpp/yaml.h>

#include "treadle/format.h"

namespace treadle::gstreamer::nvinfer {
namespace {

using utility::require;
using Groups = std::map<std::string, Group>;

int to_integer(const std::string& key, const std::string& text) {
  const std::optional<int64_t> number = utility::parse_integer(text);
  require(number && *number >= -INT32_MAX && *number <= INT32_MAX, "{}: expected an integer, found '{}'", key, text);
  return static_cast<int>(*number);
}

void check_real(const std::string& key, const std::string& text) {
  require(utility::parse_real(text).has_value(), "{}: expected a number with a decimal point, found '{}'", key, text);
}

Group& group_named(Groups& groups, const std::string& name, const std::filesystem::path& folder) {
  const std::string lower = utility::lower_case(name);
  return groups.try_emplace(lower, lower, folder).first->second;
}

Groups read_ini(const std::string& text, const std::filesystem::path& folder) {
  g_autoptr(GKeyFile) file = g_key_file_new();
  g_autoptr(GError) error = nullptr;
  if (!g_key_file_load_from_data(file, text.data(), text.size(), G_KEY_FILE_NONE, &error)) throw Error(error->message);
  Groups groups;
  g_auto(GStrv) names = g_key_file_get_groups(file, nullptr);
  for (char** name = names; *name; ++name) {
    Group& group = group_named(groups, *name, folder);
    g_auto(GStrv) keys = g_key_file_get_keys(file, *name, nullptr, nullptr);
    for (char** key = keys; *key; ++key) {
      g_autofree char* written = g_key_file_get_value(file, *name, *key, nullptr);
      // NVIDIA's own files have comments after values.
      const std::string_view value = written;
      group.add(*key,
                utility::unquoted(utility::trimmed(value.substr(0, std::min(value.find(" #"), value.find("\t#"))))));
    }
  }
  return groups;
}

Groups read_yaml(const std::string& text, const std::filesystem::path& folder) try {
  Groups groups;
  const YAML::Node file = YAML::Load(text);
  require(file.IsMap(), "expected groups such as 'property:'");
  for (const auto& entry : file) {
    Group& group = group_named(groups, entry.first.as<std::string>(), folder);
    require(entry.second.IsMap() || entry.second.IsNull(), "expected keys under '{}:'", group.name());
    for (const auto& item : entry.second) {
      const YAML::Node& value = item.second;
      if (value.IsNull()) continue;
      group.add(item.first.as<std::string>(),
                value.IsSequence() ? utility::joined(value.as<Words>(), ";") : value.as<std::string>());
    }
  }
  return groups;
} catch (const YAML::Exception& error) {
  utility::fail("line {}: {}", error.mark.line + 1, error.msg);
}

}  // namespace

void Group::add(const std::string& key, std::string_view value) {
  if (!value.empty()) values_[utility::lower_case(key)] = value;
}

std::optional<std::string> Group::text(const std::string& key) {
  asked_.insert(key);
  return values_.contains(key) ? std::optional(values_.at(key)) : std::nullopt;
}

std::optional<std::string> Group::path(const std::string& key) {
  const std::optional<std::string> value = text(key);
  return value ? std::optional((folder_ / *value).string()) : std::nullopt;
}

std::optional<int> Group::integer(const std::string& key) {
  const std::optional<std::string> value = text(key);
  return value ? std::optional(to_integer(key, *value)) : std::nullopt;
}

std::optional<std::string> Group::real(const std::string& key) {
  std::optional<std::string> value = text(key);
  if (value) check_real(key, *value);
  return value;
}

bool Group::flag(const std::string& key) {
  const std::string value = utility::lower_case(text(key).value_or("false"));
  return value == "true" || (value != "false" && to_integer(key, value) != 0);
}

std::optional<std::string> Group::choice(const std::string& key, const std::map<int, std::string>& words) {
  const std::optional<int> number = integer(key);
  if (!number) return std::nullopt;
  Words known;
  for (const auto& [value, word] : words) known.push_back(fmt::format("{} ({})", value, word));
  require(words.contains(*number), "{}: expected one of {}; found {}", key, utility::joined(known), *number);
  return words.at(*number);
}

Words Group::list(const std::string& key) {
  Words items;
  for (const std::string& item : utility::split(text(key).value_or(""), ";"))
    if (!utility::trimmed(item).empty()) items.emplace_back(utility::trimmed(item));
  return items;
}

Words Group::reals(const std::string& key) {
  Words items = list(key);
  for (const std::string& item : items) check_real(key, item);
  return items;
}

std::vector<int> Group::integers(const std::string& key) {
  std::vector<int> numbers;
  for (const std::string& item : list(key)) numbers.push_back(to_integer(key, item));
  return numbers;
}

Words Group::unread_keys() const {
  Words keys;
  for (const auto& [key, value] : values_)
    if (!asked_.contains(key)) keys.push_back(key);
  return keys;
}

Groups read_groups(const std::string& path) {
  constexpr size_t kMaxBytes = 1 << 20;
  const std::string text = utility::joined(utility::split_lines(utility::read_text(path, kMaxBytes).bytes), "\n");
  const std::filesystem::path file(path);
  const std::string extension = utility::lower_case(file.extension().string());
  try {
    return (extension == ".yml" || extension == ".yaml" ? read_yaml : read_ini)(text, file.parent_path());
  } catch (const Error& error) {
    utility::fail("{}: {}", path, error.what());
  }
}

}  // namespace treadle::gstreamer::nvinfer
