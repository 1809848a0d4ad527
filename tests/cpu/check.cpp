#include "cpu/check.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "cpu/routines.h"
#include "runtime/engine.h"
#include "treadle/engine.h"

namespace treadle::core::test {
namespace {

std::unique_ptr<Backend> backend_for(const cpu::Routines& routines, int threads) {
  setenv("TREADLE_CPU_ISA", std::string(routines.name).c_str(), 1);
  std::unique_ptr<Backend> backend = make_backend(Device::cpu, {.threads = threads});
  unsetenv("TREADLE_CPU_ISA");
  return backend;
}

// A copy that ends where readable memory does, so that a kernel which reads past its input crashes.
Tensor against_guard_page(const Tensor& tensor) {
  const size_t page = sysconf(_SC_PAGESIZE), size = (tensor.bytes() / page + 2) * page;
  auto* start = static_cast<char*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  char* guard = start + size - page;
  mprotect(guard, page, PROT_NONE);
  void* data = std::memcpy(guard - tensor.bytes(), tensor.data, tensor.bytes());
  return {{tensor.dtype, tensor.shape, data}, std::shared_ptr<void>(start, [size](void* at) { munmap(at, size); })};
}

testing::AssertionResult gives(const Engine& engine, const InputSets& input_sets, const InputSets& answers,
                               double tolerance) {
  if (!engine.host_ops().empty())
    return testing::AssertionFailure() << engine.host_ops().begin()->first << " has no kernel";
  Context context(engine);
  for (size_t i = 0; i < input_sets.size(); ++i) {
    std::vector<Tensor> outputs;
    for (const View& output : context.run(std::vector<View>(input_sets[i].begin(), input_sets[i].end()))) {
      outputs.push_back(Tensor::copy_of(output));
    }
    if (auto result = are_close(outputs, answers[i], tolerance); !result) {
      return result << " for " << to_string(input_sets[i][0]);
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace

Model free_model(const std::vector<Tensor>& inputs, const Body& body) {
  std::vector<Type> types;
  for (const Tensor& input : inputs) types.push_back(free_type(input));
  return make_model(types, body);
}

testing::AssertionResult runs_right(const Model& model, const InputSets& input_sets, double tolerance) {
  InputSets answers, guarded = input_sets;
  for (auto& inputs : guarded) {
    answers.push_back(run(model, inputs));
    for (Tensor& input : inputs) input = against_guard_page(input);
  }
  for (const cpu::Routines& routines : cpu::supported_routines()) {
    for (const int threads : {1, 3}) {
      const Engine engine(model.clone(), backend_for(routines, threads));
      if (auto result = gives(engine, guarded, answers, tolerance); !result) {
        return result << " on " << routines.name << " with " << threads << " threads\n" << to_string(*model.graph);
      }
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult runs_right(const std::vector<Tensor>& inputs, const Body& body, double tolerance) {
  return runs_right(free_model(inputs, body), {inputs}, tolerance);
}

std::string kernels_of(const Model& model, const std::vector<Tensor>& inputs, int threads) {
  const Engine engine(model.clone(), make_backend(Device::cpu, {.threads = threads}));
  Context context(engine);
  context.set_inputs(std::vector<View>(inputs.begin(), inputs.end()));
  std::string lines;
  for (const KernelTime& time : context.profile()) lines += time.kernel + "\n";
  return lines;
}

}  // namespace treadle::core::test
