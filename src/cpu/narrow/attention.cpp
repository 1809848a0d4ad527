#include "cpu/narrow/attention.h"

#include <cstring>

namespace treadle::core::cpu {
namespace {

// Keys are rounded this many at a time. A microkernel reads less than that beyond the last.
constexpr int64_t kKeysAtOnce = 32;
constexpr int64_t kBfloatBytes = 2;

int64_t padded_keys(int64_t keys) { return round_up(keys, kKeysAtOnce) + kKeysAtOnce; }

}  // namespace

RoundedHeads::RoundedHeads(const NarrowKernel& kernel, const Operands& all)
    : kernel_(&kernel),
      heads_(all.key.sizes[0] * all.key.sizes[1]),
      keys_(padded_keys(std::max(all.key.sizes[2], all.key_cache.sizes[2]))),
      width_(all.value.sizes[3]),
      key_bytes_(round_up(all.key.sizes[3], kernel.depth_step) * kBfloatBytes),
      value_bytes_(skewed_stride(keys_ * kBfloatBytes)) {}

RoundedHead RoundedHeads::head(float* memory, int64_t index) const {
  char* first = reinterpret_cast<char*>(memory) + index * head_bytes();
  return {kernel_, {first, key_bytes_}, {first + keys_ * key_bytes_, value_bytes_}};
}

void RoundedHeads::fill(const Operands& all, const Routines& routines, ThreadPool& pool, float* memory) const {
  const int64_t blocks = padded_keys(all.key.sizes[2]) / kKeysAtOnce;
  pool.split(heads_ * blocks, heads_ * blocks * kKeysAtOnce * width_ / 2, [&](Range part, int) {
    for (int64_t i = part.begin; i < part.end; ++i)
      fill_block(all, routines, head(memory, i / blocks), i / blocks, i % blocks * kKeysAtOnce);
  });
}

void RoundedHeads::fill_block(const Operands& all, const Routines& routines, const RoundedHead& to, int64_t index,
                              int64_t first) const {
  const int64_t row = index / all.key.sizes[1], group = index % all.key.sizes[1], keys = all.key.sizes[2];
  const int64_t length = all.lengths ? std::clamp<int64_t>(all.lengths[row], 0, keys) : keys;
  const int64_t count = std::clamp<int64_t>(length - first, 0, kKeysAtOnce), depth = all.key.sizes[3];
  const auto round = [&](In from, Rows<char> rows, int64_t height, int64_t columns) {
    kernel_->stage(
        {reinterpret_cast<const char*>(from.data), from.stride * 4, rows.data, rows.stride, height, columns, 0, 0});
  };
  if (count < kKeysAtOnce || depth * kBfloatBytes < key_bytes_)
    std::memset(to.keys[first], 0, kKeysAtOnce * key_bytes_);
  if (count > 0)
    round({all.key.row<const float>(row, group, first), all.key.strides[2]}, to.keys.from(first), count, depth);
  for (int64_t column = 0; column < width_; column += kMaxPanel) {
    const int64_t columns = std::min<int64_t>(kMaxPanel, width_ - column);
    float turned[kMaxPanel * kKeysAtOnce];
    if (count < kKeysAtOnce) std::fill_n(turned, columns * kKeysAtOnce, 0.0F);
    if (count > 0)
      routines.transpose({all.value.row<const float>(row, group, first) + column, all.value.strides[2]},
                         {turned, kKeysAtOnce}, count, columns);
    round({turned, kKeysAtOnce}, to.values.from(column, first * kBfloatBytes), columns, kKeysAtOnce);
  }
}

const NarrowKernel* attention_microkernel(const Routines& routines) {
  const NarrowKernel* kernel = find_microkernel(routines, DType::bf16);
  // Its accumulators are the scores, as they lie.
  return kernel && kernel->lanes == routines.lanes && routines.panel == kStripColumns ? kernel : nullptr;
}

}  // namespace treadle::core::cpu
