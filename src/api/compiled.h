#pragma once

#include <mutex>

#include "api/access.h"
#include "runtime/arena.h"

namespace treadle::api {

class BatchPlans;
class StreamPlan;
// From an input's name to an output's.
using Ties = std::map<std::string, std::string>;

// What an Engine shares with its contexts, its streams and the GPU tensors that it has made. Thread-safe.
class Compiled : public std::enable_shared_from_this<Compiled> {
 public:
  Compiled(core::Model model, const Options& options);
  ~Compiled();

  const core::Model& model() const { return engine.model(); }
  bool is_on_gpu() const { return device == Device::cuda; }
  // A model that was made from this one, for the same device.
  std::shared_ptr<Compiled> compile_part(core::Model part) const;
  BatchPlans& batch_plans() const { return *batch_plans_; }
  // Made on first use, for each set of ties.
  std::shared_ptr<StreamPlan> stream_plan(const Ties& ties = {});
  Tensor allocate(Place place, DType dtype, const Shape& shape);
  // Uninitialised. Blocks are reused, since freeing GPU memory stops the whole GPU and fresh host memory is slow to
  // fill.
  std::shared_ptr<void> allocate_block(Place place, size_t bytes);

  const core::Engine engine;
  const Options options;
  const Device device;
  const std::vector<Port> inputs, outputs;

 private:
  using BlockKind = std::pair<Place, size_t>;

  void recycle(BlockKind kind, core::Buffer block);

  const std::unique_ptr<BatchPlans> batch_plans_;
  std::mutex stream_mutex_, blocks_mutex_;
  std::map<Ties, std::shared_ptr<StreamPlan>> stream_plans_;
  std::multimap<BlockKind, core::Buffer> spare_blocks_;
  std::map<Place, size_t> spare_bytes_;
};

}  // namespace treadle::api
