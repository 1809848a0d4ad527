#pragma once

#include <string_view>

#include "treadle/network.h"

// Models that are bytes in memory. The bytes are copied, and nothing is written to a disk.
namespace treadle {

// `format` is the extension that the file would have, without the dot: "onnx", "pb", "h5", "keras" and so on. An engine
// is recognised whatever it says. The model must be one file: no SavedModel, and no ONNX with external data.
Engine build_from_memory(std::string_view bytes, const std::string& format = "onnx", const Options& options = {},
                         const Cut& cut = {});
// As Network::read.
Network read_from_memory(std::string_view bytes, const std::string& format = "onnx", const Cut& cut = {});

// From the bytes of an engine file, and nothing else.
Engine load_from_memory(std::string_view bytes, const Options& options = {});
// What Engine::save would write.
std::string serialize(const Engine& engine);

}  // namespace treadle
