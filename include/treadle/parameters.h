#pragma once

#include "treadle/vision.h"

namespace treadle {

// How to build an engine, from keys and values in text, as a config file or another language gives them.
struct Parameters {
  // The keys are device, precision, threads, max_loop_trips, signature, and every setting for images; then keep_fp32,
  // inputs, outputs, shapes ("x=Nx3xHxW") and plugins, which take lists between commas. Plugins are loaded at once.
  // Throws on an unknown key or a malformed value, and then changes nothing.
  void set(const std::string& key, const std::string& value);

  Options options;
  Cut cut;
  Settings settings;
};

}  // namespace treadle
