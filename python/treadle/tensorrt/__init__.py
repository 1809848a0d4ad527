"""TensorRT's Python API, of versions 8 and 10, on Treadle: `import treadle.tensorrt as trt`."""

import builtins
from typing import TYPE_CHECKING, NoReturn

from treadle._lacking import refuse
from treadle.tensorrt._builder import Builder
from treadle.tensorrt._calibration import (
    CalibrationAlgoType,
    IInt8Calibrator,
    IInt8EntropyCalibrator,
    IInt8EntropyCalibrator2,
    IInt8LegacyCalibrator,
    IInt8MinMaxCalibrator,
)
from treadle.tensorrt._config import IBuilderConfig, IOptimizationProfile, ITimingCache
from treadle.tensorrt._context import IExecutionContext, IOutputAllocator
from treadle.tensorrt._engine import ICudaEngine, Runtime
from treadle.tensorrt._logger import ILogger, Logger
from treadle.tensorrt._network import ILayer, INetworkDefinition, ITensor, LayerType
from treadle.tensorrt._parser import ErrorCode, OnnxParser, ParserError
from treadle.tensorrt._refit import OnnxParserRefitter, Refitter
from treadle.tensorrt._types import (
    WAYS,
    BuilderFlag,
    DataType,
    DeviceType,
    Dims,
    Dims2,
    Dims3,
    Dims4,
    DimsHW,
    ExecutionContextAllocationStrategy,
    HardwareCompatibilityLevel,
    IHostMemory,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    OnnxParserFlag,
    PreviewFeature,
    ProfilingVerbosity,
    TacticSource,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
    Weights,
    nptype,
    volume,
)

__all__ = [
    "Builder",
    "BuilderFlag",
    "CalibrationAlgoType",
    "DataType",
    "DeviceType",
    "Dims",
    "Dims2",
    "Dims3",
    "Dims4",
    "DimsHW",
    "ErrorCode",
    "ExecutionContextAllocationStrategy",
    "HardwareCompatibilityLevel",
    "IBuilderConfig",
    "ICudaEngine",
    "IExecutionContext",
    "IHostMemory",
    "IInt8Calibrator",
    "IInt8EntropyCalibrator",
    "IInt8EntropyCalibrator2",
    "IInt8LegacyCalibrator",
    "IInt8MinMaxCalibrator",
    "ILayer",
    "ILogger",
    "INetworkDefinition",
    "IOptimizationProfile",
    "IOutputAllocator",
    "ITensor",
    "ITimingCache",
    "LayerType",
    "Logger",
    "MemoryPoolType",
    "NetworkDefinitionCreationFlag",
    "OnnxParser",
    "OnnxParserFlag",
    "OnnxParserRefitter",
    "ParserError",
    "PreviewFeature",
    "ProfilingVerbosity",
    "Refitter",
    "Runtime",
    "TacticSource",
    "TensorFormat",
    "TensorIOMode",
    "TensorLocation",
    "Weights",
    "nptype",
    "volume",
    "bfloat16",
    "bool",
    "float16",
    "float32",
    "init_libnvinfer_plugins",
    "int8",
    "int32",
    "int64",
    "uint8",
]

# That of the API, since scripts compare it. treadle.__version__ is Treadle's.
__version__ = "10.13.0"

float32, float16, bfloat16 = DataType.FLOAT, DataType.HALF, DataType.BF16
int8, int32, int64, uint8, bool = DataType.INT8, DataType.INT32, DataType.INT64, DataType.UINT8, DataType.BOOL


def init_libnvinfer_plugins(logger: ILogger | None = None, namespace: str = "") -> builtins.bool:
    """Their ops are always there."""
    return True


if not TYPE_CHECKING:

    def __getattr__(name: str) -> NoReturn:
        refuse(__name__, name, WAYS)
