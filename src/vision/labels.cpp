#include "vision/labels.h"

#include <algorithm>

#include "base/text_file.h"

namespace treadle::core::vision {
namespace {

using Names = std::vector<std::string>;

bool is_any(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, lower_case(text)) > 0;
}

bool is_title(std::string_view line) {
  return line.starts_with('#') || line.ends_with(':') ||
         is_any(line, {"label", "labels", "name", "names", "class", "classes", "class_name", "category", "categories"});
}

bool is_background(const std::string& label) {
  return is_any(label, {"background", "__background__", "_background_", "???", "unlabeled", "unlabelled", "dummy"});
}

std::string unquoted(std::string_view text) {
  const bool is_quoted = text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return std::string(is_quoted ? text.substr(1, text.size() - 2) : text);
}

Names listed_labels(const std::string& text) {
  Names lines;
  for (const std::string_view line : split_lines(text))
    if (!trimmed(line).empty()) lines.push_back(unquoted(trimmed(line)));
  if (lines.size() > 1 && is_title(lines[0])) lines.erase(lines.begin());
  if (lines.size() != 1) return lines;
  // DeepStream's classifiers list theirs on one line.
  Names labels;
  for (const std::string& label : split(lines[0], lines[0].find(';') != std::string::npos ? ";" : ",\t"))
    if (!trimmed(label).empty()) labels.push_back(unquoted(trimmed(label)));
  return labels;
}

bool is_label_map(const std::string& text) {
  return text.find("item") != std::string::npos && text.find("id:") != std::string::npos;
}

// item { id: 1 name: "/m/01g317" display_name: "person" }
std::map<int64_t, std::string> read_label_map(const std::string& text, const std::string& path) {
  std::map<int64_t, std::string> names;
  for (const std::string& item : split(text, "}")) {
    const auto field = [&](const std::string& key) -> std::string {
      const size_t found = item.find(key + ":");
      if (found == std::string::npos) return "";
      const std::string_view rest = trimmed(std::string_view(item).substr(found + key.size() + 1));
      if (rest.starts_with('"') || rest.starts_with('\''))
        return std::string(rest.substr(1, rest.find(rest[0], 1) - 1));
      return std::string(rest.substr(0, rest.find_first_of(" \t\r\n,")));
    };
    if (item.find('{') == std::string::npos) continue;
    const std::optional<int64_t> id = parse_integer(field("id"));
    require(id.has_value(), "{}: item {} of the label map has no id", path, names.size() + 1);
    names[*id] = field("display_name").empty() ? field("name") : field("display_name");
  }
  return names;
}

}  // namespace

Labels::Labels(const SettingReader& settings, std::optional<int64_t> classes) {
  if (!settings.has("labels")) return;
  const std::string &text = settings.contents("labels"), path = settings.text("labels");
  if (is_label_map(text)) {
    names_ = read_label_map(text, path);
    return;
  }
  const Names labels = listed_labels(text);
  require(!labels.empty(), "{}: expected labels, found an empty file", path);
  require(
      !classes || *classes == std::ssize(labels),
      "{}: expected {} labels, one for each of the model's classes, found {} from '{}' on; remove a title, or add a "
      "line for the background if the model has one",
      path, classes.value_or(0), labels.size(), labels[0]);
  int64_t id = classes || is_background(labels[0]) ? 0 : 1;
  for (const std::string& label : labels) names_[id++] = label;
}

std::string Labels::operator[](int64_t class_id) const {
  const auto found = names_.find(class_id);
  return found == names_.end() ? std::to_string(class_id) : found->second;
}

int64_t Labels::count(const SettingReader& settings) { return std::ssize(Labels(settings, std::nullopt).names_); }

}  // namespace treadle::core::vision
