"""int8 and bfloat16 on the CPU, against ONNX Runtime and OpenVINO, with each one's distance from float32."""

import importlib.util
import json
import logging
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnxruntime import quantization

from bench.harness import TREADLE, Inputs, Row, Setup, distance, input_flags, onnxruntime_session, report, summarise

Call = Callable[[], NDArray[Any]]

# In the first three, the ops between the convolutions are quantised too.
OWN = [Row("resnet50", (1, 3, 224, 224)), Row("ssd", (1, 3, 300, 300)), Row("crnn", (1, 1, 32, 640))]
RECURRENT = [Row("bilstm512", (200, 1, 64)), Row("bilstm512", (200, 32, 64))]
BREADTH = [
    Row("bert-base", (1, 128)),
    Row("vit-b16", (1, 3, 224, 224)),
    Row("whisper-tiny-encoder", (1, 80, 3000)),
    Row("wav2vec2-base", (1, 80000)),
    Row("mobilenet-v3", (1, 3, 224, 224)),
    Row("convnext-tiny", (1, 3, 224, 224)),
    Row("unet", (1, 3, 960, 736)),
]
ROWS = [*OWN, RECURRENT[0], *BREADTH]


def inputs_of(row: Row) -> Inputs:
    return {"x": np.random.default_rng(0).integers(5, 1000, row.shape)} if row.workload == "bert-base" else row.inputs()


def float_model(setup: Setup, row: Row) -> Path:
    path = setup.work / f"{row.workload}.onnx"
    if row.workload in {each.workload for each in BREADTH} and not path.exists():
        subprocess.run([sys.executable, "-W", "ignore", "-m", "bench.breadth", setup.work, row.workload], check=True)
    return setup.model(row.workload)


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, inputs: Inputs) -> None:
        self.left = [inputs]

    def get_next(self) -> Inputs | None:
        return self.left.pop() if self.left else None


def int8_model(setup: Setup, row: Row) -> Path:
    """Q/DQ with uint8 activations and per-channel weights, from ONNX Runtime's quantiser."""
    path = setup.work / f"{row.workload}-int8.onnx"
    if not path.exists():
        quantization.quantize_static(
            float_model(setup, row),
            path,
            OneSample(inputs_of(row)),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=None if row in OWN else ["Conv", "MatMul", "Gemm"],
            extra_options={"MatMulConstBOnly": True},
        )
    return path


def onnxruntime_call(setup: Setup, model: Path, row: Row) -> Call:
    session, inputs = onnxruntime_session(model, setup.threads), inputs_of(row)
    return lambda: session.run(None, inputs)[0]


def openvino_call(setup: Setup, model: Path, row: Row) -> Call:
    """At its default precision, which is bfloat16 where the processor has it."""
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape(list(row.shape))
    config = {"INFERENCE_NUM_THREADS": setup.threads, "PERFORMANCE_HINT": "LATENCY"}
    request, inputs = core.compile_model(network, "CPU", config).create_infer_request(), inputs_of(row)
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


def engine_of(setup: Setup, model: Path, label: str, *flags: object) -> Path:
    engine = setup.work / f"{model.stem}-{label}.treadle"
    setup.treadle("cpu", "build", model, "-o", engine, *flags)
    return engine


def measure(setup: Setup, row: Row, label: str, engine: Path, peers: dict[str, Call]) -> float:
    flags = input_flags(inputs_of(row), setup.work)
    setup.treadle("cpu", "run", engine, *flags, "--save", setup.work)
    outputs = {TREADLE: np.load(setup.work / "out_0.npy"), **{name: call().copy() for name, call in peers.items()}}
    answer = onnxruntime_call(setup, float_model(setup, row), row)()
    timers = {name: partial(setup.median_us, call) for name, call in peers.items()}
    timers[TREADLE] = partial(treadle_us, setup, engine, flags)
    ratio = report(f"{row.workload} {row.sizes} {label}", setup.take_turns(timers))
    print("  from fp32:", ", ".join(f"{name} {distance(got, answer):.2e}" for name, got in outputs.items()))
    return ratio


def treadle_us(setup: Setup, engine: Path, flags: list[str]) -> float:
    result = setup.treadle("cpu", "bench", engine, *flags, "--json", "--duration", setup.seconds)
    return float(json.loads(result)["median_us"])


def recurrences(setup: Setup) -> None:
    for row in setup.chosen(RECURRENT):
        model, flags = float_model(setup, row), input_flags(row.inputs(), setup.work)
        engines = {
            "fp32": engine_of(setup, model, "fp32"),
            TREADLE: engine_of(
                setup, model, "calibrated", "--precision", "int8", "--calibrate", setup.work / "in_0.npy"
            ),
        }
        timers = {name: partial(treadle_us, setup, engine, flags) for name, engine in engines.items()}
        report(f"{row.workload} {row.sizes} calibrated", setup.take_turns(timers))


def run(setup: Setup) -> None:
    logging.disable(logging.WARNING)  # the quantiser's advice
    has_openvino = importlib.util.find_spec("openvino") is not None
    if not has_openvino:
        print("OpenVINO is not installed: int8 is against ONNX Runtime alone, and bf16 against its float32")
    int8, bf16 = [], []
    for row in setup.chosen(ROWS):
        model = int8_model(setup, row)
        peers = {"ONNX Runtime": onnxruntime_call(setup, model, row)}
        if has_openvino:
            peers["OpenVINO"] = openvino_call(setup, model, row)
        int8.append(measure(setup, row, "int8", engine_of(setup, model, "as-is"), peers))

        model = float_model(setup, row)
        name, make_call = ("OpenVINO", openvino_call) if has_openvino else ("ONNX Runtime", onnxruntime_call)
        engine = engine_of(setup, model, "bf16", "--precision", "bf16")
        bf16.append(measure(setup, row, "bf16", engine, {name: make_call(setup, model, row)}))
    summarise("int8 over the faster peer", int8)
    summarise("bf16 over its peer", bf16)
    recurrences(setup)
