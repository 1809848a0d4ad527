#pragma once

#include <cstdlib>
#include <cstring>
#include <map>

#include "runtime/backend.h"

namespace treadle::core::test {

// A device for machines without one. Its memory holds every byte inverted, so that a missing or a needless copy
// gives wrong numbers. It runs reference kernels, and has none for lists, NonZero or Sin.
class MirrorBackend final : public Backend, Memory {
 public:
  Memory* memory() override { return this; }
  std::unique_ptr<Stream> stream() override { return std::make_unique<MirrorStream>(*this); }
  std::unique_ptr<Kernel> kernel(const Node& node) override {
    const bool has_kernel = node.op().reference && !node.op().has(kSizesItself) && !node.is(op::Sin);
    return has_kernel ? std::make_unique<MirrorKernel>() : nullptr;
  }

  int copies_to_host = 0, replays = 0;

 private:
  static void invert(void* to, const void* from, size_t bytes) {
    for (size_t i = 0; i < bytes; ++i) static_cast<uint8_t*>(to)[i] = ~static_cast<const uint8_t*>(from)[i];
  }

  void* allocate(size_t bytes) override { return std::aligned_alloc(256, (bytes + 255) / 256 * 256); }
  void release(void* data) noexcept override { std::free(data); }
  void write(void* to, const void* from_host, size_t bytes) override { invert(to, from_host, bytes); }

  struct MirrorKernel final : Kernel {
    void run(Call& call) const override {
      std::map<void*, size_t> blocks;
      for (int i = 0; i < call.input_count(); ++i)
        if (call.has(i) && !call.node().op().is_size_input(i) && call.in(i).count() > 0)
          blocks[call.in(i).data] = call.in(i).bytes();
      for (const auto& [data, bytes] : blocks) {
        require(reinterpret_cast<uintptr_t>(data) % 16 == 0, "an input is not aligned");
        invert(data, data, bytes);
      }
      call.node().op().reference(call);
      for (const auto& [data, bytes] : blocks) invert(data, data, bytes);
      for (int i = 0; i < call.output_count(); ++i) invert(call.out(i).data, call.out(i).data, call.out(i).bytes());
    }
  };

  struct MirrorStream final : Stream {
    explicit MirrorStream(MirrorBackend& backend) : backend(backend) {}

    void copy(void* to, const void* from, size_t bytes, Copy direction) override {
      backend.copies_to_host += direction == Copy::to_host;
      direction == Copy::within ? Stream::copy(to, from, bytes, direction) : invert(to, from, bytes);
    }
    void zero(void* to, size_t bytes) override { std::memset(to, 0xff, bytes); }

    // Holds the runtime to its promise that an equal key means equal sizes and addresses.
    void run(std::span<const Task> tasks, std::span<const int64_t> key) override {
      Ints seen;
      for (const Task& task : tasks) {
        const auto note = [&](const View& view, bool is_on_host) {
          const Ints values = is_on_host ? view.ints() : Ints{reinterpret_cast<intptr_t>(view.data)};
          seen.insert(seen.end(), values.begin(), values.end());
          seen.insert(seen.end(), view.shape.begin(), view.shape.end());
        };
        for (int i = 0; i < task.call->input_count(); ++i)
          if (task.call->has(i)) note(task.call->in(i), task.call->node().op().is_size_input(i));
        note(task.call->out(), false);
      }
      const auto [recording, is_new] = recordings.emplace(Ints(key.begin(), key.end()), seen);
      require(key.empty() || recording->second == seen, "a key stands for two different runs");
      backend.replays += !key.empty() && !is_new;
      Stream::run(tasks, key);
    }

    MirrorBackend& backend;
    std::map<Ints, Ints> recordings;
  };
};

}  // namespace treadle::core::test
