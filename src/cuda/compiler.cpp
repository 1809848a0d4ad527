#include "cuda/compiler.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>

#include "cuda/driver.h"
#include "cuda/nvrtc.h"

namespace treadle::core::cuda {

Compiler::~Compiler() {
  for (const auto& [text, unit] : units_) {
    if (!unit.module) continue;
    const ContextScope scope;
    driver().cuModuleUnload(unit.module);
  }
}

const Function& Compiler::request(const Source& source, const std::string& name) {
  return units_[source.text()].functions.try_emplace(name, name).first->second;
}

void Compiler::build() {
  compile_new_units();
  if (!gpu_.is_present) return;
  const ContextScope scope;
  for (auto& [text, unit] : units_) load(unit);
}

void Compiler::compile_new_units() {
  struct Job {
    const std::string* text;
    Unit* unit;
    std::exception_ptr error;
  };
  std::vector<Job> jobs;
  for (auto& [text, unit] : units_) {
    if (unit.code.empty()) jobs.push_back({&text, &unit});
  }
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < jobs.size(); i = next++) {
      try {
        jobs[i].unit->code = compile(*jobs[i].text, gpu_);
      } catch (...) {
        jobs[i].error = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < std::min<size_t>(jobs.size(), std::thread::hardware_concurrency())) {
      helpers.emplace_back(work);
    }
    work();
  }
  for (const Job& job : jobs) {
    if (job.error) std::rethrow_exception(job.error);
  }
}

void Compiler::load(Unit& unit) const {
  constexpr const char* kAction = "load a kernel";
  if (!unit.module) check(driver().cuModuleLoadData(&unit.module, unit.code.data()), kAction);
  for (auto& [name, function] : unit.functions) {
    CUfunction& handle = function.handle_;
    if (handle) continue;
    check(driver().cuModuleGetFunction(&handle, unit.module, name.c_str()), ("find the kernel " + name).c_str());
    int static_bytes = 0;
    check(driver().cuFuncGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, handle), kAction);
    check(driver().cuFuncSetAttribute(handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      gpu_.shared_bytes_per_block - static_bytes),
          kAction);
    if (gpu_.has_clusters) {
      check(driver().cuFuncSetAttribute(handle, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1), kAction);
    }
  }
}

}  // namespace treadle::core::cuda
