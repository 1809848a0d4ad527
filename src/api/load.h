#pragma once

#include <functional>

#include "import/import.h"

namespace treadle::core {

// By its name or its first bytes.
bool is_engine(const std::string& path);

// An engine file as it was saved, or any other model imported and optimised. Of the options, an engine file takes
// `outputs` that are among its own, and `shapes` that fix sizes.
Model load_model(const std::string& path, const ImportOptions& options = {});

// The same without the passes.
Model read_model(const std::string& path, const ImportOptions& options = {});

// The two steps that follow reading: one for an engine, and one for any other model.
void cut_engine(Model& model, const ImportOptions& options);
void run_passes(Model& model);

// Puts the path before the message of any Error.
void naming(const std::string& path, const std::function<void()>& action);

}  // namespace treadle::core
