#include "ir/op_def.h"

#include <map>
#include <mutex>

namespace treadle::core {
namespace {

constinit std::mutex registry_mutex;

std::map<std::string_view, OpDef>& registry() {
  static std::map<std::string_view, OpDef> ops;
  return ops;
}

}  // namespace

const OpDef& add_op(OpDef op) {
  const std::lock_guard lock(registry_mutex);
  const std::string_view name = op.name;
  const auto [entry, is_new] = registry().emplace(name, std::move(op));
  require(is_new, "the op {} is defined twice", name);
  return entry->second;
}

OpRegistration::OpRegistration(std::vector<OpDef> ops) {
  for (OpDef& op : ops) add_op(std::move(op));
}

OpRegistration::OpRegistration(std::initializer_list<OpDef> ops) : OpRegistration(std::vector<OpDef>(ops)) {}

const OpDef* find_op(std::string_view name) {
  const std::lock_guard lock(registry_mutex);
  const auto found = registry().find(name);
  return found == registry().end() ? nullptr : &found->second;
}

std::vector<const OpDef*> all_ops() {
  const std::lock_guard lock(registry_mutex);
  std::vector<const OpDef*> ops;
  for (const auto& [name, op] : registry()) ops.push_back(&op);
  return ops;
}

}  // namespace treadle::core
