"""Builds small ONNX models, runs them through the `treadle` command, and compares with ONNX Runtime."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper

TREADLE = os.environ.get("TREADLE", str(Path(__file__).parents[2] / "build/treadle"))
IR_VERSION = 10


def random(*shape, dtype=np.float32, low=-1, high=1):
    """The same values for the same arguments."""
    generator = np.random.default_rng([len(shape), *shape])
    if np.issubdtype(dtype, np.integer):
        return generator.integers(low, high, shape).astype(dtype)
    return np.asarray(generator.uniform(low, high, shape), dtype)


def ints(*values):
    return np.array(values, np.int64)


def parse(text, opset=21, **weights):
    """A model from a graph, and any functions, in ONNX's text syntax."""
    header = f'<ir_version: {IR_VERSION}, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    return model


def single_node(op, inputs, outputs=1, opset=21, **attributes):
    """A model of one node and its feed. The first input is fed, with free sizes; the others are weights or None."""
    domain, _, op_type = op.rpartition(".")
    names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
    results = [f"out{i}" for i in range(outputs)]
    first = helper.np_dtype_to_tensor_dtype(inputs[0].dtype)
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, domain=domain, **attributes)],
        "graph",
        [helper.make_tensor_value_info("in0", first, [f"size{axis}" for axis in range(inputs[0].ndim)])],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in zip(names[1:], inputs[1:]) if name],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION), {"in0": inputs[0]}


def treadle(folder, command, model, *flags):
    """`model` is a path, or a model to save in `folder`."""
    if isinstance(model, onnx.ModelProto):
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        model = folder / "model.onnx"
    return subprocess.run([TREADLE, command, model, *flags], capture_output=True, text=True, timeout=60, check=False)


def feed_flags(folder, feed):
    for i, value in enumerate(feed.values()):
        np.save(folder / f"in_{i}.npy", value)
    return [word for i, name in enumerate(feed) for word in ("--input", f"{name}={folder}/in_{i}.npy")]


def run(folder, model, feed, *flags, device="cpu"):
    result = treadle(folder, "run", model, *feed_flags(folder, feed), *flags, "--device", device, "--save", folder)
    assert result.returncode == 0, result.stderr
    return [np.load(folder / f"out_{i}.npy") for i in range(len(list(folder.glob("out_*.npy"))))]


def inspect(folder, model, *flags):
    result = treadle(folder, "inspect", model, "--json", "--device", "reference", *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def refusal(folder, model, *flags):
    """The message with which the model is refused."""
    result = treadle(folder, "build", model, "-o", folder / "engine.treadle", "--device", "reference", *flags)
    assert result.returncode == 1, result.stderr
    return result.stderr


def assert_close(got, want, tolerance=1e-4):
    """Floats are within `tolerance` of the largest finite answer; all else is equal."""
    assert len(got) == len(want)
    for mine, theirs in zip(got, want):
        assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind != "f":
            np.testing.assert_array_equal(mine, theirs)
            continue
        relative = max(tolerance, 4e-3) if theirs.dtype == np.float16 else tolerance
        largest = float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
        np.testing.assert_allclose(mine, theirs, rtol=0, atol=relative * largest + 1e-6)


def onnxruntime_outputs(model, feed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def assert_matches_onnxruntime(folder, model, feed):
    want = onnxruntime_outputs(model, feed)
    for device in ("reference", "cpu"):
        assert_close(run(folder, model, feed, device=device), want)
