"""Dynamically quantised text models against ONNX Runtime: the time of a call, and peak anonymous memory."""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from bench.harness import TREADLE, Setup, input_flags, onnxruntime_session, report
from bench.narrow import engine_of, treadle_us
from bench.startup import IMPORTS, peak_anonymous_mb

TOKENS = 128
SESSION = """
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[3])
session = onnxruntime.InferenceSession(sys.argv[1], options)
inputs = {port.name: numpy.load(f"{sys.argv[2]}/in_{i}.npy") for i, port in enumerate(session.get_inputs())}
for _ in range(10):
    session.run(None, inputs)
"""


def run(setup: Setup, *models: Path) -> None:
    for model in models:
        session = onnxruntime_session(model, setup.threads)
        ids = np.random.default_rng(0).integers(5, 1000, (1, TOKENS))
        known = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        inputs = {port.name: known.get(port.name, ids) for port in session.get_inputs()}
        engine, flags = engine_of(setup, model, "as-is"), input_flags(inputs, setup.work)
        timers = {
            "ONNX Runtime": partial(setup.median_us, partial(session.run, None, inputs)),
            TREADLE: partial(treadle_us, setup, engine, flags),
        }
        report(f"{model.name} 1x{TOKENS}", setup.take_turns(timers))
        options = ("--duration", 0.2, "--device", "cpu", "--threads", setup.threads)
        ours = peak_anonymous_mb([setup.program, "bench", engine, *flags, *options])
        python = peak_anonymous_mb([sys.executable, "-c", IMPORTS + "time.sleep(0.1)"])
        theirs = peak_anonymous_mb([sys.executable, "-c", IMPORTS + SESSION, model, setup.work, setup.threads])
        print(f"  peak anonymous memory {ours:.0f} MB; ONNX Runtime {theirs - python:.0f} MB above its imports")
