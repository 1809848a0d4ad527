#include "cuda/conv/tiled_product.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace treadle::cuda {
namespace {

Unit unit_for(const Numerics& numerics, const ProductLayout& layout, const Gpu& gpu) {
  if (!numerics.has_tensor_cores(gpu)) return Unit::scalar;
  // Warpgroups gain nothing while threads wait for their own loads, and would truncate tf32.
  const bool asynchronous = layout.packed && !layout.gather && numerics.x == numerics.operand();
  return gpu.has_wgmma && asynchronous && numerics.precision != Precision::tf32 ? Unit::warpgroup : Unit::warp;
}

// The instruction names each of its sums, so there is a text per width.
std::string warpgroup_mma_code(int columns, DType operand) {
  const int count = columns / 2;
  std::string names, operands;
  for (int i = 0; i < count; ++i) {
    names += fmt::format("{}%{}", i > 0 ? ", " : "", i);
    operands += fmt::format("{}\"+f\"(sums[{}])", i > 0 ? ", " : "", i);
  }
  return fmt::format(R"(__forceinline__ void warpgroup_mma(float* sums, uint64_t x, uint64_t weights) {{
  asm volatile("wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {{{2}}}, %{3}, %{4}, 1, 1, 1, 0, 0;"
               : {5} : "l"(x), "l"(weights) : "memory");
}}
)",
                     columns, operand == DType::f16 ? "f16" : "bf16", names, count, count + 1, operands);
}

Source product_source(const Numerics& numerics, const ProductLayout& layout, Unit unit, const Tiling& tiling) {
  Source source = numerics.source("cuda/conv/product.cuh", layout.columns > 0 && layout.columns % numerics.run() == 0);
  source.define("GATHER", layout.gather).define("PACKED", layout.packed).define("UNIT", static_cast<int>(unit));
  source.define("ROWS", tiling.rows).define("COLUMNS", tiling.columns).define("WARPS", tiling.warps);
  source.define("STAGES", tiling.stages).define("RESIDENT", tiling.resident).define("PRODUCER", tiling.producer);
  if (const char* x = std::getenv("X_DEFINE")) source.define(x, 1);
  if (unit == Unit::warpgroup) source.code = warpgroup_mma_code(tiling.columns, numerics.operand());
  return source;
}

}  // namespace

TiledProduct::TiledProduct(const Numerics& numerics, const ProductLayout& layout, Target& target)
    : gpu_(target.gpu()),
      unit_(unit_for(numerics, layout, gpu_)),
      step_depth_(kStepBytes / treadle::size_of(numerics.operand())),
      pool_size_(numerics.pool[0] * numerics.pool[1]),
      packed_(layout.packed),
      tilings_(tilings_for(unit_, layout.columns)) {
  // "INDEX,SPLITS" forces a plan, for tests and for fitting the chooser.
  const char* forced = std::getenv("TREADLE_CUDA_TILING");
  if (size_t index = 0; forced && std::sscanf(forced, "%zu,%d", &index, &forced_splits_) == 2) {
    const std::vector<Tiling> all = tilings_for(unit_, 0);
    tilings_ = {all[index % all.size()]};
  }
  for (const Tiling& tiling : tilings_) {
    functions_.push_back(&target.function(product_source(numerics, layout, unit_, tiling), "product"));
  }
}

ProductSize TiledProduct::size_of(const ProductArgs& args) const {
  return {to_index(args.pixels * pool_size_), args.out.channels, std::max(1, divide_up(args.depth, step_depth_)),
          args.batches, args.out.residual != nullptr};
}

Plan TiledProduct::plan(const ProductSize& size) const {
  if (forced_splits_ <= 0) return choose_plan(tilings_, unit_, size, gpu_);
  int splits = forced_splits_;
  while (!can_split(tilings_[0], splits, size, gpu_)) --splits;
  return {0, splits};
}

void TiledProduct::launch(CudaStream& stream, ProductArgs args) const {
  const ProductSize size = size_of(args);
  const auto [index, splits] = plan(size);
  const Tiling& tiling = tilings_[index];
  const int64_t column_tiles = divide_up(size.columns, tiling.columns);
  args.column_tiles = Divisor(column_tiles);
  args.row_tiles = Divisor(divide_up(size.rows, tiling.rows));
  args.splits = Divisor(splits);
  args.tiles = to_index(size.tiles(tiling));
  args.steps = static_cast<int>(size.steps);

  int64_t blocks = int64_t{gpu_.multiprocessors} * tiling.resident_blocks(1, gpu_);
  args.weights_stay = packed_ && size.batches == 1 && tiling.stages % size.steps == 0 && column_tiles * 16 <= blocks;
  if (args.weights_stay) blocks -= blocks % column_tiles;
  if (std::getenv("X_FLAT")) blocks = args.tiles;
  stream.launch(*functions_[index],
                {.grid = {std::min<int64_t>(blocks, args.tiles), splits},
                 .threads = tiling.threads(),
                 .shared_bytes = tiling.shared_bytes(splits),
                 .cluster = {1, splits}},
                args);
}

std::string TiledProduct::describe(const ProductArgs& args) const {
  constexpr const char* kUnits[] = {"scalar", "mma", "wgmma"};
  const auto [index, splits] = plan(size_of(args));
  const Tiling& tiling = tilings_[index];
  return fmt::format("{} {}x{}x{}{}", kUnits[static_cast<int>(unit_)], tiling.rows, tiling.columns, tiling.stages,
                     splits > 1 ? fmt::format(" split {}", splits) : "");
}

void set_matrix(ProductArgs& args, int64_t rows, int64_t depth, DType dtype) {
  args.pixels = to_index(rows);
  args.depth = to_index(depth);
  args.pixel_bytes = to_index(depth * size_of(dtype));
  args.x_channels = Divisor(depth);
  args.is_matrix = true;
}

}  // namespace treadle::cuda
