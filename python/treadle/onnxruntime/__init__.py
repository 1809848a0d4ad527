"""ONNX Runtime's inference API on Treadle: `import treadle.onnxruntime as ort`."""

import logging
from typing import TYPE_CHECKING, NoReturn

from treadle._lacking import refuse
from treadle.onnxruntime._binding import IOBinding, OrtValue
from treadle.onnxruntime._options import (
    WAYS,
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_all_providers,
    get_available_providers,
    get_device,
)
from treadle.onnxruntime._ports import ModelMetadata, NodeArg
from treadle.onnxruntime._session import InferenceSession

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "set_default_logger_severity",
]

# That of the API, since scripts compare it. treadle.__version__ is Treadle's.
__version__ = "1.26.0"


def set_default_logger_severity(severity: int) -> None:
    """From 0 for everything to 4 for fatal errors, on the logger named "treadle"."""
    levels = logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL
    logging.getLogger("treadle").setLevel(levels[severity])


def disable_telemetry_events() -> None:
    """Treadle sends none."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Treadle finds the one library that it needs, NVRTC, by itself."""


if not TYPE_CHECKING:

    def __getattr__(name: str) -> NoReturn:
        refuse(__name__, name, WAYS)
