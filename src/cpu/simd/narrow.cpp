#include "cpu/simd/bytes.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {
namespace {

enum class Held : uint8_t { absent, floats, bytes };

// Divides, as the op does; an epilogue's accumulators have been rounded already, so there it multiplies.
template <bool kDivides>
void quantize(const float* x, uint8_t* y, int64_t count, const Levels& levels) {
  const Encoder encode(levels);
  const Vec factor = splat(kDivides ? levels.scale : 1 / levels.scale);
  for_vectors(count, [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA {
    const Vec value = access.load(x + i);
    store_bytes(encode(kDivides ? value / factor : value * factor), y + i, lanes_of(access, count - i));
  });
}

void dequantize(const uint8_t* x, float* y, int64_t count, const Levels& levels) {
  const Decoder decode(levels);
  const Vec scale = splat(levels.scale);
  for_vectors(count, [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA {
    access.store(decode(load_bytes(x + i, lanes_of(access, count - i))) * scale, y + i);
  });
}

// Goes down the rows a vector of columns at a time, with that vector's constants in registers. For an output of bytes,
// the last scale and bias also divide by its step.
template <Held kResidual, Held kOutput>
void finish_tile(const NarrowEpilogue& e, const OutputTile& given) {
  const OutputTile tile = given;
  const bool is_integer = e.offsets != nullptr, rounds = e.post_scale != nullptr, clamps = e.activation.clamps;
  const Vec per_step = splat(kOutput == Held::bytes ? 1 / e.output.scale : 1);
  const Vec residual_scale = splat(e.residual.scale) * per_step, low = splat(e.low), high = splat(e.high);
  const float least = e.activation.low, most = e.activation.high;
  const Decoder decode(e.residual);
  const Encoder encode(e.output, least, most);
  for_vectors(tile.columns, [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA {
    const int64_t column = tile.column + i, lanes = lanes_of(access, tile.columns - i);
    const IntVec offset = is_integer ? load_ints(e.offsets + column) : splat_int(0);
    const Vec first_scale = load(e.scale + column), first_bias = load(e.bias + column);
    const Vec scale = (rounds ? load(e.post_scale + column) : first_scale) * per_step;
    const Vec bias = (rounds ? load(e.post_bias + column) : first_bias) * per_step;
    for (int64_t row = 0; row < tile.rows; ++row) {
      Vec value = access.load(tile.accumulators[row] + i);
      if (is_integer) value = to_floats(hn::BitCast(kInts, value) + offset);
      if (rounds)
        value = at_most(at_least(hn::MulAdd(value, first_scale, first_bias), low), high) + splat(kRounder) -
                splat(kRounder);
      value = hn::MulAdd(value, scale, bias);
      const int64_t from = row * tile.residual_stride + i, to = row * tile.y_stride + i;
      if constexpr (kResidual == Held::floats) {
        value = hn::MulAdd(access.load(reinterpret_cast<const float*>(tile.residual) + from), residual_scale, value);
      } else if constexpr (kResidual == Held::bytes) {
        const IntVec bytes = load_bytes(reinterpret_cast<const uint8_t*>(tile.residual) + from, lanes);
        value = hn::MulAdd(decode(bytes), residual_scale, value);
      }
      if constexpr (kOutput == Held::bytes) {
        store_bytes(encode(value), reinterpret_cast<uint8_t*>(tile.y) + to, lanes);
      } else {
        access.store(clamps ? clamp(value, least, most) : value, reinterpret_cast<float*>(tile.y) + to);
      }
    }
  });
}

template <Held kOutput>
void finish_to(const NarrowEpilogue& epilogue, const OutputTile& tile) {
  if (tile.residual == nullptr) return finish_tile<Held::absent, kOutput>(epilogue, tile);
  if (epilogue.residual.is_float()) return finish_tile<Held::floats, kOutput>(epilogue, tile);
  finish_tile<Held::bytes, kOutput>(epilogue, tile);
}

void finish_narrow(const NarrowEpilogue& epilogue, const OutputTile& tile) {
  const bool is_float = epilogue.output.is_float();
  if (!epilogue.activation.follows)
    return is_float ? finish_to<Held::floats>(epilogue, tile) : finish_to<Held::bytes>(epilogue, tile);
  OutputTile in_place = tile;
  in_place.y = reinterpret_cast<char*>(tile.accumulators.data);
  in_place.y_stride = tile.accumulators.stride;
  finish_to<Held::floats>(epilogue, in_place);
  const Out activated = is_float ? Out{reinterpret_cast<float*>(tile.y), tile.y_stride} : tile.accumulators;
  apply_unary(epilogue.activation.rest, tile.accumulators, activated, tile.rows, tile.columns);
  for (int64_t row = 0; !is_float && row < tile.rows; ++row)
    quantize<false>(activated[row], reinterpret_cast<uint8_t*>(tile.y) + row * tile.y_stride, tile.columns,
                    epilogue.output);
}

void center(const Centering& centering) {
  const Centering c = centering;
  for (int64_t i = 0; i < c.columns; i += kLanes) {
    const IntVec offset = load_ints(c.sums + i) * splat_int(c.zero_point);
    for (int64_t row = 0; row < c.rows; ++row) {
      IntVec value = hn::BitCast(kInts, load(c.accumulators[row] + i)) - offset;
      if (c.weight_zero_points) value -= load_ints(c.weight_zero_points + i) * splat_int(*c.row_sums[row]);
      store(to_floats(value) * splat(*c.factors[row]), c.accumulators[row] + i);
    }
  }
}

void cover(const float* x, int64_t count, Extremes& range) {
  Vec least = splat(range.least), most = splat(range.most);
  auto is_nan = hn::IsNaN(least);
  for_vectors(count, [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA {
    const Vec value = access.load(x + i);
    least = hn::Min(least, value);
    most = hn::Max(most, value);
    is_nan = hn::Or(is_nan, hn::IsNaN(value));
  });
  range.least = hn::AllFalse(kFloats, is_nan) ? hn::GetLane(hn::MinOfLanes(kFloats, least)) : NAN;
  range.most = hn::GetLane(hn::MaxOfLanes(kFloats, most));
}

void widen_weights(const WeightRows& weights) {
  const WeightRows w = weights;
  for (int64_t i = 0; i < w.width; i += kLanes) {
    const Vec scale = load(w.scale + i), offset = load(w.offset + i);
    const auto widen = [&](IntVec values, int64_t row) TREADLE_VECTOR_LAMBDA {
      store(hn::MulAdd(to_floats(values), scale, offset), w.to + row * w.width + i);
    };
    for (int64_t row = 0; !w.is_packed && row < w.rows; ++row) widen(load_bytes(w.values + row * w.width + i), row);
    for (int64_t row = 0; w.is_packed && row < w.rows; row += 2) {
      const IntVec pairs = load_bytes(w.values + row / 2 * w.width + i);
      widen(hn::And(pairs, splat_int(0xF)), row);
      widen(hn::ShiftRight<4>(pairs), row + 1);
    }
  }
}

}  // namespace

NarrowRoutines narrow_routines() {
  return {finish_narrow,      center,       quantize<true>, dequantize, cover, widen_weights,
          convolve_depthwise, spread_patch, gather_tile};
}

}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();
