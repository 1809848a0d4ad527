"""TensorRT's enums, shapes and weights, and the base of its objects."""

import enum
import math
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import treadle
from treadle import _addresses
from treadle._lacking import Partial

WAYS = {
    "plugin": "TensorRT's own plugin ops are built in; add others with treadle.register_op or treadle.load_plugin",
    "uff": "treadle.build reads a .uff file",
    "caffe": "convert the model to ONNX",
    "dla": "Treadle does not run on a DLA",
    "add_": "define or edit the model with treadle.Network, and pass it to Builder.build_serialized_network",
    "profiler": "`treadle bench --profile` times each kernel",
    "inspector": "`treadle inspect` describes an engine",
    "output_size": "give the output an IOutputAllocator with set_output_allocator",
    "debug": "mark the tensor as an output, or use `treadle compare`",
    "dynamic_range": "give a calibrator, or a model with Q/DQ nodes",
    "": "use treadle.build and Engine.run, which need no profiles, buffers or tactics",
}
_Self = TypeVar("_Self")


class Object(Partial):
    """Old scripts use each object in a `with` statement."""

    _ways = WAYS

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Its memory goes with its last reference."""


class DataType(enum.IntEnum):
    FLOAT = 0
    HALF = 1
    INT8 = 2
    INT32 = 3
    BOOL = 4
    UINT8 = 5
    FP8 = 6
    BF16 = 7
    INT64 = 8
    INT4 = 9

    def __bool__(self) -> bool:
        return True

    @property
    def itemsize(self) -> int:
        return 2 if self == DataType.BF16 else np.dtype(DTYPE_NAMES.get(self, "int8")).itemsize


DTYPE_NAMES = {
    DataType.FLOAT: "float32",
    DataType.HALF: "float16",
    DataType.BF16: "bfloat16",
    DataType.INT8: "int8",
    DataType.INT32: "int32",
    DataType.INT64: "int64",
    DataType.UINT8: "uint8",
    DataType.BOOL: "bool",
}


def data_type(dtype: str) -> DataType:
    for known, name in DTYPE_NAMES.items():
        if name == dtype:
            return known
    raise treadle.Error(f"TensorRT's API has no type for {dtype}; Engine.run takes and gives it")


def nptype(trt_type: DataType) -> type[Any]:
    if trt_type == DataType.BF16 or trt_type not in DTYPE_NAMES:
        raise TypeError(f"NumPy has no type for {trt_type.name}")
    return np.dtype(DTYPE_NAMES[trt_type]).type


class TensorIOMode(enum.IntEnum):
    NONE = 0
    INPUT = 1
    OUTPUT = 2


class TensorLocation(enum.IntEnum):
    DEVICE = 0
    HOST = 1


class TensorFormat(enum.IntEnum):
    LINEAR = 0


class DeviceType(enum.IntEnum):
    GPU = 0
    DLA = 1


class NetworkDefinitionCreationFlag(enum.IntEnum):
    EXPLICIT_BATCH = 0
    STRONGLY_TYPED = 1
    EXPLICIT_PRECISION = 2


class BuilderFlag(enum.IntEnum):
    FP16 = 0
    INT8 = 1
    DEBUG = 2
    GPU_FALLBACK = 3
    REFIT = 4
    DISABLE_TIMING_CACHE = 5
    TF32 = 6
    SPARSE_WEIGHTS = 7
    SAFETY_SCOPE = 8
    OBEY_PRECISION_CONSTRAINTS = 9
    PREFER_PRECISION_CONSTRAINTS = 10
    DIRECT_IO = 11
    REJECT_EMPTY_ALGORITHMS = 12
    VERSION_COMPATIBLE = 13
    EXCLUDE_LEAN_RUNTIME = 14
    FP8 = 15
    ERROR_ON_TIMING_CACHE_MISS = 16
    BF16 = 17
    DISABLE_COMPILATION_CACHE = 18
    STRIP_PLAN = 19
    REFIT_IDENTICAL = 20
    WEIGHT_STREAMING = 21
    INT4 = 22
    REFIT_INDIVIDUAL = 23
    STRICT_NANS = 24
    MONITOR_MEMORY = 25
    STRICT_TYPES = 30
    ENABLE_TACTIC_HEURISTIC = 31


# Choices that change no result here.
MemoryPoolType = enum.IntEnum(
    "MemoryPoolType",
    "WORKSPACE DLA_MANAGED_SRAM DLA_LOCAL_DRAM DLA_GLOBAL_DRAM TACTIC_DRAM TACTIC_SHARED_MEMORY",
    start=0,
)
ProfilingVerbosity = enum.IntEnum("ProfilingVerbosity", "LAYER_NAMES_ONLY NONE DETAILED DEFAULT VERBOSE", start=0)
TacticSource = enum.IntEnum("TacticSource", "CUBLAS CUBLAS_LT CUDNN EDGE_MASK_CONVOLUTIONS JIT_CONVOLUTIONS", start=0)
HardwareCompatibilityLevel = enum.IntEnum(
    "HardwareCompatibilityLevel", "NONE AMPERE_PLUS SAME_COMPUTE_CAPABILITY", start=0
)
PreviewFeature = enum.IntEnum(
    "PreviewFeature",
    "FASTER_DYNAMIC_SHAPES_0805 DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805 PROFILE_SHARING_0806",
    start=0,
)
OnnxParserFlag = enum.IntEnum("OnnxParserFlag", "NATIVE_INSTANCENORM", start=0)
ExecutionContextAllocationStrategy = enum.IntEnum(
    "ExecutionContextAllocationStrategy", "STATIC ON_PROFILE_CHANGE USER_MANAGED", start=0
)


class Dims(list[int]):
    """A shape, with -1 for a dynamic dimension. It equals a tuple as well as a list, and its slices are tuples."""

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return repr(tuple(self))


class Dims2(Dims):
    """From a sequence, or from its sizes one by one."""

    def __init__(self, *sizes: Any) -> None:
        super().__init__(sizes[0] if len(sizes) == 1 else sizes)


DimsHW = Dims3 = Dims4 = Dims2


def dims_of(port: treadle.Type) -> Dims:
    if port.shape is None:
        raise treadle.Error(f"TensorRT's API needs every rank, and {port} has none; Engine.run does not")
    return Dims(size if isinstance(size, int) else -1 for size in port.shape)


def volume(sizes: Iterable[int]) -> int:
    return math.prod(sizes)


class Weights:
    def __init__(self, a: NDArray[Any] | DataType | None = None, ptr: int = 0, count: int = 0) -> None:
        """From an array, or from a type, an address and a count."""
        if isinstance(a, DataType) and count:
            a = _addresses.copy_to("host", _addresses.view(ptr, DTYPE_NAMES[a], [count]))
        self._array = np.zeros(0, np.float32) if a is None or isinstance(a, DataType) else np.asarray(a)
        self.size, self.nbytes = self._array.size, self._array.nbytes

    @property
    def dtype(self) -> DataType:
        return data_type(self._array.dtype.name)

    def numpy(self) -> NDArray[Any]:
        return self._array.ravel()

    def __len__(self) -> int:
        return self.size


class IHostMemory(bytes):
    dtype = DataType.INT8

    @property
    def nbytes(self) -> int:
        return len(self)

    def __enter__(self) -> "IHostMemory":
        return self

    def __exit__(self, *_: object) -> None:
        """Its memory goes with its last reference."""
