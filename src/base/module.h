#pragma once

#include <string>

namespace treadle::core {

// Loads libtreadle_NAME.so from beside the core library, for good, and returns its extern "C" `symbol`.
// Throws with the loader's reason if the module or a library that it needs is missing.
void* module_symbol(const std::string& name, const char* symbol);

}  // namespace treadle::core
