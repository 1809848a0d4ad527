"""Joins calls into one, where the graph proves that no row sees another."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

import treadle
from treadle._protocol import Arrays


class Batcher:
    def __init__(self, engine: treadle.Engine) -> None:
        self.engine = engine
        self.input_axes, self.output_axes = engine._row_axes()

    def run(self, calls: list[Arrays]) -> list[Arrays | treadle.Error]:
        groups = defaultdict(list)
        for index, call in enumerate(calls):
            groups[self.kind_of(call) or index].append(index)
        results: dict[int, Arrays | treadle.Error] = {}
        for group in groups.values():
            results.update(zip(group, self.run_group([calls[index] for index in group]), strict=True))
        return [results[index] for index in range(len(calls))]

    def kind_of(self, call: Arrays) -> Hashable:
        """Equal for calls that differ in their number of rows alone, since nothing is ever padded."""
        shapes = [(call[name].shape, axis) for name, axis in self.input_axes.items()]
        if len({shape[axis : axis + 1] for shape, axis in shapes}) != 1 or len(shapes[0][0]) <= shapes[0][1]:
            return None
        return tuple(shape[:axis] + shape[axis + 1 :] for shape, axis in shapes)

    def run_group(self, calls: list[Arrays]) -> list[Arrays | treadle.Error]:
        try:
            return [self.engine.run(calls[0])] if len(calls) == 1 else [*self.run_joined(calls)]
        except treadle.Error as error:  # only the call that caused it may fail
            return [error] if len(calls) == 1 else [self.run_group([call])[0] for call in calls]

    def run_joined(self, calls: list[Arrays]) -> list[Arrays]:
        joined = {name: np.concatenate([call[name] for call in calls], axis) for name, axis in self.input_axes.items()}
        name, axis = next(iter(self.input_axes.items()))
        ends = np.cumsum([call[name].shape[axis] for call in calls[:-1]])
        parts = {name: np.split(y, ends, self.output_axes[name]) for name, y in self.engine.run(joined).items()}
        return [{name: rows[index] for name, rows in parts.items()} for index in range(len(calls))]
