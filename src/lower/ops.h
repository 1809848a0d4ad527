#pragma once

#include <array>
#include <vector>

#include "ir/builder.h"
#include "ops/math.h"
#include "ops/window.h"

// The ops that lowering makes. They have no reference kernel and never reach an engine file. Each struct decodes a
// node with of() and makes one with add().
namespace treadle::core::lower {

// The inputs of FusedConv and Dense, which give activation(x . weights + bias + residual). The weights and the bias are
// constants of any float dtype. The residual has exactly the output's shape. The last two may be absent.
enum GemmInput : uint8_t { kGemmX, kGemmWeights, kGemmBias, kGemmResidual };

// x [N, H, W, C], weights [M, KH, KW, C / groups], bias [M]  ->  [N, OH, OW, M]
struct FusedConv {
  static constexpr OpHandle kOp{"FusedConv"};

  std::array<WindowAxis, 2> window;  // call resolved() for the pads
  int64_t groups = 1;
  Activation activation;
  DType dtype = DType::f32;  // the output's; also x's and the residual's, unless a back end changes it
  // Set by read_planar_inputs() alone: x is [N, C, H, W].
  bool planar = false;
  // Set by fuse_pools() alone: the output is the maximum over whole, disjoint blocks of this size.
  std::array<int64_t, 2> pool{1, 1};

  static FusedConv of(const Node& node);
  Node& add(Builder& builder, const Values& inputs) const;
};

// x [..., K], weights [K, N], bias [N]  ->  [..., N]
struct Dense {
  static constexpr OpHandle kOp{"Dense"};

  Activation activation;
  DType dtype = DType::f32;  // as in FusedConv

  static Dense of(const Node& node);
  Node& add(Builder& builder, const Values& inputs) const;
};

// x [N, H, W, C]  ->  [N, OH, OW, C], as MaxPool and AveragePool.
struct FusedPool {
  static constexpr OpHandle kOp{"FusedPool"};

  std::array<WindowAxis, 2> window;
  bool average = false;
  bool count_pads = false;  // an average's divisor counts padding, but not what ceil_mode adds beyond it

  static FusedPool of(const Node& node);
  Node& add(Builder& builder, Value* x) const;
};

// A straight-line program that runs once per element. Its outputs all have one shape, to which its loads broadcast
// as in NumPy.
struct Elementwise {
  static constexpr OpHandle kOp{"Elementwise"};

  struct Step {
    enum class Kind : uint8_t { load, constant, unary, binary, where, cast };

    Kind kind = Kind::load;
    DType dtype = DType::f32;                 // of its result
    std::array<int, 3> operands{-1, -1, -1};  // earlier steps, in the order of the plain op's inputs
    // A load reads this input or, if `length` is not 0, elements [begin, begin + length) of its last axis.
    int input = 0;
    int64_t begin = 0, length = 0;
    double value = 0;  // a constant, exactly
    Activation unary;
    Binary binary = Binary::Add;
  };

  std::vector<Step> steps;
  std::vector<int> outputs;  // steps

  static Elementwise of(const Node& node);
  Node& add(Builder& builder, const Values& inputs) const;
};

}  // namespace treadle::core::lower
