"""Tensors that stay where they are between calls."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import treadle
from treadle import _addresses, _native
from treadle._lacking import Partial
from treadle.onnxruntime._options import WAYS
from treadle.onnxruntime._ports import type_name

if TYPE_CHECKING:
    from treadle.onnxruntime._session import InferenceSession

# By ONNX's numbers, which may stand for NumPy's types.
_ONNX_TYPES = {1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 9: "bool"}
_ONNX_TYPES |= {10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 16: "bfloat16"}


def _dtype(element_type: DTypeLike | int) -> str:
    return _ONNX_TYPES[element_type] if isinstance(element_type, int) else np.dtype(element_type).name


def _place(device_type: str, device_id: int) -> str:
    if device_type not in ("cpu", "cuda") or (device_type == "cuda" and device_id != 0):
        raise treadle.Error(
            f"expected cpu or cuda:0, found {device_type}:{device_id}; CUDA_VISIBLE_DEVICES chooses a GPU"
        )
    return "gpu" if device_type == "cuda" else "host"


class OrtValue(Partial):
    _ways = WAYS

    def __init__(self, array: Any) -> None:
        self._array = array
        self._address, self._dtype, self._shape, self._is_on_gpu = _native.describe(array)

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0) -> "OrtValue":
        """On the host it shares the array's memory."""
        return cls(np.asarray(numpy_obj, order="C"))._at(_place(device_type, device_id))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: DTypeLike | int, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.zeros(shape, _dtype(element_type)), device_type, device_id)

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        return cls(data)

    def _at(self, place: str) -> "OrtValue":
        return self if self._is_on_gpu == (place == "gpu") else OrtValue(_addresses.copy_to(place, self._array))

    def numpy(self) -> NDArray[Any]:
        is_shared = isinstance(self._array, np.ndarray)
        return self._array if is_shared else _addresses.copy_to("host", self._array)

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        _addresses.copy(data._array if isinstance(data, OrtValue) else data, self._array)

    def __dlpack__(self, **keywords: Any) -> Any:
        return self._array.__dlpack__(**keywords)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def data_ptr(self) -> int:
        return self._address

    def device_name(self) -> str:
        return "cuda" if self._is_on_gpu else "cpu"

    def shape(self) -> list[int]:
        return list(self._shape)

    def data_type(self) -> str:
        return type_name(self._dtype)

    def element_type(self) -> int:
        return next(number for number, dtype in _ONNX_TYPES.items() if dtype == self._dtype)

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self._shape) * (2 if self._dtype == "bfloat16" else np.dtype(self._dtype).itemsize)

    def is_tensor(self) -> bool:
        return True

    def has_value(self) -> bool:
        return True


class IOBinding(Partial):
    _ways = WAYS

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        # The caller's memory, or the place for memory that each call finds.
        self._targets: dict[str, OrtValue | str] = {}
        self._outputs: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue._array

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        is_on_gpu = _place(device_type, device_id) == "gpu"
        self._inputs[name] = _native.view(buffer_ptr, _dtype(element_type), tuple(shape), is_on_gpu)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        place = _place(device_type, device_id)
        if buffer_ptr is None:
            self._targets[name] = place
        elif element_type is None or shape is None:
            raise treadle.Error(f"the buffer for '{name}' needs an element_type and a shape")
        else:
            self._targets[name] = OrtValue(_native.view(buffer_ptr, _dtype(element_type), tuple(shape), place == "gpu"))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = ortvalue

    def _run(self, context: treadle.Context, stream: int | None) -> None:
        names = self._session._output_names(list(self._targets))
        given = {name: target._array for name, target in self._targets.items() if isinstance(target, OrtValue)}
        if len(given) == len(self._session._outputs):
            context.run_into(self._inputs, given, stream)
            context.wait()
            self._outputs = [OrtValue(given[name]) for name in names]
            return
        if stream:
            _addresses.synchronize(stream)
        results, self._outputs = context.run(self._inputs), []
        for name, target in self._targets.items():
            if isinstance(target, OrtValue):
                target.update_inplace(results[name])
            self._outputs.append(target if isinstance(target, OrtValue) else OrtValue(results[name])._at(target))

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [_addresses.copy_to("host", output._array) for output in self._outputs]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._outputs = []

    def synchronize_inputs(self) -> None:
        _addresses.synchronize_device()

    def synchronize_outputs(self) -> None:
        """They are complete when the call returns."""
