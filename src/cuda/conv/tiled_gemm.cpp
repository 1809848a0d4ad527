#include "cuda/conv/tiled_gemm.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "cuda/tensor_map.h"

namespace treadle::core::cuda {
namespace {

constexpr double kLongKernelTime = 4;  // microseconds

// Whether the operands can go to shared memory as they are, without passing through registers.
bool is_asynchronous(const Numerics& numerics, const GemmForm& form) {
  return form.packed && !form.gather && numerics.x == numerics.operand();
}

bool holds_residual(const Numerics& numerics) { return numerics.has_residual && !numerics.scaling.empty(); }

Unit unit_for(const Numerics& numerics, const GemmForm& form, const Gpu& gpu) {
  if (!numerics.mma().runs_on(gpu)) return Unit::scalar;
  return gpu.has_wgmma && is_asynchronous(numerics, form) ? Unit::warpgroup : Unit::warp;
}

// On rows of one step TMA gains nothing, but its tilings have the registers to hold a quantised layer's residual.
bool suits_tma(const Numerics& numerics, const GemmForm& form, Unit unit) {
  const bool is_deep = form.depth * size_of(numerics.operand()) > kStepBytes;
  return unit == Unit::warpgroup && form.is_matrix && (is_deep || holds_residual(numerics));
}

std::vector<Tiling> tilings_for(const Numerics& numerics, Unit unit, bool uses_tma) {
  constexpr int kMostAccumulators = 128;  // of a thread, beside a residual
  const std::span<const Tiling> all = tilings_of(unit, uses_tma);
  std::vector<Tiling> fitting(all.begin(), all.end());
  std::erase_if(fitting, [&](const Tiling& tiling) {
    return holds_residual(numerics) && tiling.rows * tiling.columns > kMostAccumulators * tiling.warps * 32;
  });
  return fitting;
}

Source gemm_source(const Numerics& numerics, const GemmForm& form, Unit unit, const Tiling& tiling, const Gpu& gpu) {
  Source source = numerics.source("cuda/conv/gemm.cuh", gpu);
  source.define("GATHER", form.gather)
      .define("PACKED", form.packed)
      .define("PARTS", form.parts)
      .define("UNIT", static_cast<int>(unit));
  source.define("ROWS", tiling.rows).define("COLUMNS", tiling.columns).define("WARPS", tiling.warps);
  source.define("STAGES", tiling.stages).define("RESIDENT", tiling.resident).define("TEAMS", tiling.teams);
  source.define("TMA", suits_tma(numerics, form, unit));
  if (unit == Unit::warpgroup) source.code = numerics.mma().wgmma_code("warpgroup_mma", tiling.columns);
  return source;
}

}  // namespace

TiledGemm::TiledGemm(const Numerics& numerics, const GemmForm& form, Target& target)
    : gpu_(target.gpu()),
      numerics_(numerics),
      form_(form),
      unit_(unit_for(numerics, form, gpu_)),
      uses_tma_(suits_tma(numerics, form, unit_)) {
  const std::vector<Tiling> all = tilings_for(numerics, unit_, uses_tma_);
  // "INDEX,SPLITS" forces a plan, for tests and for fitting the chooser.
  const char* forced = std::getenv("TREADLE_CUDA_TILING");
  if (size_t index = 0; forced && std::sscanf(forced, "%zu,%d", &index, &forced_splits_) == 2) {
    tilings_.push_back(all[index % all.size()]);
  } else if (form.timed && form.pixels > 0 && gpu_.is_present) {
    consider_close_plans(all, target);
  } else if (form.columns > 0 && form.depth > 0) {
    tilings_ = useful_tilings(all, measure(form.pixels, form.columns, form.depth, form.batches), gpu_);
  } else {
    tilings_ = std::vector(all.begin(), all.begin() + 2);  // a small one and a large one
  }
  for (const Tiling& tiling : tilings_) {
    functions_.push_back(&target.function(gemm_source(numerics, form, unit_, tiling, gpu_), "gemm"));
  }
}

std::string TiledGemm::name_of(const Tiling& tiling, int splits) const {
  constexpr const char* kUnits[] = {"scalar", "mma", "wgmma"};
  return fmt::format("{} {}x{}{}{}", uses_tma_ ? "wgmma+tma" : kUnits[static_cast<int>(unit_)], tiling.rows,
                     tiling.columns, tiling.teams > 1 ? " ping-pong" : "",
                     splits > 1 ? fmt::format(" split {}", splits) : "");
}

std::string TiledGemm::timing_key() const {
  const GemmSize size = measure(form_.pixels, form_.columns, form_.depth, form_.batches);
  return fmt::format("gemm {}x{}x{}x{} of {} on unit {}", size.batches, size.rows, size.columns, form_.depth,
                     numerics_.x, static_cast<int>(unit_));
}

// A name that is none of the plans, from another release or a damaged file, is passed over.
void TiledGemm::keep_recalled_plan(std::span<const Tiling> tilings, const Target& target) {
  const std::string* recalled = target.recall(timing_key());
  const auto kept = std::ranges::find_if(
      plans_, [&](const Plan& plan) { return recalled && *recalled == name_of(tilings[plan.tiling], plan.splits); });
  if (kept != plans_.end()) plans_ = {*kept};
}

void TiledGemm::consider_close_plans(std::span<const Tiling> all, const Target& target) {
  plans_ = close_plans(all, measure(form_.pixels, form_.columns, form_.depth, form_.batches), gpu_);
  keep_recalled_plan(all, target);
  for (Plan& plan : plans_) {
    tilings_.push_back(all[plan.tiling]);
    plan.tiling = static_cast<int>(tilings_.size()) - 1;
  }
}

void TiledGemm::choose_by_timing(CudaStream& stream, const GemmArgs& args, Target& target) {
  constexpr double kNoise = 0.03;
  keep_recalled_plan(tilings_, target);  // an equal layer may just have been timed
  if (!needs_timing()) return;
  Plan best;
  double least = HUGE_VAL;
  for (const Plan& plan : std::vector(plans_)) {
    plans_ = {plan};
    const double time = stream.measure([&] { launch(stream, args); });
    if (time >= (1 - kNoise) * least) continue;
    best = plan;
    least = time;
  }
  plans_ = {best};
  target.remember(timing_key(), name_of(tilings_[best.tiling], best.splits));
}

GemmSize TiledGemm::measure(int64_t pixels, int64_t columns, int64_t depth, int64_t batches) const {
  const int64_t steps = std::max<int64_t>(1, divide_up(depth * size_of(numerics_.operand()), kStepBytes));
  const bool is_heavy = numerics_.has_slow_activation() || size_of(numerics_.y) == 4 || numerics_.has_residual;
  return {to_index(pixels * numerics_.pool[0] * numerics_.pool[1]),
          columns,
          steps,
          batches,
          !is_asynchronous(numerics_, form_),
          uses_tma_,
          uses_tma_ && is_heavy ? kHeavyEpilogueWork : 1};
}

GemmSize TiledGemm::measure(const GemmArgs& args) const {
  return measure(args.pixels, args.out.channels, args.depth, args.batches);
}

Plan TiledGemm::plan(const GemmSize& size) const {
  if (!plans_.empty()) return plans_.front();
  if (forced_splits_ <= 0) return choose_plan(tilings_, size, gpu_);
  int splits = forced_splits_;
  while (!can_split(tilings_[0], splits, size, gpu_)) --splits;
  return {0, splits};
}

void TiledGemm::launch(CudaStream& stream, const GemmArgs& given) const {
  GemmArgs args = given;
  const GemmSize size = measure(args);
  const auto [index, splits, time] = plan(size);
  const Tiling& tiling = tilings_[index];
  const int64_t column_tiles = divide_up(size.columns, tiling.columns);
  args.column_tiles = Divisor(column_tiles);
  args.row_tiles = Divisor(divide_up(size.rows, tiling.rows));
  args.backwards = numerics_.backwards;
  args.splits = Divisor(splits);
  args.tiles = to_index(size.tiles(tiling));
  args.steps = static_cast<int>(size.steps);
  if (uses_tma_) {
    const MappedAxis axes[] = {{args.depth, 1}, {args.pixels, args.depth}};
    args.x_map = make_tensor_map(args.x, size_of(numerics_.x), axes, tiling.rows);
  }

  int64_t blocks = int64_t{gpu_.multiprocessors} * tiling.resident_blocks(1, gpu_);
  args.weights_stay =
      form_.packed && size.batches == 1 && tiling.stages % size.steps == 0 && column_tiles * 16 <= blocks;
  if (args.weights_stay) blocks -= blocks % column_tiles;

  // Blocks that start early go wherever there is room, so two of a long kernel could share one multiprocessor while
  // another idles. If there is a multiprocessor for each, they claim half its memory; if not, the next kernel waits.
  const bool is_long = gpu_.has_clusters && time > kLongKernelTime;
  const bool spreads = is_long && int64_t{args.tiles} * splits <= gpu_.multiprocessors;
  args.releases_late = is_long && !spreads;
  stream.launch(
      *functions_[index],
      {.grid = {std::min<int64_t>(blocks, args.tiles), splits},
       .threads = tiling.teams * tiling.warps * 32 + (unit_ == Unit::warpgroup ? kProducerThreads : 0),
       .shared_bytes = std::max(tiling.shared_bytes(splits), spreads ? gpu_.shared_bytes_per_multiprocessor / 2 : 0),
       .cluster = {1, splits}},
      args);
}

std::string TiledGemm::describe(const GemmArgs& args) const {
  const Plan chosen = plan(measure(args));
  return name_of(tilings_[chosen.tiling], chosen.splits);
}

void set_matrix(GemmArgs& args, int64_t rows, int64_t depth, DType dtype) {
  args.pixels = to_index(rows);
  args.depth = to_index(depth);
  args.pixel_bytes = to_index(depth * size_of(dtype));
  args.x_channels = Divisor(depth);
  args.is_matrix = true;
}

}  // namespace treadle::core::cuda
