#pragma once

#include "cpu/routines.h"

// The vector loops of simd/narrow.cpp, which stand between bytes and floats.
namespace treadle::core::cpu {

// How a tensor holds its values: as floats, or as bytes with these parameters.
struct Levels {
  DType dtype = DType::f32;
  float scale = 1;
  int32_t zero_point = 0;

  bool is_float() const { return dtype == DType::f32; }
};

// The epilogue of lower::QuantizedGemm. Vectors have an element for each column, and may be read a vector beyond that.
struct NarrowEpilogue {
  const int32_t* offsets = nullptr;  // added to integer accumulators; null if they are floats
  const float *scale = nullptr, *bias = nullptr;
  const float *post_scale = nullptr, *post_bias = nullptr;  // null unless it rounds
  float low = 0, high = 0;
  Epilogue activation;
  Levels residual, output;
};

// Accumulators, which may be overwritten, and where their results go. Strides count elements.
struct OutputTile {
  Out accumulators;
  int64_t rows, column, columns;
  const char* residual;  // may be null
  int64_t residual_stride;
  char* y;
  int64_t y_stride;
};

// Makes integer accumulators floats, in place:
// (accumulator - zero_point * sums[column] - weight_zero_points[column] * row_sums[row]) * factors[row].
struct Centering {
  Out accumulators;
  int64_t rows, columns;
  int32_t zero_point;
  const int32_t *sums, *weight_zero_points;  // the second may be null
  Rows<const int32_t> row_sums;
  In factors;
};

// Rows of one panel of weights that share their parameters, and the floats that they become.
struct WeightRows {
  const uint8_t* values;  // unsigned; with `is_packed`, a row of bytes holds two rows of weights
  bool is_packed;
  int64_t rows, width;
  const float *scale, *offset;  // a weight is value * scale + offset
  float* to;
};

// Part of one output line of a depthwise convolution, for at most kMaxPanel channels. Taps in the padding are left out.
struct DepthwiseTile {
  Rows<const uint8_t> x;  // the input lines that the window covers
  Levels levels;          // whose scale is not applied
  int64_t rows, width, pixel_stride, channels;
  int64_t size, stride, dilation, pad;  // along the line
  Range pixels;
  In weights;           // a row for each tap
  float* accumulators;  // a row of kMaxPanel for each pixel, up to a multiple of 8
};

// Winograd's algorithm in words takes up to kWordBlock tiles through a panel of kWordPanel filters at a time.
inline constexpr int64_t kWordPanel = 16, kWordBlock = 36;
// Where a position's sums start. A tile has a row of kMaxPanel, which several positions share.
constexpr int64_t word_position(int64_t position) {
  constexpr int64_t kSharing = kMaxPanel / kWordPanel;
  return position / kSharing * (kWordBlock + 1) * kMaxPanel + position % kSharing * kWordPanel;
}

// 6 by 6 pixels, each with at least kWordPanel channels. A value is (byte ^ flip) - zero_point.
struct BytePatch {
  const uint8_t* const* pixels;
  int64_t channels;
  uint8_t flip;
  int16_t zero_point;
};

// A tile's sums for one panel, and its 4 lines of 4 pixels, each a row of kMaxPanel.
struct WordTile {
  const uint32_t* sums;
  Rows<int32_t> results;
  bool adds;
};

struct Extremes {
  float least = 0, most = 0;
};

struct NarrowRoutines {
  void (*finish)(const NarrowEpilogue& epilogue, const OutputTile& tile);
  void (*center)(const Centering& centering);
  void (*quantize)(const float* x, uint8_t* y, int64_t count, const Levels& levels);
  void (*dequantize)(const uint8_t* x, float* y, int64_t count, const Levels& levels);
  // Widens `range` to cover x. A NaN becomes the least.
  void (*cover)(const float* x, int64_t count, Extremes& range);
  void (*widen_weights)(const WeightRows& weights);
  void (*depthwise)(const DepthwiseTile& tile);
  void (*spread_patch)(const BytePatch& patch, Rows<int16_t> positions);
  void (*gather_tile)(const WordTile& tile);
};

// Those of the same instruction set.
NarrowRoutines narrow_routines(const Routines& routines);

}  // namespace treadle::core::cpu
