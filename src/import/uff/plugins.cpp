#include "import/uff/plugins.h"

#include "import/tensorrt_plugins.h"
#include "ops/compose.h"

namespace treadle::core::uff {
namespace {

std::string plugin_name(const std::string& operation) { return operation.substr(1, operation.find(':') - 1); }

Value* plugin(Builder& b, const SourceNode& node) {
  const std::string name = plugin_name(node.operation());
  const auto find = [&](const std::string& field) {
    std::optional<Floats> numbers;
    for (const std::string_view suffix : tensorrt::kFieldSuffixes)
      if (!numbers) numbers = node.numbers(field + std::string(suffix));
    return numbers;
  };
  const Values outputs = tensorrt::find_plugin(name)(b, {name, node.inputs(), find});
  // An edge does not say which output it reads, so one stands for the anchors of all layers.
  if (name.starts_with("GridAnchor")) return concat(b, outputs, 2);
  return outputs[node.operation() == kDetectionCount ? 1 : 0];
}

}  // namespace

Converter find_plugin(const std::string& operation) {
  const std::string name = plugin_name(operation);
  // These need no layout, and have no output that the format could not name.
  const bool fits = name.starts_with("GridAnchor") || name == "FlattenConcat_TRT" || name == "LReLU_TRT" ||
                    operation == kDetectionOutput || operation == kDetectionCount;
  return fits && tensorrt::find_plugin(name) ? plugin : nullptr;
}

}  // namespace treadle::core::uff
