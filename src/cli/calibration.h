#pragma once

#include "cli/commands.h"
#include "treadle/calibration.h"

// What build, export and compare do with --calibrate.
namespace treadle::cli {

struct CalibrationArguments {
  std::string path;
  CalibrationOptions options;
};

// The model in fp32, and then calibrated. Prints the report.
struct CalibratedEngines {
  CalibratedEngines(const ModelArguments& arguments, Model model, const CalibrationArguments& calibration);

  Engine original, quantized;
};

int build_calibrated(const ModelArguments& arguments, const CalibrationArguments& calibration, const std::string& path);
int export_calibrated(const ModelArguments& arguments, const CalibrationArguments& calibration,
                      const std::string& path);
int compare_calibrated(const ModelArguments& arguments, const CalibrationArguments& calibration,
                       const CompareArguments& compare);

}  // namespace treadle::cli
