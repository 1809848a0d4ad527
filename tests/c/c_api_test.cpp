#include <filesystem>

#include "support/networks.h"
#include "treadle/treadle_c.h"
#include "treadle/utility.h"

namespace treadle::test {
namespace {

using testing::Pair;

// The code and the message.
std::pair<int, std::string> outcome(treadle_error* error) {
  const std::pair<int, std::string> pair{treadle_error_code(error), treadle_error_message(error)};
  treadle_error_free(error);
  return pair;
}

#define ASSERT_OK(call) ASSERT_THAT(outcome(call), Pair(TREADLE_OK, ""))
#define EXPECT_REFUSED(call, words) EXPECT_THAT(outcome(call), Pair(TREADLE_BAD_ARGUMENT, HasSubstr(words)))
#define EXPECT_FAILS(call, words) EXPECT_THAT(outcome(call), Pair(TREADLE_FAILED, HasSubstr(words)))

treadle_tensor view(const Tensor& tensor) {
  return {static_cast<int32_t>(tensor.dtype()),
          static_cast<int32_t>(tensor.place()),
          tensor.shape().size(),
          tensor.shape().data(),
          tensor.data(),
          tensor.bytes()};
}

Tensor copy(const treadle_tensor& tensor) {
  return Tensor::borrow(static_cast<DType>(tensor.dtype), {tensor.shape, tensor.shape + tensor.rank}, tensor.data)
      .copy();
}

class CApi : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(treadle_options_create(&options));
    ASSERT_OK(treadle_options_set(options, "device", "cpu"));
    open(twin);
  }

  void TearDown() override {
    // Before what was made from it.
    treadle_engine_free(engine);
    treadle_context_free(context);
    treadle_options_free(options);
  }

  void open(const Engine& source) {
    treadle_engine_free(engine);
    treadle_context_free(context);
    const std::string bytes = serialize(source);
    ASSERT_OK(treadle_load_from_memory(bytes.data(), bytes.size(), options, &engine));
    ASSERT_OK(treadle_context_create(engine, &context));
  }

  Tensor answer(const Tensor& input) const { return twin.run({{"x", input}}).at("y"); }

  const Engine twin = build(sensor_network(), kCpu);
  const Tensor x = random({2, 5, 6}, 1);
  const treadle_tensor input = view(x);
  treadle_options* options = nullptr;
  treadle_engine* engine = nullptr;
  treadle_context* context = nullptr;
  const treadle_tensor* outputs = nullptr;
};

TEST_F(CApi, SavesLoadsAndListsPorts) {
  const std::string path = testing::TempDir() + "c_api.treadle";
  treadle_engine* loaded = nullptr;
  ASSERT_OK(treadle_engine_save(engine, path.c_str()));
  ASSERT_OK(treadle_load(path.c_str(), options, &loaded));
  std::filesystem::remove(path);
  const treadle_port* ports = nullptr;
  size_t count = 0;
  ASSERT_OK(treadle_engine_outputs(loaded, &ports, &count));
  ASSERT_EQ(count, 2);
  EXPECT_STREQ(ports[1].name, "hidden");
  EXPECT_THAT(Shape(ports[1].shape, ports[1].shape + ports[1].rank), ElementsAre(-1, 2, 16));
  int32_t place = -1;
  ASSERT_OK(treadle_engine_place(loaded, &place));
  EXPECT_EQ(place, TREADLE_HOST);
  treadle_engine_free(loaded);
}

TEST_F(CApi, RunsIntoItsOwnMemoryOrTheCallers) {
  ASSERT_OK(treadle_run(context, &input, 1, &outputs));
  EXPECT_EQ(floats(copy(outputs[0])), floats(answer(x)));
  const Tensor y(DType::f32, {2, 5, 3}), hidden(DType::f32, {2, 2, 16});
  const treadle_tensor targets[] = {view(y), view(hidden)};
  ASSERT_OK(treadle_run_into(context, &input, 1, targets, 2));
  EXPECT_EQ(floats(y), floats(answer(x)));
  EXPECT_FAILS(treadle_enqueue(context, &input, 1, targets, 2, nullptr), "CPU");
}

