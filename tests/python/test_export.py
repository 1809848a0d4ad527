"""The TensorFlow and Keras models of tests/data as standard ONNX, in ONNX Runtime."""

import onnx
import pytest
import test_keras
import test_tensorflow
from onnx_runner import assert_close, onnxruntime_outputs

# By model, the op that the standard lacks.
INEXPRESSIBLE = {f"arrays_{form}.pb": "ListSet" for form in ("v1", "v2", "lowered")} | {
    "ctc.pb": "CTCBeamDecode",
    "decoder.keras3.keras": "bicubic",
    "elementwise.pb": "BitCast",
    "hashed_ids": "HashCross",
    "lookups.keras2.keras": "HashCross",
    "lookups.keras3.keras": "HashCross",
    "more_tensorflow_functions.keras2.h5": "bicubic",
    "movement.pb": "symmetric padding",
    "quantization.pb": "BitCast",
    "ragged.pb": "CumProd",
    "reductions.pb": "CumProd",
    "resizing.pb": "CropAndResize",
    "sets.pb": "CumProd",
    "sparse.pb": "CumProd",
    "stateless.pb": "BitCast",
    "suppression.pb": "SoftSuppression",
    "warps.pb": "ProjectiveTransform",
}


def check_export(treadle, source, runs, *flags):
    if op := INEXPRESSIBLE.get(source.name):
        assert op in treadle.error("export", source, "-o", "model.onnx", *flags)
        assert not (treadle.folder / "model.onnx").exists()
        return
    treadle.ok("export", source, "-o", "model.onnx", *flags)
    model = onnx.load(treadle.folder / "model.onnx")
    # The checker wants every output's rank, which a branch can leave open until the model runs.
    if all(port["shape"] is not None for port in treadle.inspect(source, *flags)["outputs"]):
        onnx.checker.check_model(model, full_check=True)
    for inputs, outputs in runs:
        feed = {port.name: inputs.get(port.name, inputs.get(port.name + ":0")) for port in model.graph.input}
        assert_close(onnxruntime_outputs(model, feed), list(outputs))


@pytest.mark.parametrize("name", test_tensorflow.RECORDED)
def test_a_tensorflow_model(treadle, name):
    runs = test_tensorflow.recorded_runs(name)
    ports = [word for port in runs[0][1] for word in ("--output", port)]
    check_export(treadle, test_tensorflow.model_path(name), [(x, y.values()) for x, y in runs], *ports)


@pytest.mark.parametrize("model", sorted(set(test_keras.MODELS) - {test_keras.TRAINING}), ids=lambda path: path.name)
def test_a_keras_model(treadle, model):
    check_export(treadle, model, [test_keras.recorded(model)])
