"""Writes the golden engine of the current format: `python make_golden.py TREADLE VERSION`. Never rewrite an old one."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

MODEL = """
<ir_version: 9, opset_import: ["" : 19]>
golden (float[N, 2, 6, W] image, int32[N] lengths, bool flag)
    => (float[T, N, 5] scores, float[T, N, 8] states, float[A, B] chosen, int64[2, K] found, float[M, 8] joined) {
  grown = Resize <mode = "linear"> (image, , scales)
  conv = Conv <pads = [1, 1, 1, 1]> (grown, kernel, bias)
  active = HardSwish (conv)
  pooled = MaxPool <kernel_shape = [6, 2], strides = [6, 2]> (active)
  squeezed = Squeeze (pooled, two)
  steps = Transpose <perm = [2, 0, 1]> (squeezed)
  both = LSTM <hidden_size = 4, direction = "bidirectional"> (steps, lstm_w, lstm_r, , lengths)
  rows = Transpose <perm = [0, 2, 1, 3]> (both)
  size = Shape <end = 2> (steps)
  target = Concat <axis = 0> (size, rest)
  features = Reshape (rows, target)
  gru = GRU <hidden_size = 3, linear_before_reset = 1> (features, gru_w, gru_r)
  flat = Squeeze (gru, one)
  logits = MatMul (flat, head)
  scores = Softmax (logits)
  start = ReduceMax <keepdims = 0> (features, zero)
  last, states = Scan <num_scan_inputs = 1,
    body = step (float[N, 8] h, float[N, 8] x) => (float[N, 8] a, float[N, 8] b) {
    mixed = MatMul (h, mix)
    sum = Add (mixed, x)
    a = LayerNormalization (sum, gain)
    b = Sin (a)
  }> (start, features)
  chosen = If <then_branch = yes () => (float[N, 8] p) { p = Neg (last) },
               else_branch = no () => (float[8, N] q) { q = Transpose (last) }> (flag)
  positive = Greater (last, gain)
  found = NonZero (positive)
  parts = SplitToSequence (last)
  fewer = SequenceErase (parts)
  joined = ConcatFromSequence <axis = 0> (fewer)
}
"""
SHAPES = {"kernel": (4, 2, 3, 3), "bias": (4,), "lstm_w": (2, 16, 4), "lstm_r": (2, 16, 4), "gru_w": (1, 9, 8)}
SHAPES |= {"gru_r": (1, 9, 3), "head": (3, 5), "mix": (8, 8), "gain": (8,)}

random = np.random.default_rng(0)
constants = {name: random.uniform(-0.5, 0.5, shape).astype("f4") for name, shape in SHAPES.items()}
constants |= {"scales": np.array([1, 1, 1, 2], "f4"), "zero": [0], "one": [1], "two": [2], "rest": [-1]}
model = onnx.parser.parse_model(MODEL)
model.graph.initializer.extend(numpy_helper.from_array(np.array(value), name) for name, value in constants.items())
inputs = {"image": random.normal(size=(3, 2, 6, 5)).astype("f4"), "lengths": np.array([5, 2, 4], "i4")}
inputs["flag"] = np.array(False)
outputs = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)

engine = Path(__file__).with_name(f"version-{sys.argv[2]}.treadle")
np.savez(engine.with_suffix(".npz"), **inputs, **{v.name: y for v, y in zip(model.graph.output, outputs, strict=True)})
with tempfile.NamedTemporaryFile(suffix=".onnx") as source:
    onnx.save(model, source.name)
    subprocess.run([sys.argv[1], "build", source.name, "-o", engine, "--device", "cpu"], check=True)
