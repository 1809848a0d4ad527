#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>

#include "streaming/streamed.h"

namespace treadle::core::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

treadle::Engine sensor(uint64_t seed = 1, int64_t size = 3) {
  return engine_of(series_model(
      [&](Builder& b, Value* x) { return gru(b, conv(b, x, size, {{"pads", Ints{size - 1, 0}}}, seed), seed); }));
}

Tensor tick(treadle::Stream& stream, const Ints& ids, const Tensor& x) {
  const treadle::Tensor input = api::to_public(x);
  return copy_of(stream.run({&input, 1}, ids)[0]);
}

Tensor steps(int64_t rows, uint64_t seed) { return random_tensor({rows, kChannels, 2}, seed); }

std::string temporary_file() {
  return testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name();
}

TEST(Fleet, AStreamThatIsResetStartsAgainAndTheOthersGoOn) {
  treadle::Stream stream = sensor().stream(), unbroken = sensor().stream();
  const Tensor x = steps(2, 1), first = tick(stream, {7, -900}, x);
  tick(unbroken, {7, -900}, x);
  stream.reset(Ints{7, 12345});
  EXPECT_THAT(stream.ids(), ElementsAre(-900));
  const Tensor second = tick(stream, {7, -900}, x);
  EXPECT_TRUE(is_close(part_of(second, {0}, 0, 2), part_of(first, {0}, 0, 2)));
  EXPECT_TRUE(is_close(part_of(second, {1}, 0, 2), part_of(tick(unbroken, {7, -900}, x), {1}, 0, 2)));
}

TEST(Fleet, ABadCallChangesNothing) {
  treadle::Stream stream = sensor().stream(), unbroken = sensor().stream();
  tick(stream, {1, 2}, steps(2, 1));
  tick(unbroken, {1, 2}, steps(2, 1));
  EXPECT_THAT(error_of([&] { tick(stream, {3, 1, 1}, steps(3, 2)); }), HasSubstr("the id 1 is given twice"));
  EXPECT_THAT(error_of([&] { tick(stream, {3, 1}, steps(3, 2)); }), HasSubstr("found 2 ids"));
  EXPECT_THAT(error_of([&] { tick(stream, {3, 1}, random_tensor({2, 5, 2}, 1)); }), HasSubstr("wrong size"));
  const treadle::Tensor x = api::to_public(steps(2, 3));
  EXPECT_THAT(error_of([&] { stream.run({&x, 1}, Ints{4, 2}, Ints{1, 3}); }), HasSubstr("the inputs have 2 steps"));
  // The first of two groups has run when the call is cancelled.
  int asked = 0, asked_by_one_group = 0;
  unbroken.cancel_when([&] { return ++asked_by_one_group < 0; });
  const Tensor wanted = tick(unbroken, {1, 2}, steps(2, 4));
  stream.cancel_when([&] { return ++asked > asked_by_one_group; });
  EXPECT_THROW(stream.run({&x, 1}, Ints{1, 2}, Ints{1, 2}), Cancelled);
  stream.cancel_when({});
  EXPECT_THAT(stream.ids(), ElementsAre(1, 2));
  EXPECT_TRUE(identical(tick(stream, {1, 2}, steps(2, 4)), wanted));
}

TEST(Fleet, ANaNIsReportedByIdAndHarmsNoOther) {
  treadle::Stream stream = sensor().stream(), healthy = sensor().stream();
  const Tensor x = steps(3, 1), poisoned = Tensor::copy_of(x);
  poisoned.set(kChannels * 2, NAN);
  tick(stream, {5, 6, 7}, poisoned);
  tick(healthy, {5, 6, 7}, x);
  const Tensor got = tick(stream, {5, 6, 7}, x), want = tick(healthy, {5, 6, 7}, x);
  EXPECT_THAT(stream.non_finite(), ElementsAre(6));
  EXPECT_TRUE(identical(part_of(got, {0, 2}, 0, 2), part_of(want, {0, 2}, 0, 2)));
  healthy.restore(stream.state(6), 8);
  EXPECT_THAT(healthy.non_finite(), ElementsAre(8));
  stream.restore(healthy.state(6), 6);
  EXPECT_THAT(stream.non_finite(), ElementsAre());
  EXPECT_TRUE(identical(tick(stream, {5, 6, 7}, x), tick(healthy, {5, 6, 7}, x)));
}

