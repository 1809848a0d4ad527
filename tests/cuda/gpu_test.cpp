#include "cuda/gpu_test.h"

#include <cstdlib>

#include "cuda/backend.h"
#include "runtime/engine.h"

namespace treadle::core::test {

void GpuTest::SetUp() {
  try {
    cuda::Gpu::present();
  } catch (const Error& error) {
    ASSERT_EQ(std::getenv("TREADLE_EXPECT_GPU"), nullptr) << error.what();
    GTEST_SKIP() << error.what();
  }
}

Compiled compile_for(int architecture, const Model& model, Precision precision) {
  const Engine engine(model.clone(), cuda::make_backend(cuda::Gpu::described(architecture), {.precision = precision}));
  return {count_ops(engine.lowered_graph()), engine.host_ops()};
}

}  // namespace treadle::core::test
