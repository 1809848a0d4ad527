#pragma once

#include "api/compiled.h"
#include "api/output_sizes.h"
#include "runtime/arena.h"

namespace treadle::api {

class Batcher;

// A core Context that takes and gives public tensors. Once warm, it allocates nothing.
class Runner {
 public:
  explicit Runner(std::shared_ptr<Compiled> compiled);
  ~Runner();

  // A call starts with begin(), and goes on with one add() for each input.
  // With `maps_ports`, a GPU reads and writes the host's tensors across the bus, which suits one kernel and few bytes.
  // results() then returns once the outputs have arrived, and whatever else the kernel writes needs a context.wait().
  void begin(bool maps_ports = false);
  void add(const Tensor& input);
  void add(const core::PlacedView& input) { inputs_.push_back(input); }
  // After the work on `queue`, which is CUDA's default stream if null, where any tensor of the call is on the GPU.
  void set_inputs(void* queue = nullptr, bool always_follows = false);
  // All of the above.
  void set_inputs(std::span<const Tensor> inputs, void* queue = nullptr, bool always_follows = false);

  // Lets the next run compute straight into those of the caller's tensors where that is safe. If it fails, they may be
  // partly written.
  void offer_outputs(std::span<const Tensor> outputs);
  // Waits, and gives the first `count` results, on the GPU if any added tensor was. Valid until the next call.
  std::span<const Tensor> results(size_t count);
  // Writes none unless all fit. It waits only if some are on the host.
  void copy_results(std::span<const Tensor> outputs);
  // Where a call's outputs go: on the GPU if any of its inputs is, unless output_place says.
  Place place_for(std::span<const Tensor> inputs) const;
  // With data of its own. A copy on the GPU is complete once the context has been waited for.
  Tensor copy_of(const core::PlacedView& view, Place place);

  void cancel_when(std::function<bool()> should_stop);
  const std::function<bool()>& should_stop() const { return should_stop_; }
  // Both are made on first use.
  Batcher& batcher();
  OutputSizes& output_sizes();

  const std::shared_ptr<Compiled> compiled;
  core::Context context;
  // Where results() and the batcher leave outputs, if not where the inputs are.
  std::optional<Place> output_place;
  bool are_tensors_ready = false;  // so that set_inputs() need not follow the default stream

 private:
  struct Buffers {
    explicit Buffers(core::Memory* memory);

    core::Buffer host, device;
    core::Buffer mapped, last_mapped;  // an input has two, since the last call's kernel may not have ended

    core::PlacedView room_for(const core::View& view, bool on_device);
  };

  bool overlaps_an_input(const core::View& view) const;
  void offer_mapped_outputs();
  bool await_mapped_outputs(size_t count) const;

  std::vector<core::PlacedView> inputs_;
  std::vector<std::span<const std::byte>> borrowed_;  // the inputs that came as tensors
  std::vector<Tensor> outputs_;
  std::vector<Buffers> input_buffers_, output_buffers_;
  bool has_gpu_input_ = false, maps_ports_ = false;
  std::function<bool()> should_stop_;
  std::unique_ptr<Batcher> batcher_;
  std::optional<OutputSizes> output_sizes_;
};

}  // namespace treadle::api
