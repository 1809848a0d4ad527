#include "support/import_bytes.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return treadle::core::fuzz::import_bytes(".uff", data, size);
}
