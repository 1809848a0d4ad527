#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "import/onnx/source_node.h"
#include "ops/compose.h"

namespace treadle::core::onnx {

// The newest version of the standard operator set that the converters were written for.
inline constexpr int64_t kNewestOpset = 27;

struct OpEntry {
  // "Conv", or with a domain "com.microsoft.FusedConv".
  std::string_view name;
  // Adds the IR for one node, of any opset, and returns its outputs. Those not wanted may be null or left off.
  Values (*convert)(Builder&, SourceNode&);
  // What it refuses or does differently, for the table in the docs.
  std::string_view limits = {};
};

// Each file of ops/ holds one static instance.
struct OpFamily {
  OpFamily(std::string_view title, std::span<const OpEntry> entries);

  std::string_view title;
  std::span<const OpEntry> entries;
};

const OpEntry* find_entry(std::string_view name);  // null if the op is not supported
std::vector<const OpFamily*> op_families();        // sorted by title

}  // namespace treadle::core::onnx
