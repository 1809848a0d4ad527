#pragma once

#include <string_view>

namespace treadle::core {

// Names an op in a way that the compiler checks, so that a misspelt pattern fails to build.
struct OpHandle {
  constexpr explicit OpHandle(std::string_view op_name) : name(op_name) {}
  constexpr operator std::string_view() const { return name; }  // NOLINT(google-explicit-constructor): for Builder
  constexpr bool operator==(const OpHandle&) const = default;

  std::string_view name;
};

}  // namespace treadle::core

// The primitive ops that passes match. A family with a header of its own declares its handles there.
namespace treadle::core::op {

inline constexpr OpHandle Abs{"Abs"};
inline constexpr OpHandle Ceil{"Ceil"};
inline constexpr OpHandle Clip{"Clip"};
inline constexpr OpHandle Cos{"Cos"};
inline constexpr OpHandle Erf{"Erf"};
inline constexpr OpHandle Exp{"Exp"};
inline constexpr OpHandle Expm1{"Expm1"};
inline constexpr OpHandle Floor{"Floor"};
inline constexpr OpHandle Gelu{"Gelu"};
inline constexpr OpHandle GeluTanh{"GeluTanh"};
inline constexpr OpHandle HardSigmoid{"HardSigmoid"};
inline constexpr OpHandle Identity{"Identity"};
inline constexpr OpHandle IsInf{"IsInf"};
inline constexpr OpHandle IsNaN{"IsNaN"};
inline constexpr OpHandle Linear{"Linear"};
inline constexpr OpHandle Log{"Log"};
inline constexpr OpHandle Log1p{"Log1p"};
inline constexpr OpHandle Neg{"Neg"};
inline constexpr OpHandle Not{"Not"};
inline constexpr OpHandle Reciprocal{"Reciprocal"};
inline constexpr OpHandle Relu{"Relu"};
inline constexpr OpHandle Round{"Round"};
inline constexpr OpHandle Rsqrt{"Rsqrt"};
inline constexpr OpHandle Sigmoid{"Sigmoid"};
inline constexpr OpHandle Sign{"Sign"};
inline constexpr OpHandle Sin{"Sin"};
inline constexpr OpHandle Softplus{"Softplus"};
inline constexpr OpHandle Sqrt{"Sqrt"};
inline constexpr OpHandle Swish{"Swish"};
inline constexpr OpHandle Tanh{"Tanh"};

inline constexpr OpHandle Add{"Add"};
inline constexpr OpHandle And{"And"};
inline constexpr OpHandle BitCast{"BitCast"};
inline constexpr OpHandle Cast{"Cast"};
inline constexpr OpHandle Div{"Div"};
inline constexpr OpHandle Equal{"Equal"};
inline constexpr OpHandle FloorDiv{"FloorDiv"};
inline constexpr OpHandle Less{"Less"};
inline constexpr OpHandle LessOrEqual{"LessOrEqual"};
inline constexpr OpHandle Max{"Max"};
inline constexpr OpHandle Min{"Min"};
inline constexpr OpHandle Mod{"Mod"};
inline constexpr OpHandle Mul{"Mul"};
inline constexpr OpHandle Or{"Or"};
inline constexpr OpHandle PRelu{"PRelu"};
inline constexpr OpHandle Pow{"Pow"};
inline constexpr OpHandle Sub{"Sub"};
inline constexpr OpHandle Where{"Where"};

inline constexpr OpHandle AveragePool{"AveragePool"};
inline constexpr OpHandle Conv{"Conv"};
inline constexpr OpHandle ConvTranspose{"ConvTranspose"};
inline constexpr OpHandle GRU{"GRU"};
inline constexpr OpHandle LRN{"LRN"};
inline constexpr OpHandle LSTM{"LSTM"};
inline constexpr OpHandle LayerNorm{"LayerNorm"};
inline constexpr OpHandle LogSoftmax{"LogSoftmax"};
inline constexpr OpHandle MatMul{"MatMul"};
inline constexpr OpHandle MaxPool{"MaxPool"};
inline constexpr OpHandle MaxPoolIndices{"MaxPoolIndices"};
inline constexpr OpHandle RNN{"RNN"};
inline constexpr OpHandle Softmax{"Softmax"};

inline constexpr OpHandle ArgMax{"ArgMax"};
inline constexpr OpHandle ArgMin{"ArgMin"};
inline constexpr OpHandle CumProd{"CumProd"};
inline constexpr OpHandle CumSum{"CumSum"};
inline constexpr OpHandle Fourier{"Fourier"};
inline constexpr OpHandle NonMaxSuppression{"NonMaxSuppression"};
inline constexpr OpHandle ReduceMax{"ReduceMax"};
inline constexpr OpHandle ReduceMean{"ReduceMean"};
inline constexpr OpHandle ReduceMin{"ReduceMin"};
inline constexpr OpHandle ReduceProd{"ReduceProd"};
inline constexpr OpHandle ReduceSum{"ReduceSum"};
inline constexpr OpHandle Resize{"Resize"};
inline constexpr OpHandle TopK{"TopK"};

inline constexpr OpHandle Concat{"Concat"};
inline constexpr OpHandle Const{"Const"};
inline constexpr OpHandle Expand{"Expand"};
inline constexpr OpHandle Gather{"Gather"};
inline constexpr OpHandle GatherElements{"GatherElements"};
inline constexpr OpHandle GatherND{"GatherND"};
inline constexpr OpHandle Pad{"Pad"};
inline constexpr OpHandle Range{"Range"};
inline constexpr OpHandle Reshape{"Reshape"};
inline constexpr OpHandle ReverseSequence{"ReverseSequence"};
inline constexpr OpHandle ScatterElements{"ScatterElements"};
inline constexpr OpHandle ScatterND{"ScatterND"};
inline constexpr OpHandle Shape{"Shape"};
inline constexpr OpHandle Sizes{"Sizes"};
inline constexpr OpHandle Slice{"Slice"};
inline constexpr OpHandle Squeeze{"Squeeze"};
inline constexpr OpHandle Tile{"Tile"};
inline constexpr OpHandle Transpose{"Transpose"};
inline constexpr OpHandle Unsqueeze{"Unsqueeze"};

inline constexpr OpHandle If{"If"};
inline constexpr OpHandle ListConcat{"ListConcat"};
inline constexpr OpHandle ListErase{"ListErase"};
inline constexpr OpHandle ListFromTensor{"ListFromTensor"};
inline constexpr OpHandle ListGet{"ListGet"};
inline constexpr OpHandle ListInsert{"ListInsert"};
inline constexpr OpHandle ListLength{"ListLength"};
inline constexpr OpHandle ListNew{"ListNew"};
inline constexpr OpHandle ListSet{"ListSet"};
inline constexpr OpHandle ListSplit{"ListSplit"};
inline constexpr OpHandle ListStack{"ListStack"};
inline constexpr OpHandle Loop{"Loop"};

}  // namespace treadle::core::op
