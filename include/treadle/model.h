#pragma once

#include "treadle/engine.h"

namespace treadle {

namespace api {
struct ModelState;
}

// A model file that has been read but not compiled for a device, for tools that look before they build.
// Copies share the weights.
class Model {
 public:
  // By input: what is about to be fed, for a file that gives no rank or no dtype. Only those two are taken from it.
  using Examples = std::map<std::string, Type>;

  // As its source has it.
  static Model read(const std::string& path, const Cut& cut = {}, const Examples& examples = {});
  // After the device-neutral passes, as an engine file holds it.
  static Model read_optimized(const std::string& path, const Cut& cut = {}, const Examples& examples = {});
  // With stand-ins for the nodes that are not supported. It can be described and drawn, but not built.
  static Model read_partly(const std::string& path, const Cut& cut = {});

  Model(const Model& other);
  Model(Model&&) noexcept;
  Model& operator=(Model other) noexcept;
  ~Model();

  std::vector<Port> inputs() const;
  std::vector<Port> outputs() const;
  // As standard ONNX. Throws if the standard cannot express it.
  void save_onnx(const std::string& path) const;

 private:
  friend struct api::ModelState;
  explicit Model(api::ModelState state);
  std::unique_ptr<api::ModelState> state_;
};

Engine build(Model model, const Options& options = {});

// Whether the file starts as an engine file does. False if it cannot be read.
bool is_engine_file(const std::string& path);

// Whether two sizes of one model or engine are the same expression, and so equal on every call.
bool operator==(const Size& a, const Size& b);

}  // namespace treadle
