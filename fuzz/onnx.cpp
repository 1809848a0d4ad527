// Most changes to a protobuf's bytes only break its framing, so half of the mutations edit the parsed model instead.

#include <limits>
#include <random>

#include "import/onnx/op_table.h"
#include "onnx_format.pb.h"
#include "support/import_bytes.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace treadle::core::onnx {
namespace {

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void mutate(format::Graph& graph) {
    format::Node& node = any(*graph.mutable_node());
    switch (below(8)) {
      case 0: return change_op(node);
      case 1: any(*node.mutable_input()) = any_tensor_name(graph); return;
      case 2: *node.add_input() = any_tensor_name(graph); return;
      case 3: return append_reader(graph);
      case 4: return mutate(any(*graph.mutable_initializer()));
      case 5: return mutate(*any(*graph.mutable_input()).mutable_type()->mutable_tensor());
      default: return mutate(any(*node.mutable_attribute()));
    }
  }

 private:
  int below(size_t count) { return static_cast<int>(random_() % count); }

  int64_t number() {
    constexpr int64_t kExtremes[] = {kMaxDimension, -kMaxDimension, 1 << 16, int64_t{1} << 40, kOpenEnd, -kOpenEnd - 1};
    return below(3) == 0 ? kExtremes[below(std::size(kExtremes))] : below(9) - 3;
  }

  // An element of a repeated field, which gains one if it is empty.
  template <class Field>
  typename Field::value_type& any(Field& field) {
    return field.empty() ? *field.Add() : *field.Mutable(below(field.size()));
  }

  std::string any_tensor_name(format::Graph& graph) {
    if (below(2) == 0 && graph.input_size() > 0) return any(*graph.mutable_input()).name();
    return below(8) == 0 ? "" : any(*any(*graph.mutable_node()).mutable_output());
  }

  void change_op(format::Node& node) {
    const std::vector<const OpFamily*> families = op_families();
    const std::span<const OpEntry> entries = families[below(families.size())]->entries;
    // A domain may as well be part of the name.
    node.set_op_type(std::string(entries[below(entries.size())].name));
  }

  void append_reader(format::Graph& graph) {
    std::string& output = *any(*graph.mutable_output()).mutable_name();
    format::Node reader = any(*graph.mutable_node());
    any(*reader.mutable_input()) = output;
    for (std::string& name : *reader.mutable_output()) output = name = std::to_string(random_());
    if (below(2) == 0) change_op(reader);
    *graph.add_node() = reader;
  }

  void mutate(format::Tensor& tensor) {
    std::string& bytes = *tensor.mutable_raw_data();
    if (const int64_t value = number(); bytes.size() >= sizeof value && below(4) != 0) {
      bytes.replace(below(bytes.size() / sizeof value) * sizeof value, sizeof value,
                    reinterpret_cast<const char*>(&value), sizeof value);
    } else if (below(2) == 0) {
      tensor.add_dims(1);
    } else {
      any(*tensor.mutable_dims()) = 0;
      bytes.clear();
    }
  }

  void mutate(format::Type::Tensor& type) {
    if (below(8) == 0) return type.clear_shape();
    if (below(8) == 0) return type.set_element_type(below(17));
    any(*type.mutable_shape()->mutable_dim()).set_value(number());
  }

  void mutate(format::Attribute& attribute) {
    if (attribute.has_graph()) return mutate(*attribute.mutable_graph());
    if (attribute.has_tensor()) return mutate(*attribute.mutable_tensor());
    attribute.set_integer(number());
    attribute.set_real(below(8) == 0 ? std::numeric_limits<float>::quiet_NaN() : static_cast<float>(number()));
    if (attribute.integers_size() > 0) any(*attribute.mutable_integers()) = number();
  }

  std::minstd_rand random_;
};

}  // namespace
}  // namespace treadle::core::onnx

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  treadle::core::onnx::format::Model model;
  if (seed % 2 == 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    treadle::core::onnx::Mutator(seed).mutate(*model.mutable_graph());
    if (model.SerializeToArray(data, static_cast<int>(capacity))) return model.ByteSizeLong();
  }
  return LLVMFuzzerMutate(data, size, capacity);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return treadle::core::fuzz::import_bytes(".onnx", data, size);
}
