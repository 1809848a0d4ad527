"""From a network and its settings to an engine."""

import copy
import json

import treadle
from treadle._lacking import import_onnx, refuse
from treadle.tensorrt._calibration import cache_of
from treadle.tensorrt._config import IBuilderConfig, IOptimizationProfile
from treadle.tensorrt._engine import ICudaEngine
from treadle.tensorrt._logger import ILogger
from treadle.tensorrt._network import INetworkDefinition
from treadle.tensorrt._recipe import CALIBRATION_KEY, PROFILES_KEY, RECIPE_KEY, SOURCE_KEY, Recipe, device
from treadle.tensorrt._types import WAYS, BuilderFlag, DeviceType, IHostMemory, Object

_Network = INetworkDefinition | treadle.Network
_REFIT_FLAGS = BuilderFlag.REFIT, BuilderFlag.REFIT_IDENTICAL, BuilderFlag.REFIT_INDIVIDUAL, BuilderFlag.STRIP_PLAN


def _precision(config: IBuilderConfig) -> str:
    """A flag only allows a precision, and the CPU has no use for tf32."""
    allowed = [(BuilderFlag.FP16, "fp16"), (BuilderFlag.BF16, "bf16")]
    allowed += [(BuilderFlag.TF32, "tf32")] if device() == "cuda" else []
    return next((precision for flag, precision in allowed if config.get_flag(flag)), "fp32")


def _refit_metadata(network: _Network, recipe: Recipe) -> dict[str, bytes]:
    if isinstance(network, treadle.Network):
        raise treadle.Error(
            "only an engine from ONNX can be refitted; change a Network with replace(), and build it again"
        )
    source = network._source
    if isinstance(source, str):
        source = import_onnx("refitting").load(source).SerializeToString()
    return {RECIPE_KEY: recipe.to_json(), SOURCE_KEY: source}


class Builder(Object):
    platform_has_fast_fp16 = platform_has_fast_int8 = platform_has_tf32 = True
    num_DLA_cores, max_batch_size, max_threads = 0, 1, 1

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger

    @property
    def logger(self) -> ILogger:
        return self._logger

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition()

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig()

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    def build_serialized_network(self, network: _Network, config: IBuilderConfig) -> IHostMemory | None:
        """An ordinary engine file."""
        engine = self._try_to_build(network, config)
        return IHostMemory(engine.serialize()) if engine else None

    def build_engine(self, network: _Network, config: IBuilderConfig) -> ICudaEngine | None:
        engine = self._try_to_build(network, config)
        return ICudaEngine(engine, self._logger) if engine else None

    build_engine_with_config = build_engine

    def _try_to_build(self, network: _Network, config: IBuilderConfig) -> treadle.Engine | None:
        if config.default_device_type == DeviceType.DLA and not config.get_flag(BuilderFlag.GPU_FALLBACK):
            refuse("DeviceType", "DLA", WAYS)
        try:
            return self._build(network, config)
        except treadle.Error as error:
            self._logger.log(ILogger.ERROR, str(error))
            return None

    def _build(self, network: _Network, config: IBuilderConfig) -> treadle.Engine:
        if isinstance(network, treadle.Network):
            recipe, model = Recipe(), network
        elif network.num_outputs == 0:
            raise treadle.Error("the network has no output; did OnnxParser.parse() succeed?")
        else:
            recipe, model = copy.copy(network._recipe), network._recipe.read(network._source)
        recipe.precision = _precision(config)
        profiles = [profile._shapes for profile in config._profiles] or [{}]
        metadata = {PROFILES_KEY: json.dumps(profiles).encode()}
        is_refittable = any(map(config.get_flag, _REFIT_FLAGS))
        metadata |= _refit_metadata(network, recipe) if is_refittable else {}
        engine = recipe.build(model, metadata)
        if not config.get_flag(BuilderFlag.INT8):
            return engine
        if config.int8_calibrator is None:
            self._logger.log(ILogger.WARNING, "there is no calibrator, so only the model's own Q/DQ nodes make it int8")
            return engine
        shapes = config._calibration_profile._shapes if config._calibration_profile else profiles[0]
        cache = cache_of(config.int8_calibrator, engine, shapes)
        engine = recipe.build(model, {CALIBRATION_KEY: cache}) if is_refittable else engine
        return treadle.calibrate(engine, cache).engine
