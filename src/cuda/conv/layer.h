#pragma once

#include "cuda/conv/args.cuh"
#include "cuda/mma_traits.h"
#include "cuda/stream.h"
#include "cuda/target.h"
#include "lower/ops.h"
#include "ops/quantize.h"

// What the kernels of FusedConv, Dense and FusedPool share.
namespace treadle::core::cuda {

using Window = std::array<WindowAxis, 2>;

// The types of a GEMM, and what it does with its accumulators.
struct Numerics {
  Operand multiplies = Operand::f32;
  DType x = DType::f32, y = DType::f32, residual = DType::f32;
  bool has_residual = false;
  Activation activation;
  std::array<int64_t, 2> pool{1, 1};
  int run = 1;  // how many output channels a thread can store at once
  // Layers take turns at walking backwards, so that each starts on the data that L2 still holds.
  bool backwards = false;
  bool is_gated = false;               // the residual multiplies the result
  std::optional<Quantization> output;  // of a result that is stored as bytes
  // For quantised operands: the definitions of scaled_epilogue.cuh.
  std::vector<std::pair<std::string, std::string>> scaling;

  // `channels` are those of the output, per group; 0 if they vary.
  static Numerics of(const Node& node, const Target& target, int64_t channels);
  const MmaTraits& mma() const { return mma_traits(multiplies); }
  bool has_slow_activation() const;  // one that is no clamp
  DType operand() const { return mma().stored; }

  // For a kernel that includes packs.cuh.
  Source source(std::string file, const Gpu& gpu) const;
  Epilogue epilogue(const Call& call, const float* bias) const;
};

// The product of these sizes if it is a constant, and otherwise 0.
int64_t fixed_count(std::span<const Dim> dims);

// Kernels index with 32 bits where they can; throws if `count` is too many for that.
int to_index(int64_t count);

// The two axes of a FusedConv's or FusedPool's window over the call's input.
std::array<Slide, 2> slides_of(const Call& call, const Window& window, bool planar);

// Defines the window, and the tile of outputs that a thread or a block takes.
void define_window(Source& source, const Window& window, int tile_rows, int tile_columns);
// `packs` threads or blocks share each tile's channels.
WindowArgs window_args(const Call& call, const Window& window, bool planar, int tile_rows, int tile_columns,
                       int64_t packs);

// The node's bias as float32, or zeros; in `groups` parts, each padded to `padded` channels, then `slack` more zeros.
const float* upload_bias(const Node& node, Target& target, int64_t groups, int64_t padded, int64_t slack = 0);

// A kernel of FusedConv or Dense, which keeps the weights and the bias in a form of its own.
class LayerKernel : public Kernel {
 public:
  Use use(int input) const override {
    return input == lower::kGemmX || input == lower::kGemmResidual ? Use::data : Use::shape;
  }
};

// Each gives null for a FusedConv that is not of its kind.
std::unique_ptr<Kernel> make_depthwise(const Node& node, Target& target);
std::unique_ptr<Kernel> make_first_layer(const Node& node, Target& target);
std::unique_ptr<Kernel> make_merged_groups(const Node& node, Target& target);
inline constexpr int64_t kFirstLayerChannels = 4;

}  // namespace treadle::core::cuda
