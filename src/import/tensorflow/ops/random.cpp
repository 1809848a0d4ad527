// Random numbers. The stateless ops give TensorFlow's own; the others draw from the process's generator.

#include "ops/random.h"

#include <bit>

#include "import/grouping.h"
#include "import/tensorflow/converter.h"

namespace treadle::core::tensorflow {
namespace {

Value* as_words(Builder& b, Value* x) {
  return x->dtype() == DType::u64 ? x : b.op(op::BitCast, {cast(b, x, DType::i64)}, {{"to", DType::u64}});
}

// A pair of seeds, scrambled by one block of the generator itself, gives the key and the counter's high half.
Values key_and_counter(Builder& b, Value* seeds) {
  constexpr int64_t kScramblingKey = 0x02461e293ec8f720;
  Value* state = concat(b, {as_words(b, b.ints({kScramblingKey})), as_words(b, seeds)}, 0);
  Value* mixed = random_uniform(b, b.ints({2}), state, DType::u64);
  return {slice(b, mixed, 0, 0, 1), concat(b, {as_words(b, b.ints({0})), slice(b, mixed, 0, 1, 2)}, 0)};
}

constexpr int64_t kPhilox = 1, kAutomaticAlgorithm = 3;

// What a stateless op draws from starts at input `first`.
Value* state_of(Call& c, int first = 1) {
  if (!c.node.op.starts_with("Stateless"))
    return fresh_random_state(c.b, c.node.integer("seed", 0) ^ std::rotl<uint64_t>(c.node.integer("seed2", 0), 32));
  if (!c.node.op.ends_with("V2")) return concat(c.b, key_and_counter(c.b, c.in(first)), 0);
  const int64_t algorithm = c.integer(first + 2);
  require(algorithm == kPhilox || algorithm == kAutomaticAlgorithm, "only the Philox generator is supported");
  return concat(c.b, {c.in(first), slice(c.b, c.in(first + 1), 0, 0, 2)}, 0);
}

Value* uniform(Call& c) { return random_uniform(c.b, c.in(0), state_of(c), c.node.dtype("dtype", DType::f32)); }

Value* normal(Call& c) {
  const bool is_truncated = c.node.op.find("Truncated") != std::string::npos;
  return random_normal(c.b, c.in(0), state_of(c), c.node.dtype("dtype", DType::f32), is_truncated);
}

Value* bits_for(Call& c, DType dtype) {
  return random_uniform(c.b, c.in(0), state_of(c), size_of(dtype) == 8 ? DType::u64 : DType::u32);
}

Value* any_integers(Call& c) {
  const DType dtype = c.node.dtype("dtype", DType::u64);
  return c.b.op(op::BitCast, {bits_for(c, dtype)}, {{"to", dtype}});
}

// The last two inputs are the bounds. Their difference may need the unsigned type.
Value* bounded_integers(Call& c) {
  Builder& b = c.b;
  const DType dtype = c.in(-1)->dtype();
  Value* bits = bits_for(c, dtype);
  Value* range = b.op(op::BitCast, {sub(b, c.in(-1), c.in(-2))}, {{"to", bits->dtype()}});
  return add(b, c.in(-2), b.op(op::BitCast, {b.op(op::Mod, {bits, range})}, {{"to", dtype}}));
}

Value* multinomial(Call& c) {
  return cast(c.b, random_classes(c.b, c.in(0), c.in(1), state_of(c, 2)), c.node.dtype("output_dtype", DType::i64));
}

Value* shuffle(Call& c) {
  Value* keys = random_uniform(c.b, axis_sizes(c.b, c.in(0), 0, 1), state_of(c), DType::f64);
  return gather(c.b, c.in(0), sorting_order(c.b, keys), 0);
}

Values key_counter_and_algorithm(Call& c) {
  Values outputs = key_and_counter(c.b, c.in(0));
  outputs.push_back(c.b.scalar(DType::i32, kPhilox));
  return outputs;
}

const ConverterRegistration kConverters{
    {"RandomUniform StatelessRandomUniform StatelessRandomUniformV2", uniform},
    {"RandomStandardNormal StatelessRandomNormal StatelessRandomNormalV2 TruncatedNormal StatelessTruncatedNormal "
     "StatelessTruncatedNormalV2",
     normal},
    {"RandomUniformInt StatelessRandomUniformInt StatelessRandomUniformIntV2", bounded_integers},
    {"StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2", any_integers},
    {"Multinomial StatelessMultinomial", multinomial},
    {"RandomShuffle", shuffle},
    {"StatelessRandomGetKeyCounter", [](Call& c) { return key_and_counter(c.b, c.in(0)); }, "key counter"},
    {"StatelessRandomGetKeyCounterAlg", key_counter_and_algorithm, "key counter alg"},
    {"StatelessRandomGetAlg", [](Call& c) { return c.b.scalar(DType::i32, kPhilox); }},
};

}  // namespace
}  // namespace treadle::core::tensorflow
