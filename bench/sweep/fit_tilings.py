"""Fits the times of src/cuda/conv/tiling.cpp to the CSV file that the program time_tilings prints."""

import csv
import sys
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Point = dict[str, str]

TERMS = ("steps", "tiles", "exposed_steps", "drains")
# What every kernel takes, whatever its plan. The model leaves it out.
LAUNCH_MICROSECONDS = 1.5


def column(points: list[Point], name: str) -> Floats:
    return np.array([float(point[name]) for point in points])


def terms_of(points: list[Point]) -> Floats:
    return np.stack([column(points, term) for term in TERMS], axis=1)


def fit(points: list[Point]) -> Floats:
    """The coefficients, none negative, with the least squares of relative errors."""
    times = column(points, "microseconds")
    terms = terms_of(points) / times[:, None]
    wanted = (times - LAUNCH_MICROSECONDS - column(points, "rest")) / times
    candidates = []
    for count in range(len(TERMS)):
        for others in combinations(range(1, len(TERMS)), count):
            coefficients = np.zeros(len(TERMS))
            coefficients[[0, *others]] = np.linalg.lstsq(terms[:, [0, *others]], wanted, rcond=None)[0]
            if coefficients.min() >= 0:
                candidates.append(coefficients)
    return min(candidates, key=lambda coefficients: float(np.square(terms @ coefficients - wanted).sum()))


def main(path: Path) -> None:
    by_tiling: dict[str, list[Point]] = defaultdict(list)
    for point in csv.DictReader(path.read_text().splitlines()):
        by_tiling[point["tiling"]].append(point)
    by_layer: dict[tuple[str, ...], list[tuple[float, float]]] = defaultdict(list)
    print("step_time, tile_time, exposure, drain_time")
    for points in by_tiling.values():
        step, tile, exposed, drain = coefficients = fit(points)
        print(f"{step:.3f}, {tile:.3f}, {exposed / step:.2f}, {drain:.3f}  {points[0]['kernel']}")
        for point, expected in zip(points, terms_of(points) @ coefficients + column(points, "rest"), strict=True):
            by_layer[point["rows"], point["depth"], point["columns"]].append((expected, float(point["microseconds"])))
    losses = [min(plans)[1] / min(time for _, time in plans) - 1 for plans in by_layer.values()]
    print(f"The chosen plan is {np.mean(losses):.1%} slower than the best on average, and {max(losses):.0%} at worst.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
