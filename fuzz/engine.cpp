#include <cstring>

#include "runtime/engine_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace treadle::core;
  if (size < sizeof(uint64_t)) return 0;
  // A tensor has the alignment that the loader needs.
  const auto copy = std::make_shared<Tensor>(Tensor::from_bytes(DType::u8, {static_cast<int64_t>(size)}, data, size));
  const std::string_view bytes(copy->as<char>(), size);
  // Without the right checksum no mutation would reach the parser.
  const uint64_t checksum = engine_checksum(bytes.substr(0, size - sizeof checksum));
  std::memcpy(copy->as<char>() + size - sizeof checksum, &checksum, sizeof checksum);
  try {
    parse_engine_file(bytes, copy);
  } catch (const Error&) {
    // Refusing is right. Any other exception is a finding.
  }
  return 0;
}
