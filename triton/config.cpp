#include "config.h"

#include <nlohmann/json.hpp>

#include "treadle/settings.h"

namespace treadle::triton {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Message = std::unique_ptr<api::Message, api::Error* (*)(api::Message*)>;

// Sequences that an instance carries at once. Later ones wait until one ends.
constexpr int kMostSequences = 16384;

Json config_of(api::Model* model) {
  api::Message* message = nullptr;
  check(TRITONBACKEND_ModelConfig(model, api::kConfigVersion, &message));
  const Message owned(message, api::TRITONSERVER_MessageDelete);
  const char* text = nullptr;
  size_t size = 0;
  check(TRITONSERVER_MessageSerializeToJson(message, &text, &size));
  return Json::parse(text, text + size);
}

fs::path version_folder(api::Model* model) {
  int32_t artifact_type = 0;
  const char* folder = nullptr;
  uint64_t version = 0;
  check(TRITONBACKEND_ModelRepository(model, &artifact_type, &folder));
  check(TRITONBACKEND_ModelVersion(model, &version));
  return fs::path(folder) / std::to_string(version);
}

// A SavedModel, or `model` with any extension, or the only thing that is there.
fs::path find_model(const fs::path& folder) {
  if (fs::exists(folder / "saved_model.pb")) return folder;
  std::vector<std::string> all, named;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (!path.filename().string().starts_with('.')) all.push_back(path.filename());
    if (path.stem() == "model" && path.extension() != ".data") named.push_back(path.filename());
  }
  require(named.size() == 1 || all.size() == 1,
          "{}: expected one model, such as model.onnx, found {}; default_model_filename can choose", folder.string(),
          all.empty() ? "nothing" : joined(all));
  return folder / (named.size() == 1 ? named : all)[0];
}

uint64_t positive(const std::string& key, const std::string& text) {
  const int64_t number = parse_integer(text).value_or(0);
  require(number > 0, "{}: expected a positive integer, found '{}'", key, text);
  return number;
}

void set(Config& config, const fs::path& folder, const std::string& key, const std::string& value) {
  if (key == "stream") {
    require(value == "true" || value == "false", "stream: expected true or false, found '{}'", value);
    config.is_streamed |= value == "true";
  } else if (key == "ties") {
    for (const std::string& tie : split(value, ",")) {
      const std::vector<std::string> ports = split(tie, "=");
      require(ports.size() == 2, "ties: expected INPUT=OUTPUT, found '{}'", tie);
      config.ties.emplace(trimmed(ports[0]), trimmed(ports[1]));
    }
    config.is_streamed = true;
  } else if (key == "max_request_bytes") {
    config.max_request_bytes = positive(key, value);
  } else if (key == "max_requests") {
    config.max_requests = positive(key, value);
  } else if (key == "second") {
    config.second_file = folder / value;
  } else {
    const auto is_file = [&](const SettingInfo& known) { return known.name == key && known.form == "FILE"; };
    config.parameters.set(key, std::ranges::any_of(known_settings(), is_file) ? (folder / value).string() : value);
  }
}

// `is_batched` if the user has given Triton the first axis, with max_batch_size.
Json port_config(const Port& port, bool is_batched) {
  Json config = {{"name", port.name}, {"data_type", std::string("TYPE_") + type_name(port.type.dtype)}};
  Shape dims;
  for (const Size& size : port.type.shape.value_or(Sizes{"any"})) dims.push_back(size.value() > 0 ? *size.value() : -1);
  if (is_batched && !dims.empty()) dims.erase(dims.begin());
  // Triton has no scalars: a client sends and gets one as [1].
  if (dims.empty() && is_batched) config["reshape"]["shape"] = Json::array();
  config["dims"] = dims.empty() ? Shape{1} : dims;
  return config;
}

Json text_port(const char* name) { return {{"name", name}, {"data_type", "TYPE_STRING"}, {"dims", {-1}}}; }

void complete_ports(Json& json, const Engine& engine, bool is_streamed) {
  const bool is_batched = json.value("max_batch_size", 0) > 0;
  const bool takes_images = !settings_of(engine).empty() && !is_batched && !is_streamed;
  if (Json& inputs = json["input"]; inputs.empty()) {
    for (const Port& port : engine.inputs()) {
      require(port.type.shape.has_value(),
              "the model does not give the rank of '{0}'; set the parameter shapes to {0}=SIZES", port.name);
      inputs.push_back(port_config(port, is_batched));
    }
    if (takes_images) inputs.push_back(text_port(kEncodedImages));
    // A stream can do without its initial states.
    for (Json& input : inputs) input["optional"] = takes_images || (is_streamed && inputs.size() > 1);
  }
  if (Json& outputs = json["output"]; outputs.empty()) {
    for (const Port& port : engine.outputs()) outputs.push_back(port_config(port, is_batched));
    if (takes_images) outputs.push_back(text_port(kFindings));
  }
}

}  // namespace

Config::Config(api::Model* model) {
  Json json = config_of(model);
  const fs::path folder = version_folder(model);
  const std::string name = json.value("default_model_filename", "");
  file = name.empty() ? find_model(folder) : folder / name;
  prefers_gpu = json["instance_group"][0]["kind"] == "KIND_GPU";
  if (json.contains("sequence_batching")) {
    is_streamed = true;
    const Json& idle = json["sequence_batching"]["max_sequence_idle_microseconds"];
    max_idle = std::chrono::microseconds(idle.is_string() ? std::stoll(idle.get<std::string>()) : idle.get<int64_t>());
  }
  for (const auto& [key, value] : json["parameters"].items()) set(*this, folder, key, value.value("string_value", ""));
}

void Config::complete(api::Model* model, const Engine& engine) const {
  Json json = config_of(model);
  for (const Json& output : json["output"])
    if (output["name"] != kFindings) port_index(engine.outputs(), output["name"], "output");
  bool completes = false;
  check(TRITONBACKEND_ModelAutoCompleteConfig(model, &completes));
  const bool lacks_scheduler = is_streamed && !json.contains("sequence_batching");
  require(!lacks_scheduler || (completes && !json.contains("dynamic_batching")),
          "a streamed model needs sequence_batching in its config");
  if (!completes) return;
  complete_ports(json, engine, is_streamed);
  if (lacks_scheduler)
    json["sequence_batching"] = {{"oldest", {{"max_candidate_sequences", kMostSequences}}},
                                 {"max_sequence_idle_microseconds", max_idle.count()}};
  const std::string text = json.dump();
  api::Message* message = nullptr;
  check(TRITONSERVER_MessageNewFromSerializedJson(&message, text.data(), text.size()));
  const Message owned(message, api::TRITONSERVER_MessageDelete);
  check(TRITONBACKEND_ModelSetConfig(model, api::kConfigVersion, message));
}

}  // namespace treadle::triton
