#include "api/compiled.h"

#include <bit>

#include "api/batch_plans.h"
#include "api/devices.h"
#include "api/stream/plan.h"
#include "base/log.h"

namespace treadle::api {
namespace {

constexpr size_t kMostSpareBlocks = 1024;
constexpr size_t kMostSpareHostBytes = 64 << 20, kMostSpareGpuBytes = size_t{2} << 30;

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

Compiled::~Compiled() = default;

std::shared_ptr<Compiled> Compiled::compile_part(core::Model part) const {
  Options same = options;
  same.device = device;
  // The CPU has already said once that it computes in fp32.
  if (!is_on_gpu() && (part.precision == Precision::tf32 || part.precision == Precision::fp16))
    part.precision = Precision::fp32;
  return std::make_shared<Compiled>(std::move(part), same);
}

std::shared_ptr<StreamPlan> Compiled::stream_plan(const Ties& ties) {
  const std::lock_guard lock(stream_mutex_);
  if (const auto found = stream_plans_.find(ties); found != stream_plans_.end()) return found->second;
  return stream_plans_.emplace(ties, ties.empty() ? plan_stream(*this) : plan_tied_stream(*this, ties)).first->second;
}

Tensor Compiled::allocate(Place place, DType dtype, const Shape& shape) {
  if (place == Place::host) return {dtype, shape};
  const std::shared_ptr<void> block = allocate_block(place, core::checked_bytes(dtype, core::Shape(shape)));
  return Tensor::borrow(dtype, shape, block.get(), place, block);
}

std::shared_ptr<void> Compiled::allocate_block(Place place, size_t bytes) {
  require(place == Place::host || is_on_gpu(), "the engine runs on the CPU, so it has no GPU memory");
  const BlockKind kind(place, std::bit_ceil(bytes));
  std::unique_lock lock(blocks_mutex_);
  const auto spare = spare_blocks_.extract(kind);
  if (spare) spare_bytes_[place] -= kind.second;
  lock.unlock();
  core::Buffer block =
      spare ? std::move(spare.mapped()) : core::Buffer(place == Place::gpu ? engine.memory() : nullptr);
  void* data = block.reserve(kind.second);
  // A block of the GPU needs the engine to free it. One of the host does not keep the engine alive.
  return {data, [owner = weak_from_this(), kept = place == Place::gpu ? shared_from_this() : nullptr, kind,
                 block = std::move(block)](void*) mutable {
            if (const std::shared_ptr<Compiled> self = owner.lock()) self->recycle(kind, std::move(block));
          }};
}

void Compiled::recycle(BlockKind kind, core::Buffer block) {
  const auto [place, bytes] = kind;
  const size_t most = place == Place::host ? kMostSpareHostBytes : kMostSpareGpuBytes;
  const std::lock_guard lock(blocks_mutex_);
  if (spare_blocks_.size() >= kMostSpareBlocks || spare_bytes_[place] + bytes > most) return;
  spare_bytes_[place] += bytes;
  spare_blocks_.emplace(kind, std::move(block));
}

}  // namespace treadle::api
