"""Post-training quantisation."""

import os
from collections.abc import Iterable
from typing import Any

from treadle import _native
from treadle._native import Calibration, Engine

Samples = Iterable[dict[str, Any]]
Data = Samples | str | os.PathLike[str] | bytes


def calibrate(
    engine: Engine,
    data: Data,
    *,
    precision: str = "int8",
    method: str | None = None,
    percentile: float = 99.99,
    max_error: float | None = None,
) -> Calibration:
    """Quantises a float engine to int8 or fp8.

    `data` is the inputs of typical calls; a path to images, .npy or .npz files or a TensorRT calibration cache; or the
    bytes of such a cache. The most sensitive layers stay in floats until the outputs' error is within `max_error`.
    """
    options = _native.CalibrationOptions(precision, method, percentile, max_error)
    if isinstance(data, bytes):
        return _native.calibrate_from_cache(engine, data, options)
    if isinstance(data, str | os.PathLike):
        return _native.calibrate_on_path(engine, data, options)
    return _native.calibrate_on_samples(engine, [data] if isinstance(data, dict) else data, options)


def calibration_cache(engine: Engine, data: Samples, *, method: str | None = None, percentile: float = 99.99) -> bytes:
    """The ranges of the engine's activations on these inputs, in the format of TensorRT's calibration cache."""
    return _native.calibration_cache(engine, data, _native.CalibrationOptions("int8", method, percentile, None))
