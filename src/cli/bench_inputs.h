#pragma once

#include <random>

#include "api/load.h"
#include "cli/arguments.h"
#include "runtime/engine.h"

namespace treadle::core::cli {

// The inputs of `bench`: given files, and seeded random tensors whose sizes may be drawn anew for every call.
class BenchInputs {
 public:
  explicit BenchInputs(const ModelArguments& arguments);

  // Loads the model with its sizes left free, unless the shapes asked for need others than the file has.
  Model load(const ModelArguments& arguments, decltype(&load_model) reader = load_model) const;
  void prepare(const Model& model);

  bool varies() const { return varies_; }
  std::span<const View> largest() const { return largest_; }
  std::span<const View> draw();

 private:
  const ShapeArgument* shape_of(const std::string& name) const;
  ShapeArgument complete_shape(const Model& model, size_t input) const;

  InputFiles files_;
  std::vector<ShapeArgument> given_, shapes_;  // as asked for, and one for each of the model's inputs
  std::vector<Tensor> data_;
  std::vector<View> largest_, drawn_;
  std::mt19937_64 random_{1};
  bool varies_ = false;
};

Tensor random_tensor(DType dtype, const Shape& shape, std::mt19937_64& random);

// Each kernel's least time over a few runs, which sheds interruptions.
std::vector<KernelTime> profile(Context& context, const BenchInputs& inputs, std::vector<const Node*>* nodes = nullptr);

}  // namespace treadle::core::cli
