#include "cli/exec/flags.h"

#include <algorithm>
#include <cmath>

namespace treadle::cli {
namespace {

constexpr std::string_view kWithValue =
    "onnx uff model saveEngine loadEngine device precision uffInput output shapes minShapes optShapes maxShapes "
    "loadInputs iterations warmUp duration infStreams streams batch exportOutput exportTimes exportProfile "
    "exportLayerInfo avgRuns percentile plugins staticPlugins dynamicPlugins layerPrecisions inputIOFormats "
    "outputIOFormats";
constexpr std::string_view kSwitches =
    "help skipInference buildOnly verbose uffNHWC noTF32 fp16 bf16 best threads noDataTransfers includeDataTransfers "
    "dumpOutput dumpProfile dumpLayerInfo separateProfileRun";
constexpr std::string_view kMeaningless =
    "workspace memPoolSize explicitBatch maxBatch builderOptimizationLevel timingCacheFile noBuilderCache "
    "tacticSources stronglyTyped versionCompatible excludeLeanRuntime hardwareCompatibilityLevel profilingVerbosity "
    "useCudaGraph noCudaGraph useSpinWait noSpinWait avgTiming minTiming heuristic maxAuxStreams exposeDMA sleepTime "
    "idleTime useManagedMemory precisionConstraints strictTypes directIO refit preview allowGPUFallback sparsity "
    "noCompilationCache allocationStrategy";
constexpr std::string_view kUnsupported =
    "int8 int4 fp8 calib useDLACore buildDLAStandalone deploy safe layerOutputTypes";

bool is_in(std::string_view list, const std::string& flag) { return std::ranges::count(split(list, " "), flag) > 0; }

}  // namespace

ExecFlags::ExecFlags(const Words& words) {
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string word = words[i] == "-h" ? "--help" : words[i];
    const size_t equals = word.find('=');
    const std::string flag = word.starts_with("--") ? word.substr(2, equals - 2) : "";
    std::string value = equals == std::string::npos ? "" : word.substr(equals + 1);
    // Every Treadle command takes these three with a space.
    if (equals == std::string::npos && is_in("device precision threads", flag) && i + 1 < words.size() &&
        !words[i + 1].starts_with('-'))
      value = words[++i];
    require(!is_in(kUnsupported, flag) && word != "--sparsity=force",
            "{} would change the results, and Treadle does not support it", word);
    if (is_in(kMeaningless, flag))
      notices.push_back(fmt::format("--{} has no meaning for Treadle, and is ignored", flag));
    else if (!is_in(kWithValue, flag) && !is_in(kSwitches, flag))
      throw UsageError(fmt::format("Unknown option: {}", word));
    else if (is_in(kWithValue, flag) ? value.empty() : !value.empty() && flag != "threads")
      misuse("--" + flag, value.empty() ? "a value after =" : "no value", word);
    values_[flag].push_back(value);
  }
  if (has("best")) notices.emplace_back("--best is taken as --fp16, since Treadle has no int8 kernels");
  if (has("minShapes") || has("maxShapes"))
    notices.emplace_back("--minShapes and --maxShapes are no limits: the engine runs every size");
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
    for (const std::string& item : split(value, ",")) items.push_back(item);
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

std::optional<std::string> ExecFlags::lookup(const Pairs& pairs, const std::string& input) {
  std::optional<std::string> by_pattern;
  for (const auto& [name, value] : pairs) {
    if (find_port({input}, name) == 0) return value;
    const size_t star = name.find('*');
    if (star != std::string::npos && input.size() + 1 >= name.size() && input.starts_with(name.substr(0, star)) &&
        input.ends_with(name.substr(star + 1)))
      by_pattern = value;
  }
  return by_pattern;
}

std::string exec_help() {
  return R"(Builds, times and dumps a model with trtexec's flags, lines and files. It also answers when linked as trtexec.
Usage: treadle exec --onnx=MODEL [FLAGS]

  Model      --onnx=FILE (any format) --uff=FILE --loadEngine=FILE --saveEngine=FILE --skipInference
             --output=A,B --uffInput=NAME,C,H,W --uffNHWC --batch=N --plugins=LIBRARY
  Device     --device=N (a GPU) or --device=auto|cpu|cuda|reference, --threads=N
  Shapes     --shapes=NAME:1x3x32x100,... or --optShapes. --minShapes and --maxShapes are no limits
  Precision  tf32 unless --noTF32, --fp16 or --bf16; --layerPrecisions=NODE:fp32,...
  Run        --loadInputs=NAME:FILE,... --iterations=10 --warmUp=200 --duration=3 --infStreams=1 --noDataTransfers
  Report     --dumpOutput --dumpProfile --dumpLayerInfo --exportOutput=FILE --exportTimes=FILE --exportProfile=FILE
             --exportLayerInfo=FILE --avgRuns=10 --percentile=90,95,99 --verbose

TensorRT's tuning flags are ignored with a notice. --int8 and DLA are errors.
)";
}

}  // namespace treadle::cli
