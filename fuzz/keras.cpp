// Fuzzes a Keras configuration. An input is the JSON list [file name, configuration]; that one of the test models
// lends its version and its weights.

#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <random>

#include "import/keras/module/convert.h"
#include "import/keras/module/files/readers.h"
#include "passes/optimize.h"

namespace treadle::core::keras {
namespace {

using Json = nlohmann::json;

const std::map<std::string, Layer>& test_models() {
  static const auto models = [] {
    std::map<std::string, Layer> found;
    for (const auto& file : std::filesystem::directory_iterator("tests/data/keras")) {
      if (file.path().extension() == ".keras") found.emplace(file.path().filename(), read_archive(file.path()));
    }
    return found;
  }();
  return models;
}

void lend_weights(const Layer& from, Layer& to) {
  to.weights = from.weights;
  for (size_t i = 0; i < std::min(from.parts.size(), to.parts.size()); ++i) lend_weights(from.parts[i], to.parts[i]);
}

void import_configuration(std::string_view text) {
  const Config input = Config::parse(text);
  const auto original = test_models().find(input.at(0).text());
  if (original == test_models().end()) return;
  Layer layer = Layer::parse(input.at(1), original->second.version);
  lend_weights(original->second, layer);
  Model model = convert_model(layer, {});
  model.graph->erase_dead();
  optimize(model);
}

void collect(Json& value, std::vector<Json*>& values) {
  values.push_back(&value);
  if (!value.is_structured()) return;
  for (Json& item : value) collect(item, values);
}

// Replaces one value by an awkward one or by another from the same model, which keeps the text valid.
std::string mutate(Json input, unsigned seed) {
  static const Json kAwkward =
      Json::parse(R"([null, -1, 0, 1, 2, 3, 2147483647, 1e300, "NaN", "", true, false, [], {}])");
  std::minstd_rand random(seed);
  std::vector<Json*> values;
  collect(input, values);
  const Json replacement = random() % 2 == 0 ? kAwkward[random() % kAwkward.size()] : *values[random() % values.size()];
  *values[random() % values.size()] = replacement;
  return input.dump();
}

}  // namespace
}  // namespace treadle::core::keras

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  const auto input = nlohmann::json::parse(data, data + size, nullptr, false);
  if (input.is_discarded() || seed % 8 == 0) return LLVMFuzzerMutate(data, size, max_size);
  const std::string text = treadle::core::keras::mutate(input, seed);
  if (text.size() > max_size) return size;
  std::memcpy(data, text.data(), text.size());
  return text.size();
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    treadle::core::keras::import_configuration({reinterpret_cast<const char*>(data), size});
  } catch (const treadle::core::Error&) {
    // Refusing is right. Any other exception is a finding.
  }
  return 0;
}
