"""Transformers in float32 on the CPU against ONNX Runtime and OpenVINO."""

import importlib.util
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.cpu import onnxruntime_timer, openvino_timer
from bench.harness import TREADLE, Inputs, Row, Setup, report, summarise


@dataclass(frozen=True)
class TokenRow(Row):
    def inputs(self) -> Inputs:
        return {"x": np.random.default_rng(0).integers(5, 1000, self.shape)}


ROWS = [TokenRow("bert-base", (1, 128)), Row("vit-b16", (1, 3, 224, 224)), Row("whisper-tiny-encoder", (1, 80, 3000))]


def exported(setup: Setup, name: str) -> Path:
    path = setup.work / f"{name}.onnx"
    if not path.exists():
        subprocess.run([sys.executable, "-W", "ignore", "-m", "bench.breadth", setup.work, name], check=True)
    return path


def run(setup: Setup) -> None:
    ratios = []
    for row in setup.chosen(ROWS):
        model = exported(setup, row.workload)
        engine = setup.checked_engine(model, row.inputs(), "cpu", row.precision)
        timers = {"ONNX Runtime": onnxruntime_timer(setup, model, row.inputs())}
        if importlib.util.find_spec("openvino"):
            timers["OpenVINO"] = openvino_timer(setup, model, row)
        timers[TREADLE] = setup.treadle_timer(engine, "cpu", row)
        ratios.append(report(f"{row.workload} {row.sizes}", setup.take_turns(timers)))
    summarise("Over the faster peer", ratios)
