#include "cli/exec/types.h"

#include <algorithm>
#include <set>

namespace treadle::cli {
namespace {

constexpr DType kPortTypes[] = {DType::f32, DType::f16, DType::bf16, DType::i32, DType::i64, DType::u8, DType::boolean};

// From TYPE:LAYOUT+LAYOUT, where version 11 leaves the type out.
std::optional<DType> type_in(const std::string& flag, const std::string& format) {
  const Words parts = split(format, ":");
  if (parts.size() > 2) misuse("--" + flag, "a format such as fp16:chw", format);
  require(std::ranges::count(split(parts.back(), "+"), "chw") > 0,
          "--{}={} is not supported: inputs and outputs are dense, which is chw; `treadle edit` can transpose one",
          flag, format);
  if (parts.size() == 1) return std::nullopt;
  const DType* dtype = std::ranges::find(kPortTypes, parts[0], type_word);
  require(dtype != std::end(kPortTypes),
          "--{}={} is not supported: expected fp32, fp16, bf16, int32, int64, uint8 or bool", flag, format);
  return *dtype;
}

void apply_formats(const ExecFlags& flags, const std::string& flag, const std::vector<Port>& ports, Network& network) {
  const Words formats = flags.list(flag);
  if (formats.empty()) return;
  require(formats.size() == 1 || formats.size() == ports.size(), "--{}: expected one format, or one for each of {}",
          flag, joined(names_of(ports)));
  for (size_t i = 0; i < ports.size(); ++i) {
    const DType old = ports[i].type.dtype, wanted = type_in(flag, formats[i % formats.size()]).value_or(old);
    // A float cannot hold every index, and an integer no fraction. Pixels are another matter.
    if (is_float(wanted) == is_float(old) || (wanted == DType::u8 && formats.size() == ports.size()))
      network.cast_port(ports[i].name, wanted);
    else
      notice(fmt::format("--{}: '{}' stays {}", flag, ports[i].name, old));
  }
}

}  // namespace

std::string type_word(DType dtype) {
  if (!is_float(dtype)) return to_string(dtype);
  return dtype == DType::bf16 ? "bf16" : fmt::format("fp{}", 8 * size_of(dtype));
}

void apply_io_formats(const ExecFlags& flags, Network& network) {
  apply_formats(flags, "inputIOFormats", network.inputs(), network);
  apply_formats(flags, "outputIOFormats", network.outputs(), network);
}

Words fp32_layers(const ExecFlags& flags, const Network& network) {
  std::set<std::string> layers, kept;
  for (const Node& node : network.find()) layers.insert(node.name);
  for (const char* flag : {"layerPrecisions", "layerOutputTypes"}) {
    const Pairs pairs = flags.pairs(flag);
    for (const auto& [pattern, types] : pairs) {
      for (const std::string& type : split(types, "+"))
        require(std::ranges::count(kPortTypes, type, type_word) > 0, "--{}: a layer cannot be set to {}", flag, type);
      if (std::ranges::none_of(layers, [&](const std::string& layer) { return ExecFlags::matches(pattern, layer); }))
        notice(fmt::format("--{}: no layer is named '{}'", flag, pattern));
    }
    for (const std::string& layer : layers)
      if (!layer.empty() && ExecFlags::lookup(pairs, layer).value_or("").find("fp32") != std::string::npos)
        kept.insert(layer);
  }
  return {kept.begin(), kept.end()};
}

}  // namespace treadle::cli
