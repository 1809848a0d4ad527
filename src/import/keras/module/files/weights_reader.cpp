// A file from save_weights, with the JSON that to_json wrote beside it.

#include <filesystem>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/text_file.h"
#include "import/keras/module/files/readers.h"

namespace treadle::core::keras {
namespace {

namespace fs = std::filesystem;

Config read_json(const fs::path& path) {
  const auto file = MappedFile::open(path);
  return Config::parse(checked_text(file->bytes(), path));
}

bool describes_model(const fs::path& path) {
  try {
    const Config json = read_json(path);
    return json["class_name"].is_text() && (json["config"]["layers"].is_list() || json["config"].is_list());
  } catch (const Error&) {
    return false;
  }
}

// The one named like the weights, or else the folder's only one.
fs::path find_architecture(const fs::path& weights) {
  std::string stem = weights.stem();
  for (const std::string_view suffix : {"", ".weights", "_weights", "-weights"}) {
    if (!stem.ends_with(suffix)) continue;
    const fs::path path = weights.parent_path() / (stem.substr(0, stem.size() - suffix.size()) + ".json");
    if (fs::is_regular_file(path)) return path;
  }
  std::vector<std::string> found;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(fs::absolute(weights).parent_path(), ignored))
    if (lower_case(entry.path().extension().string()) == ".json" && entry.is_regular_file(ignored) &&
        describes_model(entry))
      found.push_back(entry.path());
  require(!found.empty(),
          "the file holds only weights (from save_weights), not a model\n  write model.to_json() to {}.json beside it, "
          "or all of the model with model.save()",
          stem);
  require(found.size() == 1,
          "the file holds only weights, and several architectures lie beside it: {}\n  name the right one {}.json",
          joined(found), stem);
  notice(fmt::format("the file holds only weights; the architecture is read from {}", found[0]));
  return found[0];
}

}  // namespace

Layer read_weights(const std::string& path, const Hdf5File& file) {
  const fs::path architecture = find_architecture(path);
  const Config json = read_json(architecture);
  require(json["class_name"].is_text(), "{} does not describe a Keras model", architecture.string());
  // Keras 3 writes its version into neither file.
  Layer model = Layer::parse(json, Version::parse(json["keras_version"].text("3.16.0"), json["backend"].text("")));
  if (file.texts("", "layer_names"))
    load_listed_weights(file, "", model);
  else
    load_attribute_weights(file, model, {});
  return model;
}

}  // namespace treadle::core::keras
