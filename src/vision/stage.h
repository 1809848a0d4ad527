#pragma once

#include <deque>

#include "api/compiled.h"
#include "vision/choice.h"
#include "vision/model_inputs.h"
#include "vision/preprocess.h"

namespace treadle::core::vision {

// Preprocessing, one engine and a parser. Nothing is padded to reach a size, which would change what is read: equal
// sizes batch, and the rest run at once on several contexts.
class Stage {
 public:
  explicit Stage(const treadle::Engine& engine);

  const std::string& parser_name() const { return choice_.parser.name; }
  const SettingReader& settings() const { return settings_; }

  Findings run(const View& image);
  std::vector<Findings> run(const View& image, std::span<const Corners> regions);

 private:
  struct Item {
    std::optional<Corners> region;
    int64_t width, height;  // in the image's pixels
    Placement placement;
    Findings findings;
  };
  struct Worker {
    treadle::Context context;
    Preprocessor preprocess;
  };

  // Throws if the network's shapes rule this input out.
  std::vector<Type> outputs_for(const Dims& input) const;
  int64_t narrowest_line();
  void run_items(const View& image, std::span<Item> items);
  // The items have one size.
  std::vector<treadle::Tensor> make_inputs(Preprocessor& preprocess, const View& image,
                                           std::span<Item* const> batch) const;
  void parse(std::span<const treadle::Tensor> outputs, Item& item) const;
  void run_batch(Worker& worker, const View& image, std::span<Item* const> batch) const;

  treadle::Engine engine_;
  const Model& model_;
  ModelInputs inputs_;
  Choice choice_;
  SettingReader settings_;
  ImageInput input_;
  Parser parser_;
  std::vector<int> batch_axes_;  // by output; empty if images cannot share a call
  std::optional<int64_t> narrowest_line_;
  size_t most_workers_;
  std::deque<Worker> workers_;
};

}  // namespace treadle::core::vision
