#include "vision/labels.h"

#include <algorithm>

#include "base/module.h"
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

bool names_background(const std::string& label) {
  return is_any(label,
                {"background", "__background__", "_background_", "???", "unlabeled", "unlabelled", "dummy", "bg"});
}

std::string unquoted(std::string_view text) {
  const bool is_quoted = text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return std::string(is_quoted ? text.substr(1, text.size() - 2) : text);
}

Names lines_of(const std::string& text) {
  Names lines;
  for (const std::string_view line : split_lines(text))
    if (!trimmed(line).empty()) lines.push_back(unquoted(trimmed(line)));
  if (lines.size() > 1 && is_title(lines[0])) lines.erase(lines.begin());
  return lines;
}

// DeepStream's classifiers list theirs on one line.
Names labels_in(const std::string& line) {
  Names labels;
  for (const std::string& label : split(line, line.find(';') != std::string::npos ? ";" : ",\t"))
    if (!trimmed(label).empty()) labels.push_back(unquoted(trimmed(label)));
  return labels;
}

ClassNames numbered(const Names& labels, int64_t first) {
  ClassNames names;
  for (const std::string& label : labels) names[first++] = label;
  return names;
}

// item { id: 1 name: "/m/01g317" display_name: "person" }
bool is_label_map(const std::string& text) {
  return std::ranges::any_of(split_lines(text), [&](std::string_view line) {
    if (!trimmed(line).starts_with("item")) return false;
    const size_t next = text.find_first_not_of(" \t\r\n:", trimmed(line).data() - text.data() + 4);
    return next != std::string::npos && (text[next] == '{' || text[next] == '<' || text[next] == '[');
  });
}

ClassNames read_names(const SettingReader& settings, const ClassNames& described, std::optional<int64_t> classes,
                      int64_t first) {
  if (!settings.has("labels")) return described;
  const std::string &text = settings.contents("labels"), path = settings.text("labels");
  if (is_label_map(text))
    return static_cast<const LabelMapReader*>(module_symbol("label_map", "treadle_label_map"))->read(text, path);
  const Names lines = lines_of(text), labels = lines.size() == 1 ? labels_in(lines[0]) : lines;
  require(!labels.empty(), "{}: expected labels, found an empty file", path);
  require(
      !classes || *classes == std::ssize(labels),
      "{}: expected {} labels, one for each of the model's classes, found {} from '{}' on; remove a title, or add a "
      "line for the background if the model has one",
      path, classes.value_or(0), labels.size(), labels[0]);
  return numbered(labels, names_background(labels[0]) ? 0 : first);
}

}  // namespace

Labels Labels::exactly(const ParserSetup& setup, int64_t classes) {
  return Labels(read_names(setup.settings, setup.class_names, classes, 0));
}

Labels Labels::from(const ParserSetup& setup, int64_t first) {
  return Labels(read_names(setup.settings, setup.class_names, std::nullopt, first));
}

std::vector<Labels> Labels::by_line(const SettingReader& settings) {
  const Names lines = settings.has("labels") ? lines_of(settings.contents("labels")) : Names();
  std::vector<Labels> heads;
  for (const std::string& line : lines) {
    if (lines.size() == 1 || line.find(';') == std::string::npos) return {};
    heads.push_back(Labels(numbered(labels_in(line), 0)));
  }
  return heads;
}

int64_t Labels::count(const SettingReader& settings, const ClassNames& described) {
  return std::ssize(read_names(settings, described, std::nullopt, 0));
}

std::string Labels::operator[](int64_t class_id) const {
  const auto found = names_.find(class_id);
  return found == names_.end() ? std::to_string(class_id) : found->second;
}

bool Labels::is_background(int64_t class_id) const { return names_background((*this)[class_id]); }

}  // namespace treadle::core::vision
