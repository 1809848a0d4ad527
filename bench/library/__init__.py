"""One streamed step of lstm128x2 on the CPU, from C++ and from Python."""

import subprocess

import numpy as np
import treadle

from bench.harness import Row, Setup

ROW = Row("lstm128x2", (1, 1, 24))


def run(setup: Setup) -> None:
    engine = setup.checked_engine(setup.model(ROW.workload), ROW.inputs(), "cpu", "fp32")
    command = [str(setup.program.with_name("time_stream")), str(engine), str(ROW.shape[-1])]
    stream, feed = treadle.load(engine, device="cpu").stream(), {"x": np.full(ROW.shape, 0.5, np.float32)}
    timers = {
        "C++": lambda: float(subprocess.check_output(command)),
        "Python": lambda: setup.median_us(lambda: stream.run(feed)),
    }
    native, python = setup.take_turns(timers).values()
    print(f"one streamed step: {native:.2f} us from C++; Python adds {python - native:.2f} us")
