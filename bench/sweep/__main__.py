"""One LSTM or GRU layer, input GEMM included, in Treadle and in cuDNN over hidden sizes and batches. Prints CSV."""

import argparse
import itertools
import math
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from bench.peers import cudnn
from bench.peers.graphs import Replay, median_us

DTYPES = {"fp32": torch.float32, "fp16": torch.float16}
LAYERS = [
    cudnn.Layer(cell, features=64, hidden=hidden, layers=1, directions=1, steps=100, batch=batch)
    for cell in cudnn.CELLS
    for hidden in (32, 64, 128, 200, 256, 512, 650, 1024)
    for batch in (1, 8, 32, 64, 128)
]
POINTS = list(itertools.product(LAYERS, DTYPES))


def treadle_times(program: Path) -> list[float]:
    lines = "".join(f"{p.cell} {precision} {p.features} {p.hidden} {p.steps} {p.batch}\n" for p, precision in POINTS)
    answer = subprocess.run([program], input=lines, stdout=subprocess.PIPE, text=True, check=True)
    return [float(line) for line in answer.stdout.split()]


def prepare(layer: cudnn.Layer, precision: str) -> list[Callable[[], None]]:
    calls = []
    for algorithm in cudnn.ALGORITHMS:
        try:
            calls.append(cudnn.forward_call(layer, algorithm, DTYPES[precision]))
        except cudnn.Unsupported:
            continue
    return calls


def replayed_us(call: Callable[[], None]) -> float:
    try:
        return median_us(Replay(call).graph.replay, runs=5)
    except cudnn.Unsupported:
        return math.inf


def cudnn_times() -> Iterator[float]:
    """The best algorithm's at each point. One of them compiles a kernel for each, so all are prepared side by side."""
    with ThreadPoolExecutor() as pool:
        prepared = list(pool.map(lambda point: prepare(*point), POINTS))
    for calls in prepared:
        yield min(map(replayed_us, calls))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/time_layers"))
    own_times = treadle_times(parser.parse_args().program)
    print("cell,precision,hidden,batch,treadle_us,cudnn_us")
    for (layer, precision), own, peer in zip(POINTS, own_times, cudnn_times(), strict=True):
        print(f"{layer.cell},{precision},{layer.hidden},{layer.batch},{own:.1f},{peer:.1f}", flush=True)


if __name__ == "__main__":
    main()
