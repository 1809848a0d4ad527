#pragma once

#include <string_view>

#include "treadle/model.h"

// Post-training quantisation to int8 or fp8.
namespace treadle {

// How the range of an activation is cut from its histogram.
enum class RangeMethod : uint8_t {
  minmax,      // nothing is clipped
  percentile,  // the largest magnitudes are clipped
  entropy,     // the least Kullback-Leibler divergence, as in TensorRT
  mse,         // the least squared error
};

std::vector<std::string> range_method_names();
RangeMethod parse_range_method(std::string_view word);

struct CalibrationOptions {
  Precision precision = Precision::int8;  // or fp8, whose ranges are always minmax
  std::optional<RangeMethod> method;      // by default, whichever gives the outputs the least error
  double percentile = 99.99;
  // The most sensitive layers stay in floats until no output's error is above this: the norm of its difference from
  // fp32, over the norm of its deviation from its own mean. By default 0.03 for int8 and 0.1 for fp8.
  std::optional<double> max_error;
};

struct Calibration {
  Engine engine;                  // with the device, threads and settings of the original
  std::optional<double> error;    // absent for a cache, which holds no data to measure it on
  std::vector<std::string> kept;  // the layers that stay in floats, the most sensitive first
  std::string report;             // the same, for people
};

// From the inputs of typical calls, on the host and of any sizes.
Calibration calibrate(const Engine& engine, const std::vector<Tensors>& samples,
                      const CalibrationOptions& options = {});
// From a file or a folder of images, which go through the engine's own preprocessing; of .npy or .npz files; or from
// one of TensorRT's calibration caches.
Calibration calibrate(const Engine& engine, const std::string& path, const CalibrationOptions& options = {});

// From the text of such a cache, and the text of one for these samples.
Calibration calibrate_from_cache(const Engine& engine, std::string_view cache, const CalibrationOptions& options = {});
std::string calibration_cache(const Engine& engine, const std::vector<Tensors>& samples,
                              const CalibrationOptions& options = {});

// The model that an engine runs, to export or to compare.
Model model_of(const Engine& engine);

}  // namespace treadle
