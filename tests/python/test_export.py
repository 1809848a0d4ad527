"""The TensorFlow and Keras models of tests/data as standard ONNX, in ONNX Runtime."""

import onnx
import pytest
import test_keras
import test_tensorflow
from onnx_runner import assert_close, onnxruntime_outputs

# By model, the op that the standard lacks.
INEXPRESSIBLE = {}


def check_export(treadle, source, runs, *flags):
    if op := INEXPRESSIBLE.get(source.name):
        assert op in treadle.error("export", source, "-o", "model.onnx", *flags)
        assert not (treadle.folder / "model.onnx").exists()
        return
    treadle.ok("export", source, "-o", "model.onnx", *flags)
    model = onnx.load(treadle.folder / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    for inputs, outputs in runs:
        feed = {port.name: inputs.get(port.name, inputs.get(port.name + ":0")) for port in model.graph.input}
        assert_close(onnxruntime_outputs(model, feed), list(outputs))


@pytest.mark.parametrize("name", test_tensorflow.RECORDED)
def test_a_tensorflow_model(treadle, name):
    runs = test_tensorflow.recorded_runs(name)
    ports = [word for port in runs[0][1] for word in ("--output", port)]
    check_export(treadle, test_tensorflow.model_path(name), [(x, y.values()) for x, y in runs], *ports)


@pytest.mark.parametrize("model", test_keras.MODELS, ids=lambda path: path.name)
def test_a_keras_model(treadle, model):
    check_export(treadle, model, [test_keras.recorded(model)], *(test_keras.CUT if model == test_keras.TRAINING else ()))
