#include "cpu/backend.h"

#include "cpu/machine.h"
#include "cpu/thread_pool.h"

namespace treadle::cpu {
namespace {

class CpuStream final : public Stream {
 public:
  explicit CpuStream(ThreadPool& pool) : pool_(pool) {}
  void begin() override { pool_.enter(); }
  void end() noexcept override { pool_.leave(); }

 private:
  ThreadPool& pool_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int threads) : pool_(threads) {}
  std::unique_ptr<Stream> stream() override { return std::make_unique<CpuStream>(pool_); }

 private:
  ThreadPool pool_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const BackendOptions& options) {
  return std::make_unique<CpuBackend>(options.threads > 0 ? options.threads : usable_cores());
}

}  // namespace treadle::cpu
