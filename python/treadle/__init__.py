"""Compiles a trained model, as its framework saved it, into an engine that runs any input size."""

import atexit
import logging
import os
from collections.abc import Mapping, Sequence

from treadle import _native
from treadle._native import (
    Cancelled,
    Context,
    Engine,
    Error,
    Finding,
    Frame,
    Gate,
    Network,
    Next,
    Node,
    Pipeline,
    Size,
    Steps,
    Stream,
    Trip,
    Type,
    Value,
    draw,
    load_plugin,
    read_picture,
    register_op,
    register_parser,
    write_picture,
)

__all__ = [
    "Cancelled",
    "Context",
    "Engine",
    "Error",
    "Finding",
    "Frame",
    "Gate",
    "Network",
    "Next",
    "Node",
    "Pipeline",
    "Size",
    "Steps",
    "Stream",
    "Trip",
    "Type",
    "Value",
    "build",
    "draw",
    "load",
    "load_plugin",
    "read",
    "read_picture",
    "register_op",
    "register_parser",
    "write_picture",
]

__version__: str = _native.version

_Path = str | os.PathLike[str]
_Shapes = Mapping[str, Sequence[int | str]]


def build(
    model: _Path | Network,
    *,
    device: str = "auto",
    precision: str | None = None,
    threads: int = 0,
    keep_fp32: Sequence[str] = (),
    max_loop_trips: int = 0,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    shapes: _Shapes | None = None,
    signature: str = "",
) -> Engine:
    """Compiles a model file, a SavedModel folder or a Network. The options are those of the `treadle` command."""
    options = _native.Options(device, precision, threads, keep_fp32, max_loop_trips)
    if not isinstance(model, Network):
        return _native.build(model, options, _native.Cut(inputs, outputs, shapes or {}, signature))
    if inputs or outputs or shapes or signature:
        raise Error("a Network has its own inputs and outputs; give inputs, outputs, shapes and signature to read()")
    return _native.build(model, options)


def load(
    path: _Path,
    *,
    device: str = "auto",
    precision: str | None = None,
    threads: int = 0,
    keep_fp32: Sequence[str] = (),
    max_loop_trips: int = 0,
) -> Engine:
    """Opens an engine file."""
    return _native.load(path, _native.Options(device, precision, threads, keep_fp32, max_loop_trips))


def read(
    path: _Path,
    *,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    shapes: _Shapes | None = None,
    signature: str = "",
) -> Network:
    """A model file as its source has it, to be edited."""
    return _native.read(path, _native.Cut(inputs, outputs, shapes or {}, signature))


def _log(is_notice: bool, message: bytes) -> None:
    logging.getLogger("treadle").log(logging.WARNING if is_notice else logging.DEBUG, message.decode(errors="replace"))


_native.set_logger(_log)
atexit.register(_native.set_logger, None)
