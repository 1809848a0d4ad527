#pragma once

#include <functional>
#include <optional>

#include "ir/builder.h"

// The plugins that come with TensorRT, which ONNX files, UFF files and edited TensorFlow graphs all name alike.
namespace treadle::core::tensorrt {

// NVIDIA's graphsurgeon, which put plugins into TensorFlow graphs, may end a field's name with its kind.
inline constexpr std::string_view kFieldSuffixes[] = {"", "_u_int", "_u_float", "_u_bool", "_u_ilist", "_u_flist"};

// A plugin node. Each format keeps its fields in its own way, and all that matter are numbers.
struct PluginNode {
  std::string name;  // the plugin's
  Values inputs;
  std::function<std::optional<Floats>(const std::string&)> find;

  Value* in(int64_t index) const;
  // These throw if the field is missing and has no fallback.
  Floats reals(const std::string& field) const;
  double real(const std::string& field, std::optional<double> fallback = {}) const;
  int64_t integer(const std::string& field, std::optional<double> fallback = {}) const;
  bool flag(const std::string& field, bool fallback = false) const { return real(field, fallback) != 0; }
};

using Plugin = Values (*)(Builder&, const PluginNode&);
Plugin find_plugin(std::string_view name);  // null if it is not supported

// Those that choose boxes.
Values efficient_nms(Builder& b, const PluginNode& node);
Values batched_nms(Builder& b, const PluginNode& node);
Values detection_output(Builder& b, const PluginNode& node);

}  // namespace treadle::core::tensorrt
