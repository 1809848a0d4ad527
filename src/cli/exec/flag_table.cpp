// Every flag of trtexec 8.6, 10 and 11.
#include "cli/exec/flag_table.h"

#include <algorithm>

#include "treadle/utility.h"

namespace treadle::cli {
namespace {

using enum FlagRule::Kind;

struct Group {
  FlagRule rule;
  std::string_view flags;
};

constexpr Group kGroups[] = {
    {{takes_value},
     "onnx uff model saveEngine loadEngine device precision uffInput output shapes minShapes optShapes maxShapes "
     "profile useProfile loadInputs iterations warmUp duration infStreams streams batch exportOutput exportTimes "
     "exportProfile exportLayerInfo avgRuns percentile plugins staticPlugins dynamicPlugins layerPrecisions "
     "layerOutputTypes inputIOFormats outputIOFormats calib"},
    {{takes_none},
     "help skipInference buildOnly verbose uffNHWC noTF32 fp16 bf16 int8 fp8 best threads noDataTransfers "
     "includeDataTransfers "
     "dumpOutput dumpProfile dumpLayerInfo dumpOptimizationProfile dumpRawBindingsToFile separateProfileRun"},

    {{ignored, "kernels are chosen when an engine is loaded"},
     "builderOptimizationLevel timingCacheFile errorOnTimingCacheMiss noBuilderCache noCompilationCache tacticSources "
     "maxTactics avgTiming minTiming heuristic tilingOptimizationLevel l2LimitForTiling preview sparsity maxAuxStreams "
     "directIO decomposableAttentions distributiveIndependence setBuildRoute tuneBuildRoutes tuneBuildRouteFile "
     "tuningSearch tuningTimeOut tuningCacheFile tuningResultFile saveAllEngines"},
    {{ignored, "memory grows with the inputs"},
     "workspace memPoolSize allocationStrategy useManagedMemory persistentCacheRatio monitorMemory "
     "allowWeightStreaming weightStreamingBudget"},
    {{ignored, "an engine runs every size"},
     "explicitBatch maxBatch minShapesCalib optShapesCalib maxShapesCalib calibProfile"},
    {{ignored, "an engine file holds no code, and runs on every device and in every later release"},
     "vc versionCompatible excludeLeanRuntime useRuntime leanDLLPath hardwareCompatibilityLevel runtimePlatform "
     "tempdir tempfileControls asyncFileReader allowGPUFallback"},
    {{ignored, "an engine file holds its weights, and treadle.tensorrt builds those that can be refitted"},
     "refit dumpRefit timeRefit stripWeights stripAllWeights weightless"},
    {{ignored, "TensorRT's plugin ops are built in, and no library is stored in an engine"},
     "pi pluginInstanceNorm enablePluginOverride setPluginsToSerialize ignoreParsedPluginLibs"},
    {{ignored, "the model's types and --layerPrecisions are always obeyed"},
     "stronglyTyped precisionConstraints strictTypes"},
    {{ignored, "calls run back to back, and the runtime decides how to launch them and wait"},
     "useCudaGraph noCudaGraph useSpinWait noSpinWait exposeDMA sleepTime idleTime"},
    {{ignored, "layers' names and the time to load are always reported"},
     "profilingVerbosity nvtxMode timeDeserialize"},

    {{refused, "calibration makes no 4-bit weights; a model that has them needs no flag"}, "int4"},
    {{refused, "Treadle does not run on a DLA"},
     "useDLACore buildDLAStandalone layerDeviceTypes uint8AsymmetricQuantizationDLA reportCapabilityDLA adjustForDLA"},
    {{refused, "Treadle has no safety-certified runtime"},
     "safe restricted consistency safetyPlugins dumpKernelText remoteAutoTuningConfig cpuOnly"},
    {{refused, "Caffe models are not read; convert the model to ONNX"}, "deploy"},
    {{refused, "name inner tensors with --output=A,B and write them with --exportOutput"},
     "markDebug markUnfusedTensorsAsDebugTensors saveDebugTensors saveAllDebugTensors"},
    {{refused, "`treadle compare` checks a model's outputs"},
     "loadRefOutputs refPair accuracyAlgorithm accuracyThreshold atol rtol"},
    {{refused, "build the new model with --onnx, or use treadle.tensorrt's Refitter"}, "refitFromOnnx"},
    {{refused, "`treadle inspect` describes an engine file"}, "getPlanVersionOnly"},
    {{refused, "there are no build routes to list or to search"}, "helpBuildRoute dryRun continue"},
};

}  // namespace

FlagRule rule_for(std::string_view flag) {
  for (const Group& group : kGroups)
    if (std::ranges::count(utility::split(group.flags, " "), flag) > 0) return group.rule;
  return {};
}

}  // namespace treadle::cli
