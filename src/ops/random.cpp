// Numbers are made from Philox 4x32-10 in the way that TensorFlow makes them, so its stateless ops keep their answers.

#include "ops/random.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>
#include <numbers>

#include "ir/operands.h"
#include "ops/choice.h"
#include "ops/compose.h"
#include "ops/contents.h"
#include "treadle/random.h"

namespace treadle::core {
namespace {

enum class Distribution : uint8_t { uniform, normal, truncated_normal };
constexpr std::string_view kDistributions[] = {"uniform", "normal", "truncated_normal"};

// The key, then the low and the high half of the counter.
using GeneratorState = std::array<uint64_t, 3>;

class Philox {
 public:
  // Starts `skipped` blocks of four words past the state's counter.
  Philox(const GeneratorState& state, uint64_t skipped) : key_(state[0]), low_(state[1] + skipped), high_(state[2]) {
    if (low_ < skipped) ++high_;
  }

  uint32_t word() {
    if (used_ == block_.size()) refill();
    return block_[used_++];
  }

 private:
  static uint32_t low_half(uint64_t x) { return static_cast<uint32_t>(x); }
  static uint32_t high_half(uint64_t x) { return static_cast<uint32_t>(x >> 32); }

  void refill() {
    constexpr int kRounds = 10;
    uint32_t key0 = low_half(key_), key1 = high_half(key_);
    block_ = {low_half(low_), high_half(low_), low_half(high_), high_half(high_)};
    for (int round = 0; round < kRounds; ++round) {
      const uint64_t first = uint64_t{0xD2511F53} * block_[0], second = uint64_t{0xCD9E8D57} * block_[2];
      block_ = {high_half(second) ^ block_[1] ^ key0, low_half(second), high_half(first) ^ block_[3] ^ key1,
                low_half(first)};
      key0 += 0x9E3779B9;
      key1 += 0xBB67AE85;
    }
    if (++low_ == 0) ++high_;
    used_ = 0;
  }