TEST_F(CApi, RunsOnBuffersOfTheGpu) {
  const Engine gpu = build(sensor_network());
  if (gpu.device() != Device::cuda) GTEST_SKIP() << "there is no GPU";
  ASSERT_OK(treadle_options_set(options, "device", "cuda"));
  open(gpu);
  const Tensor there = gpu.copy_to(Place::gpu, x), y = gpu.copy_to(Place::gpu, Tensor(DType::f32, {2, 5, 3})),
               hidden = gpu.copy_to(Place::gpu, Tensor(DType::f32, {2, 2, 16}));
  const treadle_tensor given = view(there), targets[] = {view(y), view(hidden)};
  ASSERT_OK(treadle_enqueue(context, &given, 1, targets, 2, nullptr));
  ASSERT_OK(treadle_wait(context));
  EXPECT_TRUE(is_close(gpu.copy_to(Place::host, y), answer(x)));
  ASSERT_OK(treadle_run(context, &given, 1, &outputs));
  EXPECT_EQ(outputs[0].place, TREADLE_GPU);
}

TEST_F(CApi, TakesItsLastOutputAsAnInput) {
  Network network;
  network.output("y", network.tanh(network.dense(network.input("x", {1, 64}), random({64, 64}, 1))));
  const Engine loop = build(network, kCpu);
  open(loop);
  Tensor apart = random({1, 64}, 2);
  const Tensor first = apart;
  const treadle_tensor start = view(first);
  outputs = &start;
  for (int i = 0; i < 3; ++i) {
    ASSERT_OK(treadle_run(context, outputs, 1, &outputs));
    apart = loop.run({{"x", apart}}).at("y");
  }
  EXPECT_EQ(floats(copy(outputs[0])), floats(apart));
}

TEST_F(CApi, RunsManyOfUnequalLength) {
  const Tensor all[] = {random({1, 9, 6}, 1), random({2, 3, 6}, 2), random({1, 4, 6}, 3)};
  const treadle_tensor inputs[] = {view(all[0]), view(all[1]), view(all[2])};
  ASSERT_OK(treadle_run_many(context, inputs, 1, 3, &outputs));
  for (size_t i = 0; i < 3; ++i) EXPECT_TRUE(is_close(copy(outputs[2 * i]), answer(all[i])));
}

TEST_F(CApi, StreamsById) {
  treadle_stream* stream = nullptr;
  ASSERT_OK(treadle_stream_create(engine, nullptr, nullptr, 0, &stream));
  const Tensor whole = random({1, 2, 6}, 1), wanted = answer(whole);
  const auto step = [](const Tensor& series, int64_t index) {
    const int64_t width = series.shape()[2];
    return Tensor::borrow(DType::f32, {1, 1, width}, series.values<float>().data() + index * width);
  };
  const auto expect_step = [&](int64_t id, int64_t index) {
    const Tensor chunk = step(whole, index);
    const treadle_tensor given = view(chunk);
    ASSERT_OK(treadle_stream_run(stream, &given, 1, &id, 1, &outputs));
    EXPECT_TRUE(is_close(copy(outputs[0]), step(wanted, index)));
  };
  const int64_t first = 7, second = 900;
  expect_step(first, 0);
  expect_step(second, 0);
  expect_step(first, 1);
  ASSERT_OK(treadle_stream_reset(stream, &first, 1));
  expect_step(second, 1);
  expect_step(first, 0);
  const int64_t* steps = nullptr;
  size_t count = 0;
  ASSERT_OK(treadle_stream_steps(stream, 0, &steps, &count));
  EXPECT_THAT(Shape(steps, steps + count), ElementsAre(1));
  EXPECT_NE(outcome(treadle_stream_steps(stream, 9, &steps, &count)).first, TREADLE_OK);
  ASSERT_OK(treadle_stream_flush(stream, nullptr, 0, &first, 1, &outputs));
  expect_step(first, 0);
  EXPECT_REFUSED(treadle_stream_run(stream, &input, 1, nullptr, 2, &outputs), "'ids'");
  treadle_stream_free(stream);
}

