"""The time to a first result, and peak anonymous memory, against ONNX Runtime; and the cost of a new width."""

import random
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import treadle

from bench.harness import Row, Setup, input_flags, onnxruntime_session

ROWS = [Row("gru256", (10, 1, 64)), Row("crnn", (1, 1, 32, 100)), Row("resnet50", (1, 3, 224, 224))]
IMPORTS = "import sys, time, numpy, onnxruntime\n"
SESSION = """
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[3])
session = onnxruntime.InferenceSession(sys.argv[1], options)
for _ in range(10):
    session.run(None, {"x": numpy.load(sys.argv[2])})
"""


def wall_ms(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def peak_anonymous_mb(command: Sequence[object]) -> float:
    peak = 0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):  # it has just ended
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max(peak, int(status.split("RssAnon:")[1].split()[0]))
            time.sleep(0.001)
    return peak / 1024


def measure(setup: Setup, row: Row) -> None:
    model, inputs = setup.model(row.workload), row.inputs()
    engine = setup.checked_engine(model, inputs, "cpu", "fp32")
    flags = input_flags(inputs, setup.work)
    timers = {
        "command": lambda: wall_ms(lambda: setup.treadle("cpu", "run", engine, *flags)),
        "library": lambda: wall_ms(lambda: treadle.load(engine, device="cpu", threads=setup.threads).run(dict(inputs))),
        "peer": lambda: wall_ms(lambda: onnxruntime_session(model, setup.threads).run(None, inputs)),
    }
    command, ours, theirs = setup.take_turns(timers).values()
    print(f"{row.workload}: load and call {ours:.1f} ms; ONNX Runtime {theirs:.1f}; `treadle run` {command:.1f}")

    options = ("--duration", 0.2, "--device", "cpu", "--threads", setup.threads)
    ours = peak_anonymous_mb([setup.program, "bench", engine, *flags, *options])
    python = peak_anonymous_mb([sys.executable, "-c", IMPORTS + "time.sleep(0.1)"])
    theirs = peak_anonymous_mb([sys.executable, "-c", IMPORTS + SESSION, model, setup.work / "in_0.npy", setup.threads])
    print(
        f"{row.workload}: peak anonymous memory {ours:.0f} MB; ONNX Runtime {theirs - python:.0f} MB above its imports"
    )


def new_widths(setup: Setup) -> None:
    """Each width runs twice in a row, so that the machine's moods fall on both calls alike."""
    row = Row("crnn", (1, 1, 32, 640))
    engine = setup.checked_engine(setup.model("crnn"), row.inputs(), "cpu", "fp32")
    call = treadle.load(engine, device="cpu", threads=setup.threads).context().run
    call(dict(row.inputs()))
    new = repeated = 0.0
    for width in random.Random(0).sample(range(64, 640), 300):
        feed = dict(Row("crnn", (1, 1, 32, width)).inputs())
        new += wall_ms(partial(call, feed))
        repeated += wall_ms(partial(call, feed))
    print(f"crnn: a new width takes {new / repeated:.3f} of the time of the same width repeated")


def run(setup: Setup) -> None:
    for row in setup.chosen(ROWS):
        measure(setup, row)
    new_widths(setup)
