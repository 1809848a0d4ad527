#include "cuda/recurrent/layout.h"

#include <algorithm>

#include "cuda/target.h"

namespace treadle::core::cuda::recurrent {
namespace {

// Each of a multiprocessor's four schedulers has its own registers, which its warps divide.
int registers_per_thread(const CellTiling& tiling) { return std::min(255, 512 / tiling.warps_per_scheduler() / 8 * 8); }

// What one matmul needs beside its weights: the running accumulators, and operands and weights on their way.
int working_registers(const CellTiling& tiling, const Matrix& matrix) {
  if (tiling.tensor) return std::max(16, 4 * matrix.pieces(tiling)) + 8;
  return tiling.rows * (matrix.slots() + 1) + 8;
}

bool has_tensor_cores(const Gpu& gpu, Precision precision) {
  return precision == Precision::fp16 || (precision != Precision::fp32 && gpu.architecture >= 80);
}

}  // namespace

bool Layout::place(int other_registers, int other_pieces, const Gpu& gpu) {
  int working = 0, all_weights = 0, widest = 0;
  for (const Matrix& matrix : matrices) {
    working = std::max(working, working_registers(tiling, matrix));
    all_weights += 4 * matrix.pieces(tiling) * matrix.chunks;
    widest = std::max(widest, matrix.pieces(tiling));
  }
  int registers = registers_per_thread(tiling) - other_registers - working;
  if (all_weights > registers) registers -= std::max(16, 4 * widest);
  int pieces = gpu.shared_bytes_per_block / kPieceBytes - other_pieces;
  if (registers < 0 || pieces < 0) return false;

  for (Matrix& matrix : matrices) {
    const int chunk = matrix.pieces(tiling);
    matrix.in_registers = std::min(matrix.chunks, registers / (4 * chunk));
    matrix.in_shared = std::min(matrix.chunks - matrix.in_registers, pieces / (chunk * tiling.threads()));
    registers -= matrix.in_registers * 4 * chunk;
    pieces -= matrix.in_shared * chunk * tiling.threads();
  }
  shared_bytes = (gpu.shared_bytes_per_block / kPieceBytes - pieces) * kPieceBytes;
  return true;
}

Launch Layout::launch(int64_t teams) const {
  return {.grid = {teams * tiling.blocks},
          .threads = tiling.threads(),
          .shared_bytes = shared_bytes,
          .cluster = {tiling.team == Team::cluster ? tiling.blocks : 1},
          .cooperative = tiling.team == Team::grid};
}

Source Layout::source(std::string file, Precision precision) const {
  const CellTiling& t = tiling;
  Source source{std::move(file)};
  source.define("TILING", fmt::format("{{Team({}), {}, {}, {}, {}, {}, {}, {}}}", static_cast<int>(t.team), t.tensor,
                                      t.element_bytes, t.blocks, t.warps, t.lanes, t.rows, t.tiles));
  source.define("ELEMENT", element_type(tiling, precision));
  return source;
}

Matrix matrix_for(const CellTiling& tiling, int groups, int gates, int width) {
  return {.groups = groups, .gates = gates, .chunks = divide_up(width, tiling.chunk_elements())};
}

DType element_type(const CellTiling& tiling, Precision precision) {
  return tiling.tensor ? narrow_dtype(precision) : DType::f32;
}

std::vector<CellTiling> block_tilings(const Gpu& gpu, Precision precision) {
  const int narrow_bytes = size_of(narrow_dtype(precision));
  const bool tensor = has_tensor_cores(gpu, precision);
  std::vector<CellTiling> tilings;
  for (int warps = 1; warps <= 16; ++warps) {
    for (const int rows : {1, 2, 4, 8}) {
      if (tensor) tilings.push_back({.tensor = true, .element_bytes = narrow_bytes, .warps = warps, .rows = rows});

      for (int lanes = rows == 1 ? 2 : 8; lanes <= 32; lanes *= 2) {
        tilings.push_back({.warps = warps, .lanes = lanes, .rows = rows});
      }
    }
  }
  return tilings;
}

int largest_cluster(const Gpu& gpu) {
  if (!gpu.has_clusters) return 1;
  // Every GPU with clusters can run 8 blocks. The large data-centre ones have processing clusters that hold 16.
  return gpu.architecture < 110 && gpu.multiprocessors >= 114 ? 16 : 8;
}

std::string initializer(const Matrix& m) {
  return fmt::format("Matrix{{{}, {}, {}, {}, {}}}", m.groups, m.gates, m.chunks, m.in_registers, m.in_shared);
}

std::string to_string(const CellTiling& tiling) {
  constexpr const char* kTeams[] = {"block", "cluster", "grid"};
  return fmt::format("{} of {}x{} threads, {}x{} rows{}", kTeams[static_cast<int>(tiling.team)], tiling.blocks,
                     tiling.threads(), tiling.tiles, tiling.rows, tiling.tensor ? ", tensor cores" : "");
}

}  // namespace treadle::core::cuda::recurrent
