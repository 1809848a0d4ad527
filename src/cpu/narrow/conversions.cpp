// Quantize and Dequantize with one scale, and DynamicQuantize.
#include "cpu/kernel.h"
#include "cpu/narrow/routines.h"
#include "ops/fp8.h"
#include "ops/quantize.h"

namespace treadle::core::cpu {
namespace {

constexpr int64_t kFp8Cycles = 4;

class ConversionKernel final : public CpuKernel {
 public:
  ConversionKernel(const Node& node, Resources& resources)
      : CpuKernel(resources), narrow_(narrow_routines(routines_)), fp8_(node.attrs.flag("fp8")) {}

  void run(Call& call) const override {
    const View &x = call.in(kQuantizeX), &y = call.out(), &zero_point = call.in(kQuantizeZeroPoint);
    const Levels levels{zero_point.dtype, *floats_of(call, kQuantizeScale),
                        static_cast<int32_t>(zero_point.get_int(0))};
    const auto convert = [&](Range part, int) {
      if (x.dtype == DType::f32)
        return quantize(x.as<float>() + part.begin, y.as<uint8_t>() + part.begin, part.size(), levels);
      dequantize(x.as<uint8_t>() + part.begin, y.as<float>() + part.begin, part.size(), levels);
    };
    pool_.split(y.count(), fp8_ ? kFp8Cycles * y.count() : pass_cycles(y.count()), convert, kLineBytes);
  }

 private:
  void quantize(const float* x, uint8_t* y, int64_t count, const Levels& levels) const {
    if (!fp8_) return narrow_.quantize(x, y, count, levels);
    std::transform(x, x + count, y, [&](float value) { return float_to_fp8(value / levels.scale); });
  }

  void dequantize(const uint8_t* x, float* y, int64_t count, const Levels& levels) const {
    if (!fp8_) return narrow_.dequantize(x, y, count, levels);
    std::transform(x, x + count, y, [&](uint8_t code) { return fp8_to_float(code) * levels.scale; });
  }

  NarrowRoutines narrow_;
  bool fp8_;
};

class DynamicQuantizeKernel final : public CpuKernel {
 public:
  DynamicQuantizeKernel(const Node&, Resources& resources)
      : CpuKernel(resources), narrow_(narrow_routines(routines_)) {}

  size_t bind(Call& call) const override { return call.state<Scratch>().plan(0, kLine, pool_.threads()); }

  void run(Call& call) const override {
    const Scratch& scratch = call.state<Scratch>();
    const auto extremes = [&](int worker) -> Extremes& {
      return *reinterpret_cast<Extremes*>(scratch.of(call, worker));
    };
    const float* x = floats_of(call, 0);
    const int64_t count = call.in(0).count(), cycles = pass_cycles(count);
    const int workers = pool_.threads_for(cycles) > 1 ? pool_.threads() : 1;
    for (int worker = 0; worker < workers; ++worker) extremes(worker) = {};
    const auto cover = [&](Range part, int worker) { narrow_.cover(x + part.begin, part.size(), extremes(worker)); };
    pool_.split(count, cycles, cover, kLineBytes);
    Extremes all = extremes(0);
    for (int worker = 1; worker < workers; ++worker) narrow_.cover(scratch.of(call, worker), 2, all);

    const Quantization found = dynamic_quantization(all.least, all.most);
    const Levels levels{found.dtype, found.scale, found.zero_point};
    const auto quantize = [&](Range part, int) {
      narrow_.quantize(x + part.begin, call.out().as<uint8_t>() + part.begin, part.size(), levels);
    };
    pool_.split(count, cycles, quantize, kLineBytes);
    *call.out(1).as<float>() = found.scale;
    *call.out(2).as<uint8_t>() = static_cast<uint8_t>(found.zero_point);
  }

 private:
  NarrowRoutines narrow_;
};

std::unique_ptr<Kernel> make_conversion(const Node& node, Resources& resources) {
  return node.input(kQuantizeScale)->dtype() == DType::f32 ? make_kernel<ConversionKernel>(node, resources) : nullptr;
}

const KernelRegistration kKernels{
    {op::Quantize, make_conversion},
    {op::Dequantize, make_conversion},
    {op::DynamicQuantize, make_kernel<DynamicQuantizeKernel>},
};

}  // namespace
}  // namespace treadle::core::cpu
