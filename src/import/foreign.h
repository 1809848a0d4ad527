#pragma once

#include <functional>
#include <optional>

#include "ir/builder.h"

// Source nodes that no converter takes: the user's own ops, and stand-ins for what is not supported.
namespace treadle::core {

// By the source's name for it; null if none is registered.
const OpDef* find_custom_op(std::string_view name);

// How an importer reads a node's attributes, each if it has it.
struct AttributeReader {
  std::function<bool(const std::string&)> has;
  std::function<int64_t(const std::string&)> integer;
  std::function<double(const std::string&)> real;
  std::function<std::string(const std::string&)> text;
  std::function<Ints(const std::string&)> ints;
  std::function<Floats(const std::string&)> reals;
};

Values add_custom_node(Builder& b, const OpDef& op, const Values& inputs, const AttributeReader& reader);

// A node that only describes one of the source's, and cannot run or be saved. Its outputs have no rank.
// `is_supported` tells a known op that has failed, most likely for want of that rank.
Values add_stand_in(Builder& b, const std::string& op, bool is_supported, Values inputs, int64_t outputs);
bool is_stand_in(const Node& node);
bool is_unsupported(const Node& node);
// The op as users know it: a custom op without its prefix, and for a stand-in the source's.
std::string shown_op(const Node& node);

}  // namespace treadle::core
