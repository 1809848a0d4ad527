#include "cuda/attention/flash.h"

#include <algorithm>

#include "cuda/conv/layer.h"
#include "cuda/tensor_map.h"

namespace treadle::core::cuda {
namespace {

using Operands = lower::FusedAttention::Operands;

constexpr int kWarpQueries = 16, kWarpgroupQueries = 64;

TensorMap map_of(const lower::StridedOperand& operand, int rows) {
  const auto& [data, dtype, sizes, strides] = operand;
  const MappedAxis axes[] = {{sizes[3], 1}, {sizes[2], strides[2]}, {sizes[1], strides[1]}, {sizes[0], strides[0]}};
  return make_tensor_map(data, size_of(dtype), axes, rows);
}

}  // namespace

FlashAttention::FlashAttention(const AttentionForm& form, Target& target)
    : gpu_(target.gpu()), uses_wgmma_(gpu_.has_wgmma && size_of(mma_traits(form.operand).stored) == 2) {
  if (!uses_wgmma_) {
    add_warp(form, target);
    return;
  }
  for (const int warpgroups : {1, 2}) add_wgmma(form, warpgroups, target);
}

void FlashAttention::add_wgmma(const AttentionForm& form, int warpgroups, Target& target) {
  constexpr int kRowBytes = 2 * kPanelColumns, kBarrierBytes = 128;
  const int panels = divide_up(form.head, kPanelColumns),
            widest = divide_up(std::max(form.head, form.value_head), kPanelColumns);
  // Two blocks fit a multiprocessor's registers and shared memory if these are kept small.
  const int keys = widest == 1 && !form.adjusts_by_query ? 128 : 64, queries = warpgroups * kWarpgroupQueries;
  const MmaTraits& mma = mma_traits(form.operand);
  Source source = form.source;
  source.file = "cuda/attention/wgmma.cuh";
  mma.define(source, gpu_);
  source.define("KEYS", keys)
      .define("WARPGROUPS", warpgroups)
      .define("RESIDENT", widest == 1 || (widest == 2 && warpgroups == 1) ? 2 : 1);
  source.code = mma.wgmma_code("score_mma", keys) + mma.wgmma_code("value_mma", kPanelColumns, true);
  variants_.push_back({queries, keys, (kKeySlots * widest * keys + panels * queries) * kRowBytes + kBarrierBytes,
                       &target.function(source, "attention")});
}

void FlashAttention::add_warp(const AttentionForm& form, Target& target) {
  const MmaTraits& mma = mma_traits(form.operand);
  const auto row_bytes = [&](int size) { return round_up(size, 16) * size_of(mma.stored) + 16; };
  const auto bytes = [&](int queries, int keys) {
    return (queries + keys) * row_bytes(form.head) + keys * row_bytes(form.value_head);
  };
  int queries = 4 * kWarpQueries, keys = form.value_head <= 128 ? 64 : 32;
  while (keys > 16 && 2 * bytes(queries, keys) > gpu_.shared_bytes_per_block) keys /= 2;
  while (bytes(queries, keys) > gpu_.shared_bytes_per_block) queries /= 2;
  Source source = form.source;
  source.file = "cuda/attention/warp.cuh";
  mma.define(source, gpu_);
  source.define("KEYS", keys).define("WARPS", queries / kWarpQueries).define("TENSOR_CORES", mma.runs_on(gpu_));
  variants_.push_back({queries, keys, bytes(queries, keys), &target.function(source, "attention")});
}

// Larger blocks load the keys less often, but need enough of them to fill the GPU.
const FlashAttention::Variant& FlashAttention::choose(const Operands& operands) const {
  const auto& sizes = operands.query.sizes;
  const Variant& large = variants_.back();
  const bool fills = sizes[0] * sizes[1] * divide_up(sizes[2], large.queries) >= gpu_.multiprocessors;
  return fills && sizes[2] > variants_.front().queries ? large : variants_.front();
}

void FlashAttention::launch(CudaStream& stream, AttentionArgs& args, const Operands& operands) const {
  const Variant& variant = choose(operands);
  const int64_t tiles = divide_up(args.queries, variant.queries);
  args.query_tiles = Divisor(tiles);
  if (uses_wgmma_ && (args.cached || args.keys > 0)) {
    args.maps[0] = map_of(operands.query, variant.queries);
    args.maps[1] = map_of(args.cached ? operands.key_cache : operands.key, variant.keys);
    args.maps[2] = map_of(args.cached ? operands.value_cache : operands.value, variant.keys);
  }
  stream.launch(*variant.function,
                {.grid = {to_index(operands.query.sizes[0] * operands.query.sizes[1] * tiles)},
                 .threads = variant.queries / kWarpQueries * 32,
                 .shared_bytes = variant.shared_bytes},
                args);
}

std::string FlashAttention::describe(const Operands& operands) const {
  const Variant& variant = choose(operands);
  return fmt::format("attention {} {}x{}", uses_wgmma_ ? "wgmma+tma" : "mma", variant.queries, variant.keys);
}

}  // namespace treadle::core::cuda
