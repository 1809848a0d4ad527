"""The Open Inference Protocol's bodies, with the binary tensor extension."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import treadle

Arrays = dict[str, NDArray[Any]]
JSON_LENGTH = "Inference-Header-Content-Length"


class Refusal(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def datatype(dtype: str) -> str:
    return dtype.replace("bfloat", "bf").replace("float", "fp").upper()


def _bfloat16_bits(values: NDArray[Any]) -> NDArray[np.uint16]:
    """Rounded to the nearest. NumPy has no bfloat16, so such arrays are float32 everywhere but on the wire."""
    bits = np.where(np.isnan(values), np.float32("nan"), values).view(np.uint32)
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16, np.uint16)


def _bfloat16_values(bits: NDArray[Any]) -> NDArray[np.float32]:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def describe(ports: Mapping[str, treadle.Type]) -> list[dict[str, Any]]:
    def shape(sizes: Any) -> list[int]:
        return [-1] if sizes is None else [size if isinstance(size, int) else -1 for size in sizes]

    return [
        {"name": name, "datatype": datatype(port.dtype), "shape": shape(port.shape)} for name, port in ports.items()
    ]


def _field(holder: Any, key: str, kind: type, default: Any = None) -> Any:
    if not isinstance(holder, dict):
        raise Refusal(f"expected an object with '{key}', found {holder!r:.80}")
    value = holder.get(key, default)
    if type(value) is not kind:
        raise Refusal(f"expected '{key}' to be of type {kind.__name__}, found {value!r:.80}")
    return value


def _parameter(holder: Any, key: str, default: Any) -> Any:
    return _field(_field(holder, "parameters", dict, {}), key, type(default), default)


def _from_list(name: str, data: list[Any], type_name: str) -> NDArray[Any]:
    dtype = np.dtype("float32" if type_name == "bfloat16" else type_name)
    try:
        values = np.array(data, object).ravel()
        allowed = {int, float} if dtype.kind == "f" else {bool} if dtype.kind == "b" else {int}
        if set(map(type, values)) <= allowed:
            values = np.array(values.tolist(), dtype)
            return _bfloat16_values(_bfloat16_bits(values)) if type_name == "bfloat16" else values
    except (ValueError, OverflowError):
        pass
    raise Refusal(f"the data of '{name}' must be an even list of values that {datatype(type_name)} holds")


def _read_tensor(item: Any, name: str, port: treadle.Type, binary: memoryview) -> tuple[NDArray[Any], memoryview]:
    """Also gives what is left of `binary`."""
    if _field(item, "datatype", str) != datatype(port.dtype):
        raise Refusal(f"expected {datatype(port.dtype)} for '{name}', found {item['datatype']:.80}")
    is_bfloat16 = port.dtype == "bfloat16"
    shape, dtype = _field(item, "shape", list), np.dtype("uint16" if is_bfloat16 else port.dtype)
    if len(shape) > 12 or not all(type(size) is int and 0 <= size < 2**31 for size in shape):
        raise Refusal(f"expected up to 12 sizes from 0 to 2^31 - 1 as the shape of '{name}', found {shape!r:.80}")
    count, size = math.prod(shape), _parameter(item, "binary_data_size", -1)
    if size < 0:
        values = _from_list(name, _field(item, "data", list), port.dtype)
        if values.size != count:
            raise Refusal(f"the shape {shape} of '{name}' needs {count} values, found {values.size}")
    else:
        if size != count * dtype.itemsize or size > len(binary):
            found = f"{size} declared and {len(binary)} sent"
            raise Refusal(f"the shape {shape} of '{name}' needs {count * dtype.itemsize} bytes, found {found}")
        values = np.frombuffer(binary[:size], np.uint8).copy()
        values, binary = values != 0 if dtype.kind == "b" else values.view(dtype), binary[size:]
        values = _bfloat16_values(values) if is_bfloat16 else values
    try:
        return values.reshape(shape), binary
    except ValueError as error:
        raise Refusal(f"the shape {shape} of '{name}' is too large") from error


@dataclass(frozen=True)
class Query:
    id: str
    inputs: Arrays
    is_binary: dict[str, bool]  # by the outputs that are wanted
    output_types: Mapping[str, treadle.Type]

    @staticmethod
    def read(body: bytes, json_length: str | None, engine: treadle.Engine) -> "Query":
        try:
            split = len(body) if json_length is None else int(json_length)
            if not 0 <= split <= len(body):
                raise ValueError(f"{JSON_LENGTH} is {split}, and the body has {len(body)} bytes")
            request = json.loads(body[:split])
        except (ValueError, RecursionError) as error:
            raise Refusal(f"the request is not valid JSON: {error}") from error
        binary, ports = memoryview(body)[split:], engine.inputs
        inputs: Arrays = {}
        items = _field(request, "inputs", list)
        names = [_field(item, "name", str) for item in items]
        if sorted(names) != sorted(ports):
            raise Refusal(f"expected the inputs {list(ports)}, found {names!r:.200}")
        for name, item in zip(names, items, strict=True):
            inputs[name], binary = _read_tensor(item, name, ports[name], binary)
        if binary:
            raise Refusal(f"{len(binary)} bytes follow the last input")

        all_binary = _parameter(request, "binary_data_output", False)
        wanted = {}
        for item in _field(request, "outputs", list, []):
            if _field(item, "name", str) not in engine.outputs:
                raise Refusal(f"expected one of the outputs {list(engine.outputs)}, found {item['name']!r:.80}")
            wanted[item["name"]] = _parameter(item, "binary_data", all_binary)
            if others := item.get("parameters", {}).keys() - {"binary_data"}:
                raise Refusal(f"the output parameter {min(others)!r:.80} is not supported")
        is_binary = wanted or dict.fromkeys(engine.outputs, all_binary)
        return Query(_field(request, "id", str, ""), inputs, is_binary, engine.outputs)

    def answer(self, model: str, outputs: Arrays) -> tuple[bytes, bytes | None]:
        """The JSON, and the binary data that follows it if any was asked for."""
        items, binary = [], []
        for name, is_binary in self.is_binary.items():
            array, dtype = outputs[name], self.output_types[name].dtype
            item: dict[str, Any] = {"name": name, "datatype": datatype(dtype), "shape": array.shape}
            if is_binary:
                binary.append((_bfloat16_bits(array) if dtype == "bfloat16" else array).tobytes())
                item["parameters"] = {"binary_data_size": len(binary[-1])}
            else:
                item["data"] = array.ravel().tolist()
            items.append(item)
        head = {"model_name": model, "model_version": "1", "outputs": items} | ({"id": self.id} if self.id else {})
        return json.dumps(head).encode(), b"".join(binary) if binary else None
