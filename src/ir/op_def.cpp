#include "ir/op_def.h"

#include <map>

namespace treadle::core {
namespace {

std::map<std::string_view, OpDef>& registry() {
  static std::map<std::string_view, OpDef> ops;
  return ops;
}

}  // namespace

OpRegistration::OpRegistration(std::vector<OpDef> ops) {
  for (OpDef& op : ops) {
    const std::string_view name = op.name;
    require(registry().emplace(name, std::move(op)).second, "the op {} is defined twice", name);
  }
}

OpRegistration::OpRegistration(std::initializer_list<OpDef> ops) : OpRegistration(std::vector<OpDef>(ops)) {}

const OpDef* find_op(std::string_view name) {
  const auto found = registry().find(name);
  return found == registry().end() ? nullptr : &found->second;
}

std::vector<const OpDef*> all_ops() {
  std::vector<const OpDef*> ops;
  for (const auto& [name, op] : registry()) ops.push_back(&op);
  return ops;
}

}  // namespace treadle::core
