"""The ONNX parser and its errors."""

import enum
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import treadle
from treadle.tensorrt._logger import ILogger
from treadle.tensorrt._network import INetworkDefinition
from treadle.tensorrt._types import Object, OnnxParserFlag


class ErrorCode(enum.IntEnum):
    SUCCESS = 0
    MODEL_DESERIALIZE_FAILED = 3
    INVALID_GRAPH = 5
    UNSUPPORTED_NODE = 8


@dataclass(frozen=True)
class ParserError:
    """Its description names the nodes."""

    _text: str

    def code(self) -> ErrorCode:
        if "not an ONNX model" in self._text or self._text.startswith("cannot read"):
            return ErrorCode.MODEL_DESERIALIZE_FAILED
        return ErrorCode.UNSUPPORTED_NODE if "support" in self._text else ErrorCode.INVALID_GRAPH

    def desc(self) -> str:
        return self._text

    def node(self) -> int:
        return -1

    def file(self) -> str:
        return "treadle"

    def func(self) -> str:
        return "read"

    def line(self) -> int:
        return 0

    def __str__(self) -> str:
        return f"{self.code().name}: {self._text}"


class OnnxParser(Object):
    flags = 0

    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        self._network, self._logger = network, logger
        self._errors: list[ParserError] = []

    def parse(self, model: Any, path: str | os.PathLike[str] | None = None) -> bool:
        """`path` is the model's own file, beside which its external weights lie."""
        contents = bytes(model)
        is_that_file = path and Path(path).is_file() and Path(path).read_bytes() == contents
        return self._parse(os.path.abspath(path) if path and is_that_file else contents)

    def parse_from_file(self, model: str | os.PathLike[str]) -> bool:
        return self._parse(os.path.abspath(model))

    def _parse(self, source: bytes | str) -> bool:
        try:
            self._network._parse(source)
        except treadle.Error as error:
            self._errors.append(ParserError(str(error)))
            self._logger.log(ILogger.ERROR, str(error))
            return False
        return True

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> ParserError:
        return self._errors[index]

    def clear_errors(self) -> None:
        self._errors.clear()

    def set_flag(self, flag: OnnxParserFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: OnnxParserFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: OnnxParserFlag) -> bool:
        return bool(self.flags >> flag & 1)

    def get_used_vc_plugin_libraries(self) -> list[str]:
        return []
