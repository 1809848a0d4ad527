// Random graphs, cut into random chunks, against the whole run.
#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "ops/attention.h"
#include "passes/optimize.h"
#include "streaming/streamed.h"

namespace treadle::core::test {
namespace {

class RandomLayers {
 public:
  explicit RandomLayers(uint64_t seed) : random_(seed) {}

  int64_t upto(int64_t most) { return static_cast<int64_t>(random_() % (most + 1)); }

  Value* streamable(Builder& b, Value* x) {
    switch (upto(9)) {
      case 0: return conv(b, x, 1 + upto(2), window(), random_());
      case 1: return b.op(op::MaxPool, {x}, pool());
      case 2: return b.op(op::AveragePool, {x}, pool().set({"count_pads", upto(1)}));
      case 3: return padded(b, x, upto(3), upto(3), std::array{"constant", "edge", "reflect", "symmetric"}[upto(3)]);
      case 4: return slice(b, x, 2, upto(2), upto(1) == 0 ? kOpenEnd : -1 - upto(1), stride());
      case 5: return sub(b, slice(b, x, 2, 1, kOpenEnd), slice(b, x, 2, 0, -1));
      case 6: return frames(b, x);
      case 7: return concat(b, {fill(b, int_vector(b, {axis_sizes(b, x, 0, 2), b.integer(2)}), DType::f32, 0.5), x}, 2);
      case 8: return add(b, x, same_length(b, same_length(b, x)));
      default: return same_length(b, x);
    }
  }

  Value* unstreamable(Builder& b, Value* x) {
    switch (upto(6)) {
      case 0: return b.op(op::Softmax, {x}, {{"axis", 2}});
      case 1: return reverse(b, x, 2);
      case 2: return sub(b, x, reduce(b, op::ReduceMean, x, {2}, true));
      case 3: return padded(b, x, 2, 0, "wrap");
      case 4: return mul(b, x, cast(b, axis_size(b, x, 2), DType::f32));
      case 5: return mul(b, x, slice(b, x, 2, -1, kOpenEnd));
      default: return attention(b, x, {});
    }
  }

 private:
  int64_t stride() { return strides_left_ > 0 && upto(2) == 0 && strides_left_-- > 0 ? 2 + upto(1) : 1; }
  Attrs window() {
    return {{"strides", Ints{stride()}}, {"dilations", Ints{1 + upto(1)}}, {"pads", Ints{upto(4), upto(1) * upto(3)}}};
  }
  Attrs pool() {
    if (upto(3) == 0) return {{"size", Ints{2}}, {"strides", Ints{stride()}}, {"padding", "same_upper"}};
    return {{"size", Ints{3}}, {"strides", Ints{stride()}}, {"pads", Ints{upto(2), upto(2)}}, {"ceil_mode", upto(1)}};
  }

  static Value* padded(Builder& b, Value* x, int64_t before, int64_t after, const char* mode) {
    return b.op(op::Pad, {x, b.ints({0, 0, before, 0, 0, after}), b.scalar(DType::f32, 0.25)}, {{"mode", mode}});
  }

  static Value* attention(Builder& b, Value* x, const Attention& how) {
    Value* heads = unsqueeze(b, transpose(b, x, {0, 2, 1}), {1});
    return transpose(b, squeeze(b, how.add(b, {heads, b.op(op::Tanh, {heads}), heads}), {1}), {0, 2, 1});
  }

  Value* frames(Builder& b, Value* x) {
    Value* starts = b.op(op::Range, {b.integer(0), sub(b, axis_size(b, x, 2), 3.0), b.integer(stride())});
    Value* all = gather(b, x, add(b, unsqueeze(b, starts, {1}), b.ints({0, 1, 2, 3})), 2);
    return b.op(op::MatMul, {all, b.constant(random_tensor({4}, random_()))});
  }

