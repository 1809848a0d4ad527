#include <algorithm>

#include "import/keras/module/call.h"
#include "import/keras/module/files/hdf5.h"
#include "import/keras/module/files/readers.h"

namespace treadle::core::keras {
namespace {

std::string root_text(const Hdf5File& file, const std::string& attribute) {
  const auto texts = file.texts("", attribute);
  return texts && !texts->empty() ? texts->front() : "";
}

std::vector<std::string> weight_names(const Hdf5File& file, const std::string& group) {
  std::vector<std::string> names = file.texts(group, "weight_names").value_or(std::vector<std::string>());
  // A list too long for one attribute is split among numbered ones.
  for (int i = 0; const auto more = file.texts(group, fmt::format("weight_names{}", i)); ++i) {
    names.insert(names.end(), more->begin(), more->end());
  }
  // The state of a random generator, which inference never draws from.
  std::erase_if(names, [](const std::string& name) { return name.find("StateVar") != std::string::npos; });
  return names;
}

// A place for one weight.
struct Slot {
  Layer* layer;
  int index;
};

// The file lists the weights of a layer and all its parts together: the trainable ones, then the rest.
struct Slots {
  std::vector<Slot> trainable, frozen;

  static Slots of(Layer& layer) {
    Slots slots;
    const auto [trained, fixed] = weight_count(layer);
    for (int i = 0; i < trained + fixed; ++i) (i < trained ? slots.trainable : slots.frozen).push_back({&layer, i});
    for (Layer& part : layer.parts) {
      const Slots inner = of(part);
      slots.trainable.insert(slots.trainable.end(), inner.trainable.begin(), inner.trainable.end());
      slots.frozen.insert(slots.frozen.end(), inner.frozen.begin(), inner.frozen.end());
    }
    return layer.config["trainable"].flag(true) ? slots : Slots{{}, slots.all()};
  }

  std::vector<Slot> all() const {
    std::vector<Slot> all = trainable;
    all.insert(all.end(), frozen.begin(), frozen.end());
    return all;
  }
};

// Statistics are the only weights that are both listed out of turn and shaped like their neighbours.
bool fits(const Slot& slot, const std::string& name) {
  if (slot.layer->kind != "BatchNormalization") return true;
  const bool is_statistic = name.find("moving_", name.rfind('/') + 1) != std::string::npos;
  return is_statistic == (slot.index >= weight_count(*slot.layer).trained);
}

// A layer whose weights do not match is left with the wrong number, which is an error if the outputs need it.
void load_weights(const Hdf5File& file, const std::string& group, Layer& layer) {
  // Keras 3 makes a group for every layer and for no operation, so this is a user's layer with a terse configuration.
  if (layer.is_operation && layer.version.major >= 3 && file.has(group)) layer.is_custom = true;
  if (find_kind(layer) == nullptr) return;
  const std::vector<std::string> names = weight_names(file, group);
  if (layer.parts.empty()) {
    for (const std::string& name : names) layer.weights.push_back(file.tensor(group + "/" + name));
    return;
  }
  const std::vector<Slot> slots = Slots::of(layer).all();
  if (!std::equal(slots.begin(), slots.end(), names.begin(), names.end(), fits)) return;
  for (size_t i = 0; i < slots.size(); ++i) slots[i].layer->weights.push_back(file.tensor(group + "/" + names[i]));
}

// Keras matches weights to layers by their order, so a model that was built again may have other names. By name, the
// group of each layer that has weights; empty if the names agree, or if the numbers do not.
std::map<std::string, std::string> renamed_groups(const Hdf5File& file, Layer& model) {
  std::vector<std::string> groups = file.texts("", "layer_names").value_or(std::vector<std::string>()), layers;
  std::erase_if(groups, [&](const std::string& name) { return weight_names(file, name).empty(); });
  for (Layer& layer : model.parts)
    if (!Slots::of(layer).all().empty()) layers.push_back(layer.name);
  std::map<std::string, std::string> renamed;
  if (groups.size() != layers.size() || std::ranges::is_permutation(groups, layers)) return renamed;
  for (size_t i = 0; i < groups.size(); ++i) renamed[layers[i]] = groups[i];
  return renamed;
}

}  // namespace

void load_listed_weights(const Hdf5File& file, const std::string& root, Layer& model) {
  const auto renamed = root.empty() ? renamed_groups(file, model) : std::map<std::string, std::string>();
  for (Layer& layer : model.parts) {
    if (renamed.empty() || renamed.contains(layer.name))
      load_weights(file, root + (renamed.empty() ? layer.name : renamed.at(layer.name)), layer);
  }
}

Layer read_h5(const std::string& path) {
  const Hdf5File file = Hdf5File::open(path);
  const std::string config = root_text(file, "model_config");
  const bool has_weights = file.texts("", "layer_names") || file.has("layers") || file.has("vars");
  if (config.empty() && has_weights) return read_weights(path, file);
  require(!config.empty(), "this HDF5 file holds no Keras model");
  const Version version = Version::parse(root_text(file, "keras_version"), root_text(file, "backend"));
  Layer model = Layer::parse(Config::parse(config), version);
  load_listed_weights(file, "model_weights/", model);
  return model;
}

}  // namespace treadle::core::keras
