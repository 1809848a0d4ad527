#include <atomic>
#include <cstdlib>
#include <random>
#include <thread>

#include "ops/control_flow.h"
#include "ops/recurrent.h"
#include "runtime/arena.h"
#include "runtime/engine.h"
#include "support/networks.h"

namespace {
std::atomic<int64_t> allocations;
}

void* operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes + 1);
}
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return operator new(bytes); }
void operator delete(void* data) noexcept { std::free(data); }
void operator delete(void* data, size_t) noexcept { std::free(data); }

namespace treadle::core::test {
namespace {

TEST(ArenaLayout, LiveBlocksNeverOverlapAndDeadOnesAreReused) {
  struct Block {
    size_t begin, end;
    int last;
  };
  std::mt19937 random(1);
  ArenaLayout layout(64);
  std::vector<Block> blocks;
  for (int step = 0; step < 500; ++step) {
    const size_t bytes = 1 + random() % 1000;
    const int last = step + static_cast<int>(random() % 5);
    const size_t begin = layout.place(bytes, step, last);
    ASSERT_EQ(begin % 64, 0);
    for (const Block& other : blocks)
      ASSERT_TRUE(other.last < step || other.end <= begin || begin + bytes <= other.begin);
    blocks.push_back({begin, begin + bytes, last});
  }
  EXPECT_LT(layout.size(), 10 * 1024);
}

// Convolution, pooling, a BiLSTM, a loop that is no known cell, and a softmax.
Model small_reader() {
  return make_model({{DType::f32, {1, 1, 2, Dim::symbol("W")}}}, [](Builder& b, const Values& x) {
    const auto weights = [&](const Shape& shape) {
      return b.constant(random_tensor(shape, shape.count(), DType::f32, 0.3));
    };
    Value* y = b.op("Relu", {b.op("Conv", {x[0], weights({16, 1, 3, 3})}, {{"pads", Ints{1, 1, 1, 1}}})});
    y = b.op("MaxPool", {y}, {{"size", Ints{2, 2}}, {"strides", Ints{2, 2}}});
    y = b.op("Transpose", {b.op("Squeeze", {y, b.ints({2})})}, {{"perm", Ints{2, 0, 1}}});
    y = b.op("LSTM", {y, weights({2, 32, 16}), weights({2, 32, 8})}, Cell{.direction = Cell::Direction::both}.attrs());
    y = b.op("Reshape", {y, b.ints({-1, 1, 16})});
    const Node& loop =
        build_loop(b, {.carried = {weights({1, 16})}, .sliced = {{y}}}, [&](Builder& in, const LoopArguments& a) {
          Value* h = in.op("Mul", {in.op("Tanh", {in.op("MatMul", {a.carried[0], weights({16, 16})})}), a.sliced[0]});
          return LoopResults{.carried = {h}, .stacked = {h}};
        });
    return Values{b.op("Softmax", {loop.output(1)}, {{"axis", -1}})};
  });
}

TEST(Context, OnceWarmAllocatesNothingEvenAtANewSize) {
  const Engine engine(small_reader(), make_backend(Device::cpu, {.threads = 2}));
  Context context(engine);
  const Tensor widest = random_tensor({1, 1, 2, 200}, 1);
  View input = widest;
  context.run({&input, 1});
  const int64_t before = allocations;
  for (const int64_t width : {200, 37, 2, 150, 37}) {
    input.shape[3] = width;
    context.run({&input, 1});
  }
  EXPECT_EQ(allocations - before, 0);
}

TEST(Context, ThePublicContextAndStreamAllocateNothingOnceWarm) {
  const treadle::Engine engine = treadle::build(treadle::test::sensor_network(), treadle::test::kCpu);
  treadle::Context context = engine.context();
  treadle::Stream stream = engine.stream();
  const treadle::Tensor x = treadle::test::random({1, 3, 6}, 1);
  int64_t before = 0;
  for (int call = 0; call < 5; ++call) {
    if (call == 2) before = allocations;
    context.run({&x, 1});
    stream.run({&x, 1});
  }
  EXPECT_EQ(allocations - before, 0);
}

TEST(Context, ThreadsShareOneEngineAtChangingSizes) {
  const Model model = small_reader();
  const Engine engine(model.clone(), make_backend(Device::cpu, {.threads = 2}));
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      Context context(engine);
      for (int call = 0; call < 5; ++call) {
        const Tensor input = random_tensor({1, 1, 2, 2 + (7 * thread + 13 * call) % 60}, thread);
        EXPECT_TRUE(is_close(context.run({static_cast<const View*>(&input), 1})[0], run(model, {input})[0]));
      }
    });
  }
}

}  // namespace
}  // namespace treadle::core::test
