#include <random>

#include "cuda/gpu_test.h"
#include "runtime/arena.h"
#include "runtime/engine.h"

namespace treadle::core::test {
namespace {

using CudaTransfers = GpuTest;

// Strided copies of up to `most` bytes each, to places that do not overlap. Their addresses are offsets.
std::vector<Transfer> random_transfers(std::mt19937& random, size_t most, size_t& size) {
  std::vector<Transfer> transfers(1 + random() % 40);
  size = 0;
  for (Transfer& transfer : transfers) {
    const size_t unit = size_t{1} << random() % 5, rows = random() % 3 == 0 ? 1 : 1 + random() % 50;
    const size_t bytes = random() % (most / rows / unit + 1) * unit;
    size = (size + unit - 1) / unit * unit;
    void* offset = reinterpret_cast<void*>(size);
    transfer = {offset, offset, bytes, rows, bytes + random() % 3 * unit, bytes + random() % 3 * unit};
    size += rows * std::max(transfer.to_pitch, transfer.from_pitch) + 1;
  }
  return transfers;
}

Transfer between(const View& to, const View& from, Transfer transfer) {
  transfer.to = to.as<char>() + reinterpret_cast<uintptr_t>(transfer.to);
  transfer.from = from.as<char>() + reinterpret_cast<uintptr_t>(transfer.from);
  return transfer;
}

TEST_F(CudaTransfers, GiveWhatTheHostsCopiesDoInEveryDirection) {
  const Engine engine(make_model({Type(DType::f32, {1})}, [](Builder&, const Values& x) { return x; }),
                      make_backend(Device::cuda));
  Context context(engine);
  Buffer source(engine.memory()), destination(engine.memory());
  std::mt19937 random(1);
  for (const size_t most : {40, 3'000, 100'000, 5'000'000, 500}) {
    size_t size = 0;
    const std::vector<Transfer> transfers = random_transfers(random, most, size);
    const Shape shape{static_cast<int64_t>(size)};
    const Tensor from(DType::u8, shape), want(DType::u8, shape);
    for (size_t i = 0; i < size; ++i) from.as<uint8_t>()[i] = i * 2654435761U >> 13;
    for (const Transfer& transfer : transfers) between(want, from, transfer).run_on_host();
    const PlacedView from_gpu{{DType::u8, shape, source.reserve(size)}, true};
    const PlacedView to_gpu{{DType::u8, shape, destination.reserve(size)}, true};
    context.copy(from_gpu, {from});

    for (const auto& [to_device, from_device] : {std::pair(true, false), {true, true}, {false, true}}) {
      const Tensor got(DType::u8, shape);
      context.zero(to_gpu.data, size);
      for (const Transfer& transfer : transfers)
        context.copy_later(
            between(to_device ? View(to_gpu) : View(got), from_device ? View(from_gpu) : View(from), transfer),
            to_device, from_device);
      context.wait();
      if (to_device) context.copy({got}, to_gpu);
      EXPECT_TRUE(identical(got, want)) << most << " bytes, " << to_device << from_device;
    }
  }
}

}  // namespace
}  // namespace treadle::core::test
