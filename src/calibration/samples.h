#pragma once

#include <functional>
#include <span>

#include "runtime/engine.h"

namespace treadle::core::calibration {

// The inputs of one call, in the model's order.
using Sample = std::vector<Tensor>;

using Visit = std::function<void(const Sample&)>;
// Visits the samples of a file or the like. It reads them again on each pass, so that few are in memory at once.
using Source = std::function<void(const Visit&)>;

// An Error in reading or visiting its samples gains the name.
Source named_source(std::string name, std::function<std::vector<Sample>()> read);

class Samples {
 public:
  // Reads everything once, so that a bad file is met first.
  explicit Samples(std::vector<Source> sources);

  int64_t count() const { return count_; }
  void for_each(const Visit& visit) const;
  // At most this many, evenly spread.
  std::vector<Sample> some(int64_t most) const;

 private:
  std::vector<Source> sources_;
  int64_t count_ = 0;
};

// Arrays, by the model's inputs, as calls that it takes. Floats are converted, a missing batch axis is added, and a
// stack of samples or a large batch is cut up.
std::vector<Sample> as_samples(const Model& model, const std::map<std::string, Tensor>& arrays);

// The files in and below `path`, in order, without the hidden ones.
std::vector<std::string> files_of(const std::string& path);
// Those that are .npy or .npz files. The files of one folder that are named after inputs, or in_0.npy and so on, are
// one sample. The model must outlive the sources.
std::vector<Source> array_sources(const Model& model, const std::vector<std::string>& files);

// Runs a model in float32 on the CPU, which is where calibration measures whatever device the engine is for.
class Runner {
 public:
  Runner(Model model, int threads);
  std::span<const View> run(const Sample& sample);

 private:
  Engine engine_;
  Context context_;
};

}  // namespace treadle::core::calibration
