"""Calibrators: a script's subclass gives batches by their addresses, and may keep the cache."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import treadle
from treadle import _addresses
from treadle.tensorrt._types import dims_of


class CalibrationAlgoType(enum.IntEnum):
    LEGACY_CALIBRATION = 0
    ENTROPY_CALIBRATION = 1
    ENTROPY_CALIBRATION_2 = 2
    MINMAX_CALIBRATION = 3


class IInt8Calibrator:
    _algorithm = CalibrationAlgoType.ENTROPY_CALIBRATION_2

    def get_algorithm(self) -> CalibrationAlgoType:
        return self._algorithm

    def get_batch_size(self) -> int:
        return 1

    def get_batch(self, names: list[str]) -> Sequence[int] | None:
        """The address of each input, or None after the last batch."""
        raise NotImplementedError("a calibrator defines get_batch(names)")

    def read_calibration_cache(self) -> Any:
        return None

    def write_calibration_cache(self, cache: bytes) -> None:
        """A subclass may keep it, for read_calibration_cache."""


class IInt8EntropyCalibrator2(IInt8Calibrator):
    pass


class IInt8EntropyCalibrator(IInt8Calibrator):
    _algorithm = CalibrationAlgoType.ENTROPY_CALIBRATION


class IInt8MinMaxCalibrator(IInt8Calibrator):
    _algorithm = CalibrationAlgoType.MINMAX_CALIBRATION


class IInt8LegacyCalibrator(IInt8Calibrator):
    _algorithm = CalibrationAlgoType.LEGACY_CALIBRATION


_METHODS = {CalibrationAlgoType.MINMAX_CALIBRATION: "minmax", CalibrationAlgoType.LEGACY_CALIBRATION: "percentile"}


def _batches(
    calibrator: IInt8Calibrator, ports: Mapping[str, treadle.Type], profile: Mapping[str, Mapping[str, list[int]]]
) -> Iterator[dict[str, Any]]:
    shapes = {name: profile[name]["opt"] if name in profile else list(dims_of(port)) for name, port in ports.items()}
    for name, shape in shapes.items():
        if -1 in shape[1:]:
            raise treadle.Error(f"calibration needs the size of '{name}', {ports[name]}; add an optimization profile")
        shapes[name] = [calibrator.get_batch_size() if size < 0 else size for size in shape]
    while addresses := calibrator.get_batch(list(ports)):
        _addresses.synchronize_device()
        yield {
            name: _addresses.copy_to("host", _addresses.view(int(address), port.dtype, shapes[name]))
            for (name, port), address in zip(ports.items(), addresses, strict=True)
        }


def cache_of(
    calibrator: IInt8Calibrator, engine: treadle.Engine, profile: Mapping[str, Mapping[str, list[int]]]
) -> bytes:
    """The calibrator's own, or else a new one from its batches, which have the profile's "opt" shapes."""
    if cache := calibrator.read_calibration_cache():
        return bytes(cache)
    method = _METHODS.get(calibrator.get_algorithm(), "entropy")
    cache = treadle.calibration_cache(engine, _batches(calibrator, engine.inputs, profile), method=method)
    calibrator.write_calibration_cache(cache)
    return cache
