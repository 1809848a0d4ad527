#include "cpu/check.h"
#include "export/onnx.h"
#include "import/import.h"
#include "support/suppression_cases.h"

namespace treadle::core::test {
namespace {

TEST(Suppression, MatchesTheReference) {
  for (const bool flag : {false, true}) {
    for (const SuppressionCase& test : {plain_suppression(flag), combined_suppression(flag)})
      EXPECT_TRUE(runs_right(test.model, test.input_sets, 0)) << flag;
  }
}

TEST(Suppression, CombinedSurvivesAnOnnxFile) {
  for (const bool shares_boxes : {false, true}) {
    const SuppressionCase test = combined_suppression(shares_boxes);
    const std::string path = testing::TempDir() + "combined_nms.onnx";
    save_onnx(test.model, path);
    const Model parts = import_model(path, {});
    std::remove(path.c_str());
    for (const std::vector<Tensor>& inputs : test.input_sets)
      EXPECT_TRUE(are_close(run(parts, inputs), run(test.model, inputs), 0)) << to_string(inputs[1]);
  }
}

}  // namespace
}  // namespace treadle::core::test
