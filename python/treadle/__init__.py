"""Compiles a trained model, as its framework saved it, into an engine that runs any input size."""

import atexit
import copyreg
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any, cast

from treadle import _arguments, _native, _sources
from treadle._calibration import calibrate, calibration_cache
from treadle._native import (
    Calibration,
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
    Track,
    Trip,
    Type,
    Value,
    VideoWriter,
    draw,
    load_plugin,
    read_picture,
    register_op,
    register_parser,
    set_seed,
    write_picture,
)

__all__ = [
    "Calibration",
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
    "Track",
    "Trip",
    "Type",
    "Value",
    "VideoWriter",
    "build",
    "calibrate",
    "calibration_cache",
    "draw",
    "load",
    "load_plugin",
    "read",
    "read_picture",
    "register_op",
    "register_parser",
    "set_seed",
    "write_picture",
]

__version__: str = _native.version

_Path = str | os.PathLike[str]
_Shapes = Mapping[str, Sequence[int | str]]


def build(
    model: Any,
    *,
    example_inputs: Any = None,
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
    """Compiles a model. The options are those of the `treadle` command.

    The model is a file, a SavedModel folder, a file's bytes, an onnx.ModelProto, a Network, a Keras model, or a
    torch.nn.Module with `example_inputs`: a tensor, a tuple of them, or a dict by keyword.
    """
    options = _options(device, precision, threads, keep_fp32, max_loop_trips)
    if isinstance(model, Network):
        if inputs or outputs or shapes or signature:
            raise Error(
                "a Network has its own inputs and outputs; give inputs, outputs, shapes and signature to read()"
            )
        return _native.build(model, options)
    cut = _cut(inputs, outputs, shapes, signature)
    with _sources.opened(model, example_inputs) as source:
        if isinstance(source, bytes):
            return cast(Engine, _native.build_bytes(source, _sources.format_of(source), options, cut))
        return _native.build(source, options, cut)


def load(
    path: _Path | _sources.Bytes,
    *,
    device: str = "auto",
    precision: str | None = None,
    threads: int = 0,
    keep_fp32: Sequence[str] = (),
    max_loop_trips: int = 0,
) -> Engine:
    """Opens an engine file, or its bytes."""
    options = _options(device, precision, threads, keep_fp32, max_loop_trips)
    if isinstance(path, _sources.Bytes):
        return cast(Engine, _native.load_bytes(bytes(path), options))
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"expected a path or the bytes of an engine file, found {type(path).__name__}")
    return _native.load(path, options)


def read(
    path: Any,
    *,
    example_inputs: Any = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    shapes: _Shapes | None = None,
    signature: str = "",
) -> Network:
    """A model as its source has it, to be edited. It may have any form that build() takes."""
    cut = _cut(inputs, outputs, shapes, signature)
    with _sources.opened(path, example_inputs) as source:
        if isinstance(source, bytes):
            return _native.read_bytes(source, _sources.format_of(source), cut)
        return _native.read(source, cut)


def _options(
    device: str, precision: str | None, threads: int, keep_fp32: Sequence[str], max_loop_trips: int
) -> _native.Options:
    _arguments.check(
        device=device, precision=precision, threads=threads, keep_fp32=keep_fp32, max_loop_trips=max_loop_trips
    )
    return _native.Options(device, precision, threads, keep_fp32, max_loop_trips)


def _cut(inputs: Sequence[str], outputs: Sequence[str], shapes: _Shapes | None, signature: str) -> _native.Cut:
    _arguments.check(inputs=inputs, outputs=outputs, shapes=shapes or {}, signature=signature)
    return _native.Cut(inputs, outputs, shapes or {}, signature)


def _unpickle(contents: bytes, device: str, threads: int, max_loop_trips: int) -> Engine:
    return load(contents, device=device, threads=threads, max_loop_trips=max_loop_trips)


def _log(is_notice: bool, message: bytes) -> None:
    logging.getLogger("treadle").log(logging.WARNING if is_notice else logging.DEBUG, message.decode(errors="replace"))


_native.set_logger(_log)
atexit.register(_native.set_logger, None)
copyreg.pickle(Engine, lambda engine: (_unpickle, (engine.serialize(), *engine._options())))
_arguments.give_plain_errors(globals())
