#pragma once

#include "ir/model.h"
#include "vision/settings.h"

namespace treadle::core::vision {

using ClassNames = std::map<int64_t, std::string>;

// What a parser is made from.
struct ParserSetup {
  const SettingReader& settings;
  const std::vector<std::string>& names;  // of the outputs
  // The outputs for `batch` images, which is 1 unless the model fixes another. The first image is the one to parse.
  std::vector<Type> types;
  int64_t batch;
  const ClassNames& class_names;  // from the model's own description
};

// A parser in two parts, of which the first runs on the device and leaves little to send back.
struct SplitParser {
  // Takes the first output as a matrix whose columns are its last axis. No row depends on another.
  Model reduction;
  Parser rest;  // given that model's outputs
};

struct ParserKind {
  std::string name;
  // Settings that the user has not given. Those of normalisation apply only to an input of floats.
  Settings defaults;
  std::function<Parser(const ParserSetup&)> make;
  std::function<std::optional<SplitParser>(const ParserSetup&)> split;  // may be empty
};

// Each file of parsers/ holds one static instance.
struct ParserRegistration {
  explicit ParserRegistration(std::vector<ParserKind> kinds);
};

// Throws with the list of them.
ParserKind parser_named(const std::string& name);

// Values that cannot be what the parser takes them for. The fault is not one image's, so it stops a whole run.
class Misread : public Error {
 public:
  // `remedy` names the settings that may put it right.
  Misread(const std::string& parser, std::string_view expected, double found, std::string_view remedy);
};

// The first image's part of an output whose first axis is the batch.
std::vector<float> first_row(const treadle::Tensor& output);
// Of an output with no batch axis.
std::vector<float> all_floats(const treadle::Tensor& output);
// Leaves probabilities as they are, and takes anything else for logits.
void make_probabilities(std::span<float> scores);
float sigmoid(float logit);

}  // namespace treadle::core::vision
