"""Costs that must grow in proportion to the model or its input, and what subnormal numbers cost on the CPU."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import treadle
from numpy.typing import NDArray
from onnx import numpy_helper

from bench.harness import Setup

Array = NDArray[np.generic]
Job = Callable[[], object]
RANDOM = np.random.default_rng(0)


def saved(folder: Path, text: str, **weights: Array) -> Path:
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + text)
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, folder / "growth.onnx")
    return folder / "growth.onnx"


def noise(*shape: int) -> NDArray[np.float32]:
    return RANDOM.standard_normal(shape, np.float32)


def building(path: Path, x: Array) -> Job:
    return lambda: treadle.build(path, device="cpu", threads=1).run({"x0": x})


def running(path: Path, **inputs: Array) -> Job:
    engine = treadle.build(path, device="cpu", threads=1)
    return lambda: engine.run({**inputs})


def convolutions(folder: Path, count: int) -> Job:
    nodes = " ".join(f"c{i} = Conv<pads = [1, 1, 1, 1]>(x{i}, w{i}) x{i + 1} = Tanh(c{i})" for i in range(count))
    text = f"g (float[N, 2, H, W] x0) => (float[N, 2, H, W] x{count}) {{ {nodes} }}"
    return building(saved(folder, text, **{f"w{i}": noise(2, 2, 3, 3) for i in range(count)}), noise(1, 2, 4, 4))


def outputs(folder: Path, count: int) -> Job:
    ports = ", ".join(f"float[N] y{i}" for i in range(count))
    nodes = " ".join(f"y{i} = Add(x0, k{i})" for i in range(count))
    constants = {f"k{i}": np.array(i + 1, np.float32) for i in range(count)}
    return building(saved(folder, f"g (float[N] x0) => ({ports}) {{ {nodes} }}", **constants), noise(4))


def scatters(folder: Path, count: int) -> Job:
    text = """g (float[T, 64] x, int64 n) => (float[T, 64] y) {
      y = Loop(n, "", x) <body = b (int64 i, bool go, float[T, 64] buffer) => (bool on, float[T, 64] written) {
        on = Identity(go)
        at = Add(i, zero)
        next = Add(i, one)
        before = Gather(buffer, at)
        value = Tanh(before)
        written = ScatterND(buffer, next, value)
      }>
    }"""
    path = saved(folder, text, zero=np.array([0]), one=np.array([[1]]))
    return running(path, x=noise(count + 1, 64), n=np.array(count))


def front_insertions(folder: Path, count: int) -> Job:
    text = """g (float[4] x, int64 n) => (float[?] y) {
      empty = SequenceEmpty()
      all = Loop(n, "", empty) <body = b (int64 i, bool go, seq(float[4]) list) => (bool on, seq(float[4]) longer) {
        on = Identity(go)
        longer = SequenceInsert(list, x, zero)
      }>
      y = ConcatFromSequence<axis = 0>(all)
    }"""
    return running(saved(folder, text, zero=np.array(0)), x=noise(4), n=np.array(count))


CASES = [(convolutions, 1500), (outputs, 1000), (scatters, 10_000), (front_insertions, 10_000)]


def best_seconds(setup: Setup, job: Job) -> float:
    """Of processor time, which other processes disturb less than the clock."""
    times = []
    for _ in range(setup.rounds):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def subnormals(setup: Setup) -> None:
    text = """g (float[1, 64, 64, 64] x) => (float[1, 64, 64, 64] y) {
      wide = Conv<pads = [1, 1, 1, 1]>(x, a)
      y = Conv(wide, b)
    }"""

    def seconds(weight_scale: float, input_scale: float) -> float:
        scales = np.array([1, weight_scale] * 32, np.float32).reshape(64, 1, 1)
        path = saved(setup.work, text, a=noise(64, 64, 3, 3) * scales, b=noise(64, 64, 1, 1) * scales)
        job = running(path, x=noise(1, 64, 64, 64) * np.float32(input_scale))
        return best_seconds(setup, lambda: [job() for _ in range(20)])

    normal = seconds(1, 1)
    print(f"subnormal weights: {seconds(1e-40, 1) / normal:.2f} of the time with normal ones")
    print(f"subnormal activations: {seconds(1, 1e-40) / normal:.2f} of the time with normal ones")


def run(setup: Setup) -> None:
    for case, size in CASES:
        if setup.only and case.__name__ not in setup.only:
            continue
        small, large = (best_seconds(setup, case(setup.work, count)) for count in (size, 10 * size))
        print(f"{case.__name__}: {size} in {small:.3f} s, {10 * size} in {large:.3f} s ({large / small:.1f} times)")
    if not setup.only or "subnormals" in setup.only:
        subnormals(setup)
