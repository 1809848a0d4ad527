"""NonMaxSuppression alone, at the sizes that detectors give it, against ONNX Runtime."""

import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.harness import TREADLE, Inputs, Setup, input_flags, onnxruntime_session, report

# Classes, boxes, the heaps that they lie in, the most to keep of a class, and the score threshold.
WORKLOADS = {
    "torchvision": (1, 27_000, 90, 2**62, 0.0),  # each class is moved to its own place, and nothing limits them
    "yolo": (80, 8400, 1, 300, 0.25),
    "ssd": (90, 1917, 1, 100, 1e-8),
}


def write_model(path: Path, classes: int, count: int, limit: int, threshold: float) -> None:
    constants = {"limit": np.array(limit), "iou": np.array(0.55, "f4"), "threshold": np.array(threshold, "f4")}
    shapes = {"boxes": (1, count, 4), "scores": (1, classes, count)}
    graph = helper.make_graph(
        [helper.make_node("NonMaxSuppression", [*shapes, *constants], ["kept"])],
        "nms",
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in shapes.items()],
        [helper.make_tensor_value_info("kept", onnx.TensorProto.INT64, None)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)


def make_inputs(classes: int, count: int, heaps: int) -> Inputs:
    random = np.random.default_rng(0)
    low = random.integers(0, 240, (1, count, 2)) + 400 * (np.arange(count) % heaps)[:, None]
    boxes = np.concatenate([low, low + random.integers(20, 160, (1, count, 2))], axis=2)
    return {
        "boxes": boxes.astype("f4"),
        "scores": random.random((1, classes, count), np.float32) ** (1 if heaps > 1 else 40),
    }


def time_workload(setup: Setup, name: str, folder: Path) -> None:
    classes, count, heaps, limit, threshold = WORKLOADS[name]
    model, inputs = setup.work / f"nms-{name}.onnx", make_inputs(classes, count, heaps)
    write_model(model, classes, count, limit, threshold)
    engine = setup.checked_engine(model, inputs, "auto", "fp32")
    words = ("bench", engine, *input_flags(inputs, folder), "--json", "--duration", setup.seconds)
    session = onnxruntime_session(model, setup.threads)
    timers = {
        TREADLE: lambda: json.loads(setup.treadle("auto", *words))["median_us"],
        "ONNX Runtime": lambda: setup.median_us(lambda: session.run(None, inputs)),
    }
    report(f"{name}: {classes} x {count}", setup.take_turns(timers))


def run(setup: Setup) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in setup.only or WORKLOADS:
            time_workload(setup, name, Path(folder))
