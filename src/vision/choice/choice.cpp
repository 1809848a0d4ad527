#include "vision/choice.h"

#include <algorithm>

#include "base/text.h"
#include "vision/choice/layouts.h"
#include "vision/model_inputs.h"

namespace treadle::core::vision {
namespace {

SelfDescription read_description(const Model& model) {
  // RapidOCR's, for PaddleOCR's readers.
  if (const auto symbols = model.metadata.find("character"); symbols != model.metadata.end())
    return {"the model's metadata",
            {{"alphabet", "the model's own"}, {"alphabet.text", symbols->second}, {"color", "bgr"}}};
  if (std::optional<SelfDescription> found = read_ultralytics(model)) return *found;
  return read_hugging_face(model).value_or(SelfDescription());
}

// Fills in what is not yet set, as far as it suits the input.
void add_settings(Choice& choice, const Settings& added, const std::string& reason, const Type& input) {
  const Dims dims = input.shape.value_or(Dims());
  // Half of another normalisation is of no use.
  const bool is_scaled = choice.settings.contains("scale") || choice.settings.contains("deviation");
  const bool is_grey = input.has_rank() && std::ranges::count(dims, 3) == 0;
  const bool has_dynamic_size = !dims.empty() && std::count_if(dims.begin() + 1, dims.end(),
                                                               [](const Dim& dim) { return !dim.is_constant(); }) > 1;
  for (const auto& [key, value] : added) {
    const bool is_statistic = key == "mean" || key == "deviation";
    if (is_statistic && (!is_float(input.dtype) || (key == "deviation" && is_scaled))) continue;
    if (!has_dynamic_size && (key == "size" || key == "shortest")) continue;
    if (choice.settings.emplace(key, is_statistic && is_grey ? value.substr(0, value.find(',')) : value).second)
      choice.reasons[key] = reason;
  }
}

std::string task_of(const std::string& parser) {
  if (parser == "ctc" || parser == "slots" || parser == "indices") return "ocr";
  return parser == "classes" ? "classify" : "detect";
}

OutputLayout choose_layout(const Model& model, const Choice& choice, const SelfDescription& description) {
  const SettingReader settings(choice.settings);
  if (settings.has("parser")) return {settings.text("parser"), choice.reasons.at("parser")};
  if (settings.text("task") == "classify") return {"classes", "the task is to classify"};
  if (settings.text("task") == "ocr" || settings.has("alphabet")) return find_text_layout(model, settings);
  return find_layout(model, settings, description);
}

// A mean such as ImageNet's 0.485 is meant for pixels that have been divided by 255.
void rescale_unit_mean(Choice& choice) {
  constexpr double kWhite = 255;
  const SettingReader settings(choice.settings);
  const std::vector<double> mean = settings.reals("mean", {0});
  if (std::ranges::min(mean) < 0 || std::ranges::max(mean) == 0 || std::ranges::max(mean) >= 1) return;
  choice.warning = fmt::format("the mean {} is on the scale of 0 to 1, so it is taken from pixels on that scale",
                               settings.text("mean"));
  const auto rescale = [&](const std::string& key) {
    std::vector<std::string> numbers;
    for (const double number : settings.reals(key, {1})) numbers.push_back(fmt::format("{:.7g}", number * kWhite));
    choice.settings[key] = joined(numbers, ",");
    choice.reasons[key] = "the mean was given on the scale of 0 to 1";
  };
  rescale("mean");
  // Otherwise the scale or the deviation already divides by 255.
  if (settings.real("scale", 1) >= settings.real("deviation", 1)) rescale("deviation");
}

}  // namespace

Choice choose_settings(const Model& model, const Settings& given) {
  const Type input = ModelInputs(model).image_type();
  const SelfDescription description = read_description(model);
  Choice choice{.settings = given, .class_names = description.class_names};
  for (const auto& [key, value] : given) choice.reasons[key] = "given";
  add_settings(choice, description.settings, description.source, input);

  const OutputLayout layout = choose_layout(model, choice, description);
  const std::string task = task_of(layout.parser);
  if (given.contains("task") && !given.contains("parser"))
    require(given.at("task") == task,
            "expected a model for 'treadle {}', found one for 'treadle {}' ({}); --parser overrules that",
            given.at("task"), task, layout.reason);
  choice.parser = parser_named(layout.parser);
  add_settings(choice, {{"parser", choice.parser.name}}, layout.reason, input);
  add_settings(choice, layout.settings, "by the model's outputs", input);
  add_settings(choice, choice.parser.defaults, "the parser's default", input);
  if (is_float(input.dtype)) rescale_unit_mean(choice);
  return choice;
}

}  // namespace treadle::core::vision
