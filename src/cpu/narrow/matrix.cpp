#include "cpu/narrow/matrix.h"

#include <array>
#include <utility>

namespace treadle::core::cpu {
namespace {

// Calls store(place in the panel, column, element of the source) for one panel.
template <class Store>
void walk_panel(const NarrowKernel& kernel, const NarrowSource& source, int64_t column, const Store& store) {
  const int64_t count = std::min<int64_t>(kernel.panel, source.columns - column), width = round_up(count, kernel.lanes);
  const int64_t group = kernel.group, depth = source.depth, depth_stride = source.depth_stride;
  std::array<int64_t, kMaxPanel> offsets;
  for (int64_t n = 0; n < count; ++n) offsets[n] = source.column_offset(column + n);
  for (int64_t first = 0; first < depth; first += group) {
    const int64_t members = std::min(group, depth - first);
    for (int64_t n = 0; n < count; ++n) {
      for (int64_t k = 0; k < members && offsets[n] >= 0; ++k)
        store(first * width + n * group + k, n, (first + k) * depth_stride + offsets[n]);
    }
  }
}

// Whether, times bytes of up to 255, some pair of these weights could sum to more than 16 bits hold.
bool may_saturate(std::span<const int8_t> weights) {
  constexpr int kLargestSum = 128;
  bool found = false;
  for (size_t i = 0; i < weights.size(); i += 2) found |= std::abs(weights[i] + weights[i + 1]) > kLargestSum;
  return found;
}

int shift_to_signed(const NarrowSource& source) { return source.dtype == DType::u8 ? 128 : 0; }

}  // namespace

const NarrowKernel& fastest_for(const NarrowKernel& kernel, const NarrowSource& source) {
  // A step on bytes takes about four fifths of the time, and a split one twice that.
  constexpr int64_t kSampledPanels = 4, kStepsPerSplit = 6;
  const NarrowKernel* small = kernel.for_small_weights;
  if (small == nullptr) return kernel;
  const int64_t panels = divide_up(source.columns, small->panel), sampled = std::min(panels, kSampledPanels);
  const int64_t steps = divide_up(source.depth, small->group);
  int64_t splits = 0;
  for (int64_t i = 0; i < sampled; ++i) {
    const int64_t column = i * panels / sampled * small->panel;
    const int64_t step =
        round_up(std::min<int64_t>(small->panel, source.columns - column), small->lanes) * small->group;
    std::vector<int8_t> panel(steps * step);
    walk_panel(*small, source, column, [&](int64_t place, int64_t, int64_t at) {
      panel[place] = static_cast<int8_t>(static_cast<const uint8_t*>(source.data)[at] ^ shift_to_signed(source));
    });
    for (int64_t k = 0; k < steps; ++k) splits += may_saturate(std::span(panel).subspan(k * step, step)) ? 1 : 0;
  }
  return splits * kStepsPerSplit <= sampled * steps ? *small : kernel;
}

NarrowInput::NarrowInput(const NarrowKernel& kernel, DType dtype, int32_t tensor_zero_point)
    : is_as_stored(dtype == kernel.input) {
  if (is_float(dtype)) return;
  const bool is_signed = dtype == DType::i8, wants_signed = kernel.input == DType::i8;
  staging.flip = is_signed == wants_signed ? 0 : 0x80;
  zero_point = tensor_zero_point + 128 * (static_cast<int>(is_signed) - static_cast<int>(wants_signed));
  if (kernel.input != DType::i16) return;
  staging.zero_point = static_cast<int16_t>(zero_point);
  zero_point = 0;
}

NarrowMatrix::NarrowMatrix(const NarrowKernel& kernel, Resources& resources, const NarrowSource& source)
    : kernel_(&kernel),
      depth_(round_up(source.depth, kernel.depth_step)),
      column_bytes_(depth_ * size_of(kernel.weights)),
      columns_(source.columns),
      data_(allocate<char>(resources.weights, column_bytes_ * round_up(columns_, kernel.lanes))) {
  const auto for_panels = [&](const auto& pack_panel) {
    const auto pack_range = [&](Range columns, int) {
      for (int64_t column = columns.begin; column < columns.end; column += kernel.panel) pack_panel(column);
    };
    resources.pool.split(columns_, source.depth * columns_, pack_range, kernel.panel);
  };
  if (is_float(kernel.weights)) {
    for_panels([&](int64_t column) {
      auto* to = reinterpret_cast<uint16_t*>(data_ + column * column_bytes_);
      const auto* from = static_cast<const uint16_t*>(source.data);
      walk_panel(kernel, source, column, [=](int64_t place, int64_t, int64_t i) { to[place] = from[i]; });
    });
    return;
  }

  const int shift = shift_to_signed(source);
  if (kernel.saturates) splits_.resize(divide_up(columns_, kernel.panel));
  sums_ = allocate<int32_t>(resources.weights, columns_);
  for_panels([&](int64_t column) {
    auto* to = reinterpret_cast<int8_t*>(data_ + column * column_bytes_);
    const auto* from = static_cast<const uint8_t*>(source.data);
    walk_panel(kernel, source, column, [=, sums = sums_ + column](int64_t place, int64_t n, int64_t i) {
      to[place] = static_cast<int8_t>(from[i] ^ shift);
      sums[n] += to[place];
    });
    if (kernel.saturates) split_steps(column);
  });
  for (int64_t n = 0; n < columns_; ++n) {
    const int32_t zero_point = source.column_offset(n) < 0 ? 0 : (source.zero_point ? source.zero_point(n) : 0) - shift;
    if (zero_point == 0) continue;
    if (zero_points_ == nullptr) zero_points_ = allocate<int32_t>(resources.weights, columns_);
    zero_points_[n] = zero_point;
    sums_[n] -= zero_point * static_cast<int32_t>(source.depth);
  }
  if (zero_points_ == nullptr) return;
  ones_ = allocate<char>(resources.weights, column_bytes_ * kernel.lanes);
  for (int64_t k = 0; k < source.depth; ++k) ones_[(k - k % kernel.group) * kernel.lanes + k % kernel.group] = 1;
}

void NarrowMatrix::split_steps(int64_t column) {
  Split& split = splits_[column / kernel_->panel];
  const int64_t width = round_up(std::min<int64_t>(kernel_->panel, columns_ - column), kernel_->lanes);
  for (int32_t k = 0; k < depth_; k += kernel_->group) {
    const std::span step(reinterpret_cast<int8_t*>(data_ + column * column_bytes_ + k * width), width * kernel_->group);
    if (!may_saturate(step)) continue;
    split.depths.push_back(k);
    for (size_t i = 0; i < step.size(); i += 2)
      split.weights.insert(split.weights.end(), {0, std::exchange(step[i + 1], 0)});
  }
}

PanelGemm NarrowMatrix::begin_strip(int64_t next, int64_t rows) const {
  const int64_t group_bytes = int64_t{kernel_->panel} * kernel_->group * size_of(kernel_->weights);
  const bool has_next = next >= 0 && next < columns_;
  return {.depth = depth_,
          .ahead = data_ + (has_next ? next : 0) * column_bytes_,
          .ahead_step = has_next ? divide_up(group_bytes, divide_up(rows, kernel_->tile_rows)) : 0};
}

void NarrowMatrix::multiply(PanelGemm& gemm, Range columns, float* accumulators) const {
  for (int64_t column = columns.begin; column < columns.end; column += kernel_->panel) {
    gemm.b = data_ + column * column_bytes_;
    // The lanes are a power of two.
    gemm.width = std::min<int64_t>(kernel_->panel, (columns_ - column + kernel_->lanes - 1) & -kernel_->lanes);
    gemm.c = reinterpret_cast<char*>(accumulators + (column - columns.begin));
    if (!splits_.empty()) {
      const Split& split = splits_[column / kernel_->panel];
      gemm.split = {split.depths, reinterpret_cast<const char*>(split.weights.data())};
    }
    kernel_->multiply(gemm);
  }
}

void NarrowMatrix::sum_rows(PanelGemm gemm, float* accumulators) const {
  gemm.b = ones_;
  gemm.width = kernel_->lanes;
  gemm.c = reinterpret_cast<char*>(accumulators);
  gemm.ahead_step = 0;
  gemm.split = {};
  kernel_->multiply(gemm);
}

}  // namespace treadle::core::cpu
