#pragma once

#include <map>
#include <string>

#include "ir/builder.h"
#include "uff_format.pb.h"

namespace treadle::core::uff {

using References = std::map<std::string, const format::Data*>;

// A node of the file, with its converted inputs. A getter throws if its field is missing or of another kind.
class SourceNode {
 public:
  SourceNode(const format::Node& node, const References& references, Values inputs = {})
      : node_(node), references_(references), inputs_(std::move(inputs)) {}

  const std::string& operation() const { return node_.operation(); }
  const Values& inputs() const { return inputs_; }
  Value* input(size_t index) const;
  Ints constant_input(size_t index) const;

  bool has(const std::string& key) const { return find(key) != nullptr; }
  const std::string& text(const std::string& key) const;
  const std::string& blob(const std::string& key) const;
  double real(const std::string& key) const;
  int64_t integer(const std::string& key) const;
  bool flag(const std::string& key) const { return has(key) && find(key)->b(); }
  Ints ints(const std::string& key) const;  // empty if it is missing
  Floats reals(const std::string& key) const;
  DType dtype() const;
  // A field of any numeric kind.
  std::optional<Floats> numbers(const std::string& key) const;

  // For each axis of an input, its place in the standard order: [N, C, spatial...], or [K, C, spatial...] for weights.
  Ints layout(size_t input) const;

 private:
  const format::Data* find(const std::string& key) const;
  const format::Data& field(const std::string& key, bool (format::Data::*is_set)() const) const;

  const format::Node& node_;
  const References& references_;
  Values inputs_;
};

using Converter = Value* (*)(Builder&, const SourceNode&);
// Null if the operation is not supported.
Converter find_converter(const std::string& operation);

}  // namespace treadle::core::uff
