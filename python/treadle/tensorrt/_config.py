"""A builder's settings. Those that only tune TensorRT are remembered, and change nothing."""

from collections.abc import Sequence
from typing import Any

from treadle.tensorrt._calibration import IInt8Calibrator
from treadle.tensorrt._types import (
    BuilderFlag,
    DeviceType,
    Dims,
    HardwareCompatibilityLevel,
    IHostMemory,
    MemoryPoolType,
    Object,
    PreviewFeature,
    ProfilingVerbosity,
    TacticSource,
)


class IOptimizationProfile(Object):
    """A hint that the engine remembers, for scripts that size their buffers by it. It limits nothing."""

    extra_memory_target = 1.0

    def __init__(self) -> None:
        self._shapes: dict[str, dict[str, list[int]]] = {}
        self._values: dict[str, list[list[int]]] = {}

    def set_shape(self, input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int]) -> None:
        bounds = {"min": min, "opt": opt, "max": max}
        self._shapes[input] = {bound: list(map(int, shape)) for bound, shape in bounds.items()}

    def get_shape(self, input: str) -> list[Dims]:
        return list(map(Dims, self._shapes.get(input, {}).values()))

    def set_shape_input(self, input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int]) -> None:
        self._values[input] = [list(min), list(opt), list(max)]

    def get_shape_input(self, input: str) -> list[list[int]]:
        return self._values.get(input, [])


class ITimingCache(Object):
    """Always empty: compiled kernels are cached by themselves."""

    def serialize(self) -> IHostMemory:
        return IHostMemory()

    def combine(self, input_cache: "ITimingCache", ignore_mismatch: bool) -> bool:
        return True

    def reset(self) -> bool:
        return True


class IBuilderConfig(Object):
    flags = 1 << BuilderFlag.TF32
    int8_calibrator: IInt8Calibrator | None = None
    default_device_type, DLA_core = DeviceType.GPU, -1
    profiling_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY
    hardware_compatibility_level = HardwareCompatibilityLevel.NONE
    max_workspace_size, builder_optimization_level, max_aux_streams, max_num_tactics = 0, 3, -1, -1
    avg_timing_iterations, min_timing_iterations, profile_stream = 1, 1, 0
    progress_monitor: Any = None

    def __init__(self) -> None:
        self._profiles: list[IOptimizationProfile] = []
        self._calibration_profile: IOptimizationProfile | None = None
        self._limits: dict[MemoryPoolType, int] = {}
        self._features: dict[PreviewFeature, bool] = {}
        self._tactic_sources = (1 << len(TacticSource)) - 1

    def set_flag(self, flag: BuilderFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: BuilderFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: BuilderFlag) -> bool:
        return bool(self.flags >> flag & 1)

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        self._profiles.append(profile)
        return len(self._profiles) - 1

    @property
    def num_optimization_profiles(self) -> int:
        return len(self._profiles)

    def set_calibration_profile(self, profile: IOptimizationProfile) -> bool:
        self._calibration_profile = profile
        return True

    def get_calibration_profile(self) -> IOptimizationProfile | None:
        return self._calibration_profile

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int) -> None:
        self._limits[pool] = pool_size

    def get_memory_pool_limit(self, pool: MemoryPoolType) -> int:
        return self._limits.get(pool, 0)

    def set_preview_feature(self, feature: PreviewFeature, enable: bool) -> None:
        self._features[feature] = enable

    def get_preview_feature(self, feature: PreviewFeature) -> bool:
        return self._features.get(feature, False)

    def set_tactic_sources(self, tactic_sources: int) -> bool:
        self._tactic_sources = tactic_sources
        return True

    def get_tactic_sources(self) -> int:
        return self._tactic_sources

    def create_timing_cache(self, serialized_timing_cache: bytes) -> ITimingCache:
        return ITimingCache()

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool) -> bool:
        return True

    def get_timing_cache(self) -> ITimingCache:
        return ITimingCache()
