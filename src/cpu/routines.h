#pragma once

#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "cpu/arithmetic.h"
#include "cpu/microkernel.h"
#include "ops/math.h"

// The vector loops of simd/, as the kernels see them. All run on the calling thread, and strides count floats.
namespace treadle::core::cpu {

// Rows of floats.
template <class T>
struct Rows {
  T* data = nullptr;
  int64_t stride = 0;

  T* operator[](int64_t row) const { return data + row * stride; }
  Rows from(int64_t row, int64_t column = 0) const { return {data ? (*this)[row] + column : nullptr, stride}; }
  operator Rows<const T>() const { return {data, stride}; }  // NOLINT(google-explicit-constructor): as a pointer does
};
using In = Rows<const float>;
using Out = Rows<float>;

// An activation, split into the bounds that a kernel applies in registers and whatever must follow in memory.
struct Epilogue {
  float low = -std::numeric_limits<float>::infinity(), high = std::numeric_limits<float>::infinity();
  bool clamps = false;
  bool follows = false;
  Activation rest;

  Epilogue() = default;
  explicit Epilogue(const Activation& activation);
};

// A right-hand operand, packed into panels of Routines::panel columns. A panel holds its rows one after another. The
// last may be narrower, and is padded with zeros to whole vectors.
struct Matrix {
  const float* data = nullptr;
  int64_t depth = 0, columns = 0;
};

// The most rows that one register tile of a GEMM has.
inline constexpr int kTileRows = 6;
// The widest panel of any instruction set, and a multiple of every other.
inline constexpr int kMaxPanel = 64;

// c = epilogue(a . b + bias + addend) for some columns of b. Of `bias`, `addend` and `c`, the first element belongs
// to the first of those columns.
struct Gemm {
  In a;
  int64_t rows = 0;
  Matrix b;
  Range columns;  // begins at a panel
  Out c;
  const float* bias = nullptr;  // padded to whole vectors
  In addend;
  const Epilogue* epilogue = nullptr;
  // For convolutions: each row's offset, in place of a.stride; and the offsets, from there, of the `runs` equal
  // pieces that make up a row.
  const int64_t* row_offsets = nullptr;
  const int64_t* run_offsets = nullptr;
  int64_t runs = 1;
  // Takes the panels from last to first. Alternating finds what the last pass left in the cache.
  bool backwards = false;
};

// Part of one output row of a depthwise convolution or a pool, channels last. Taps in the padding are left out.
struct WindowRow {
  enum class Kind : uint8_t { weighted, sum, max };

  Kind kind;
  In x;  // the input rows that the window covers
  int64_t rows, width, channels;
  int64_t size, stride, dilation, pad;  // along the row
  Range pixels;
  In weights;  // a row for each tap, padded to whole vectors like the bias
  const float* bias;
  const float* residual;  // like y, starts at the row's pixel 0
  float* y;
  const Epilogue* epilogue;
};

// The inputs of one Winograd tile.
struct WinogradPatch {
  const float* const* pixels;  // one for each position of the transform
  int64_t channels;
  int rows, columns;  // of output pixels that are wanted, before pooling
};

// The last stage of one Winograd tile, for some channels.
struct WinogradTile {
  In accumulators;  // a row for each position of the transform
  int64_t channels;
  int rows, columns;  // of output pixels that lie inside the image
  int64_t pixel_stride;
  const float* bias;
  In residual;
  Out y;
  const Epilogue* epilogue;
  int pool_rows, pool_columns;  // 1 or 2; y gets the maximum of such blocks
};

// The pointwise part of a recurrent step, for some rows and units. All but y is padded to whole vectors.
struct CellUpdate {
  enum class Kind : uint8_t {
    lstm,
    rnn,
    gru,            // with reset_after
    gru_gates,      // without: writes r * h as the next h, and z to `memory`
    gru_candidate,  // and then this
  };
  struct Functions {
    Activation gate, candidate, output;
    float gate_clip, cell_clip;
    bool coupled;
  };

  Kind kind;
  const Functions* functions;
  int64_t rows, units;
  // A row holds each gate's units in turn. `accumulators` has h . R; `inputs` has x . W + b for a GRU, while for the
  // others that is part of `accumulators`.
  In accumulators, inputs;
  In peephole;  // a row for each gate
  In h;
  Out next_h;
  Out memory;  // an LSTM's c
  Out y;       // may be null
};

// One instruction set's loops. The descriptor is that of `multiply`, its float32 microkernel.
struct Routines : Microkernel {
  void (*multiply)(const Gemm& gemm);
  void (*slide)(const WindowRow& row);
  // For output tiles of `size` 2 or 4; `to` has a row for each of the (size + 2)^2 positions of the transform.
  // `taps` is [channels, 9, width].
  void (*winograd_filters)(int size, const float* taps, int64_t channels, int64_t width, Out to);
  // The reverse, to a row of `count` for each of the 9 taps.
  void (*winograd_taps)(int size, In transformed, int64_t count, Out taps);
  // False if the patch is so uneven that the rounding of its largest pixel would show in windows that do not hold it.
  bool (*winograd_input)(int size, const WinogradPatch& patch, Out to);
  void (*winograd_output)(int size, const WinogradTile& tile);
  void (*update_cell)(const CellUpdate& update);

  // These two may work in place. `binary` takes what has_vector_form() accepts.
  void (*unary)(const Activation& activation, In x, Out y, int64_t rows, int64_t columns);
  void (*binary)(Binary function, const float* a, const float* b, float* y, int64_t count);

  // These three move any elements of four bytes. `spread` fills each row of y with the first element of x's.
  void (*copy)(In x, Out y, int64_t rows, int64_t columns);
  void (*spread)(In x, Out y, int64_t rows, int64_t columns);
  void (*transpose)(In x, Out y, int64_t rows, int64_t columns);

  // y[row] = the reduction of that row by Add, Max or Min, over `divisor`; and y[column] = the same of that column.
  void (*reduce_rows)(Binary function, In x, float* y, int64_t rows, int64_t columns, float divisor);
  void (*reduce_columns)(Binary function, In x, float* y, int64_t rows, int64_t columns, float divisor);
  // y = the sum of weights[i] * x[rows[i]].
  void (*blend_rows)(In x, const int64_t* rows, const float* weights, int64_t count, float* y, int64_t columns);
  // Along each row, and along each column.
  void (*softmax_rows)(bool log, In x, Out y, int64_t rows, int64_t columns);
  void (*softmax_columns)(bool log, In x, Out y, int64_t rows, int64_t columns);
  // One row; `scale` and `bias` may be null.
  void (*normalize)(const float* x, const float* scale, const float* bias, float* y, int64_t count, float epsilon,
                    bool rms);
};

constexpr bool has_vector_form(Binary function) {
  using enum Binary;
  return function <= Div || function == Min || function == Max || function == PRelu;
}

// Every instruction set that this processor runs, the fastest first.
const std::vector<Routines>& supported_routines();
// The fastest, unless the environment variable TREADLE_CPU_ISA names another.
const Routines& chosen_routines();

}  // namespace treadle::core::cpu
