#include <dlfcn.h>

#include <filesystem>
#include <mutex>
#include <set>

#include "api/access.h"
#include "ir/inference.h"
#include "runtime/custom_call.h"

namespace treadle {
namespace core {
namespace {

void infer_custom(Inference& c) {
  require(c.ranks_known(), "a custom op needs inputs of known rank; give the model's inputs their shapes");
  std::vector<treadle::Type> inputs;
  for (int i = 0; i < c.input_count(); ++i) inputs.push_back(api::to_public(c.in(i)));
  const std::vector<treadle::Type> outputs =
      CustomCall::guard([&] { return c.node().op().custom->output_types(inputs, api::to_public(c.attrs())); });
  require(!outputs.empty(), "its shape rule gives no output");
  for (const treadle::Type& output : outputs) {
    require(output.shape.has_value(), "its shape rule must give the shape of every output");
    Dims dims;
    for (const Size& size : *output.shape) {
      const Dim& dim = dims.emplace_back(api::Access::dim(size));
      c.require_at_least(dim, 0, "its shape rule gives the size {}", dim);
    }
    c.outputs().emplace_back(output.dtype, dims);
  }
}

void run_custom(Operands& operands) {
  const CustomCall call(operands, Place::host);
  CustomCall::guard([&] { operands.node().op().custom->cpu(call.get()); });
}

}  // namespace
}  // namespace core

void register_op(CustomOp op) {
  api::require(!op.name.empty() && op.output_types && op.cpu,
               "a custom op needs a name, a shape rule and a CPU kernel");
  struct Definition {
    std::string name;
    CustomOp op;
  };
  auto kept = std::make_unique<Definition>(std::string(core::kCustomPrefix) + op.name, std::move(op));
  core::add_op({.name = kept->name,
                .min_inputs = 0,
                .max_inputs = core::kVariadic,
                .attrs = api::to_core(kept->op.attributes),
                .infer = core::infer_custom,
                .reference = core::run_custom,
                .custom = &kept->op});
  // Never freed: its functions may belong to a library or an interpreter that ends first.
  static_cast<void>(kept.release());
}

void load_plugin(const std::string& path) {
  static std::recursive_mutex mutex;
  static std::set<void*> loaded;
  const std::lock_guard lock(mutex);
  // Without a slash, the loader would search its own folders and not this one.
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) api::fail("cannot load the plugin {}: {}", path, dlerror());
  void* entry = dlsym(library, "treadle_plugin");
  api::require(entry != nullptr, "{} is not a Treadle plugin: it has no function treadle_plugin()", path);
  if (loaded.insert(library).second) reinterpret_cast<void (*)()>(entry)();
}

}  // namespace treadle
