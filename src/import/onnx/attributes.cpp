#include "import/onnx/attributes.h"

#include <algorithm>

#include "import/words.h"

namespace treadle::core::onnx {
namespace {

struct Unread {
  std::string_view ops, attributes;
};

// Each repeats what the inputs' shapes say, is a hint about speed or internal precision, or applies only beside an
// input, an output or another attribute with which the converter does read it.
constexpr Unread kUnread[] = {
    {"Add Sub Mul Div Pow And Or Xor Equal Less Greater Gemm", "broadcast"},
    {"Attention", "softmax_precision q_num_heads kv_num_heads qk_matmul_output_mode"},
    {"Attention MultiHeadAttention QAttention", "mask_filter_value num_heads rotary_embedding_dim"},
    {"AveragePool LpPool MaxPool QLinearAveragePool", "pads storage_order"},
    {"BatchNormalization", "is_test momentum spatial"},
    {"Cast CastLike", "saturate round_mode"},
    {"ConstantFill", "shape input_as_shape"},
    {"Conv ConvInteger ConvTranspose DeformConv FusedConv QLinearConv", "kernel_shape pads"},
    {"Dropout", "is_test ratio seed"},
    {"EmbedLayerNormalization", "mask_index_type"},
    {"FusedGemm", "activation_gamma"},
    {"GroupNormalization LayerNormalization RMSNormalization SimplifiedLayerNormalization Range", "stash_type"},
    {"Imputer", "imputed_value_floats imputed_value_int64s"},
    {"LabelEncoder", "default_float default_int64 default_string"},
    {"LinearClassifier ZipMap", "multi_class classlabels_int64s classlabels_strings"},
    {"LSTM GRU RNN DynamicQuantizeLSTM", "hidden_size output_sequence activation_alpha activation_beta"},
    {"LinearAttention", "chunk_size"},
    {"MatMulNBits", "accuracy_level"},
    {"Optional", "type"},
    {"QuantizeLinear DequantizeLinear", "axis block_size saturate"},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
     "ReduceSumSquare",
     "noop_with_empty_axes"},
    {"Resize", "keep_aspect_ratio_policy"},
    {"RotaryEmbedding", "num_heads"},
    {"Scan", "scan_output_axes scan_output_directions"},
    {"Split", "num_outputs"},
    {"TopK", "sorted"},
};

}  // namespace

bool may_go_unread(std::string_view op, std::string_view attribute) {
  // The standard leaves names that start with two underscores to tools.
  if (attribute.starts_with("__") || attribute == "consumed_inputs") return true;
  // TensorRT itself hands a plugin only the fields that it asks for.
  if (op.ends_with("_TRT")) return true;
  return std::ranges::any_of(
      kUnread, [&](const Unread& row) { return has_word(row.attributes, attribute) && has_word(row.ops, op); });
}

}  // namespace treadle::core::onnx
