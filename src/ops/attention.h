#pragma once

#include "ir/builder.h"

namespace treadle::core {

namespace op {
inline constexpr OpHandle Attention{"Attention"};
// Rotary(x [..., D], cos, sin){interleaved}: x * cos + turned(x) * sin, where each pair (a, b) turns into (-b, a). A
// pair lies D / 2 apart, or side by side if interleaved. The tables broadcast to x.
inline constexpr OpHandle Rotary{"Rotary"};
}  // namespace op

// softmax(scale * query x key^T + bias) x value, over the keys that each query sees.
//   query [B, H, Q, D], key [B, G, K, D], value [B, G, K, E]  ->  [B, H, Q, E]
// Each run of H / G query heads shares one head of the keys and values. With no keys at all, the output is zeros.
struct Attention {
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kBias,     // optional; floats of rank 4 that broadcast to [B, H, Q, K]
    kMask,     // optional; bools of that shape, false where a key is hidden
    kLengths,  // optional; int64 [B]: a row's keys from there on are hidden, and may be anything
  };
  // What a query gives if all its scores are hidden or minus infinity. Engine files store the numbers.
  enum class Empty : uint8_t {
    nan,
    zeros,
    mean,  // of the values, as when hidden scores are set to one very low number; a length above 0 limits them
  };

  double scale = 1;
  double softcap = 0;  // unless 0, a scaled score s becomes softcap * tanh(s / softcap), before the bias
  // The last query stands at the last key, so query i stands at i + K - Q.
  bool causal = false;  // it sees no key after that place
  int64_t window = 0;   // unless 0, it sees no key that lies this many places before it, or more
  Empty empty = Empty::nan;
  bool guard = false;  // a query whose weights are NaN gives zeros

  static Attention of(const Attrs& attrs);
  Attrs attrs() const;
  Value* add(Builder& b, const Values& inputs) const;

  // The steps before the output, from simpler ops. Each is [B, H, Q, K].
  struct Steps {
    Value *scaled, *capped, *masked, *weights;
  };
  Steps spell_out(Builder& b, const Values& inputs) const;
};

// The keys [first, last) that `causal` and `window` leave to a query.
struct KeyRange {
  int64_t first, last;
};
KeyRange keys_in_reach(const Attention& attention, int64_t query, int64_t queries, int64_t keys);

// The output's sizes, from those of the inputs in order. Absent inputs have none.
Dims attention_dims(Inference& in, std::span<const Dims> inputs);

}  // namespace treadle::core
