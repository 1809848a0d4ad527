// TensorRT's plugins, which it finds by name whatever their domain.

#include "import/onnx/ops/shared.h"
#include "import/tensorrt_plugins.h"
#include "onnx_format.pb.h"

namespace treadle::core::onnx {
namespace {

// Exporters differ in whether a field is an integer or a float, and one number, a list or a tensor.
std::optional<Floats> numbers_of(SourceNode& n, const std::string& field) {
  const format::Attribute* attribute = n.find(field);
  if (!attribute) return std::nullopt;
  if (attribute->has_tensor()) return n.tensor(field).doubles();
  Floats numbers(attribute->reals().begin(), attribute->reals().end());
  numbers.insert(numbers.end(), attribute->integers().begin(), attribute->integers().end());
  if (attribute->has_real()) numbers.push_back(attribute->real());
  if (attribute->has_integer()) numbers.push_back(static_cast<double>(attribute->integer()));
  return numbers;
}

Values plugin(Builder& b, SourceNode& n) {
  const auto find = [&](const std::string& field) { return numbers_of(n, field); };
  const Values outputs = tensorrt::find_plugin(n.op_type())(b, {n.op_type(), n.inputs(), find});
  n.set_output_type(element_type(outputs[0]->dtype()));
  return outputs;
}

constexpr std::string_view kPixelAreas = "Not caffeSemantics=0 with isNormalized=0";

constexpr OpEntry kEntries[] = {
    {"BatchedNMSDynamic_TRT", plugin, kPixelAreas},
    {"BatchedNMS_TRT", plugin, kPixelAreas},
    {"EfficientNMS_TRT", plugin, "Considers every candidate, where TensorRT stops after a few thousand"},
    {"FlattenConcat_TRT", plugin},
    {"GridAnchorRect_TRT", plugin},
    {"GridAnchor_TRT", plugin},
    {"InstanceNormalization_TRT", plugin},
    {"LReLU_TRT", plugin},
    {"NMSDynamic_TRT", plugin, "The count is int32"},
    {"NMS_TRT", plugin, "The count is int32"},
};
const OpFamily kFamily("TensorRT's plugins, in any domain", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
