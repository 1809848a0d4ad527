// The parts of the CUDA back end that all kernels share.

#include "cuda/backend.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

#include "cuda/disk_cache.h"
#include "cuda/gpu_test.h"
#include "cuda/nvrtc.h"
#include "cuda/ops/walk.h"
#include "cuda/target.h"
#include "cuda/task_order.h"
#include "ops/compose.h"
#include "runtime/engine.h"
#include "treadle/engine.h"

namespace treadle::core::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(CudaDivisor, AgreesWithDivision) {
  std::mt19937 random(1);
  for (int i = 0; i < 20000; ++i) {
    const uint32_t d = std::max<uint32_t>(1, random() >> (1 + i % 31));
    for (const uint32_t n : {static_cast<uint32_t>(random() >> 1), d - 1, d, 0x7fffffffU}) {
      uint32_t rest = n;
      ASSERT_EQ(cuda::Divisor(d).peel(rest), n % d);
      ASSERT_EQ(rest, n / d);
    }
  }
}

TEST(CudaWalk, MergesOnlyAxesThatEveryTensorContinues) {
  const View x{DType::f32, {2, 3, 1, 8}}, row{DType::f32, {8}};
  cuda::Strided tensors[] = {cuda::broadcast(x, 4), cuda::broadcast(row, 4)};
  const cuda::Walk walk = cuda::make_walk(x.shape, tensors);
  ASSERT_EQ(walk.rank, 2);
  EXPECT_EQ(walk.sizes[0].value, 6);
  EXPECT_EQ(tensors[0].strides[0], 8);
  EXPECT_EQ(tensors[1].strides[0], 0);
  EXPECT_EQ(cuda::pack_width(walk, tensors[0], 16), 8);
  tensors[0].offset = 2;
  EXPECT_EQ(cuda::pack_width(walk, tensors[0], 16), 2);
  EXPECT_THAT(error_of([] { cuda::checked_count({1 << 16, 1 << 15}); }), HasSubstr("smaller batch"));
}

TEST(CudaTaskOrder, FollowsEveryHazardAndDropsImpliedOnes) {
  const cuda::Footprint::Range a{0, 8}, b{8, 16}, c{16, 24}, d{24, 32}, inside_a{4, 6};
  const std::vector<cuda::Footprint> tasks = {{{}, {a}},         {{a}, {b}},       {{a}, {c}},
                                              {{b}, {inside_a}}, {{a, b, c}, {d}}, {{}, {d}}};
  EXPECT_THAT(cuda::find_predecessors(tasks), ElementsAre(IsEmpty(), ElementsAre(0), ElementsAre(0), ElementsAre(2, 1),
                                                          ElementsAre(3), ElementsAre(4)));
}

class CudaDiskCache : public testing::Test {
 protected:
  void SetUp() override {
    if (const char* value = std::getenv("TREADLE_CACHE")) previous_ = value;
    setenv("TREADLE_CACHE", root_.c_str(), 1);
  }
  void TearDown() override {
    setenv("TREADLE_CACHE", previous_.c_str(), 1);
    std::filesystem::remove_all(root_);
  }

  const std::filesystem::path root_ = fmt::format("{}treadle-cache-{}", testing::TempDir(), getpid());
  const std::filesystem::path folder_ = root_ / "kernels";
  std::string previous_;
};

TEST_F(CudaDiskCache, IgnoresADamagedEntry) {
  cuda::store_cached("key", "code");
  EXPECT_EQ(cuda::load_cached("key"), "code");
  EXPECT_EQ(cuda::load_cached("other"), std::nullopt);
  std::ofstream(folder_ / "key", std::ios::app) << "more";
  EXPECT_EQ(cuda::load_cached("key"), std::nullopt);
}

TEST_F(CudaDiskCache, IgnoresAFolderThatOthersMayWrite) {
  cuda::store_cached("key", "code");
  std::filesystem::permissions(folder_, std::filesystem::perms::all);
  EXPECT_EQ(cuda::load_cached("key"), std::nullopt);
}

TEST_F(CudaDiskCache, KeepsOneEntryPerTextAndArchitecture) {
  const std::string text = cuda::Source{.code = "extern \"C\" __global__ void k() { begin_kernel(); }"}.text();
  for (const int architecture : {75, 90, 90}) cuda::compile(text, cuda::Gpu::described(architecture));
  ASSERT_EQ(std::distance(std::filesystem::directory_iterator(folder_), {}), 2);
  for (const auto& entry : std::filesystem::directory_iterator(folder_))
    cuda::store_cached(entry.path().filename(), "kept");
  EXPECT_EQ(cuda::compile(text, cuda::Gpu::described(90)), "kept");
}

TEST(CudaTarget, ReportsTheCompilersMessage) {
  cuda::Target target(cuda::Gpu::described(90), {});
  target.function({.code = "int x = missing_name;"}, "k");
  EXPECT_THAT(error_of([&] { target.finish(); }), HasSubstr("missing_name"));
}

