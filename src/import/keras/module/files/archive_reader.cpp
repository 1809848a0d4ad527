#include <zip.h>

#include <algorithm>
#include <cctype>

#include "base/text_file.h"
#include "import/keras/module/call.h"
#include "import/keras/module/files/hdf5.h"
#include "import/keras/module/files/readers.h"

namespace treadle::core::keras {
namespace {

constexpr int64_t kMaxConfigBytes = 256 << 20;

// The attributes under which layers keep the sublayers that hold their weights, in the order of those weights.
// Each has also been spelled with a leading underscore.
constexpr const char* kSublayers[] = {"cell", "query_dense", "key_dense", "value_dense", "output_dense"};

std::string read_member(zip_t* archive, const char* name, int64_t limit) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen(archive, name, 0), zip_fclose);
  require(file != nullptr, "{} cannot be read from the archive ({}); a model from model.save(), unsharded, has one",
          name, zip_strerror(archive));
  // In pieces, so that memory follows the data and not the size that the archive claims.
  std::string bytes, piece(1 << 20, '\0');
  while (const zip_int64_t count = zip_fread(file.get(), piece.data(), piece.size())) {
    require(count > 0, "{} in the archive is damaged: {}", name, zip_file_strerror(file.get()));
    bytes.append(piece, 0, count);
    require(std::ssize(bytes) <= limit, "{} in the archive is larger than {} bytes", name, limit);
  }
  return bytes;
}

// As Keras does it: "ConvLSTM2D" gives "conv_lstm2d", and "LeakyReLU" "leaky_re_lu".
std::string snake_case(const std::string& name) {
  const auto is_lower = [&](size_t i) { return std::islower(static_cast<unsigned char>(name[i])) != 0; };
  std::string result;
  for (size_t i = 0; i < name.size(); ++i) {
    const auto c = static_cast<unsigned char>(name[i]);
    if (std::isupper(c) != 0 && i > 0 && (is_lower(i - 1) || is_lower(i + 1))) result += '_';
    result += static_cast<char>(std::tolower(c));
  }
  return result;
}

bool has_weights(const Layer& layer) {
  return !layer.weights.empty() || std::any_of(layer.parts.begin(), layer.parts.end(), has_weights);
}

// Weights lie under the path of attributes that leads to their layer. The members of a list go by their class.
class WeightLoader {
 public:
  WeightLoader(const Hdf5File& file, const std::function<std::string(const std::string&)>& read_asset)
      : file_(file), read_asset_(read_asset) {
    // Keras 2 joined paths as the system does, so its files from Windows have backslashes inside their names.
    if (!file.has("layers") && !file.has(kOldLayers)) separator_ = "\\";
  }

  void load(Layer& layer, std::string path) {
    if (find_kind(layer) == nullptr) return;
    // A layer that two models share is stored only where it is first met.
    const auto [first, is_new] = paths_.emplace(layer.kind + " " + layer.name, path);
    if (!is_new && !file_.has(path) && weight_count(layer).trained > 0) path = first->second;

    if (layer.is_model()) return load_model(layer, path);
    if (layer.kind == "StackedRNNCells") return load_members(layer.parts, child(path, "cells"), false);
    if (layer.kind == "Pipeline")
      return load_members(layer.parts, child(path, file_.has(child(path, "layers")) ? "layers" : "_pipeline_layers"),
                          false);
    if (layer.kind == "IntegerLookup") return load_lookup(layer, path);
    if (layer.kind == "Bidirectional") {
      load(layer.parts[0], child(path, "forward_layer"));
      return load(layer.parts[1], child(path, "backward_layer"));
    }
    if (!layer.parts.empty()) return load(layer.parts[0], child(path, layer.kind == "RNN" ? "cell" : "layer"));
    load_variables(layer, path);
    for (const std::string name : kSublayers) {
      load_variables(layer, child(path, name));
      load_variables(layer, child(path, "_" + name));
    }
  }

 private:
  // What Keras 2.13 and 2.14 called "layers".
  static constexpr const char* kOldLayers = "_layer_checkpoint_dependencies";

  std::string child(const std::string& path, const std::string& name) const {
    return path.empty() ? name : path + separator_ + name;
  }

  void load_model(Layer& model, const std::string& path) {
    const std::string list = child(path, file_.has(child(path, kOldLayers)) ? kOldLayers : "layers");
    // Keras 2.13 listed each layer with weights twice, which uses up two numbers.
    load_members(model.parts, list, !model.version.at_least(2, 14));
  }

  void load_members(std::vector<Layer>& layers, const std::string& list, bool repeats) {
    std::map<std::string, int> seen;
    for (Layer& layer : layers) {
      if (layer.is_operation) continue;
      const std::string name = snake_case(layer.kind);
      const int number = seen[name]++;
      load(layer, child(list, number == 0 ? name : fmt::format("{}_{}", name, number)));
      if (repeats && has_weights(layer)) ++seen[name];
    }
  }

  void load_lookup(Layer& layer, const std::string& path) const {
    if (const std::string weights = path + "/vars/idf_weights"; file_.has(weights))
      layer.weights = {file_.tensor(weights)};
    const std::string text = read_asset_ ? read_asset_(fmt::format("assets/{}/vocabulary.txt", path)) : "";
    for (const std::string_view line : split_lines(text)) {
      if (line.empty()) continue;
      const std::optional<int64_t> token = parse_integer(line);
      require(token.has_value(), "the vocabulary of {} holds '{}', which is no integer", layer.name, line);
      layer.vocabulary.push_back(*token);
    }
  }

  void load_variables(Layer& layer, const std::string& path) const {
    for (int i = 0; file_.has(fmt::format("{}/vars/{}", path, i)); ++i) {
      layer.weights.push_back(file_.tensor(fmt::format("{}/vars/{}", path, i)));
    }
  }

  const Hdf5File& file_;
  const std::function<std::string(const std::string&)>& read_asset_;
  std::string separator_ = "/";
  std::map<std::string, std::string> paths_;
};

}  // namespace

void load_attribute_weights(const Hdf5File& file, Layer& model,
                            const std::function<std::string(const std::string&)>& read_asset) {
  WeightLoader(file, read_asset).load(model, "");
}

Layer read_archive(const std::string& path) {
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(zip_open(path.c_str(), ZIP_RDONLY, nullptr),
                                                               zip_discard);
  require(archive != nullptr, "this is not a whole zip archive; it may be damaged, or its download cut short");
  const Config metadata = Config::parse(read_member(archive.get(), "metadata.json", kMaxConfigBytes));
  const Version version = Version::parse(metadata["keras_version"].text(), "");
  Layer model = Layer::parse(Config::parse(read_member(archive.get(), "config.json", kMaxConfigBytes)), version);
  const std::string weights = read_member(archive.get(), "model.weights.h5", kMaxTensorBytes);
  const Hdf5File file = Hdf5File::from_bytes(weights);
  load_attribute_weights(file, model, [&](const std::string& name) {
    const bool is_there = zip_name_locate(archive.get(), name.c_str(), 0) >= 0;
    return is_there ? read_member(archive.get(), name.c_str(), kMaxConfigBytes) : "";
  });
  return model;
}

}  // namespace treadle::core::keras