TEST_F(CApi, ReadsAnImage) {
  const utility::FileContents model = utility::read_file("examples/ocr/reader.onnx"),
                              file = utility::read_file("examples/ocr/lines/000.png");
  treadle_engine* reader = nullptr;
  treadle_pipeline* pipeline = nullptr;
  ASSERT_OK(treadle_options_set(options, "alphabet", "examples/ocr/alphabet.txt"));
  ASSERT_OK(treadle_build_from_memory(model.bytes.data(), model.bytes.size(), "onnx", options, &reader));
  ASSERT_OK(treadle_pipeline_create(&reader, 1, &pipeline));
  treadle_engine_free(reader);
  const treadle_finding* findings = nullptr;
  size_t count = 0;
  EXPECT_FAILS(treadle_pipeline_run(pipeline, &input, &findings, &count), "expected an image");
  EXPECT_EQ(outcome(treadle_pipeline_run_encoded(pipeline, file.bytes.data(), 40, &findings, &count)).first,
            TREADLE_FAILED);
  ASSERT_OK(treadle_pipeline_run_encoded(pipeline, file.bytes.data(), file.bytes.size(), &findings, &count));
  ASSERT_EQ(count, 1);
  EXPECT_THAT(std::string(utility::read_text("examples/ocr/lines/labels.tsv").bytes),
              HasSubstr("000.png\t" + std::string(findings[0].text) + "\n"));
  treadle_pipeline_free(pipeline);
}

TEST_F(CApi, RefusesTensorsThatContradictThemselves) {
  const auto run = [&](auto treadle_tensor::* field, auto value) {
    treadle_tensor changed = input;
    changed.*field = value;
    // A good call first, so that the bad one cannot pass as a repeat of it.
    EXPECT_EQ(outcome(treadle_run(context, &input, 1, &outputs)).first, TREADLE_OK);
    return treadle_run(context, &changed, 1, &outputs);
  };
  const int64_t negative[] = {2, -5, 6}, huge[] = {1 << 30, 1 << 30, 6}, narrow[] = {2, 5, 5};
  EXPECT_REFUSED(run(&treadle_tensor::dtype, 13), "dtype 13");
  EXPECT_REFUSED(run(&treadle_tensor::dtype, -1), "dtype -1");
  EXPECT_REFUSED(run(&treadle_tensor::place, 2), "place 2");
  EXPECT_REFUSED(run(&treadle_tensor::rank, SIZE_MAX), "rank");
  EXPECT_REFUSED(run(&treadle_tensor::shape, nullptr), "null shape");
  EXPECT_REFUSED(run(&treadle_tensor::shape, negative), "-5");
  EXPECT_REFUSED(run(&treadle_tensor::shape, huge), "no tensor");
  EXPECT_REFUSED(run(&treadle_tensor::data, nullptr), "no data");
  EXPECT_REFUSED(run(&treadle_tensor::bytes, 239), "needs 240 bytes");
  EXPECT_FAILS(run(&treadle_tensor::shape, narrow), "float32[2, 5, 5]");
  EXPECT_FAILS(run(&treadle_tensor::dtype, TREADLE_INT32), "int32");
  EXPECT_FAILS(run(&treadle_tensor::place, TREADLE_GPU), "GPU");
  EXPECT_EQ(outputs, nullptr);
  EXPECT_FAILS(treadle_run(context, nullptr, 0, &outputs), "expected 1 inputs");
}

