#include <filesystem>

#include "support/networks.h"
#include "treadle/inspect.h"
#include "treadle/utility.h"

namespace treadle::test {
namespace {

using utility::read_file;

TEST(FromMemory, AnEngineRunsAfterItsBytesAreGone) {
  const Engine built = build(sensor_network(), kCpu);
  // One byte in, so that the weights are not aligned.
  std::string bytes = " " + serialize(built);
  const Engine loaded = load_from_memory(std::string_view(bytes).substr(1), kCpu);
  const Engine cut = build_from_memory(bytes.substr(1), "onnx", kCpu, {.outputs = {"y"}});
  bytes.assign(bytes.size(), 0);
  const Tensors inputs{{"x", random({2, 9, 6}, 1)}};
  EXPECT_EQ(floats(loaded.run(inputs).at("y")), floats(built.run(inputs).at("y")));
  EXPECT_EQ(floats(cut.run(inputs).at("y")), floats(built.run(inputs).at("y")));
  EXPECT_EQ(cut.outputs().size(), 1);
}

TEST(FromMemory, GivesTheEngineThatTheFileGives) {
  for (const std::filesystem::path path :
       {"examples/ocr/finder.onnx", TREADLE_TEST_DATA "/tensorflow/block_lstm.pb",
        TREADLE_TEST_DATA "/keras/bidirectional.keras2.h5", TREADLE_TEST_DATA "/keras/decoder.keras3.keras"}) {
    const Engine engine = build_from_memory(read_file(path).bytes, path.extension().string().substr(1), kReference);
    EXPECT_TRUE(serialize(engine) == serialize(build(path, kReference))) << path;
  }
}

TEST(FromMemory, SaysWhatIsWrongWithTheBytes) {
  const std::string bytes = serialize(build(sensor_network(), kCpu));
  EXPECT_THAT(error_of([&] { load_from_memory(bytes.substr(0, 100)); }), HasSubstr("cut off"));
  EXPECT_THAT(error_of([] { load_from_memory({}); }), HasSubstr("cut off"));
  EXPECT_THAT(error_of([] { build_from_memory({}); }), HasSubstr("empty"));
  EXPECT_THAT(error_of([] { build_from_memory("text", "txt"); }), HasSubstr(".onnx"));
}

TEST(PublicModel, IsDescribedBeforeItIsBuilt) {
  const Model model = Model::read_optimized("examples/ocr/reader.onnx");
  EXPECT_GT(describe(model).ops.at("Conv"), 0);
  EXPECT_EQ(time_size(model), model.inputs()[0].type.shape->back());
  EXPECT_EQ(serialize(build(model, kReference)), serialize(build(Model::read("examples/ocr/reader.onnx"), kReference)));
  EXPECT_THAT(row_axes(build(sensor_network(), kCpu)).outputs, ElementsAre(0, 0));
}

}  // namespace
}  // namespace treadle::test
