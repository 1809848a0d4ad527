"""What a session says about its model."""

import functools
from dataclasses import dataclass
from typing import Any

import treadle
from treadle._lacking import import_onnx


def type_name(dtype: str) -> str:
    return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(dtype, dtype) })"


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str]  # empty if even the rank is unknown

    @staticmethod
    def of(name: str, port: treadle.Type) -> "NodeArg":
        shape = [size if isinstance(size, int) else str(size) for size in port.shape or ()]
        return NodeArg(name, type_name(port.dtype), shape)


class ModelMetadata:
    """An engine holds the custom metadata. The rest is read from the ONNX model when it is first asked for."""

    def __init__(self, source: bytes | str, engine: treadle.Engine) -> None:
        self._source = source
        self.custom_metadata_map = engine.metadata

    @functools.cached_property
    def _model(self) -> Any:
        onnx = import_onnx("reading a model's producer, version and description")
        if isinstance(self._source, bytes):
            return onnx.load_model_from_string(self._source)
        return onnx.load(self._source, load_external_data=False)

    @property
    def producer_name(self) -> str:
        return self._model.producer_name

    @property
    def domain(self) -> str:
        return self._model.domain

    @property
    def description(self) -> str:
        return self._model.doc_string

    @property
    def version(self) -> int:
        return self._model.model_version

    @property
    def graph_name(self) -> str:
        return self._model.graph.name

    @property
    def graph_description(self) -> str:
        return self._model.graph.doc_string