  Value* same_length(Builder& b, Value* x) {
    const int64_t size = 2 + upto(2), before = upto(size - 1);
    switch (upto(8)) {
      case 0: return conv(b, x, size, {{"pads", Ints{before, size - 1 - before}}}, random_());
      case 1: return conv(b, x, size, {{"padding", "same_lower"}}, random_());
      case 2: return slice(b, conv(b, x, size, {{"pads", Ints{size - 1, size - 1}}}, random_()), 2, 0, 1 - size);
      case 3: return gru(b, x, random_());
      case 4: return mul(b, b.op(op::CumSum, {x, b.integer(-1)}, {{"exclusive", upto(1)}}), 0.1);
      case 5: return add(b, x, b.op(op::Sin, {cast(b, iota(b, axis_size(b, x, 2)), DType::f32)}));
      case 6: return attention(b, x, {.causal = true, .window = upto(4)});
      case 7: return through_a_matrix(b, x);
      default: return b.op(op::Tanh, {x});
    }
  }

  // With time and the batch merged into one axis.
  Value* through_a_matrix(Builder& b, Value* x) {
    Value* steps = transpose(b, x, {0, 2, 1});
    Value* y =
        b.op(op::MatMul, {merge_axes(b, steps, 0), b.constant(random_tensor({kChannels, kChannels}, random_()))});
    return transpose(b, reshape(b, y, shape_of(b, steps)), {0, 2, 1});
  }

