"""Calibrated int8 and fp8 engines on the GPU, against Treadle's own fp16."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from bench.harness import Row, Setup, distance, input_flags
from bench.narrow import engine_of, float_model, inputs_of, onnxruntime_call

ROWS = [Row("resnet50", (32, 3, 224, 224)), Row("bert-base", (32, 128)), Row("vit-b16", (32, 3, 224, 224))]


def median_us(setup: Setup, engine: Path, flags: list[str]) -> float:
    result = setup.treadle("cuda", "bench", engine, *flags, "--json", "--duration", setup.seconds)
    return float(json.loads(result)["median_us"])


def run(setup: Setup) -> None:
    for row in setup.chosen(ROWS):
        model, inputs = float_model(setup, row), inputs_of(row)
        samples = setup.work / "samples.npy"
        np.save(samples, inputs["x"][:2])
        # Untrained weights amplify rounding, so no bound on the error holds a layer back.
        calibration = ("--calibrate", samples, "--calibration-method", "minmax", "--max-error", "inf")
        engines = {"fp16": engine_of(setup, model, "fp16", "--precision", "fp16")}
        for precision in ("int8", "fp8"):
            engines[precision] = engine_of(setup, model, precision, "--precision", precision, *calibration)
        flags, answer = input_flags(inputs, setup.work), onnxruntime_call(setup, model, row)()
        times = setup.take_turns({name: partial(median_us, setup, engine, flags) for name, engine in engines.items()})
        for name, engine in engines.items():
            setup.treadle("cuda", "run", engine, *flags, "--save", setup.work)
            error = distance(np.load(setup.work / "out_0.npy"), answer)
            ratio = times["fp16"] / times[name]
            print(f"{row.workload} {row.sizes} {name}: {times[name]:.1f} us, {ratio:.2f}x fp16, {error:.2e} from fp32")
