#pragma once

#include "calibration/rewrite.h"

namespace treadle::core::calibration {

inline constexpr const char* kMethodNames[] = {"minmax", "percentile", "entropy", "mse"};

struct Outcome {
  Model model;
  std::optional<double> error;
  std::vector<std::string> kept;
  std::string report;
};

// These take an optimised model, and options that have been checked.
Outcome calibrate(const Model& original, const Samples& samples, const CalibrationOptions& options, int threads);

// TensorRT's calibration cache: a title line, then for each tensor its name, a colon and, in hexadecimal, the bits of
// the float32 scale that makes its largest magnitude 127.
bool is_cache(std::string_view bytes);
Outcome apply_cache(const Model& original, std::string_view cache, const CalibrationOptions& options);
std::string make_cache(const Model& original, const Samples& samples, const CalibrationOptions& options, int threads);

// A clone that computes in float32. Throws if it has no layer to quantise.
Model prepared(const Model& original);
// Applies the choices. `how` ends the report's first sentence, and `kept` lists layers by their position.
Outcome conclude(const Model& model, const Choices& choices, const std::vector<size_t>& kept, Precision precision,
                 const std::string& how);

}  // namespace treadle::core::calibration
