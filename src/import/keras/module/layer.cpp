#include "import/keras/module/layer.h"

#include <algorithm>
#include <cstdio>
#include <tuple>

namespace treadle::core::keras {
namespace {

bool is_custom_entry(const Config& entry) {
  // Only .keras files say where a class comes from.
  const std::string module = entry["module"].text(entry["registered_name"] ? "" : "keras");
  const std::string package = module.substr(0, module.find('.'));
  return package != "keras" && package != "tf_keras" && package != "tensorflow";
}

bool is_operation_entry(const Config& entry, const Layer& layer) {
  if (layer.kind == "TFOpLambda" || layer.kind == "SlicingOpLambda") return true;
  if (layer.version.major < 3 || layer.is_model()) return false;
  if (entry["module"]) return entry["module"].text().find(".ops") != std::string::npos;
  // Add and others are both layers and operations. All but these few layers say whether they are trainable.
  constexpr std::string_view kTerse[] = {"InputLayer", "SpatialDropout", "Discretization", "HashedCrossing",
                                         "Pipeline"};
  return !layer.config["trainable"] &&
         std::ranges::none_of(kTerse, [&](std::string_view kind) { return layer.kind.starts_with(kind); });
}

std::vector<Config> part_entries(const Layer& layer) {
  const Config& config = layer.config;
  // Before Keras 2.2.3, a Sequential's configuration was the bare list of its layers.
  if (layer.is_model()) return (config.is_list() ? config : config["layers"]).items();
  if (layer.kind == "Pipeline") return config["layers"].items();
  if (layer.kind == "Bidirectional") return {config["layer"], config.either("backward_layer", "layer")};
  if (layer.kind == "TimeDistributed") return {config["layer"]};
  if (layer.kind == "RNN") return {config["cell"]};
  if (layer.kind == "StackedRNNCells") return config["cells"].items();
  return {};
}

bool holds_bidirectional(const Layer& layer) {
  return layer.kind == "Bidirectional" || std::any_of(layer.parts.begin(), layer.parts.end(), holds_bidirectional);
}

}  // namespace

Version Version::parse(const std::string& text, const std::string& backend) {
  Version version;
  std::sscanf(text.c_str(), "%4d.%4d.%4d", &version.major, &version.minor, &version.patch);
  require(version.major >= 1 && version.major <= 3, "the file was saved by Keras '{}'; versions 1 to 3 are read", text);
  version.is_tf_keras = text.ends_with("-tf") || (version.major == 2 && version.minor >= 4);
  version.is_theano = backend == "theano";
  return version;
}

bool Version::at_least(int other_major, int other_minor, int other_patch) const {
  return std::tie(major, minor, patch) >= std::tie(other_major, other_minor, other_patch);
}

Layer Layer::parse(const Config& entry, const Version& version) {
  Layer layer{.kind = entry["class_name"].text(),
              .config = entry["config"],
              .calls = entry["inbound_nodes"],
              .version = version,
              .is_custom = is_custom_entry(entry),
              .names_its_module = entry["module"].is_text()};
  layer.name = entry["name"].text(layer.config["name"].text(layer.kind));
  layer.is_operation = is_operation_entry(entry, layer);
  for (const Config& part : part_entries(layer)) {
    require(static_cast<bool>(part), "{} ({}) lacks a layer that it should hold", layer.name, layer.kind);
    layer.parts.push_back(parse(part, version));
    // Its one entry becomes two parts, which nesting would double again and again.
    require(layer.kind != "Bidirectional" || !holds_bidirectional(layer.parts.back()),
            "{} (Bidirectional) must wrap a recurrent layer", layer.name);
  }
  return layer;
}

bool Layer::is_python_code() const {
  if (is_custom || kind == "Lambda") return true;
  if (names_its_module || is_operation) return false;
  // Those of Keras's own layers that are not supported.
  constexpr std::string_view kPrefixes[] = {"AdaptiveAveragePooling",
                                            "AdaptiveMaxPooling",
                                            "ContrastLimitedAdaptive",
                                            "DenseFeatures",
                                            "FeatureSpace",
                                            "LocallyConnected",
                                            "MaxNumBoundingBoxes",
                                            "ReversibleEmbedding",
                                            "SpectralNormalization",
                                            "StringLookup",
                                            "TernaryDense",
                                            "TextVectorization",
                                            "TFSMLayer"};
  return std::ranges::none_of(kPrefixes, [&](std::string_view prefix) { return kind.starts_with(prefix); });
}

std::optional<DType> find_dtype(const std::string& name) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (to_string(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace treadle::core::keras
