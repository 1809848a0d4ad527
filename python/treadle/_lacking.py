"""What the layers for TensorRT and ONNX Runtime do not have."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import treadle


class UnsupportedError(treadle.Error, AttributeError):
    """Also an AttributeError, so that a script can ask with hasattr()."""


def refuse(owner: str, name: str, ways: Mapping[str, str]) -> NoReturn:
    """`ways` says what to do instead, by a part of the name. The first that fits is taken, and "" fits all."""
    if name.startswith("_"):
        raise AttributeError(f"{owner} has no attribute '{name}'")
    way = next(way for part, way in ways.items() if part.lower() in name.lower())
    raise UnsupportedError(f"{owner}.{name} is not supported: {way}")


def import_onnx(purpose: str) -> Any:
    try:
        import onnx
    except ImportError as error:
        raise treadle.Error(f"{purpose} needs the onnx package: pip install 'treadle[onnx]'") from error
    return onnx


class Partial:
    """A class with a part of the original's members. Setting one that it lacks would silently do nothing, so fails."""

    _ways: ClassVar[Mapping[str, str]]

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            refuse(type(self).__name__, name, self._ways)

        def __setattr__(self, name: str, value: object) -> None:
            is_subclassed = not type(self).__module__.startswith("treadle.")
            if not (name.startswith("_") or is_subclassed or hasattr(type(self), name)):
                refuse(type(self).__name__, name, self._ways)
            super().__setattr__(name, value)
