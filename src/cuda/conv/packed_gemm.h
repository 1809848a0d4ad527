#pragma once

#include <optional>

#include "cuda/conv/few_rows.h"
#include "cuda/conv/tiled_gemm.h"
#include "lower/joined_inputs.h"

namespace treadle::core::cuda {

// A convolution or a dense layer as a GEMM by constant weights, in `groups` independent parts.
struct GemmLayer {
  Numerics numerics;
  Tensor weights;  // as pack_weights() takes them
  bool depth_first = false;
  int64_t groups = 1, columns = 0, channels = 0;  // the last two per group
  std::optional<lower::FusedConv> conv = {};      // how the rows lie in x, unless it is a matrix
  const float* bias = nullptr;
  Scales scales = {};

  static GemmLayer dense(const Node& node, Target& target);
  // Sets the numerics and the bias, for a node of floats.
  void complete(const Node& node, Target& target);
  int64_t depth() const { return weights.count() / (groups * columns); }
};

// Whether the node's output may have from 1 to kFewRows rows, at sizes that are likely.
bool may_have_few_rows(const Node& node);

// Makes the rows of a GEMM the windows of the call's input, which has `channels` in each of `groups`.
void set_window(GemmArgs& args, const Call& call, const lower::FusedConv& conv, int64_t channels, int64_t groups);

class PackedGemm : public LayerKernel {
 public:
  // With `norm`, the attributes of a RowNorm, it applies that to x first.
  PackedGemm(const Node& node, Target& target, const GemmLayer& layer, const Attrs* norm = nullptr);

  Use use(int input) const override;
  size_t bind(Call& call) const override;
  void run(Call& call) const override;
  std::string describe(Call& call) const override;

 private:
  GemmArgs args(const Call& call) const;
  bool has_few_rows(const GemmArgs& args) const { return few_rows_ && args.pixels <= kFewRows; }

  GemmLayer layer_;  // without its weights
  int64_t depth_;
  std::vector<lower::JoinedPart> parts_;
  PackedWeights weights_;
  std::optional<RowNorm> norm_;
  std::optional<FewRowsGemm> few_rows_;
  std::optional<TiledGemm> tiled_;
};

}  // namespace treadle::core::cuda
