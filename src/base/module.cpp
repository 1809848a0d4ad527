#include "base/module.h"

#include <dlfcn.h>

#include "base/error.h"

namespace treadle::core {

void* module_symbol(const std::string& name, const char* symbol) {
  Dl_info core = {};
  dladdr(reinterpret_cast<const void*>(&module_symbol), &core);
  const std::string core_path = core.dli_fname;
  const std::string path = fmt::format("{}libtreadle_{}.so", core_path.substr(0, core_path.rfind('/') + 1), name);
  void* module = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* address = module ? dlsym(module, symbol) : nullptr;
  if (!address) fail("cannot load Treadle's {} module: {}", name, dlerror());
  return address;
}

}  // namespace treadle::core
