// Unpack.
#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/compose.h"
#include "ops/quantize.h"

namespace treadle::core {
namespace {

void infer_unpack(Inference& in) {
  const int64_t bits = in.attrs().integer("bits");
  require(bits == 2 || bits == 4, "bits is {}, but must be 2 or 4", bits);
  require(in.dtype(0) == DType::u8, "expected uint8, found {}", in.dtype(0));
  Type result = in.in(0).without_value();
  result.dtype = in.attrs().flag("signed") ? DType::i8 : DType::u8;
  if (result.has_rank()) {
    require(result.rank() > 0, "expected at least one axis, found a scalar");
    result.shape->back() = result.dims().back() * (8 / bits);
  }
  in.set(std::move(result));
}

// Flipping the sign bit and subtracting its weight extends the sign.
int sign_bit(const Attrs& attrs) { return attrs.flag("signed") ? 1 << (attrs.integer("bits") - 1) : 0; }

void run_unpack(Operands& op) {
  const int64_t bits = op.attrs().integer("bits");
  const int sign = sign_bit(op.attrs()), mask = (1 << bits) - 1;
  auto* next = op.out().as<uint8_t>();
  for (const uint8_t byte : std::span(op.in(0).as<const uint8_t>(), op.in(0).count())) {
    for (int64_t shift = 0; shift < 8; shift += bits)
      *next++ = static_cast<uint8_t>(((byte >> shift & mask) ^ sign) - sign);
  }
}

Values decompose_unpack(Builder& b, const Node& node) {
  const int64_t bits = node.attrs.integer("bits");
  Ints shifts;
  for (int64_t shift = 0; shift < 8; shift += bits) shifts.push_back(shift);
  Value* y = b.op("ShiftRight", {unsqueeze(b, node.input(0), {-1}), cast(b, b.ints(shifts), DType::u8)});
  y = cast(b, b.op(op::And, {y, scalar_like(b, y, (1 << bits) - 1)}), node.output()->dtype());
  if (const int sign = sign_bit(node.attrs)) y = sub(b, b.op("Xor", {y, scalar_like(b, y, sign)}), sign);
  return {merge_axes(b, y, -2)};
}

const OpRegistration kRegistration{{.name = op::Unpack,
                                    .attrs = {{"bits", 4}, {"signed", false}},
                                    .infer = infer_unpack,
                                    .reference = run_unpack,
                                    .map_axes = [](AxisMapping& mapping) { mapping.broadcast(0, 1); },
                                    .decompose = decompose_unpack}};

}  // namespace

Value* unpack(Builder& b, Value* bytes, int64_t bits, bool is_signed) {
  return b.op(op::Unpack, {bytes}, {{"bits", bits}, {"signed", is_signed}});
}

Value* packed_constant(Builder& b, const Tensor& values, int64_t bits) {
  const int64_t count = values.count();
  const Tensor bytes(DType::u8, {(count * bits + 7) / 8});
  for (int64_t i = 0; i < count; ++i)
    bytes.as<uint8_t>()[i * bits / 8] |= (values.as<uint8_t>()[i] & ((1 << bits) - 1)) << (i * bits % 8);
  Value* flat = unpack(b, b.constant(bytes), bits, values.dtype == DType::i8);
  if (count * bits % 8 != 0) flat = slice(b, flat, 0, 0, count);
  return reshape(b, flat, Ints(values.shape.begin(), values.shape.end()));
}

}  // namespace treadle::core
