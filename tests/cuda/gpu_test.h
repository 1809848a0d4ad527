#pragma once

#include "support/models.h"

namespace treadle::core::test {

// The fixture of tests that need a GPU. Without one they are skipped, or fail if TREADLE_EXPECT_GPU is set.
class GpuTest : public testing::Test {
 protected:
  void SetUp() override;
};

// The ops, regions included, of a model lowered and compiled for a GPU that need not be there.
struct Compiled {
  std::map<std::string, int> ops, host_ops;
};
Compiled compile_for(int architecture, const Model& model, Precision precision = Precision::fp32);

}  // namespace treadle::core::test
