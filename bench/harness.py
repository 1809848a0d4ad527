"""What the suites share: running Treadle, checking its outputs, taking turns and printing ratios."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

Inputs = Mapping[str, NDArray[Any]]
Timer = Callable[[], float]  # gives microseconds
TOLERANCE = {"fp32": 1e-4, "tf32": 5e-3, "fp16": 2e-2, "bf16": 8e-2}
TREADLE = "Treadle"


@dataclass(frozen=True)
class Row:
    workload: str
    shape: tuple[int, ...]
    precision: str = "fp32"
    narrowest: int | None = None  # if set, every call draws its last size from here up to the shape's
    tokens: bool = False  # the input holds token ids

    @property
    def sizes(self) -> str:
        last = f"{self.narrowest}:{self.shape[-1]}" if self.narrowest else self.shape[-1]
        return "x".join(map(str, (*self.shape[:-1], last)))

    def inputs(self) -> Inputs:
        random = np.random.default_rng(0)
        return {
            "x": random.integers(5, 1000, self.shape) if self.tokens else random.standard_normal(self.shape, np.float32)
        }


@dataclass(frozen=True)
class Setup:
    program: Path
    work: Path
    rounds: int
    seconds: float
    threads: int
    only: Sequence[str]

    def chosen(self, rows: Iterable[Row]) -> list[Row]:
        return [row for row in rows if not self.only or row.workload in self.only]

    def model(self, workload: str) -> Path:
        path = self.work / f"{workload}.onnx"
        if not path.exists():  # in another process, so that PyTorch's threads and memory stay out of this one
            subprocess.run([sys.executable, "-W", "ignore", "-m", "bench.workloads", self.work, workload], check=True)
        return path

    def treadle(self, device: str, *words: object) -> str:
        command = [self.program, *words, "--device", device, "--threads", self.threads]
        return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True).stdout

    def engine_and_error(self, model: Path, inputs: Inputs, device: str, precision: str) -> tuple[Path, float]:
        """Builds an engine, and gives its worst output's distance from ONNX Runtime's float32 answer."""
        sizes = "x".join(map(str, next(iter(inputs.values())).shape))
        engine = self.work / f"{model.stem}-{sizes}-{precision}.treadle"
        self.treadle(device, "build", model, "-o", engine, "--precision", precision)
        with tempfile.TemporaryDirectory() as folder:
            self.treadle(device, "run", engine, *input_flags(inputs, Path(folder)), "--save", folder)
            answers = onnxruntime_session(model, self.threads).run(None, inputs)
            return engine, max(distance(np.load(f"{folder}/out_{i}.npy"), want) for i, want in enumerate(answers))

    def checked_engine(self, model: Path, inputs: Inputs, device: str, precision: str, tolerance: float = 0) -> Path:
        engine, error = self.engine_and_error(model, inputs, device, precision)
        if error > max(TOLERANCE[precision], tolerance):
            raise SystemExit(f"{model} is wrong in {precision}: relative error {error:.1e}")
        return engine

    def treadle_timer(self, engine: Path, device: str, row: Row) -> Timer:
        flags = ("--shape", f"x={row.sizes}", "--json", "--duration")
        if row.narrowest:  # a short turn, so that most calls meet their width for the first time
            seconds = self.seconds / 10 if device == "cuda" else self.seconds
            return lambda: json.loads(self.treadle(device, "bench", engine, *flags, seconds))["mean_us"]
        return lambda: json.loads(self.treadle(device, "bench", engine, *flags, self.seconds))["median_us"]

    def median_us(self, call: Callable[[], object]) -> float:
        times: list[float] = []
        call()
        end = time.perf_counter() + self.seconds
        while len(times) < 5 or time.perf_counter() < end:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return statistics.median(times) * 1e6

    def take_turns(self, timers: Mapping[str, Timer]) -> dict[str, float]:
        best = dict.fromkeys(timers, float("inf"))
        for _ in range(self.rounds):
            for name, timer in timers.items():
                time.sleep(0.1)  # lets the last one's spinning threads go to sleep
                best[name] = min(best[name], timer())
        return best


def distance(got: NDArray[Any], want: NDArray[Any]) -> float:
    if got.shape != want.shape or not np.isfinite(got).all():
        return np.inf
    return float(np.linalg.norm(got.astype(np.float64) - want) / np.linalg.norm(want))


def input_flags(inputs: Inputs, folder: Path) -> list[str]:
    flags = []
    for i, (name, array) in enumerate(inputs.items()):
        np.save(folder / f"in_{i}.npy", array)
        flags += ["--input", f"{name}={folder}/in_{i}.npy"]
    return flags


def onnxruntime_session(model: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def report(label: str, times: Mapping[str, float]) -> float:
    """Prints a row, and returns how many times faster than its best peer Treadle is."""
    peers = {name: us for name, us in times.items() if name != TREADLE}
    ratio = min(peers.values()) / times[TREADLE]
    listed = ", ".join(f"{name} {us:.1f}" for name, us in peers.items())
    print(f"{label:38} {times[TREADLE]:10.1f} us {ratio:6.2f}x   {listed}", flush=True)
    return ratio


def summarise(label: str, ratios: Sequence[float]) -> None:
    if ratios:
        print(f"{label}: geometric mean {statistics.geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x")
