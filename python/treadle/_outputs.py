"""A stream's outputs, of which the key-value caches are copied only when they are read."""

from collections.abc import Callable, ItemsView, Iterator, Mapping, ValuesView
from typing import Any


class Outputs(dict[str, Any]):
    """A cache stands in it as None until then."""

    __slots__ = ("_read",)

    def __init__(self, ready: Mapping[str, Any], read: Callable[[str], Any]) -> None:
        super().__init__(ready)
        self._read = read

    def __getitem__(self, name: str) -> Any:
        if super().__getitem__(name) is None:
            self[name] = self._read(name)
        return super().__getitem__(name)

    # With this, dict(), update() and ** go through __getitem__.
    def __iter__(self) -> Iterator[str]:
        return super().__iter__()

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def pop(self, name: str, *default: Any) -> Any:
        self.get(name)
        return super().pop(name, *default)

    def copy(self) -> dict[str, Any]:
        return {name: self[name] for name in self}

    def values(self) -> ValuesView[Any]:  # type: ignore[override]
        return ValuesView(self)

    def items(self) -> ItemsView[str, Any]:  # type: ignore[override]
        return ItemsView(self)

    def __repr__(self) -> str:
        return repr(self.copy())

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)
