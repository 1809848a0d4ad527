"""Timing work on the GPU as a replayed CUDA graph, which leaves Python and launch costs out."""

import statistics
from collections.abc import Callable

import torch

from bench.harness import Timer


def median_us(call: Callable[[], object], runs: int = 30) -> float:
    times = []
    for _ in range(runs + 3):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000)
    return statistics.median(times[3:])


class Replay:
    """A Timer. It holds on to `call`, whose tensors the graph reads."""

    def __init__(self, call: Callable[[], object]) -> None:
        self.call = call
        for _ in range(3):
            call()
        torch.cuda.synchronize()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, capture_error_mode="relaxed"):
            call()

    def __call__(self) -> float:
        return median_us(self.graph.replay)


def fastest(timers: list[Timer]) -> Timer:
    return lambda: min(timer() for timer in timers)
