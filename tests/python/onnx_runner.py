"""Builds small ONNX models, runs them through the `treadle` command, and compares with ONNX Runtime."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper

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
    """A model of one node, and its feed: the first input, with dynamic dimensions. The others are weights or None."""
    domain, _, op_type = op.rpartition(".")
    names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
    results = [f"out{i}" for i in range(outputs)]
    first = helper.np_dtype_to_tensor_dtype(inputs[0].dtype)
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, domain=domain, **attributes)],
        "graph",
        [helper.make_tensor_value_info("in0", first, [f"size{axis}" for axis in range(inputs[0].ndim)])],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [
            numpy_helper.from_array(np.asarray(value), name)
            for name, value in zip(names[1:], inputs[1:], strict=True)
            if name
        ],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION), {"in0": inputs[0]}


def saved(treadle, model):
    path = treadle.folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def run(treadle, model, feed, *flags, device="cpu"):
    return treadle.run(saved(treadle, model), feed, *flags, device=device)


def refusal(treadle, model, *flags):
    return treadle.error("build", saved(treadle, model), "-o", "engine.treadle", "--device", "reference", *flags)


def assert_close(got, want, tolerance=1e-4):
    """Floats are within `tolerance` of the largest finite answer; all else is equal."""
    assert len(got) == len(want)
    for mine, theirs in zip(got, want, strict=True):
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


def assert_matches_onnxruntime(treadle, model, feed):
    want = onnxruntime_outputs(model, feed)
    for device in ("reference", "cpu"):
        assert_close(run(treadle, model, feed, device=device), want)
