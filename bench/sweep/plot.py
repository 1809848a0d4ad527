"""Plots the sweep: `python -m bench.sweep.plot SWEEP.csv IMAGE.png`. Needs matplotlib."""

import csv
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

Row = dict[str, str]


def draw(axes: Axes, rows: list[Row]) -> None:
    """One cell in one precision, as a table of cuDNN's time over Treadle's."""
    ratios = {(int(r["hidden"]), int(r["batch"])): float(r["cudnn_us"]) / float(r["treadle_us"]) for r in rows}
    sizes, batches = (sorted(set(axis)) for axis in zip(*ratios, strict=True))
    table = [[ratios[size, batch] for size in sizes] for batch in batches]
    axes.imshow(table, cmap="RdBu", norm=LogNorm(1 / 16, 16), origin="lower", aspect="auto")
    for y, line in enumerate(table):
        for x, ratio in enumerate(line):
            axes.text(x, y, f"{ratio:.2f}", ha="center", va="center", color="white" if ratio > 5 else "black")
    axes.set_xticks(range(len(sizes)), map(str, sizes))
    axes.set_yticks(range(len(batches)), map(str, batches))
    axes.set(title=f"{rows[0]['cell']}, {rows[0]['precision']}", xlabel="hidden size", ylabel="batch")


def main(source: Path, image: Path) -> None:
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in csv.DictReader(source.read_text().splitlines()):
        groups.setdefault((row["cell"], row["precision"]), []).append(row)
    figure = plt.figure(figsize=(11, 7), layout="constrained")
    figure.suptitle("The best cuDNN algorithm's time over Treadle's (above 1, Treadle is faster)")
    for index, rows in enumerate(groups.values(), 1):
        draw(figure.add_subplot(2, 2, index), rows)
    figure.savefig(image, dpi=80)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
