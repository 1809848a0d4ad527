#include "cli/exec/flags.h"

#include <algorithm>
#include <cmath>

#include "cli/exec/flag_table.h"

namespace treadle::cli {
namespace {

constexpr size_t kMostProfiles = 1000;

bool is_in(std::string_view list, const std::string& flag) { return std::ranges::count(split(list, " "), flag) > 0; }

std::string key_in_profile(const std::string& flag, size_t profile) {
  return fmt::format("{} of profile {}", flag, profile);
}

}  // namespace

ExecFlags::ExecFlags(const Words& words) {
  size_t profile = 0;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string word = words[i] == "-h" ? "--help" : words[i];
    const size_t equals = word.find('=');
    const std::string flag = word.starts_with("--") ? word.substr(2, equals - 2) : "";
    std::string value = equals == std::string::npos ? "" : word.substr(equals + 1);
    // Every Treadle command takes these three with a space.
    if (equals == std::string::npos && is_in("device precision threads", flag) && i + 1 < words.size() &&
        !words[i + 1].starts_with('-'))
      value = words[++i];
    check(word, flag, value);
    values_[flag].push_back(value);
    if (flag == "profile") profile = static_cast<size_t>(number(flag, 0));
    if (profile >= kMostProfiles) misuse("--profile", fmt::format("a number below {}", kMostProfiles), value);
    profile_count_ = std::max(profile_count_, profile + 1);
    if (is_in("minShapes optShapes maxShapes", flag)) values_[key_in_profile(flag, profile)].push_back(value);
  }
  if (has("best") && !has("calib")) notices.emplace_back("without --calib, --best is --fp16 and quantises nothing");
  if (has("minShapes") || has("maxShapes"))
    notices.emplace_back("--minShapes and --maxShapes are no limits: the engine runs every size");
}

void ExecFlags::check(const std::string& word, const std::string& flag, const std::string& value) {
  using enum FlagRule::Kind;
  const auto [kind, reason] = rule_for(flag);
  if (kind == unknown) throw UsageError(fmt::format("Unknown option: {}", word));
  // Scripts pass -1 for no DLA.
  if (word == "--useDLACore=-1") return;
  require(kind != refused, "{} is not supported: {}", word, reason);
  require(word != "--sparsity=force", "{} is not supported: it would prune the weights, and change the results", word);
  if (kind == ignored)
    notices.push_back(fmt::format("--{} has no meaning for Treadle, and is ignored: {}", flag, reason));
  else if (kind == takes_value ? value.empty() : !value.empty() && flag != "threads")
    misuse("--" + flag, value.empty() ? "a value after =" : "no value", word);
}

double ExecFlags::number(const std::string& flag, double fallback) const {
  if (text(flag).empty()) return fallback;
  const double value = parse_real(text(flag)).value_or(-1);
  if (!(value >= 0 && value <= kMaxDimension)) misuse("--" + flag, "a number that is not negative", text(flag));
  return value;
}

Words ExecFlags::list(const std::string& flag) const {
  Words items;
  for (const std::string& value : texts(flag))
    for (const std::string& item : split(value, ","))
      if (!item.empty()) items.push_back(item);
  return items;
}

Pairs ExecFlags::pairs(const std::string& flag) const {
  Pairs found;
  for (const std::string& item : list(flag)) {
    const bool is_quoted = item.starts_with('\'') && item.find("':", 1) != std::string::npos;
    const size_t colon = is_quoted ? item.find("':", 1) + 1 : item.rfind(':');
    if (colon == std::string::npos || colon == 0) misuse("--" + flag, "name:value", item);
    found.emplace_back(is_quoted ? item.substr(1, colon - 2) : item.substr(0, colon), item.substr(colon + 1));
  }
  return found;
}

Pairs ExecFlags::profile_shapes(const std::string& bound, size_t profile) const {
  return pairs(key_in_profile(bound + "Shapes", profile));
}

bool ExecFlags::matches(const std::string& pattern, const std::string& name) {
  const Words parts = split(pattern, "*");
  if (parts.size() == 1) return find_port({name}, pattern) == 0;
  if (!name.starts_with(parts[0])) return false;
  size_t end = parts[0].size();
  for (const std::string& part : std::span(parts).subspan(1, parts.size() - 2)) {
    end = name.find(part, end);
    if (end == std::string::npos) return false;
    end += part.size();
  }
  return std::string_view(name).substr(end).ends_with(parts.back());
}

std::optional<std::string> ExecFlags::lookup(const Pairs& pairs, const std::string& name) {
  const Pairs::value_type* best = nullptr;
  for (const auto& pair : pairs) {
    if (!matches(pair.first, name)) continue;
    if (pair.first.find('*') == std::string::npos) return pair.second;
    if (!best || pair.first.size() >= best->first.size()) best = &pair;
  }
  return best ? std::optional(best->second) : std::nullopt;
}

void ExecFlags::check_names(const Pairs& pairs, const std::vector<Port>& inputs) {
  for (const auto& [name, value] : pairs)
    if (name.find('*') == std::string::npos) port_index(inputs, name, "input");
}

std::string exec_help() {
  return R"(Builds, times and dumps a model with trtexec's flags, lines and files. It also answers when linked as trtexec.
Usage: treadle exec --onnx=MODEL [FLAGS]

  Model      --onnx=FILE (any format) --uff=FILE --loadEngine=FILE --saveEngine=FILE --skipInference
             --output=A,B --uffInput=NAME,C,H,W --uffNHWC --batch=N --plugins=LIBRARY
  Device     --device=N (a GPU) or --device=auto|cpu|cuda|reference, --threads=N
  Shapes     --shapes=NAME:1x3x32x100,... or, by input, --optShapes, which the engine remembers
             --profile=N --useProfile=N; --minShapes and --maxShapes are no limits
  Precision  tf32 unless --noTF32, --fp16 or --bf16; --layerPrecisions=NODE:fp32,... --layerOutputTypes=NODE:fp32,...
             --int8, --fp8 or --best with --calib=FILE, a calibration cache or a folder of samples
             --inputIOFormats=fp16:chw,... --outputIOFormats=fp16:chw,...; a NAME or NODE may hold *
  Run        --loadInputs=NAME:FILE,... --iterations=10 --warmUp=200 --duration=3 --infStreams=1 --noDataTransfers
  Report     --dumpOutput --dumpProfile --dumpLayerInfo --exportOutput=FILE --exportTimes=FILE --exportProfile=FILE
             --exportLayerInfo=FILE --avgRuns=10 --percentile=90,95,99 --verbose
             --dumpOptimizationProfile --dumpRawBindingsToFile

TensorRT's tuning flags are ignored with a notice. Those that Treadle cannot honour, such as DLA's, are errors.
)";
}

}  // namespace treadle::cli