  std::mt19937_64 random_;
  int strides_left_ = 2;
};

// Long enough for any of the graphs.
constexpr int64_t kLength = 130;

Model random_model(RandomLayers& layers, bool is_streamable) {
  Model model = series_model([&](Builder& b, Value* x) {
    const int64_t last = layers.upto(4), odd = is_streamable ? -1 : layers.upto(last);
    for (int64_t i = 0; i <= last; ++i) x = i == odd ? layers.unstreamable(b, x) : layers.streamable(b, x);
    return x;
  });
  if (layers.upto(1) == 0) optimize(model);
  return model;
}

int64_t chunk_length(RandomLayers& dice, int64_t left) {
  return std::min(left, dice.upto(3) == 0 ? dice.upto(40) : dice.upto(3));
}

// --gtest_repeat explores further.
void for_next_seeds(uint64_t& next, int count, const std::function<void(RandomLayers&)>& check) {
  for (const uint64_t end = next + count; next < end; ++next) {
    SCOPED_TRACE(next);
    RandomLayers layers(next);
    check(layers);
  }
}

TEST(RandomStreams, ChunksEqualTheWholeRun) {
  static uint64_t seed = 0;
  for_next_seeds(seed, 150, [](RandomLayers& dice) {
    Model model = random_model(dice, true);
    SCOPED_TRACE(to_string(*model.graph));
    const treadle::Engine engine = engine_of(std::move(model), dice.upto(3) == 0 ? Device::reference : Device::cpu);
    const Tensor x = random_tensor({2, kChannels, kLength - dice.upto(8)}, 1);
    EXPECT_EQ(error_of([&] {
                treadle::Stream stream = engine.stream(), heir = engine.stream();
                std::vector<Tensor> parts;
                for (int64_t begin = 0, end = 0; begin < x.shape[2]; begin = end) {
                  end += chunk_length(dice, x.shape[2] - begin);
                  const treadle::Tensor chunk = api::to_public(part_of(x, {0, 1}, begin, end));
                  parts.push_back(copy_of(stream.run({&chunk, 1})[0]));
                  if (dice.upto(9) > 0 || end == x.shape[2]) continue;
                  heir.restore(stream.state());
                  std::swap(stream, heir);
                }
                parts.push_back(copy_of(stream.flush()[0]));
                EXPECT_LE(parts.back().shape[2], stream.delay());
                EXPECT_TRUE(is_close(joined_steps(parts), run_whole(engine, x)));
              }),
              "no error");
  });
}

TEST(RandomStreams, EachIdEqualsItsWholeRun) {
  static uint64_t seed = 1'000'000;
  for_next_seeds(seed, 40, [](RandomLayers& dice) {
    constexpr int64_t kStreams = 4, kLongest = 40;
    Model model = random_model(dice, true);
    SCOPED_TRACE(to_string(*model.graph));
    const treadle::Engine engine = engine_of(std::move(model));
    const Tensor x = random_tensor({kStreams, kChannels, kLength + kLongest}, 1);
    EXPECT_EQ(error_of([&] {
                treadle::Stream stream = engine.stream();
                std::vector<std::vector<Tensor>> parts(kStreams);
                const auto keep = [&](const Ints& ids, const treadle::Tensor& y) {
                  for (int64_t row = 0; row < std::ssize(ids); ++row)
                    parts[ids[row]].push_back(part_of(api::host_view(y), {row}, 0, stream.output_lengths()[row]));
                };
                for (Ints done(kStreams); std::ranges::min(done) < kLength;) {
                  Ints ids, lengths;
                  const int64_t first = dice.upto(kStreams), longest = 1 + dice.upto(1) * dice.upto(kLongest - 1);
                  const bool is_even = dice.upto(1) == 0;
                  Tensor chunk(DType::f32, {kStreams, kChannels, longest});
                  for (int64_t i = 0; i < kStreams; ++i) {
                    const int64_t id = (first + i) % kStreams;
                    if (i > 0 && dice.upto(2) == 0) continue;
                    const Tensor own = part_of(x, {id}, done[id], done[id] + longest);
                    std::copy_n(own.as<float>(), own.count(), chunk.as<float>() + std::ssize(ids) * own.count());
                    ids.push_back(id);
                    done[id] +=
                        lengths.emplace_back(std::min(kLength - done[id], is_even ? longest : dice.upto(longest)));
                  }
                  chunk.shape[0] = std::ssize(ids);
                  const treadle::Tensor input = api::to_public(chunk);
                  keep(ids, stream.run({&input, 1}, ids, lengths)[0]);
                }
                const Ints ids{2, 0, 3, 1};
                keep(ids, stream.flush({}, ids)[0]);
                EXPECT_TRUE(stream.ids().empty());
                for (const int64_t id : ids)
                  EXPECT_TRUE(is_close(joined_steps(parts[id]), run_whole(engine, part_of(x, {id}, 0, kLength))));
              }),
              "no error");
  });
}

TEST(Streams, ADimensionThatMayBeTimeIsNotPassedOver) {
  const Dims dims{Dim::symbol("T"), 1, Dim::symbol("H"), Dim::symbol("W")};
  const auto refusal = [&](const Layer& layer) {
    const auto body = [&](Builder& b, const Values& x) { return Values{layer(b, x[0])}; };
    return error_of([&] { engine_of(make_model({Type(DType::f32, dims)}, body)).stream(); });
  };
  EXPECT_THAT(refusal([](Builder& b, Value* x) { return b.op(op::Softmax, {x}, {{"axis", 0}}); }),
              testing::HasSubstr("across time"));
  EXPECT_THAT(refusal([](Builder& b, Value* x) { return b.op(op::MaxPool, {x}, {{"size", Ints{2, 2}}}); }),
              testing::HasSubstr("either may be time"));
  EXPECT_EQ(refusal([](Builder& b, Value* x) { return b.op(op::Tanh, {x}); }), "no error");
}

TEST(RandomStreams, WhatLooksAtTheWholeIsRefused) {
  static uint64_t seed = 2'000'000;
  for_next_seeds(seed, 60, [](RandomLayers& dice) {
    Model model = random_model(dice, false);
    SCOPED_TRACE(to_string(*model.graph));
    const treadle::Engine engine = engine_of(std::move(model), Device::reference);
    EXPECT_THAT(error_of([&] { engine.stream(); }), testing::StartsWith("the model cannot be streamed"));
  });
}

}  // namespace
}  // namespace treadle::core::test