TEST(CudaTarget, RecallsChoicesOnlyOnTheSameGpu) {
  cuda::Gpu gpu = cuda::Gpu::described(90);
  cuda::Target first(gpu, {});
  first.remember("tile", "64");
  const cuda::Target same(gpu, {.choices = first.choices()});
  ASSERT_NE(same.recall("tile"), nullptr);
  EXPECT_EQ(*same.recall("tile"), "64");
  gpu.name = "another";
  EXPECT_EQ(cuda::Target(gpu, {.choices = first.choices()}).recall("tile"), nullptr);
}

TEST(CudaTarget, RefusesAnOldGpuAndRunningOnAnAbsentOne) {
  EXPECT_THAT(error_of([] { cuda::Gpu::described(61); }), HasSubstr("sm_75"));
  EXPECT_THAT(error_of([] { cuda::make_backend(cuda::Gpu::described(80))->stream(); }), HasSubstr("only compiled"));
}

// Branches that part and join, in buffers that are used again.
Model branching_model() {
  return make_model({Type(DType::f32, {Dim::symbol(), 64})}, [](Builder& b, const Values& inputs) {
    Value* x = inputs[0];
    for (int layer = 0; layer < 6; ++layer) {
      Value* left = b.op("Softmax", {b.op("LayerNorm", {x})}, {{"axis", 0}});
      x = add(b, add(b, left, reverse(b, x, 1)), reduce(b, "ReduceMean", x, {0}, true));
    }
    return Values{x};
  });
}

using CudaStreams = GpuTest;

TEST_F(CudaStreams, EightContextsShareAnEngineWhileSizesComeAndGo) {
  const Model model = branching_model();
  const Engine engine(model.clone(), make_backend(Device::cuda));
  std::vector<std::jthread> threads;
  for (uint64_t t = 0; t < 8; ++t) {
    threads.emplace_back([&, t] {
      Context context(engine);
      for (int i = 0; i < 60; ++i) {
        const Tensor x = random_tensor({i % 2 == 0 ? 9 : 1 + i, 64}, 100 * t + i);
        const View input = x;
        ASSERT_TRUE(is_close(context.run({&input, 1})[0], run(model, {x})[0]));
      }
    });
  }
}

TEST_F(CudaStreams, ABadIndexIsAnErrorAndTheContextGoesOn) {
  const Model model = make_model({Type(DType::f32, {100}), Type(DType::i64, {1})}, [](Builder& b, const Values& x) {
    b.sources = {"lookup"};
    return Values{gather(b, x[0], x[1], 0)};
  });
  const Engine engine(model.clone(), make_backend(Device::cuda));
  Context context(engine);
  const Tensor table = random_tensor({100}, 1), bad = integers({1}, {100}), good = integers({1}, {-1});
  EXPECT_THAT(error_of([&] { context.run(std::vector<View>{table, bad}); }),
              testing::AllOf(HasSubstr("lookup"), HasSubstr("index 100")));
  EXPECT_EQ(context.run(std::vector<View>{table, good})[0].get(0), table.get(99));
}

TEST_F(CudaStreams, RunningOutOfMemoryIsAnErrorAndTheContextGoesOn) {
  // Sixty-four tensors of n x n elements are alive at once.
  const Model model = make_model({Type(DType::f32, {Dim::symbol()})}, [](Builder& b, const Values& x) {
    Values squares, sums;
    for (int i = 0; i < 64; ++i)
      squares.push_back(b.op("Softmax", {i == 0 ? mul(b, x[0], unsqueeze(b, x[0], {1})) : squares.back()}));
    for (int i = 63; i >= 0; --i) sums.push_back(reduce(b, "ReduceMax", squares[i], {0}, false));
    return Values{concat(b, sums, 0)};
  });
  const Engine engine(model.clone(), make_backend(Device::cuda));
  Context context(engine);
  const Tensor large = random_tensor({46000}, 1), small = random_tensor({5}, 2);
  EXPECT_THAT(error_of([&] { context.run(std::vector<View>{large}); }), HasSubstr("out of memory"));
  EXPECT_TRUE(is_close(context.run(std::vector<View>{small})[0], run(model, {small})[0]));
}

TEST_F(CudaStreams, AProfileTimesEveryKernelAndLeavesTheAnswerRight) {
  const Model model = branching_model();
  const Engine engine(model.clone(), make_backend(Device::cuda));
  Context context(engine);
  const Tensor x = random_tensor({20, 64}, 1);
  context.set_inputs(std::vector<View>{x});
  const std::vector<KernelTime> times = context.profile();
  ASSERT_THAT(times, testing::Not(IsEmpty()));
  for (const KernelTime& time : times) EXPECT_GT(time.microseconds, 0) << time.kernel;
  EXPECT_TRUE(is_close(context.outputs()[0], run(model, {x})[0]));
}

}  // namespace
}  // namespace treadle::core::test
