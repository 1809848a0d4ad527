#include "api/compiled.h"

#include <bit>

#include "api/batch_plans.h"
#include "api/devices.h"
#include "api/stream/plan.h"
#include "base/log.h"

namespace treadle::api {
namespace {

constexpr size_t kMostSpareBlocks = 64;

core::Engine compile(core::Model model, const Options& options) {
  require(options.threads >= 0 && options.max_loop_trips >= 0, "threads and max_loop_trips cannot be negative");
  core::progress("compiling kernels");
  auto backend =
      core::make_backend(options.device, {model.precision, options.threads, model.kernel_choices, model.keep_fp32});
  return {std::move(model), std::move(backend), options.max_loop_trips};
}

}  // namespace

Compiled::Compiled(core::Model model, const Options& options)
    : engine(compile(std::move(model), options)),
      options(options),
      device(engine.memory()                       ? Device::cuda
             : options.device == Device::automatic ? Device::cpu
                                                   : options.device),
      inputs(to_ports(engine.model().input_names, engine.model().graph->params())),
      outputs(to_ports(engine.model().output_names, engine.model().graph->results())),
      batch_plans_(std::make_unique<BatchPlans>()) {}

Compiled::~Compiled() {
  for (const auto& [bytes, block] : spare_blocks_) engine.memory()->release(block);
}

std::shared_ptr<Compiled> Compiled::compile_part(core::Model part) const {
  Options same = options;
  same.device = device;
  // The CPU has already said once that it computes in fp32.
  if (!is_on_gpu() && (part.precision == Precision::tf32 || part.precision == Precision::fp16))
    part.precision = Precision::fp32;
  return std::make_shared<Compiled>(std::move(part), same);
}

std::shared_ptr<StreamPlan> Compiled::stream_plan() {
  const std::lock_guard lock(stream_mutex_);
  if (!stream_plan_) stream_plan_ = plan_stream(*this);
  return stream_plan_;
}

Tensor Compiled::allocate(Place place, DType dtype, const Shape& shape) {
  if (place == Place::host) return {dtype, shape};
  require(is_on_gpu(), "the engine runs on the CPU, so it has no GPU memory");
  const size_t bytes = std::bit_ceil(core::checked_bytes(dtype, core::Shape(shape)));
  std::unique_lock lock(blocks_mutex_);
  const auto spare = spare_blocks_.extract(bytes);
  lock.unlock();
  void* block = spare ? spare.mapped() : engine.memory()->allocate(bytes);
  const auto give_back = [self = shared_from_this(), bytes](void* data) { self->recycle(bytes, data); };
  return Tensor::borrow(dtype, shape, block, Place::gpu, std::shared_ptr<void>(block, give_back));
}

void Compiled::recycle(size_t bytes, void* block) {
  const std::lock_guard lock(blocks_mutex_);
  if (spare_blocks_.size() < kMostSpareBlocks)
    spare_blocks_.emplace(bytes, block);
  else
    engine.memory()->release(block);
}

}  // namespace treadle::api
