#include "import/onnx/op_table.h"

#include <map>

namespace treadle::core::onnx {
namespace {

struct Table {
  std::map<std::string_view, const OpFamily*> families;
  std::map<std::string_view, const OpEntry*> entries;
};

Table& table() {
  static Table instance;
  return instance;
}

}  // namespace

OpFamily::OpFamily(std::string_view title, std::span<const OpEntry> entries) : title(title), entries(entries) {
  table().families[title] = this;
  for (const OpEntry& entry : entries) table().entries[entry.name] = &entry;
}

const OpEntry* find_entry(std::string_view name) {
  // TensorRT knows its plugins by name, so files put them in all kinds of domains.
  if (name.ends_with("_TRT")) name.remove_prefix(name.rfind('.') + 1);
  const auto found = table().entries.find(name);
  return found == table().entries.end() ? nullptr : found->second;
}

std::vector<const OpFamily*> op_families() {
  std::vector<const OpFamily*> families;
  for (const auto& [title, family] : table().families) families.push_back(family);
  return families;
}

}  // namespace treadle::core::onnx