TEST(Fleet, RowsThatSeeEachOtherTakeOneIdACall) {
  const auto centred = [](Builder& b, Value* x) { return gru(b, sub(b, x, reduce(b, op::ReduceMean, x, {0}, true))); };
  treadle::Stream stream = engine_of(series_model(centred)).stream();
  EXPECT_THAT(error_of([&] { tick(stream, {1, 2}, steps(2, 1)); }), HasSubstr("takes one a call"));
  const Tensor first = tick(stream, {1}, steps(2, 1));
  EXPECT_TRUE(identical(tick(stream, {2}, steps(2, 1)), first));
  EXPECT_FALSE(identical(tick(stream, {1}, steps(2, 1)), first));
}

TEST(StateFile, RestoresAllStreamsOrSome) {
  treadle::Stream stream = sensor().stream(), all = sensor().stream(), some = sensor().stream();
  const std::string path = temporary_file();
  const treadle::Tensor x = api::to_public(steps(2, 2));
  tick(stream, {1, 2, 3}, steps(3, 1));
  stream.run({&x, 1});
  stream.save(path, "row 12");
  tick(all, {4}, steps(1, 1));
  EXPECT_EQ(all.load(path), "row 12");
  EXPECT_THAT(all.ids(), ElementsAre(1, 2, 3));
  tick(some, {4}, steps(1, 1));
  EXPECT_THAT(error_of([&] { some.load(path, Ints{2, 9}); }), HasSubstr("no stream with the id 9"));
  some.load(path, Ints{3});
  EXPECT_THAT(some.ids(), ElementsAre(3, 4));
  const Tensor wanted = tick(stream, {3}, steps(1, 3));
  EXPECT_TRUE(identical(tick(all, {3}, steps(1, 3)), wanted));
  EXPECT_TRUE(identical(tick(some, {3}, steps(1, 3)), wanted));
  EXPECT_TRUE(identical(copy_of(all.run({&x, 1})[0]), copy_of(stream.run({&x, 1})[0])));

  EXPECT_THAT(error_of([&] { stream.save(path, Ints{1, 9}); }), HasSubstr("no stream with the id 9"));
  EXPECT_EQ(all.load(path), "row 12");
}

TEST(StateFile, IsAcceptedAfterRetrainingAndRefusedByAnotherModel) {
  treadle::Stream stream = sensor().stream(), retrained = sensor(5).stream();
  const std::string path = temporary_file();
  tick(stream, {1}, steps(1, 1));
  stream.save(path);
  retrained.load(path);
  EXPECT_THAT(retrained.ids(), ElementsAre(1));
  EXPECT_THAT(error_of([&] { sensor(1, 4).stream().load(path); }), HasSubstr("different model"));
  const auto rectified = [](Builder& b, Value* x) {
    return gru(b, b.op(op::Relu, {conv(b, x, 3, {{"pads", Ints{2, 0}}})}));
  };
  EXPECT_THAT(error_of([&] { engine_of(series_model(rectified)).stream().load(path); }), HasSubstr("different model"));
}

TEST(StateFile, ThatIsCutShortIsRefusedAndChangesNothing) {
  treadle::Stream stream = sensor().stream();
  const std::string path = temporary_file();
  tick(stream, {1}, steps(1, 1));
  stream.save(path);
  tick(stream, {2}, steps(1, 1));
  for (auto size = std::filesystem::file_size(path); size-- > 0;) {
    std::filesystem::resize_file(path, size);
    EXPECT_THAT(error_of([&] { stream.load(path); }), HasSubstr(path));
  }
  EXPECT_THAT(stream.ids(), ElementsAre(1, 2));
}

}  // namespace
}  // namespace treadle::core::test
