#include "cpu/group_norm.h"

#include "cpu/columns.h"
#include "cpu/kernel.h"
#include "ir/inference.h"
#include "lower/rewrite.h"
#include "ops/compose.h"
#include "ops/group_norm.h"

namespace treadle::core::cpu {
namespace {

// GroupNorm of x [N, ..., C].
constexpr OpHandle kOp{"ChannelsLastGroupNorm"};

// Whether a convolution made the value, looking back through a few ops that keep its layout.
bool follows_convolution(const Value* x, int steps_left = 4) {
  const Node* node = x ? x->producer() : nullptr;
  if (!node || steps_left == 0) return false;
  if (node->is_any({op::Conv, op::ConvTranspose})) return node->input(1)->constant() != nullptr;
  if (!node->op().has(kElementwise) && !node->is_any({op::Concat, op::Resize, op::MaxPool, op::AveragePool}))
    return false;
  return std::ranges::any_of(node->inputs(),
                             [&](const Value* input) { return follows_convolution(input, steps_left - 1); });
}

// Blocks of pixels are measured while they are in the cache, and their moments are then combined in double.
class GroupNormKernel final : public CpuKernel {
 public:
  GroupNormKernel(const Node& node, Resources& resources)
      : CpuKernel(resources), groups_(node.attrs.integer("groups")), epsilon_(node.attrs.real("epsilon")) {}

  size_t bind(Call& call) const override {
    const Blocks blocks(call);
    return blocks.images * (2 * blocks.count + 3) * blocks.channels * sizeof(float);
  }

  void run(Call& call) const override {
    const Blocks blocks(call);
    const int64_t channels = blocks.channels, tasks = blocks.images * blocks.count;
    const Out moments{Scratch::shared(call), 2 * channels}, factors{moments[tasks], 3 * channels};
    const In x{floats_of(call, 0), channels};
    const Out y{call.out().as<float>(), channels};
    const int64_t cycles = 2 * pass_cycles(call.out().count());
    pool_.split(tasks, cycles, [&](Range range, int) {
      for (int64_t task = range.begin; task < range.end; ++task) {
        const Range rows = blocks.rows(task);
        loops_.moments(x.from(rows.begin), {moments[task], channels}, rows.size(), channels);
      }
    });
    for (int64_t image = 0; image < blocks.images; ++image)
      combine(call, blocks, moments.from(image * blocks.count), {factors[image], channels});
    pool_.split(tasks, cycles, [&](Range range, int) {
      for (int64_t task = range.begin; task < range.end; ++task) {
        const Range rows = blocks.rows(task);
        loops_.standardize(x.from(rows.begin), {factors[task / blocks.count], channels}, y.from(rows.begin),
                           rows.size(), channels);
      }
    });
  }

 private:
  struct Blocks {
    static constexpr int64_t kPixels = 256;

    explicit Blocks(const Call& call) {
      const Shape& shape = call.in(0).shape;
      images = shape[0];
      pixels = shape.count(1, shape.rank() - 1);
      channels = shape.back();
      count = divide_up(pixels, kPixels);
    }
    Range rows(int64_t task) const {
      const int64_t first = task % count * kPixels, start = task / count * pixels;
      return {start + first, start + std::min(first + kPixels, pixels)};
    }

    int64_t images, pixels, channels, count;
  };

  // From each block's means and squared deviations, a mean, a scale and a bias for each channel.
  void combine(const Call& call, const Blocks& blocks, In moments, Out factors) const {
    const int64_t size = groups_ == 0 ? 1 : blocks.channels / groups_;
    const auto elements = static_cast<double>(size * blocks.pixels);
    for (int64_t first = 0; first < blocks.channels; first += size) {
      // Measured from one of the means, so that the squares do not cancel.
      const double origin = moments[0][first];
      double sum = 0, squares = 0;
      for (int64_t block = 0; block < blocks.count; ++block) {
        const auto pixels = static_cast<double>(blocks.rows(block).size());
        for (int64_t c = first; c < first + size; ++c) {
          const double offset = moments[block][c] - origin;
          sum += pixels * offset;
          squares += moments[block][blocks.channels + c] + pixels * offset * offset;
        }
      }
      const double mean = sum / elements,
                   scale = 1 / std::sqrt(std::max(squares / elements - mean * mean, 0.0) + epsilon_);
      for (int64_t c = first; c < first + size; ++c) {
        factors[0][c] = static_cast<float>(origin + mean);
        factors[1][c] = static_cast<float>(call.has(1) ? scale * floats_of(call, 1)[c] : scale);
        factors[2][c] = call.has(2) ? floats_of(call, 2)[c] : 0;
      }
    }
  }

  int64_t groups_;
  double epsilon_;
  ColumnLoops loops_ = IsaTable<ColumnLoops>::of(routines_);
};

const KernelRegistration kKernels{{kOp, make_kernel<GroupNormKernel>}};

}  // namespace

void keep_channels_last(Node& node) {
  static const OpDef definition{
      .name = kOp, .max_inputs = 3, .attrs = {{"groups", 0}, {"epsilon", 0.0}}, .infer = [](Inference& in) {
        in.set(in.in(0).without_value());
      }};
  if (!node.is(op::GroupNorm) || node.is_dynamic || !node.checks.empty()) return;
  Value* x = node.input(0);
  if (x->dtype() != DType::f32 || !follows_convolution(x)) return;
  Builder b(node);
  Value* y = b.node(definition, {move_axis(b, x, 1, -1), node.input(1), node.input(2)}, node.attrs).output();
  lower::replace_node(node, move_axis(b, y, -1, 1));
}

}  // namespace treadle::core::cpu
