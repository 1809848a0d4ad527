#pragma once

#include <set>

#include "treadle/treadle.h"

namespace treadle::gstreamer {

// What one treadleinfer element does.
struct Config {
  // Takes in the keys of one of nvinfer's config files. Throws on a value that cannot be honoured.
  void read(const std::string& path);
  Engine build();

  std::string model, engine_file;
  Options options;
  Cut cut;
  Settings settings;
  // nvinfer's, for what neither the file nor the engine sets.
  Settings defaults;
  std::vector<int64_t> input_sizes;  // channels, height and width; empty if not given

  int id = 1;
  bool is_secondary = false;
  int interval = 0;  // frames skipped after each that is run
  // Which upstream regions a secondary takes.
  int source_id = -1;
  std::set<int> source_classes;
  int min_width = 0, min_height = 0;

  std::vector<std::string> warnings;
};

}  // namespace treadle::gstreamer
