"""What a beam search adds to reading a line, at growing widths of the beam and lengths of the line."""

from functools import partial
from pathlib import Path

import numpy as np
import treadle

from bench.harness import Setup

EXAMPLE = Path("examples/ocr")
SEARCHES: dict[str, dict[str, int]] = {"greedy": {}, **{f"beam {n}": {"beam": n} for n in (10, 100, 1000)}}


def run(setup: Setup) -> None:
    engine = treadle.build(EXAMPLE / "reader.onnx", device="cpu", threads=setup.threads)
    line = treadle.read_picture(EXAMPLE / "lines/000.png")
    for repeats in (1, 10):
        image = np.tile(line, (1, repeats, 1))
        timers = {}
        for name, settings in SEARCHES.items():
            pipeline = treadle.Pipeline(engine.with_settings(alphabet=EXAMPLE / "alphabet.txt", **settings))
            timers[name] = partial(setup.median_us, partial(pipeline.run, image))
        times = ", ".join(f"{name} {us / 1000:.1f} ms" for name, us in setup.take_turns(timers).items())
        print(f"a line of {image.shape[1]} by {image.shape[0]} pixels: {times}", flush=True)
