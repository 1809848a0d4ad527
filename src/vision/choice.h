#pragma once

#include "vision/parser.h"

namespace treadle::core::vision {

// All the settings with which a model runs on images. Those that are given come first, then what the model says about
// itself, then what its outputs imply, and last the parser's defaults.
struct Choice {
  ParserKind parser;
  Settings settings;
  std::map<std::string, std::string> reasons;  // by setting
  ClassNames class_names;
  std::string warning;  // of a given setting that was not taken literally
};

// Throws, naming what settles it, if the parser cannot be told.
Choice choose_settings(const Model& model, const Settings& given);

}  // namespace treadle::core::vision
