#include "import/tensorflow/complex.h"

#include <cmath>
#include <numbers>

#include "import/tensorflow/converter.h"
#include "import/tensorflow/source_graph.h"
#include "import/tensorflow/tensors.h"
#include "tf_graph.pb.h"

namespace treadle::core::tensorflow {
namespace {

constexpr std::string_view kPrefix = "complex:";
constexpr int kComplex64 = 8;
// A transform is a product with a matrix, whose size is the square of this.
constexpr int64_t kMaxTransformLength = 4096;

bool makes_complex(const SourceNode& node) {
  if (node.is_any({"RFFT", "Complex"})) return true;
  const schema::AttrValue* dtype = node.op == "Cast"    ? node.find("DstT")
                                   : node.op == "Const" ? node.find("dtype")
                                                        : nullptr;
  return dtype && dtype->type() == kComplex64;
}

bool gives_real(const SourceNode& node) {
  return node.is_any({"Real", "Imag", "ComplexAbs", "Angle", "IRFFT", "Shape"});
}

Value* imaginary(const Call& c, int input) { return c.value(c.edge(input).node->output(1)); }

Values constant(Call& c) {
  const schema::TensorData& data = c.node.at("value").tensor();
  const auto& listed = data.complex_val();
  const std::string_view bytes =
      listed.empty() ? data.content()
                     : std::string_view(reinterpret_cast<const char*>(listed.data()), listed.size() * sizeof(float));
  schema::TensorShape shape = data.shape();
  shape.add_dim()->set_size(2);
  Value* pairs = c.b.constant(to_tensor(DType::f32, shape, bytes));
  return {element(c.b, pairs, -1, 0), element(c.b, pairs, -1, 1)};
}

Values from_parts(Call& c) {
  return {expand(c.b, c.in(0), shape_of(c.b, c.in(1))), expand(c.b, c.in(1), shape_of(c.b, c.in(0)))};
}

Values from_real(Call& c) {
  require(c.node.at("DstT").type() == kComplex64 && c.node.at("SrcT").type() != kComplex64,
          "only a cast from real numbers to complex64 is supported");
  Value* real = cast(c.b, c.in(0), DType::f32);
  return {real, fill_like(c.b, real, 0)};
}

// Applies the real op to each part of its first `count` inputs.
Values part_by_part(Call& c, int count) {
  SourceNode real = c.node;
  real.op.erase(0, kPrefix.size());
  Values parts;
  for (const int part : {0, 1}) {
    for (int i = 0; i < std::min(count, c.count()); ++i) real.inputs[i].index = part;
    Call call = c.with(real);
    parts.push_back(find_converter(real.op)->one(call));
  }
  return parts;
}

Values multiply(Call& c) {
  Builder& b = c.b;
  Value *x = c.in(0), *xi = imaginary(c, 0), *y = c.in(1), *yi = imaginary(c, 1);
  return {sub(b, mul(b, x, y), mul(b, xi, yi)), add(b, mul(b, x, yi), mul(b, xi, y))};
}

Values exponential(Call& c) {
  Value *radius = c.b.op("Exp", {c.in(0)}), *angle = imaginary(c, 0);
  return {mul(c.b, radius, c.b.op("Cos", {angle})), mul(c.b, radius, c.b.op("Sin", {angle}))};
}

Value* magnitude(Call& c) {
  Value *x = c.in(0), *y = imaginary(c, 0);
  return c.b.op("Sqrt", {add(c.b, mul(c.b, x, x), mul(c.b, y, y))});
}

// The real or imaginary part of the matrix [samples, frequencies] of a real transform. The inverse transform
// multiplies by its transpose, with the frequencies that stand for two counted twice.
Value* fourier_matrix(Call& c, int part, bool is_inverse) {
  const int64_t length = c.integer(1), frequencies = length / 2 + 1;
  require(length >= 1 && length <= kMaxTransformLength, "the length is {}; the limit is {}", length,
          kMaxTransformLength);
  Floats wave(length);
  for (int64_t i = 0; i < length; ++i) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(length);
    wave[i] = (part == 0 ? std::cos(angle) : std::sin(angle)) / static_cast<double>(is_inverse ? length : 1);
  }
  const Tensor matrix(c.in(0)->dtype(), {length, frequencies});
  for (int64_t t = 0; t < length; ++t)
    for (int64_t f = 0; f < frequencies; ++f)
      matrix.set(t * frequencies + f, wave[t * f % length] * (is_inverse && 2 * f % length != 0 ? 2 : 1));
  return is_inverse ? transpose(c.b, c.b.constant(matrix), {1, 0}) : c.b.constant(matrix);
}

// The operand is cropped, or padded with zeros, to the matrix's rows.
Value* transform(Builder& b, Value* x, Value* matrix) {
  Value* length = b.op("Min", {axis_size(b, x, -1), axis_size(b, matrix, 0)});
  return b.op("MatMul",
              {slice_between(b, x, -1, b.integer(0), length), slice_between(b, matrix, 0, b.integer(0), length)});
}

Values forward_transform(Call& c) {
  return {transform(c.b, c.in(0), fourier_matrix(c, 0, false)), transform(c.b, c.in(0), fourier_matrix(c, 1, false))};
}

Value* inverse_transform(Call& c) {
  return add(c.b, transform(c.b, c.in(0), fourier_matrix(c, 0, true)),
             transform(c.b, imaginary(c, 0), fourier_matrix(c, 1, true)));
}

constexpr std::string_view kParts = "real imaginary";

const ConverterRegistration kConverters{
    {"complex:Const", constant, kParts},
    {"complex:Complex", from_parts, kParts},
    {"complex:Cast", from_real, kParts},
    {"complex:RFFT", forward_transform, kParts},
    {"complex:Mul", multiply, kParts},
    {"complex:Exp", exponential, kParts},
    {"complex:Conj", [](Call& c) { return Values{c.in(0), c.b.op("Neg", {imaginary(c, 0)})}; }, kParts},
    {"complex:Add complex:AddV2 complex:Sub", [](Call& c) { return part_by_part(c, 2); }, kParts},
    {"complex:StridedSlice complex:Slice complex:Reshape complex:Transpose complex:Squeeze complex:ExpandDims "
     "complex:Pad complex:Neg",
     [](Call& c) { return part_by_part(c, 1); }, kParts},
    {"complex:Real", [](Call& c) { return c.in(0); }},
    {"complex:Imag", [](Call& c) { return imaginary(c, 0); }},
    {"complex:ComplexAbs", magnitude},
    {"complex:Angle", [](Call& c) { return c.b.op("Atan2", {imaginary(c, 0), c.in(0)}); }},
    {"complex:Shape", [](Call& c) { return cast(c.b, shape_of(c.b, c.in(0)), c.node.dtype("out_type", DType::i32)); }},
    {"complex:IRFFT", inverse_transform},
};

}  // namespace

void mark_complex_nodes(const SourceNodes& needed) {
  SourceNodes sources = needed;
  std::erase_if(sources, [](const SourceNode* node) { return !makes_complex(*node); });
  const SourceNodes nodes = reachable(sources, [](const SourceNode& node) {
    SourceNodes readers;
    if (gives_real(node)) return readers;
    for (const Use& use : node.uses) {
      require(use.user && !use.user->is_any({kLoopVariable, kLoopExit, kChoice}),
              "{}: complex numbers cannot be outputs, or pass through loops and branches", node.name);
      readers.push_back(use.user);
    }
    return readers;
  });
  for (SourceNode* node : nodes) node->op.insert(0, kPrefix);
}

}  // namespace treadle::core::tensorflow
