#pragma once

#include "config.h"
#include "queue.h"

namespace treadle::triton {

// One version of a model: what its instances share.
class ServedModel {
 public:
  struct Engines {
    Engine first;
    std::optional<Engine> second;
  };

  explicit ServedModel(api::Model* model);

  const Config& config() const { return config_; }
  // Built for the first instance of that kind, unless the parameter "device" makes the kinds one.
  const Engines& engines(bool is_gpu_instance);
  // A sequence stays with the instance that holds its state, and any other request goes to the first that is free.
  std::shared_ptr<Queue> queue() const { return config_.is_streamed ? std::make_shared<Queue>() : queue_; }

 private:
  Config config_;
  std::mutex mutex_;
  std::map<Device, Engines> engines_;
  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
};

}  // namespace treadle::triton
