#pragma once

#include <unordered_map>

#include "runtime/engine.h"
#include "treadle/engine.h"

namespace treadle::core::cli {

// What `inspect --html` shows. Either of the source and the engine may be missing.
struct Page {
  std::string title;
  std::vector<std::string> notes;
  const Model* source = nullptr;
  const Engine* engine = nullptr;
  Device device = Device::cpu;
  std::unordered_map<const Node*, KernelTime> times;  // by the nodes of the engine's lowered graph
};

// As one file that needs no other.
void write_page(const Page& page, const std::string& path);

}  // namespace treadle::core::cli
