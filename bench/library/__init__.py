"""One streamed step on the CPU, from C++ and from Python."""

import subprocess
import timeit
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import treadle

from bench.harness import Row, Setup

SHAPE = (1, 1, 24)


def step_us(setup: Setup, engine: Path) -> tuple[float, float]:
    """From C++ and from Python."""
    command = [str(setup.program.with_name("time_stream")), str(engine), str(SHAPE[-1]), "cpu", "0"]
    stream, feed = treadle.load(engine, device="cpu").stream(), {"x": np.full(SHAPE, 0.5, np.float32)}
    timers = {
        "C++": lambda: float(subprocess.check_output(command)),
        "Python": lambda: median(timeit.repeat(partial(stream.run, feed), number=100, repeat=500)) * 1e4,
    }
    times = setup.take_turns(timers)
    return times["C++"], times["Python"]


def run(setup: Setup) -> None:
    engine = setup.checked_engine(setup.model("lstm128x2"), Row("lstm128x2", SHAPE).inputs(), "cpu", "fp32")
    print("a step of lstm128x2: {:.2f} us from C++, {:.2f} us from Python".format(*step_us(setup, engine)))
    # So little work that the difference is not lost in its noise.
    network = treadle.Network()
    gate = treadle.Gate(np.ones((1, SHAPE[-1]), np.float32), np.ones((1, 1), np.float32))
    network.output("y", network.recurrent(network.input("x", [1, "steps", SHAPE[-1]]), "tanh", [{"input": gate}])[0])
    treadle.build(network, device="cpu").save(setup.work / "unit.treadle")
    native, python = step_us(setup, setup.work / "unit.treadle")
    print(f"a step of one unit: {native:.2f} us from C++; Python adds {python - native:.2f} us")
