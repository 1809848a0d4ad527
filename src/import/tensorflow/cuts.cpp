#include "import/tensorflow/cuts.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "import/tensorflow/converter.h"
#include "import/tensorflow/source_graph.h"
#include "import/tensorflow/tensors.h"
#include "import/tensorflow/text.h"
#include "tf_graph.pb.h"

namespace treadle::core::tensorflow {
namespace {

// TensorFlow's numbers for dtypes.
enum : uint8_t {
  kUnknown = 0,
  kFloat32 = 1,
  kInt32 = 3,
  kUint8 = 4,
  kInt64 = 9,
  kBool = 10,
  kResource = 20,
  kVariant = 21
};

struct Noted {
  int dtype = kUnknown;
  std::optional<Ints> sizes;
};

int listed_dtype(const SourceNode& node, std::string_view attr, int index) {
  const schema::AttrValue* value = node.find(attr);
  return value && index < value->list().type_size() ? value->list().type(index) : kUnknown;
}

std::optional<Ints> listed_sizes(const SourceNode& node, std::string_view attr, int index) {
  const schema::AttrValue* value = node.find(attr);
  return value && index < value->list().shape_size() ? to_sizes(value->list().shape(index)) : std::nullopt;
}

std::optional<Ints> with_batch(std::optional<Ints> sizes) {
  if (sizes) sizes->insert(sizes->begin(), -1);
  return sizes;
}

Noted parsed_feature(const SourceNode& node, int index) {
  const bool is_batched = node.op != "ParseSingleExample";
  const auto place_in = [&](std::string_view outputs) { return index - output_offset(node, outputs); };
  if (const int split = place_in("ragged_row_splits"); split >= 0)
    return {listed_dtype(node, "ragged_split_types", split), Ints{-1}};
  if (const int ragged = place_in("ragged_values"); ragged >= 0)
    return {listed_dtype(node, "ragged_value_types", ragged), Ints{-1}};
  if (const int dense = place_in("dense_values"); dense >= 0) {
    const std::optional<Ints> sizes = listed_sizes(node, "dense_shapes", dense);
    return {listed_dtype(node, "Tdense", dense), is_batched ? with_batch(sizes) : sizes};
  }
  const int64_t rank = is_batched ? 2 : 1;
  if (place_in("sparse_shapes") >= 0) return {kInt64, Ints{rank}};
  if (const int sparse = place_in("sparse_values"); sparse >= 0)
    return {listed_dtype(node, "sparse_types", sparse), Ints{-1}};
  return {kInt64, Ints{-1, rank}};
}

Noted decoded_image(const SourceNode& node) {
  const int dtype = node.find("dtype") ? node.at("dtype").type() : kUint8;
  const int64_t channels = node.integer("channels", 0);
  if (node.op == "DecodeGif") return {dtype, Ints{-1, -1, -1, 3}};
  // An animation has an axis more.
  if (node.op == "DecodeImage" && node.flag("expand_animations", true)) return {dtype};
  return {dtype, Ints{-1, -1, channels > 0 ? channels : -1}};
}

// The attribute that holds the output's dtype, if the op has one.
int dtype_attribute(const SourceNode& node, int index) {
  for (const char* attr : {"output_types", "component_types", "OUT_TYPE", "Tout", "dtypes"})
    if (const int dtype = listed_dtype(node, attr, index)) return dtype;
  for (const char* attr :
       {"DstT", "out_type", "output_type", "output_dtype", "Tparams", "element_dtype", "dtype", "Tout", "type", "T"})
    if (node.find(attr) && node.at(attr).type() != kUnknown) return node.at(attr).type();
  return kUnknown;
}

std::optional<Ints> stacked_sizes(const SourceNode& node) {
  if (node.op == "TensorArrayGatherV3") return with_batch(node.sizes("element_shape"));
  const Tensor element = node.input(1) ? node.input(1).constant() : Tensor();
  return element && element.rank() == 1 ? with_batch(element.ints()) : std::nullopt;
}

Noted noted_by_op(const SourceNode& node, int index) {
  if (node.is_any({"ParseExample", "ParseExampleV2", "ParseSingleExample"})) return parsed_feature(node, index);
  if (node.is_any(
          {"DecodeJpeg", "DecodeAndCropJpeg", "DecodePng", "DecodeBmp", "DecodeGif", "DecodeWebP", "DecodeImage"}))
    return decoded_image(node);
  if (node.op == "DecodeWav") {
    const auto desired = [&](std::string_view attr) { return std::max<int64_t>(node.integer(attr, -1), -1); };
    return index == 0 ? Noted{kFloat32, Ints{desired("desired_samples"), desired("desired_channels")}}
                      : Noted{kInt32, Ints{}};
  }
  if (node.op.starts_with("IteratorGetNext"))
    return {dtype_attribute(node, index), listed_sizes(node, "output_shapes", index)};
  if (node.is_any({"TensorListStack", "TensorArrayGatherV3"}))
    return {dtype_attribute(node, index), stacked_sizes(node)};
  if (node.is_any({"Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual", "LogicalAnd", "LogicalOr",
                   "LogicalNot", "IsNan", "IsInf", "IsFinite", "All", "Any", "RegexFullMatch", "StaticRegexFullMatch"}))
    return {kBool};
  if (node.op.starts_with("StringToHashBucket") || node.op == "Where") return {kInt64};
  // Files may leave out an attribute that has its default value.
  if (node.is_any({"Shape", "ShapeN", "Size", "Rank", "StringLength", "Bucketize"}) && !node.find("out_type"))
    return {kInt32};
  if (node.is_any({"ArgMax", "ArgMin"}) && !node.find("output_type")) return {kInt64};
  if (node.op == "StringToNumber" && !node.find("out_type")) return {kFloat32};
  if (node.is_any({"TopK", "TopKV2"}) && index == 1) return {kInt32};
  if (node.is_any({"ResizeBilinear", "ResizeBicubic", "ResizeArea", "ScaleAndTranslate", "CropAndResize"}))
    return {kFloat32, Ints(4, -1)};
  return {dtype_attribute(node, index)};
}

Noted noted(Edge edge) {
  Noted result = noted_by_op(*edge.node, edge.index);
  if (const auto sizes = listed_sizes(*edge.node, "_output_shapes", edge.index)) result.sizes = sizes;
  return result;
}

bool can_be_input(Edge edge) {
  const SourceNode& node = *edge.node;
  if (node.context->depth > 0 || node.op.starts_with('(')) return false;
  const bool is_list_op = node.op.starts_with("TensorList") || node.op.starts_with("TensorArray");
  if (is_list_op && !node.is_any({"TensorListStack", "TensorArrayGatherV3"})) return false;
  const int dtype = noted(edge).dtype;
  return dtype != kUnknown && dtype != kStringDType && dtype != kResource && dtype != kVariant;
}

}  // namespace

Type type_of(DType dtype, const std::optional<Ints>& sizes) {
  if (!sizes) return Type(dtype);
  Dims dims;
  for (const int64_t size : *sizes) dims.push_back(size < 0 ? Dim::symbol() : Dim(size));
  return {dtype, dims};
}

Type noted_type(Edge edge) {
  const auto [dtype, sizes] = noted(edge);
  return type_of(dtype == kUnknown ? DType::f32 : to_dtype(dtype), sizes);
}

std::string_view unconverted_outputs(std::string_view op) {
  if (op == "DecodeWav") return "audio sample_rate";
  if (op.starts_with("StringSplit")) return "indices values shape";
  if (op == "ParseExample" || op == "ParseSingleExample")
    return "sparse_indices*sparse_types sparse_values*sparse_types sparse_shapes*sparse_types dense_values*Tdense";
  if (op == "ParseExampleV2")
    return "sparse_indices*sparse_types sparse_values*sparse_types sparse_shapes*sparse_types dense_values*Tdense "
           "ragged_values*ragged_value_types ragged_row_splits*ragged_value_types";
  return "";
}

std::string flags_to_cut_after(const SourceNodes& text_inputs, const Edges& outputs) {
  const SourceNodes cut_off = reachable(text_inputs, [](SourceNode& node) {
    SourceNodes readers;
    for (const Use& use : node.uses)
      if (use.user && !can_be_input(node.output(use.output))) readers.push_back(use.user);
    return readers;
  });
  const std::set<const SourceNode*> is_cut_off(cut_off.begin(), cut_off.end());
  std::set<std::string> flags;
  bool is_possible = true;
  const auto kept_nodes = [&](const Edges& edges) {
    SourceNodes kept;
    for (const Edge& edge : edges) {
      if (!is_cut_off.contains(edge.node)) {
        kept.push_back(edge.node);
        continue;
      }
      is_possible &= can_be_input(edge);
      flags.insert(fmt::format("--input {}:{}", edge.node->name, edge.index));
    }
    return kept;
  };
  reachable(kept_nodes(outputs), [&](SourceNode& node) { return kept_nodes(node.inputs); });
  return is_possible ? joined(flags, " ") : "";
}

}  // namespace treadle::core::tensorflow
