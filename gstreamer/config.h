#pragma once

#include "box_filter.h"

namespace treadle::gstreamer {

// What one treadleinfer element does.
struct Config {
  // Takes in the keys of one of nvinfer's config files. Throws on a value that cannot be honoured.
  void read(const std::string& path);
  Engine build();

  // As in nvinfer, the interval is for whole frames only.
  bool skips(uint64_t frame) const { return !is_secondary && interval > 0 && frame % (interval + 1ULL) != 0; }
  // Whether a secondary looks at a region that the element `source` has attached.
  bool takes(int source, int class_id, double width, double height) const;

  std::string model, engine_file;
  std::string unreadable_model;  // why the one that the file names cannot be read, if so
  Options options;
  Cut cut;
  std::vector<std::string> fp32_layers;   // by TensorRT's names, of which the model may lack some
  std::optional<std::string> int8_cache;  // set for network-mode=1; empty if the file names no calibration cache
  Settings settings;
  // nvinfer's, for what neither the file nor the engine sets.
  Settings defaults;
  std::string parser_function;  // DeepStream's, if a built-in parser stands in for one
  BoxFilter filter;

  int id = 1;
  bool is_secondary = false;
  int interval = 0;          // frames skipped after each that is run
  int reinfer_interval = 0;  // frames after which a tracked object is looked at again; 0 if not given
  // Which upstream regions a secondary takes.
  int source_id = -1;
  std::set<int> source_classes;
  SizeRange input_sizes;

  std::vector<std::string> warnings;
};

}  // namespace treadle::gstreamer
