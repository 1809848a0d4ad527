// The outputs as they are, such as an embedding.
#include "vision/parser.h"

namespace treadle::core::vision {
namespace {

Findings copy_outputs(const ParserInput& input) {
  Findings findings;
  for (size_t i = 0; i < input.outputs.size(); ++i)
    findings.push_back({.text = input.ports[i].name, .values = input.outputs[i].copy()});
  return findings;
}

const ParserRegistration kParsers({{"tensors", {}, [](const ParserSetup&) { return copy_outputs; }}});

}  // namespace
}  // namespace treadle::core::vision