  uint64_t key_, low_, high_;
  std::array<uint32_t, 4> block_{};
  size_t used_ = block_.size();
};

// In [0, 1), with as many bits as the dtype's mantissa, so that storing it cannot round it up to 1.
double fraction(Philox& words, DType dtype) {
  const int bits = dtype == DType::f64 ? 52 : dtype == DType::f32 ? 23 : dtype == DType::f16 ? 10 : 7;
  uint64_t drawn = words.word();
  if (dtype == DType::f64) drawn = drawn << 32 | words.word();
  const uint64_t steps = uint64_t{1} << bits;
  return static_cast<double>(drawn % steps) / static_cast<double>(steps);
}

// Box and Muller's transform.
std::array<double, 2> normal_pair(Philox& words, DType dtype) {
  constexpr double kLeast = 1e-7;
  const DType precision = dtype == DType::f64 ? dtype : DType::f32;
  const double radius = std::sqrt(-2 * std::log(std::max(fraction(words, precision), kLeast)));
  const double angle = 2 * std::numbers::pi * fraction(words, precision);
  return {radius * std::sin(angle), radius * std::cos(angle)};
}

void fill_uniform(Philox words, const View& y) {
  for (int64_t i = 0, count = y.count(); i < count; ++i) {
    if (is_float(y.dtype)) {
      store(y, i, fraction(words, y.dtype));
      continue;
    }
    uint64_t bits = words.word();
    if (y.dtype == DType::u64) bits |= uint64_t{words.word()} << 32;
    y.set_int(i, static_cast<int64_t>(bits));
  }
}

// Elements [first, last), leaving out numbers whose magnitude reaches `limit`.
void fill_normal(Philox words, const View& y, int64_t first, int64_t last, double limit) {
  while (first < last)
    for (const double number : normal_pair(words, y.dtype))
      if (first < last && std::abs(number) < limit) store(y, first++, number);
}

void run_random(Operands& op) {
  GeneratorState state;
  for (size_t i = 0; i < state.size(); ++i) state[i] = op.in(1).as<uint64_t>()[i];
  const View& y = op.out();
  const auto distribution = choice_of<Distribution>(op.attrs(), "distribution", kDistributions);
  if (distribution == Distribution::uniform) return fill_uniform({state, 0}, y);
  if (distribution == Distribution::normal) return fill_normal({state, 0}, y, 0, y.count(), HUGE_VAL);
  // Each group of elements has a run of the counter to itself, however many numbers it rejects.
  constexpr int64_t kBlocksPerElement = 64;
  const int64_t group = y.dtype == DType::f64 ? 2 : 4;
  for (int64_t first = 0; first < y.count(); first += group)
    fill_normal({state, static_cast<uint64_t>(first * kBlocksPerElement)}, y, first, std::min(first + group, y.count()),
                2);
}

void infer_random(Inference& in) {
  const DType dtype = in.attrs().dtype("dtype");
  const bool is_uniform = choice_of<Distribution>(in.attrs(), "distribution", kDistributions) == Distribution::uniform;
  require(is_float(dtype) || (is_uniform && (dtype == DType::u32 || dtype == DType::u64)),
          "the distribution cannot give {}", dtype);
  require(in.dtype(1) == DType::u64, "the generator's state must be uint64");
  in.require_equal(in.dims(1, 1)[0], 3, "the generator's state must have 3 elements");
  vector_length(in, 0);
  const std::optional<Dims> sizes = in.sizes(0);
  if (!sizes) return in.set(Type(dtype));
  for (const Dim& size : *sizes) in.require_at_least(size, 0, "the shape {} has a negative size", *sizes);
  in.set({dtype, *sizes});
}

// One for the process, so that contexts and engines never repeat each other's numbers.
struct Generator {
  std::mutex mutex;
  uint64_t seed = 0, draws = 0;
};
constinit Generator generator;

// The seeds make the key, and each draw has a run of 2^64 blocks of the counter to itself.
void draw_state(Operands& op) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;  // keeps small seeds of the two kinds from cancelling
  const std::lock_guard lock(generator.mutex);
  const GeneratorState state{generator.seed ^ static_cast<uint64_t>(op.attrs().integer("seed")) * kGoldenRatio, 0,
                             generator.draws++};
  std::ranges::copy(state, op.out().as<uint64_t>());
}

const OpRegistration kOps{
    // Random(shape, state uint64 [3]){distribution, dtype}: see random.h.
    {.name = op::Random,
     .min_inputs = 2,
     .max_inputs = 2,
     .attrs = {{"distribution", kDistributions[0]}, {"dtype", DType::f32}},
     .size_inputs = input_mask(0),
     .infer = infer_random,
     .reference = run_random},
    // RandomState(){seed}: a state for Random that has not been used since the last set_seed().
    {.name = op::RandomState,
     .min_inputs = 0,
     .max_inputs = 0,
     .attrs = {{"seed", 0}},
     .infer = [](Inference& in) { in.set({DType::u64, {3}}); },
     .reference = draw_state},
};

}  // namespace

bool draws_random_state(const Node& node) {
  bool draws = node.is(op::RandomState);
  for (int i = 0; i < node.region_count(); ++i)
    for_each_node(node.region(i), [&](const Node& inner) { draws |= inner.is(op::RandomState); });
  return draws;
}

Value* fresh_random_state(Builder& b, int64_t seed) { return b.op(op::RandomState, {}, {{"seed", seed}}); }

Value* random_uniform(Builder& b, Value* shape, Value* state, DType dtype) {
  return b.op(op::Random, {int_vector(b, {shape}), state}, {{"dtype", dtype}});
}

Value* random_normal(Builder& b, Value* shape, Value* state, DType dtype, bool is_truncated) {
  return b.op(op::Random, {int_vector(b, {shape}), state},
              {{"distribution", kDistributions[is_truncated ? 2 : 1]}, {"dtype", dtype}});
}

// A draw picks the first class at which the running total of the weights passes it.
Value* random_classes(Builder& b, Value* logits, Value* count, Value* state) {
  logits = cast(b, logits, DType::f64);
  Value* weights = b.op(op::Exp, {sub(b, logits, reduce(b, op::ReduceMax, logits, {1}, true))});
  Value* totals = b.op(op::CumSum, {weights, b.integer(1)});
  Value* draws = random_uniform(b, int_vector(b, {axis_size(b, logits, 0), count}), state, DType::f64);
  draws = mul(b, draws, slice(b, totals, 1, -1, kOpenEnd));
  Value* passed = b.op(op::LessOrEqual, {unsqueeze(b, totals, {1}), unsqueeze(b, draws, {2})});
  return reduce(b, op::ReduceSum, cast(b, passed, DType::i64), {2}, false);
}

}  // namespace treadle::core

void treadle::set_seed(uint64_t seed) {
  const std::lock_guard lock(core::generator.mutex);
  core::generator.seed = seed;
  core::generator.draws = 0;
}
