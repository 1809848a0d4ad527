#pragma once

#include "config.h"
#include "file.h"

// What nvinfer's keys mean here. Each function takes in one family of them, and throws on what cannot be honoured.
namespace treadle::gstreamer::nvinfer {

void read_model(Group& property, Config& config);
void read_preprocessing(Group& property, Config& config);
// Which frames and regions are looked at.
void read_selection(Group& property, Config& config);
// With [class-attrs-*], which are among `groups`.
void read_parsing(Group& property, std::map<std::string, Group>& groups, Config& config);

// The settings that do what a parser function of DeepStream's samples, the TAO apps or DeepStream-Yolo does.
const std::map<std::string, Settings>& known_parsers();

}  // namespace treadle::gstreamer::nvinfer
