#pragma once

#include <random>

#include "cli/arguments.h"

namespace treadle::cli {

// The inputs of `bench`: given files, and seeded random tensors whose sizes may be drawn anew for every call.
class BenchInputs {
 public:
  explicit BenchInputs(const ModelArguments& arguments);

  // Reads the model, with its dimensions left dynamic unless the shapes asked for need others than the file has, and
  // makes inputs for it.
  Model load(const ModelArguments& arguments, decltype(&Model::read) reader = Model::read_optimized);
  // To the GPU, if the engine is there.
  void move_to(const Engine& engine);

  // How the model was read.
  const Cut& cut() const { return cut_; }
  const Model::Examples& examples() const { return examples_; }

  bool varies() const { return varies_; }
  std::span<const Tensor> largest() const { return largest_; }
  std::span<const Tensor> draw();

 private:
  const ShapeArgument* shape_of(const std::string& name) const;
  ShapeArgument complete_shape(const std::vector<Port>& inputs, const Port& input) const;
  void prepare(const Model& model);

  InputFiles files_;
  Cut cut_;
  Model::Examples examples_;
  std::vector<ShapeArgument> given_, shapes_;  // as asked for, and one for each of the model's inputs
  std::vector<Tensor> largest_, drawn_;
  std::mt19937_64 random_{1};
  bool varies_ = false;
};

Tensor random_tensor(DType dtype, const Shape& shape, std::mt19937_64& random);

}  // namespace treadle::cli
