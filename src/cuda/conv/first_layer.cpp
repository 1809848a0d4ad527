#include "cuda/conv/layer.h"

namespace treadle::core::cuda {
namespace {

using lower::FusedConv;

constexpr int kTilePixels = 128, kWordsPerStep = 8;

int tile_rows(const FusedConv& conv) { return conv.window[0].size == 1 && conv.pool[0] == 1 ? 1 : 8; }
int64_t pixel_words(const Shape& weights) { return divide_up(weights[3], 2); }
int64_t row_words(const Shape& weights) { return round_up(weights[2] * pixel_words(weights), 4); }

// As the tensor cores take them: [16 columns][step][lane][4 words], a word being two channels of one tap.
const void* upload_fragments(const Tensor& weights, int columns, const Numerics& numerics, Target& target) {
  const Shape& shape = weights.shape;
  const int64_t words = pixel_words(shape), per_row = row_words(shape);
  const Shape order{round_up(shape[0], columns) / 16, divide_up(shape[1] * per_row, kWordsPerStep), 8, 4, 2, 2, 2};
  const Tensor packed(numerics.operand(), order);
  Shape at{0, 0, 0, 0, 0, 0, 0};
  for (int64_t i = 0; i < packed.count(); ++i, advance(at, order)) {
    const int64_t filter = channel_of_column(static_cast<int>(at[0] * 16 + at[4] * 8 + at[2]), numerics.run);
    const int64_t word = at[1] * kWordsPerStep + at[5] * 4 + at[3];
    const int64_t row = word / per_row, column = word % per_row / words, channel = word % words * 2 + at[6];
    if (filter >= shape[0] || row >= shape[1] || column >= shape[2] || channel >= shape[3]) continue;
    packed.set(i, weights.get(((filter * shape[1] + row) * shape[2] + column) * shape[3] + channel));
  }
  return target.upload(packed);
}

class FirstLayer : public LayerKernel {
 public:
  FirstLayer(const Node& node, Target& target, const FusedConv& conv, const Numerics& numerics)
      : conv_(conv), numerics_(numerics) {
    const Tensor& weights = *node.input(lower::kGemmWeights)->constant();
    const int64_t filters = weights.shape[0];
    columns_ = filters > kUnitColumns ? 2 * kUnitColumns : kUnitColumns;
    Source source = numerics.source("cuda/conv/first_layer.cuh", target.gpu());
    define_window(source, conv.window, tile_rows(conv), kTilePixels / tile_rows(conv));
    source.define("PLANAR", conv.planar).define("CHANNELS", weights.shape[3]).define("COLUMNS", columns_);
    function_ = &target.function(source, "first_layer");
    weights_ = upload_fragments(weights, columns_, numerics, target);
    bias_ = upload_bias(node, target, 1, round_up(filters, columns_));
  }

  void run(Call& call) const override {
    const int rows = tile_rows(conv_), pool_rows = static_cast<int>(conv_.pool[0]),
              pool_columns = static_cast<int>(conv_.pool[1]);
    WindowArgs args = window_args(call, conv_.window, conv_.planar, rows / pool_rows, kTilePixels / rows / pool_columns,
                                  divide_up(call.out().shape[3], columns_));
    args.weights = weights_;
    args.out = numerics_.epilogue(call, bias_);
    CudaStream::of(call).launch(*function_, {.grid = {args.count}, .threads = kTilePixels}, args);
  }

  std::string describe(Call&) const override { return "first layer"; }

 private:
  FusedConv conv_;
  Numerics numerics_;
  int columns_;
  const Function* function_;
  const void* weights_;
  const float* bias_;
};

// The window is unrolled, and the patch is static shared memory.
bool fits(const FusedConv& conv, const Shape& weights) {
  constexpr int64_t kMaxWindowWords = 256, kMaxPatchWords = 8192;
  const int64_t rows = (tile_rows(conv) - 1) * conv.window[0].stride + conv.window[0].extent();
  const int64_t columns = (kTilePixels / tile_rows(conv) - 1) * conv.window[1].stride + conv.window[1].extent();
  return weights[1] * row_words(weights) <= kMaxWindowWords && rows <= kMaxPatchWords / pixel_words(weights) / columns;
}

}  // namespace

std::unique_ptr<Kernel> make_first_layer(const Node& node, Target& target) {
  const FusedConv conv = FusedConv::of(node);
  const Shape& weights = node.input(lower::kGemmWeights)->constant()->shape;
  const Numerics numerics = Numerics::of(node, target, weights[0]);
  if (conv.groups != 1 || weights[3] > kFirstLayerChannels || !fits(conv, weights)) return nullptr;
  if (numerics.operand() == DType::f32 || !numerics.mma().runs_on(target.gpu())) return nullptr;
  return std::make_unique<FirstLayer>(node, target, conv, numerics);
}

}  // namespace treadle::core::cuda
