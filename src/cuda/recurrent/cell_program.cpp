#include "cuda/recurrent/cell_program.h"

#include <algorithm>

#include "cuda/recurrent/cell_op.h"
#include "cuda/recurrent/packing.h"
#include "cuda/recurrent/step_code.h"

namespace treadle::core::cuda::recurrent {
namespace {

// The constants of one layer in one direction.
class WeightSet {
 public:
  WeightSet(const Node& node, const CellSizes& sizes, int layer, int direction)
      : node_(node), sizes_(sizes), layer_(layer), direction_(direction) {}

  std::span<const float> row(CellMatrix matrix, int unit, int gate) const {
    if (matrix == kInnerMatrix && sizes_.projects) {
      return unit < sizes_.state ? part(kRecurrentProjection, unit, sizes_.hidden) : std::span<const float>();
    }
    if (unit >= sizes_.hidden) return {};
    // The inner matrix of a GRU is the candidate's part of R.
    const int64_t index = int64_t{matrix == kInnerMatrix ? 2 : gate} * sizes_.hidden + unit;
    return part(matrix == kFeedMatrix ? kRecurrentW : kRecurrentR, index, sizes_.state);
  }

  UnitConstants constants(int unit) const {
    UnitConstants constants{};
    if (unit >= sizes_.hidden) return constants;
    const auto element = [&](RecurrentInput input, int64_t gate) {
      const std::span<const float> found = part(input, gate * sizes_.hidden + unit, 1);
      return found.empty() ? 0 : found[0];
    };
    for (int gate = 0; gate < sizes_.cell.gates(); ++gate) constants.bias[gate] = element(kRecurrentBias, gate);
    for (int gate = 0; gate < 3; ++gate) constants.peephole[gate] = element(kRecurrentPeephole, gate);
    constants.reset_bias = element(kRecurrentResetBias, 0);
    return constants;
  }

 private:
  // The `index`th run of `length` elements of this direction's; empty if the input is absent.
  std::span<const float> part(RecurrentInput input, int64_t index, size_t length) const {
    const Value* value = node_.input(layer_input(layer_, input));
    if (value == nullptr) return {};
    const Tensor& tensor = *value->constant();
    return {tensor.as<float>() + direction_ * (tensor.count() / tensor.shape[0]) + index * length, length};
  }

  const Node& node_;
  const CellSizes& sizes_;
  int layer_, direction_;
};

Source cell_source(const Node& node, const CellSizes& sizes, const Layout& layout, Precision precision) {
  const Cell& cell = sizes.cell;
  const auto has = [&](RecurrentInput input) {
    bool found = false;
    for (int layer = 0; layer < sizes.layers; ++layer) found |= node.input(layer_input(layer, input)) != nullptr;
    return found;
  };
  Source source = layout.source("cuda/recurrent/cell.cuh", precision);
  source.define("KIND", static_cast<int>(cell.kind)).define("SKIPPED", static_cast<int>(cell.skipped));
  source.define("GATES", cell.gates()).define("HIDDEN", sizes.hidden).define("STATE", sizes.state);
  source.define("DIRECTIONS", cell.directions()).define("BACKWARD", cell.is_backward(0)).define("LAYERS", sizes.layers);
  source.define("LENGTHS", has(kRecurrentLengths)).define("MASK", has(kRecurrentMask));
  source.define("PEEPHOLES", has(kRecurrentPeephole)).define("COUPLED", cell.coupled);
  source.define("GATE(x)", step_activation_code(cell.gate, "x"));
  source.define("CANDIDATE(x)", step_activation_code(cell.candidate, "x"));
  source.define("OUTPUT(x)", step_activation_code(cell.output, "x"));
  source.define("GATE_CLIP", real_code(cell.gate_clip)).define("CELL_CLIP", real_code(cell.cell_clip));
  source.define("PROJECTION_CLIP", real_code(cell.projection_clip));
  source.define("INPUT_TYPE", node.input(kRecurrentX)->dtype()).define("OUTPUT_TYPE", node.output()->dtype());
  source.define("RECURRENT_MATRIX", initializer(layout.matrices[kRecurrentMatrix]));
  source.define("INNER_MATRIX", initializer(layout.matrices[kInnerMatrix]));
  source.define("FEED_MATRIX", initializer(layout.matrices[kFeedMatrix])).define("WIDTH", buffer_width(layout));
  return source;
}

int team_units(const Layout& layout) { return layout.tiling.units(layout.matrices[kRecurrentMatrix].groups); }

}  // namespace

CellProgram::CellProgram(const Node& node, const Candidate& candidate, Target& target)
    : candidate_(candidate), sizes_(CellSizes::of(node, layer_count(node))), gpu_(target.gpu()) {
  const Layout& layout = candidate.layout;
  const Precision precision = target.precision(node);
  function_ = &target.function(cell_source(node, sizes_, layout, precision), "cell");

  std::vector<uint32_t> words;
  std::vector<UnitConstants> constants;
  for (int i = 0; i < candidate.teams_per_row; ++i) {
    const WeightSet set(node, sizes_, i % sizes_.layers, i / sizes_.layers);
    for (int block = 0; block < layout.tiling.blocks; ++block) {
      for (const CellMatrix matrix : {kRecurrentMatrix, kInnerMatrix, kFeedMatrix}) {
        const auto rows = [&](int unit, int gate) { return set.row(matrix, unit, gate); };
        pack_block(layout.tiling, precision, layout.matrices[matrix], block, rows, words);
      }
    }
    for (int unit = 0; unit < team_units(layout); ++unit) constants.push_back(set.constants(unit));
  }
  weights_ = target.upload(words);
  constants_ = target.upload(constants);
}

// The blocks of a grid must all be resident, so a batch that needs more takes several launches.
int64_t CellProgram::launch_rows(int64_t rows) const {
  if (candidate_.layout.tiling.team != Team::grid) return rows;
  return std::min(rows,
                  concurrent_teams(candidate_.layout.tiling, gpu_) / candidate_.teams_per_row * candidate_.team_rows());
}

size_t CellProgram::history_bytes(int64_t steps, int64_t rows) const {
  const CellTiling& tiling = candidate_.layout.tiling;
  if (tiling.team != Team::grid && sizes_.layers == 1) return 0;
  const int64_t vectors = round_up(launch_rows(rows), candidate_.team_rows()) * candidate_.teams_per_row;
  const int64_t sequences = vectors * (sizes_.has_inner() ? 2 : 1);
  return ((steps + 1) * sequences + int64_t{kHistorySlack} * tiling.rows) * team_units(candidate_.layout) *
         tiling.element_bytes;
}

void CellProgram::launch(CudaStream& stream, CellArguments arguments) const {
  arguments.weights = weights_;
  arguments.constants = constants_;
  const int64_t at_once = launch_rows(arguments.rows);
  for (arguments.first_row = 0; arguments.first_row < arguments.rows; arguments.first_row += at_once) {
    const int64_t rows = std::min(at_once, arguments.rows - arguments.first_row);
    if (const size_t bytes = history_bytes(arguments.steps, rows)) stream.zero(arguments.history, bytes);
    const int64_t teams = divide_up(rows, candidate_.team_rows()) * candidate_.teams_per_row;
    stream.launch(*function_, candidate_.layout.launch(teams), arguments);
  }
}

}  // namespace treadle::core::cuda::recurrent
