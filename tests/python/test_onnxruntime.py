"""Scripts for ONNX Runtime give the same with either import."""

import queue

import numpy as np
import onnx
import onnxruntime
import pytest
import treadle
import treadle.onnxruntime
from onnx_runner import parse, random

DEVICE = "cuda" if treadle.onnxruntime.get_device() == "GPU" else "cpu"
X = random(2, 3)


def model_bytes():
    model = parse(
        "g (float[n, 3] x) => (float[n, 3] y, int64[n] best) { y = Neg(x) best = ArgMax<axis=1, keepdims=0>(x) }"
    )
    model.producer_name, model.model_version, model.doc_string = "a test", 7, "negates"
    onnx.helper.set_model_props(model, {"character": "a\nß"})
    return model.SerializeToString()


def described(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_free_dimension_override_by_name("n", 2)
    session = ort.InferenceSession(model_bytes(), options, providers=[("CPUExecutionProvider", {})])
    meta = session.get_modelmeta()
    return (
        [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()],
        (meta.custom_metadata_map, meta.producer_name, meta.version, meta.description, meta.graph_name),
        session.get_providers(),
        [array.tolist() for names in (None, [], ["best", "y"]) for array in session.run(names, {"x": X})],
    )


def bound(ort, device):
    session = ort.InferenceSession(
        model_bytes(), providers=["CUDAExecutionProvider" if device == "cuda" else "CPUExecutionProvider"]
    )
    x, y = (
        ort.OrtValue.ortvalue_from_numpy(X.copy(), device),
        ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32, device),
    )
    binding = session.io_binding()
    binding.bind_input("x", device, 0, np.float32, x.shape(), x.data_ptr())
    binding.bind_output("best", device)
    binding.bind_ortvalue_output("y", y)
    session.run_with_iobinding(binding)
    seen = [array.tolist() for array in binding.copy_outputs_to_cpu()]
    assert [value.device_name() for value in binding.get_outputs()] == [device, device]

    best = np.zeros(2, np.int64)
    binding.bind_output("best", "cpu", 0, np.int64, best.shape, best.ctypes.data)
    x.update_inplace(-X)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    (value,) = session.run_with_ort_values(["y"], {"x": y})
    return seen, best.tolist(), y.numpy().tolist(), value.numpy().tolist(), value.data_type(), value.shape()


def test_a_session_describes_and_runs_a_model_alike():
    assert described(treadle.onnxruntime) == described(onnxruntime)


def test_io_binding_is_alike():
    assert bound(treadle.onnxruntime, DEVICE) == bound(onnxruntime, "cpu")


def test_calls_can_be_terminated_and_made_on_another_thread():
    session, options = treadle.onnxruntime.InferenceSession(model_bytes()), treadle.onnxruntime.RunOptions()
    answers = queue.Queue()
    session.run_async(["y"], {"x": X}, lambda *answer: answers.put(answer), "mine", options)
    (y,), data, error = answers.get(timeout=60)
    assert (y.tolist(), data, error) == ((-X).tolist(), "mine", "")
    options.terminate = True
    with pytest.raises(treadle.Cancelled):
        session.run(None, {"x": X}, options)


def test_mistakes_and_what_is_lacking_are_named():
    session = treadle.onnxruntime.InferenceSession(model_bytes(), providers=["CoreMLExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]
    with pytest.raises(treadle.Error, match="no output named 'z'"):
        session.run(["z"], {"x": X})
    with pytest.raises(treadle.Error, match="load_plugin"):
        treadle.onnxruntime.SessionOptions().register_custom_ops_library("ops.so")
