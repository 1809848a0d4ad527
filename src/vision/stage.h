#pragma once

#include <mutex>

#include "api/compiled.h"
#include "vision/choice.h"
#include "vision/cores.h"
#include "vision/device_preprocess.h"
#include "vision/model_inputs.h"

namespace treadle::core::vision {

// Preprocessing, one engine and a parser. It shares crops out among the idle cores, and each share is one call of
// Context::run_many, which does the batching. Unless the engine is the CPU's, preprocessing and the first part of a
// split parser run where it does. Thread-safe.
class Stage {
 public:
  Stage(const treadle::Engine& engine, Cores& cores);

  const SettingReader& settings() const { return settings_; }
  bool finds_boxes() const;
  bool preprocesses_on_device() const { return sampler_ != nullptr; }
  // The most pixels of the model's input that one thread takes at a time.
  int64_t batch_pixels() const;

  std::vector<Findings> run(std::span<const Crop> crops);
  // What run() would give the engine for this image.
  std::vector<treadle::Tensor> inputs_for(const View& image);

 private:
  struct Item : PlacedCrop {
    Findings* findings;
  };
  struct Worker {
    explicit Worker(const Stage& stage);

    api::Runner network;
    std::optional<api::Runner> reduction;
    Preprocessor on_host;
    std::optional<DevicePreprocessor> on_device;
  };
  using Calls = std::vector<std::vector<treadle::Tensor>>;

  // Throws if the network's shapes rule this input out.
  std::vector<Type> outputs_for(const Dims& input) const;
  int64_t narrowest_line();
  Item place(const Crop& crop, Findings& findings);
  void run_items(std::span<const Item> items);
  std::unique_ptr<Worker> take_worker();
  void run_share(Worker& worker, std::span<const Item> items) const;
  Calls make_calls(Worker& worker, std::span<const Item> items) const;
  std::vector<treadle::Tensor> make_inputs(Preprocessor& preprocess, const Item& item) const;
  void parse(std::span<const treadle::Tensor> outputs, const Item& item) const;

  treadle::Engine engine_;
  Cores& cores_;
  const Model& model_;
  ModelInputs inputs_;
  Choice choice_;
  SettingReader settings_;
  ImageInput input_;
  Parser parser_;
  std::shared_ptr<api::Compiled> sampler_, reduction_;  // either may be null
  std::once_flag measured_;
  int64_t narrowest_line_ = 1;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> idle_workers_;
};

}  // namespace treadle::core::vision
