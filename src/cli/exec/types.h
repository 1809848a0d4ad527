#pragma once

#include "cli/exec/flags.h"
#include "treadle/network.h"

// The flags that give types to ports and layers.
namespace treadle::cli {

// --inputIOFormats and --outputIOFormats.
void apply_io_formats(const ExecFlags& flags, Network& network);
// The source nodes that --layerPrecisions and --layerOutputTypes keep in fp32.
Words fp32_layers(const ExecFlags& flags, const Network& network);

// trtexec's word, such as "fp16".
std::string type_word(DType dtype);

}  // namespace treadle::cli
