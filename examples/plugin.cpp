// A plugin with a custom op and a parser: treadle run model.onnx --plugin libexample_plugin.so
#include <treadle/treadle.h>

#include <algorithm>
#include <cmath>

using namespace treadle;

namespace {

std::vector<Type> shrink_types(const std::vector<Type>& inputs, const Attributes& /*attributes*/) {
  if (inputs.size() != 1 || inputs[0].dtype != DType::f32) throw Error("it takes one float32 tensor");
  return inputs;
}

void shrink(const CustomOp::Call& call) {
  const auto by = static_cast<float>(std::get<double>(call.attributes.at("by")));
  std::ranges::transform(call.inputs[0].values<float>(), call.outputs[0].values<float>().begin(),
                         [by](float x) { return std::copysign(std::max(std::abs(x) - by, 0.F), x); });
}

// The pixel at which a map of the input's size is highest.
Findings find_peak(const ParserInput& input) {
  const std::span<float> map = input.outputs[0].values<float>();
  if (std::ssize(map) != input.width * input.height) throw Error("the peak parser needs one value for each pixel");
  const auto peak = std::ranges::max_element(map);
  const auto [row, column] = std::div(peak - map.begin(), input.width);
  const auto x = static_cast<float>(column), y = static_cast<float>(row);
  return {{.text = "peak", .score = *peak, .box = Corners{{{x, y}, {x + 1, y}, {x + 1, y + 1}, {x, y + 1}}}}};
}

}  // namespace

void treadle_plugin() {
  register_op({.name = "example.Shrink", .attributes = {{"by", 0.5}}, .output_types = shrink_types, .cpu = shrink});
  register_parser("peak", find_peak);
}
