#include "treadle/memory.h"

#include "api/baked_sizes.h"
#include "api/load.h"
#include "api/network_state.h"
#include "base/file.h"
#include "base/memory_file.h"
#include "import/from_memory.h"
#include "passes/upgrade.h"
#include "runtime/engine_file.h"

namespace treadle {
namespace {

// A mapping is aligned as the weights need, and the caller's bytes may not be.
core::Model parse_copy(std::string_view bytes) {
  const auto copy = core::MappedFile::open(core::MemoryFile(bytes).path());
  return core::upgraded(core::parse_engine_file(copy->bytes(), copy));
}

core::Model read_bytes(std::string_view bytes, const std::string& format, const Cut& cut) {
  if (format != "treadle" && !core::starts_as_engine(bytes)) return import_bytes(bytes, format, api::to_core(cut));
  core::Model model = parse_copy(bytes);
  cut_engine(model, api::to_core(cut));
  return model;
}

}  // namespace

Engine build_from_memory(std::string_view bytes, const std::string& format, const Options& options, const Cut& cut) {
  core::Model model = read_bytes(bytes, format, cut);
  if (!core::starts_as_engine(bytes)) run_passes(model);
  report_baked_sizes(model, cut.shapes.empty() && !core::starts_as_engine(bytes));
  return api::make_engine(std::move(model), options);
}

Network read_from_memory(std::string_view bytes, const std::string& format, const Cut& cut) {
  return api::Graphs::network(read_bytes(bytes, format, cut));
}

Engine load_from_memory(std::string_view bytes, const Options& options) {
  return api::make_engine(parse_copy(bytes), options);
}

}  // namespace treadle