TEST_F(CApi, RefusesNullsAndHandlesOfAnotherKind) {
  treadle_engine* made = engine;
  treadle_stream* stream = nullptr;
  treadle_pipeline* pipeline = nullptr;
  const treadle_port* ports = nullptr;
  const treadle_finding* findings = nullptr;
  const char* no_name = nullptr;
  size_t count = 0;
  EXPECT_REFUSED(treadle_options_create(nullptr), "'options'");
  EXPECT_REFUSED(treadle_options_set(options, nullptr, ""), "'key'");
  EXPECT_REFUSED(treadle_options_set(options, "device", nullptr), "'value'");
  EXPECT_REFUSED(treadle_build(nullptr, nullptr, &made), "'path'");
  EXPECT_EQ(made, nullptr);
  EXPECT_REFUSED(treadle_build("model.onnx", nullptr, nullptr), "'engine'");
  EXPECT_REFUSED(treadle_build_from_memory("x", 1, nullptr, nullptr, &made), "'format'");
  EXPECT_REFUSED(treadle_load_from_memory(nullptr, 9, nullptr, &made), "'bytes'");
  EXPECT_REFUSED(treadle_engine_save(engine, nullptr), "'path'");
  EXPECT_REFUSED(treadle_engine_inputs(engine, nullptr, &count), "'ports'");
  EXPECT_REFUSED(treadle_engine_inputs(engine, &ports, nullptr), "'count'");
  EXPECT_REFUSED(treadle_run(context, nullptr, 1, &outputs), "'inputs'");
  EXPECT_REFUSED(treadle_run(context, &input, 1, nullptr), "'outputs'");
  EXPECT_REFUSED(treadle_run_into(context, &input, 1, nullptr, 2), "'outputs'");
  EXPECT_REFUSED(treadle_run_many(context, nullptr, 1, 2, &outputs), "'inputs'");
  EXPECT_REFUSED(treadle_stream_create(engine, &no_name, &no_name, 1, &stream), "'tied_");
  for (void* wrong : {static_cast<void*>(nullptr), static_cast<void*>(options)}) {
    auto* as_engine = static_cast<treadle_engine*>(wrong);
    auto* as_context = static_cast<treadle_context*>(wrong);
    auto* as_stream = static_cast<treadle_stream*>(wrong);
    auto* as_pipeline = static_cast<treadle_pipeline*>(wrong);
    EXPECT_REFUSED(treadle_engine_outputs(as_engine, &ports, &count), "'engine'");
    EXPECT_REFUSED(treadle_stream_create(as_engine, nullptr, nullptr, 0, &stream), "'engine'");
    EXPECT_REFUSED(treadle_pipeline_create(&as_engine, 1, &pipeline), "'stages'");
    EXPECT_REFUSED(treadle_run(as_context, &input, 1, &outputs), "'context'");
    EXPECT_REFUSED(treadle_wait(as_context), "'context'");
    EXPECT_REFUSED(treadle_stream_run(as_stream, &input, 1, nullptr, 0, &outputs), "'stream'");
    EXPECT_REFUSED(treadle_stream_reset(as_stream, nullptr, 0), "'stream'");
    EXPECT_REFUSED(treadle_pipeline_run(as_pipeline, &input, &findings, &count), "'pipeline'");
    treadle_engine_free(as_engine);
    treadle_context_free(as_context);
    treadle_stream_free(as_stream);
    treadle_pipeline_free(as_pipeline);
  }
}

TEST_F(CApi, SaysWhatIsWrongWithAnOptionOrAFile) {
  treadle_engine* made = nullptr;
  EXPECT_FAILS(treadle_options_set(options, "precision", "fp17"), "fp17");
  EXPECT_FAILS(treadle_options_set(options, "threads", "-1"), "threads");
  EXPECT_FAILS(treadle_options_set(options, "shapes", "x=1xx2"), "shapes");
  EXPECT_FAILS(treadle_options_set(options, "colour", "rgb"), "'colour'");
  EXPECT_FAILS(treadle_build("absent.onnx", options, &made), "absent.onnx");
  EXPECT_FAILS(treadle_load("examples/ocr/finder.onnx", options, &made), "expected an engine file");
  ASSERT_OK(treadle_options_set(options, "outputs", "y"));
  EXPECT_REFUSED(treadle_load("model.treadle", options, &made), "treadle_build");
}

}  // namespace
}  // namespace treadle::test
