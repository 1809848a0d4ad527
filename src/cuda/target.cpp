#include "cuda/target.h"

#include <utility>

#include "cpu/machine.h"
#include "cpu/thread_pool.h"
#include "cuda/compiler.h"
#include "cuda/driver.h"
#include "cuda/memory.h"
#include "cuda/stream.h"

namespace treadle::core::cuda {
namespace {

// These pack memory as fast as the bus takes it.
constexpr int kMostHostThreads = 8;

std::string key_for(const Gpu& gpu, const std::string& key) {
  return fmt::format("{}{}: {}", gpu.name, gpu.has_clusters ? "" : " without clusters", key);
}

// What a quantised model's other layers compute in.
Precision float_precision(Precision precision) {
  return precision == Precision::int8 || precision == Precision::fp8 ? Precision::fp16 : precision;
}

}  // namespace

Target::Target(Gpu gpu, const BackendOptions& options)
    : gpu_(std::move(gpu)),
      precision_(float_precision(options.precision)),
      choices_(options.choices),
      keep_fp32_(options.keep_fp32),
      compiler_(std::make_unique<Compiler>(gpu_)),
      transfer_kernel_(function({"cuda/transfers.cuh"}, "transfer")),
      host_thread_count_(std::min(options.threads > 0 ? options.threads : cpu::usable_cores(), kMostHostThreads)) {
  if (gpu_.is_present) {
    memory_ = std::make_unique<DeviceMemory>();
  } else {
    memory_ = std::make_unique<AbsentMemory>();
  }
}

Target::~Target() {
  for (void* constant : constants_) memory_->release(constant);
}

const Function& Target::function(const Source& source, const std::string& name) {
  return compiler_->request(source, name);
}

cpu::ThreadPool& Target::host_threads() {
  std::call_once(has_host_threads_, [&] { host_threads_ = std::make_unique<cpu::ThreadPool>(host_thread_count_); });
  return *host_threads_;
}

const void* Target::upload(const void* data, size_t bytes) {
  constants_.push_back(memory_->allocate(bytes));
  memory_->write(constants_.back(), data, bytes);
  return constants_.back();
}

const std::string* Target::recall(const std::string& key) const {
  const auto found = choices_.find(key_for(gpu_, key));
  return found == choices_.end() ? nullptr : &found->second;
}

void Target::remember(const std::string& key, std::string value) { choices_[key_for(gpu_, key)] = std::move(value); }

void Target::finish() {
  compiler_->build();
  if (!gpu_.is_present || actions_.empty()) return;
  const ContextScope scope;
  CudaStream stream(*this);
  while (!actions_.empty()) {
    for (const auto& action : std::exchange(actions_, {})) action(stream);
    stream.wait();
    compiler_->build();
  }
}

}  // namespace treadle::core::cuda
