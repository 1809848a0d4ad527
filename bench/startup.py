"""The time to a first result, and peak anonymous memory, against ONNX Runtime; and the cost of a new width."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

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
        "treadle": lambda: wall_ms(lambda: setup.treadle("cpu", "run", engine, *flags)),
        "peer": lambda: wall_ms(lambda: onnxruntime_session(model, setup.threads).run(None, inputs)),
    }
    ours, theirs = setup.take_turns(timers).values()
    print(f"{row.workload}: `treadle run` {ours:.1f} ms in all; an ONNX Runtime session and one call {theirs:.1f} ms")

    options = ("--duration", 0.2, "--device", "cpu", "--threads", setup.threads)
    ours = peak_anonymous_mb([setup.program, "bench", engine, *flags, *options])
    python = peak_anonymous_mb([sys.executable, "-c", IMPORTS + "time.sleep(0.1)"])
    theirs = peak_anonymous_mb([sys.executable, "-c", IMPORTS + SESSION, model, setup.work / "in_0.npy", setup.threads])
    print(
        f"{row.workload}: peak anonymous memory {ours:.0f} MB; ONNX Runtime {theirs - python:.0f} MB above its imports"
    )


def new_widths(setup: Setup) -> None:
    # These widths give the same number of steps, so they do nearly the same work.
    changing = Row("crnn", (1, 1, 32, 323), narrowest=320)
    engine = setup.checked_engine(setup.model("crnn"), changing.inputs(), "cpu", "fp32")
    rows = [changing, *(Row("crnn", (1, 1, 32, width), narrowest=width) for width in range(320, 324))]
    drawn, *repeated = setup.take_turns({row.sizes: setup.treadle_timer(engine, "cpu", row) for row in rows}).values()
    print(
        f"crnn: widths {changing.sizes} take {drawn * len(repeated) / sum(repeated):.3f} of the time of each repeated"
    )


def run(setup: Setup) -> None:
    for row in setup.chosen(ROWS):
        measure(setup, row)
    new_widths(setup)
