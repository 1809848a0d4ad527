"""Calls of an engine on the caller's addresses."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import treadle
from treadle import _addresses, _native
from treadle._addresses import Owner
from treadle.tensorrt._logger import ILogger
from treadle.tensorrt._types import Dims, Object, data_type

if TYPE_CHECKING:
    from treadle.tensorrt._engine import ICudaEngine

_ALIGNMENT = 256


class IOutputAllocator:
    """Finds memory for an output whose size depends on the data. A subclass defines either way to reallocate."""

    def reallocate_output(self, tensor_name: str, memory: int, size: int, alignment: int) -> int:
        raise NotImplementedError("a subclass of IOutputAllocator defines reallocate_output")

    def reallocate_output_async(self, tensor_name: str, memory: int, size: int, alignment: int, stream: int) -> int:
        return self.reallocate_output(tensor_name, memory, size, alignment)

    def notify_shape(self, tensor_name: str, shape: Dims) -> None:
        """Called once the output's shape is known."""


class IExecutionContext(Object):
    """A call that fails raises its error, since few scripts look at what TensorRT's return."""

    name, debug_sync, device_memory, active_optimization_profile = "", False, 0, 0
    all_shape_inputs_specified = True

    def __init__(self, engine: "ICudaEngine") -> None:
        self._owner = engine
        self._runner: tuple[treadle.Engine, treadle.Context] | None = None
        fixed = {name: engine.get_tensor_shape(name) for name in engine._inputs}
        self._shapes = {name: shape for name, shape in fixed.items() if -1 not in shape}
        self._output_shapes: dict[str, Dims] | None = None
        self._addresses: dict[str, int] = {}
        self._allocators: dict[str, IOutputAllocator] = {}
        self._is_predictable = True

    @property
    def engine(self) -> "ICudaEngine":
        return self._owner

    def _context(self) -> treadle.Context:
        """A refit replaces the engine under its contexts."""
        if not self._runner or self._runner[0] is not self._owner._engine:
            self._runner = self._owner._engine, self._owner._engine.context()
        return self._runner[1]

    def set_optimization_profile_async(self, profile_index: int, stream_handle: int) -> bool:
        self.active_optimization_profile = profile_index
        return True

    def set_input_shape(self, name: str, shape: Sequence[int]) -> bool:
        wanted, given = self._owner.get_tensor_shape(name), Dims(map(int, shape))
        if self._shapes.get(name) == given:
            return True
        self._output_shapes = None
        fits = len(wanted) == len(given) and all(b >= 0 and a in (-1, b) for a, b in zip(wanted, given, strict=True))
        if fits and name in self._owner._inputs:
            self._shapes[name] = given
            return True
        # The next call must not run at the last shape.
        self._shapes.pop(name, None)
        self._owner._logger.log(ILogger.ERROR, f"expected an input and its shape; '{name}' is {wanted}, not {given}")
        return False

    def infer_shapes(self) -> list[str]:
        return [name for name in self._owner._inputs if name not in self._shapes]

    @property
    def all_binding_shapes_specified(self) -> bool:
        return len(self._shapes) == len(self._owner._inputs)

    def get_tensor_shape(self, name: str) -> Dims:
        if name in self._owner._inputs or not self.all_binding_shapes_specified:
            return Dims(self._shapes.get(name, self._owner.get_tensor_shape(name)))
        return Dims(self._outputs()[self._owner._name(name)])

    def _outputs(self) -> dict[str, Dims]:
        if self._output_shapes is None:
            shapes = self._predict()
            self._output_shapes = dict(zip(self._owner._engine.outputs, map(Dims, shapes), strict=True))
            self._is_predictable = not any(-1 in shape for shape in shapes)
        return self._output_shapes

    def _predict(self) -> list[list[int]]:
        """If any output depends on the data, only sizes that are fixed or an input's are known. The others are -1."""
        try:
            return self._context().output_shapes([self._shapes[name] for name in self._owner._inputs])
        except treadle.Error as error:
            if "depends on the data" not in str(error):
                raise
        ports, known = self._owner._ports, dict[str, int]()
        for name, shape in self._shapes.items():
            known.update(zip(map(str, ports[name].shape or ()), shape, strict=True))
        return [
            [size if isinstance(size, int) else known.get(str(size), -1) for size in port.shape or ()]
            for port in self._owner._engine.outputs.values()
        ]

    def get_tensor_strides(self, name: str) -> Dims:
        shape = self.get_tensor_shape(name)
        return Dims(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))

    def set_tensor_address(self, name: str, memory: int) -> bool:
        self._addresses[self._owner._name(name)] = int(memory)
        return True

    def get_tensor_address(self, name: str) -> int:
        return self._addresses.get(name, 0)

    def set_output_allocator(self, name: str, output_allocator: IOutputAllocator) -> bool:
        self._allocators[self._owner._name(name)] = output_allocator
        return True

    def get_output_allocator(self, name: str) -> IOutputAllocator | None:
        return self._allocators.get(name)

    def execute_async_v3(self, stream_handle: int) -> bool:
        return self._execute(self._addresses, int(stream_handle), has_int64=True)

    def execute_v2(self, bindings: Sequence[int]) -> bool:
        return self._execute(self._by_name(bindings), None, has_int64=True)

    def set_binding_shape(self, binding: int, shape: Sequence[int]) -> bool:
        self._owner._settle_version(has_int64=False)
        return self.set_input_shape(self._owner._name(binding), shape)

    def get_binding_shape(self, binding: int) -> Dims:
        return self.get_tensor_shape(self._owner._name(binding))

    def execute_async_v2(self, bindings: Sequence[int], stream_handle: int) -> bool:
        return self._execute(self._by_name(bindings), int(stream_handle), has_int64=False)

    def execute(self, batch_size: int = 1, bindings: Sequence[int] = ()) -> bool:
        """As with TensorRT's engines from ONNX, the batch is that of the shapes."""
        return self._execute(self._by_name(bindings), None, has_int64=False)

    def execute_async(self, batch_size: int = 1, bindings: Sequence[int] = (), stream_handle: int = 0) -> bool:
        return self.execute_async_v2(bindings, stream_handle)

    def _by_name(self, bindings: Sequence[int]) -> dict[str, int]:
        names = self._owner._names
        if len(bindings) > len(names):
            bindings = bindings[self.active_optimization_profile * len(names) :][: len(names)]
        if len(bindings) != len(names):
            raise treadle.Error(f"expected an address for each of {', '.join(names)}, found {len(bindings)}")
        return {name: int(address or 0) for name, address in zip(names, bindings, strict=True)}

    def _view(self, name: str, address: int, shape: Dims, owner: Owner) -> Any:
        if not address and 0 not in shape:
            raise treadle.Error(f"'{name}' has no address; give it one with set_tensor_address")
        return _native.view(address, self._owner._ports[name].dtype, shape, owner != Owner.HOST)

    def _execute(self, addresses: dict[str, int], stream: int | None, has_int64: bool) -> bool:
        self._owner._settle_version(has_int64)
        if not self.all_binding_shapes_specified:
            raise treadle.Error(
                f"{self.infer_shapes()} need a shape; give it with set_input_shape or set_binding_shape"
            )
        owners = {name: _addresses.owner_of(addresses.get(name, 0)) for name in self._owner._names}
        inputs = {
            name: self._view(name, addresses.get(name, 0), shape, owners[name]) for name, shape in self._shapes.items()
        }
        if Owner.OTHER_CONTEXT in owners.values():
            # Neither its streams nor its memory serve another context's kernels.
            _addresses.synchronize(stream or 0)
            inputs, stream = {name: _addresses.copy_to("gpu", array) for name, array in inputs.items()}, None
        stream = stream if _addresses.has_gpu() else None
        shapes = self._outputs()
        if self._allocators or not self._is_predictable:
            self._execute_and_allocate(inputs, addresses, stream)
        else:
            outputs = {
                name: self._view(name, addresses.get(name, 0), shape, owners[name]) for name, shape in shapes.items()
            }
            self._context().run_into(inputs, outputs, stream)
        return True

    def _execute_and_allocate(self, inputs: dict[str, Any], addresses: dict[str, int], stream: int | None) -> None:
        self._output_shapes = None
        shapes = self._outputs()
        for name, shape in shapes.items():
            if -1 in shape and name not in self._allocators:
                raise treadle.Error(
                    f"the size of '{name}' depends on the data, so no buffer is sure to hold it; "
                    "give it an IOutputAllocator with set_output_allocator, or use Engine.run"
                )
        if stream is not None:
            _addresses.synchronize(stream)
        for name, result in self._context().run(inputs).items():
            shapes[name], address = Dims(_native.describe(result)[2]), addresses.get(name, 0)
            if allocator := self._allocators.get(name):
                size = max(math.prod(shapes[name]) * data_type(self._owner._ports[name].dtype).itemsize, 1)
                address = int(allocator.reallocate_output_async(name, address, size, _ALIGNMENT, stream or 0) or 0)
                allocator.notify_shape(name, Dims(shapes[name]))
            # The allocator may have queued work on that memory.
            if stream is not None:
                _addresses.synchronize(stream)
            _addresses.copy(result, self._view(name, address, shapes[name], _addresses.owner_of(address)))
