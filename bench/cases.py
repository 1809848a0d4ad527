"""A folder of ONNX test cases on the CPU, against ONNX Runtime."""

import json
from pathlib import Path

import numpy as np

from bench.cpu import onnxruntime_timer
from bench.harness import TREADLE, Setup, input_flags, report, summarise


def time_case(setup: Setup, path: Path) -> float:
    case = json.loads(path.read_text())
    model = path.parent / case["model"]
    inputs = {name: np.load(path.parent / f"set0/in_{i}.npy") for i, name in enumerate(case["inputs"])}
    engine = setup.checked_engine(model, inputs, "cpu", "fp32", case.get("tolerance", 0))
    words = ("bench", engine, *input_flags(inputs, setup.work), "--json", "--duration", setup.seconds)
    timers = {
        "ONNX Runtime": onnxruntime_timer(setup, model, inputs),
        TREADLE: lambda: json.loads(setup.treadle("cpu", *words))["median_us"],
    }
    return report(path.parent.name, setup.take_turns(timers))


def run(setup: Setup, folder: Path) -> None:
    """A case is a folder with case.json (`model` and the names of its `inputs`), the model, and set0/in_N.npy."""
    paths = [path for path in sorted(folder.rglob("case.json")) if any(path.parent.glob("*.onnx"))]
    summarise("Over ONNX Runtime", [time_case(setup, path) for path in paths])
