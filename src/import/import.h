#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/model.h"

namespace treadle::core {

struct ImportOptions {
  // Tensors of the source, interior ones too, in the order wanted. Any other input that the outputs need follows
  // the named ones. With no outputs named, they are found.
  std::vector<std::string> inputs, outputs;
  // By input name: replaces the shape that the file gives.
  std::map<std::string, Dims> shapes;
  // By input name: what is about to be fed, with dynamic dimensions; for when the file gives no rank or no dtype.
  std::map<std::string, Type> examples;
  std::string signature;  // of a SavedModel
  // To describe a model that cannot run: a node that cannot be converted becomes a stand-in (import/foreign.h).
  bool is_tolerant = false;

  // The type for an input that the file declares as `declared`, after `shapes` and `examples`.
  Type input_type(const std::string& name, const Type& declared) const;
};

// A file format. Each importer's folder holds one static instance.
struct Importer {
  // The extensions that it reads, in lower case with the dot; "/" stands for a folder.
  std::vector<std::string> extensions;
  // Errors need not name the path: import_model adds it.
  Model (*read)(const std::string& path, const ImportOptions& options);
};

struct ImporterRegistration {
  explicit ImporterRegistration(Importer importer);
};

// The graph as the source has it, before any pass.
Model import_model(const std::string& path, const ImportOptions& options = {});

}  // namespace treadle::core
