"""An engine, by tensors' names as in version 10 and by bindings as in version 8."""

import json
from collections.abc import Iterator
from typing import Any

import treadle
from treadle.tensorrt._context import IExecutionContext
from treadle.tensorrt._logger import ILogger
from treadle.tensorrt._recipe import PROFILES_KEY, SOURCE_KEY, device, port_dtype
from treadle.tensorrt._types import (
    DataType,
    Dims,
    ExecutionContextAllocationStrategy,
    IHostMemory,
    Object,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
    data_type,
    dims_of,
)


class ICudaEngine(Object):
    name, has_implicit_batch_dimension, max_batch_size = "", False, 1
    # A context finds its own memory.
    device_memory_size = device_memory_size_v2 = num_aux_streams = 0

    def __init__(self, engine: treadle.Engine, logger: ILogger) -> None:
        self._logger = logger
        self._has_int64: bool | None = None
        self._inputs, self._names = list(engine.inputs), [*engine.inputs, *engine.outputs]
        self._profiles = json.loads(engine._metadata(PROFILES_KEY) or "[{}]")
        self._adopt(engine)

    def _adopt(self, built: treadle.Engine) -> None:
        """`_built` is what is serialised. `_engine` runs, and has only the types that the script's version has."""
        self._built = self._engine = built
        self._ports = built.inputs | built.outputs
        narrow = {"int64": "int32"} if self._has_int64 is False else {}
        dtypes = {name: narrow.get(port.dtype, port_dtype(port.dtype)) for name, port in self._ports.items()}
        if all(dtypes[name] == port.dtype for name, port in self._ports.items()):
            return
        network = treadle.read(built.serialize())
        for name, dtype in dtypes.items():
            network.cast_port(name, dtype)
        self._engine = treadle.build(network, device=built.device)
        self._ports = self._engine.inputs | self._engine.outputs

    def _settle_version(self, has_int64: bool) -> None:
        """Version 8 has int32 ports where a model has int64. The first call that tells the version decides."""
        if self._has_int64 is None:
            self._has_int64 = has_int64
            self._adopt(self._built)

    def _name(self, key: int | str) -> str:
        """Each profile repeats the bindings."""
        if not isinstance(key, str):
            if not 0 <= key < self.num_bindings:
                raise IndexError(f"expected a binding below {self.num_bindings}, found {key}")
            return self._names[key % len(self._names)]
        if key not in self._ports:
            raise treadle.Error(f"there is no tensor named '{key}'; the tensors are: {', '.join(self._names)}")
        return key

    def create_execution_context(self, strategy: ExecutionContextAllocationStrategy | None = None) -> IExecutionContext:
        return IExecutionContext(self)

    def create_execution_context_without_device_memory(self) -> IExecutionContext:
        return IExecutionContext(self)

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._built.serialize())

    @property
    def refittable(self) -> bool:
        return self._built._metadata(SOURCE_KEY) is not None

    @property
    def num_optimization_profiles(self) -> int:
        return len(self._profiles)

    @property
    def num_io_tensors(self) -> int:
        return len(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __getitem__(self, key: int | str) -> Any:
        return self.get_binding_index(key) if isinstance(key, str) else self._names[key]

    def get_tensor_name(self, index: int) -> str:
        return self._name(index)

    def get_tensor_mode(self, name: str) -> TensorIOMode:
        if name not in self._ports:
            return TensorIOMode.NONE
        return TensorIOMode.INPUT if name in self._inputs else TensorIOMode.OUTPUT

    def get_tensor_shape(self, name: str) -> Dims:
        return dims_of(self._ports[self._name(name)])

    def get_tensor_dtype(self, name: str) -> DataType:
        self._settle_version(has_int64=True)
        return data_type(self._ports[self._name(name)].dtype)

    def get_tensor_profile_shape(self, name: str, profile_index: int) -> list[Dims]:
        bounds, shape = self._profiles[profile_index].get(name), self.get_tensor_shape(name)
        if not bounds and -1 in shape:
            raise treadle.Error(f"the engine was built with no profile for '{name}'; it runs every size of {shape}")
        return [Dims(bounds[bound] if bounds else shape) for bound in ("min", "opt", "max")]

    def get_tensor_location(self, name: str) -> TensorLocation:
        return TensorLocation.DEVICE

    def get_tensor_format(self, name: str, profile_index: int = 0) -> TensorFormat:
        return TensorFormat.LINEAR

    def get_tensor_vectorized_dim(self, name: str, profile_index: int = 0) -> int:
        return -1

    def is_shape_inference_io(self, name: str) -> bool:
        return False

    @property
    def num_bindings(self) -> int:
        return len(self._names) * len(self._profiles)

    def get_binding_name(self, index: int) -> str:
        return self._name(index)

    def get_binding_index(self, name: str) -> int:
        return self._names.index(name) if name in self._ports else -1

    def binding_is_input(self, binding: int | str) -> bool:
        return self._name(binding) in self._inputs

    def get_binding_shape(self, binding: int | str) -> Dims:
        return self.get_tensor_shape(self._name(binding))

    def get_binding_dtype(self, binding: int | str) -> DataType:
        self._settle_version(has_int64=False)
        return self.get_tensor_dtype(self._name(binding))

    def get_profile_shape(self, profile_index: int, binding: int | str) -> list[Dims]:
        return self.get_tensor_profile_shape(self._name(binding), profile_index)

    def get_location(self, binding: int | str) -> TensorLocation:
        return TensorLocation.DEVICE

    def is_shape_binding(self, binding: int) -> bool:
        return False

    def is_execution_binding(self, binding: int) -> bool:
        return True


class Runtime(Object):
    engine_host_code_allowed, max_threads = False, 1

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger

    @property
    def logger(self) -> ILogger:
        return self._logger

    def deserialize_cuda_engine(self, serialized_engine: Any) -> ICudaEngine | None:
        try:
            return ICudaEngine(treadle.load(memoryview(serialized_engine), device=device()), self._logger)
        except treadle.Error as error:
            hint = "\n  a plan that TensorRT built cannot be opened; build it again from its ONNX model"
            self._logger.log(
                ILogger.ERROR, str(error) + (hint if bytes(serialized_engine[:4]) in (b"ftrt", b"ptrt") else "")
            )
            return None
