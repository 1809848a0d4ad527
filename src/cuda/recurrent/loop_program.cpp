#include "cuda/recurrent/loop_program.h"

#include "cuda/recurrent/loop_op.h"
#include "cuda/recurrent/packing.h"

namespace treadle::core::cuda::recurrent {
namespace {

std::string as_macro(const std::string& lines) {
  std::string macro;
  for (const char letter : lines) macro += letter == '\n' ? std::string(" \\\n") : std::string(1, letter);
  return macro;
}

}  // namespace

LoopProgram::LoopProgram(const Node& node, const Layout& layout, Target& target) : layout_(layout) {
  const Precision precision = target.precision(node);
  const std::vector<Tensor> matrices = matrices_of(node);
  const auto code = PersistentLoop::of(node).code;
  std::vector<uint32_t> words;
  for (int block = 0; block < layout.tiling.blocks; ++block) {
    for (size_t i = 0; i < matrices.size(); ++i) {
      const auto rows = [&](int unit, int slot) -> std::span<const float> {
        const int64_t column = int64_t{unit} * layout.matrices[i].slots() + slot, depth = matrices[i].shape[1];
        if (column >= matrices[i].shape[0]) return {};
        return {matrices[i].as<float>() + column * depth, static_cast<size_t>(depth)};
      };
      pack_block(layout.tiling, precision, layout.matrices[i], block, rows, words);
    }
  }
  Source source = layout.source("cuda/recurrent/loop.cuh", precision);
  source.define("RUNS_ONCE", runs_once(node));
  source.define("PACKED_PIECES", std::ssize(words) / 4 / layout.tiling.blocks);
  for (size_t i = 0; i < matrices.size(); ++i)
    source.define(fmt::format("MATRIX_{}", i), initializer(layout.matrices[i]));
  constexpr const char* kMacros[] = {"LOOP_SETUP", "LOOP_BEGIN", "LOOP_STEP", "LOOP_END"};
  for (size_t part = 0; part < code.size(); ++part) source.define(kMacros[part], as_macro(code[part]));
  function_ = &target.function(source, "loop");
  if (!words.empty()) weights_ = target.upload(words);
}

void LoopProgram::launch(CudaStream& stream, LoopKernelArguments arguments) const {
  arguments.weights = weights_;
  // With no rows, one team still computes what does not depend on them.
  const int64_t teams = divide_up(std::max<int64_t>(arguments.rows, 1), layout_.tiling.rows);
  stream.launch(*function_, layout_.launch(teams), arguments);
}

}  // namespace treadle::core::cuda::recurrent
