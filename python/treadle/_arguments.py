"""Plain messages for wrong arguments, in place of the binding library's list of signatures."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any


def _is_names(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str) and all(isinstance(item, str) for item in value)


def _is_shapes(value: object) -> bool:
    def is_shape(sizes: object) -> bool:
        is_list = isinstance(sizes, Sequence) and not isinstance(sizes, str)
        return is_list and all(isinstance(size, Integral | str) for size in sizes)  # type: ignore[attr-defined]

    return isinstance(value, Mapping) and _is_names(list(value)) and all(map(is_shape, value.values()))


_WORD = "a string", lambda value: isinstance(value, str)
_COUNT = "a whole number", lambda value: isinstance(value, Integral) and abs(int(value)) < 2**31
_NAMES = "a list of names", _is_names
_KEYWORDS: dict[str, tuple[str, Callable[[object], bool]]] = {
    "device": _WORD,
    "precision": ("a string or None", lambda value: isinstance(value, str | None)),
    "threads": _COUNT,
    "keep_fp32": _NAMES,
    "max_loop_trips": ("a whole number", lambda value: isinstance(value, Integral) and abs(int(value)) < 2**63),
    "inputs": _NAMES,
    "outputs": _NAMES,
    "shapes": ("a dict such as {'image': ['N', 3, 224, 224]}", _is_shapes),
    "signature": _WORD,
}

# A wrapper's 0.15 microseconds would show in a streamed step.
_HOT = {"Stream.run"}


def check(**keywords: object) -> None:
    for keyword, value in keywords.items():
        expected, fits = _KEYWORDS[keyword]
        if not fits(value):
            raise TypeError(f"{keyword}: expected {expected}, found {value!r:.80}")


def _kind_of(value: object) -> str:
    return "None" if value is None else type(value).__name__


def _parameters_of(function: Callable[..., Any]) -> str:
    signatures = re.findall(r"^\w+\((?:self,? ?)?(.*)\) ->", (function.__doc__ or "").split("\n\n")[0], re.MULTILINE)
    plain = " or ".join(f"({signature})" for signature in signatures).replace(
        "numpy.typing.NDArray[typing.Any]", "array"
    )
    return re.sub(r"(?:[a-z_]\w*\.)+(?=[A-Za-z])|, /", "", plain)


def with_plain_errors(function: Callable[..., Any], name: str, is_method: bool = False) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except TypeError as error:
            if not str(error).startswith(f"{function.__name__}(): incompatible function arguments"):
                raise
        found = [
            *map(_kind_of, arguments[is_method:]),
            *(f"{key}={_kind_of(value)}" for key, value in keywords.items()),
        ]
        raise TypeError(f"{name} takes {_parameters_of(function)}, but was given ({', '.join(found)})")

    return call


def give_plain_errors(namespace: dict[str, Any]) -> None:
    """To the native functions of a module and the methods of its native classes, which also become the module's own."""
    for name, value in list(namespace.items()):
        if type(value).__name__ == "nb_func":
            namespace[name] = with_plain_errors(value, name)
        elif isinstance(value, type) and value.__module__ == "treadle._native":
            value.__module__ = namespace["__name__"]
            for key, member in list(vars(value).items()):
                if type(member).__name__ == "nb_method" and not key.startswith("_") and f"{name}.{key}" not in _HOT:
                    setattr(value, key, with_plain_errors(member, f"{name}.{key}", is_method=True))
