#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cuda/gpu.h"

namespace treadle::core::cuda {

struct KernelFile {
  const char* path;  // from src/
  const char* text;
};

// Every .cuh file, as the build embedded it.
std::span<const KernelFile> kernel_files();

// The machine code for `text`, from the disk cache or else from NVRTC. Thread-safe, and needs no GPU.
std::string compile(const std::string& text, const Gpu& gpu);

}  // namespace treadle::core::cuda
