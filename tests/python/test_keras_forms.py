"""Keras models in forms that today's Keras no longer writes, or in two files."""

import base64
import json
import zipfile

import numpy as np
import pytest
from onnx_runner import assert_close, random
from test_keras import DATA, edited, layer_of, recorded

MODEL = DATA / "normalizations.keras3.keras"


def taken_apart(folder, weights, *architectures):
    with zipfile.ZipFile(MODEL) as archive:
        (folder / weights).write_bytes(archive.read("model.weights.h5"))
        for name in architectures:
            (folder / name).write_bytes(archive.read("config.json"))
    (folder / "labels.json").write_text('{"0": "cat"}')


@pytest.mark.parametrize(
    ("weights", "architectures"),
    [("net.h5", ["net.json", "other.json"]), ("net.weights.h5", ["net.json", "other.json"]), ("best.h5", ["net.json"])],
)
def test_weights_are_read_with_the_json_beside_them(treadle, weights, architectures):
    taken_apart(treadle.folder, weights, *architectures)
    inputs, outputs = recorded(MODEL)
    assert_close(treadle.run(weights, inputs), outputs)


def test_two_architectures_are_not_guessed_between(treadle):
    taken_apart(treadle.folder, "best.h5", "a.json", "b.json")
    assert "name the right one best.json" in treadle.error("inspect", "best.h5")


def test_tensorflow_op_layers(treadle):
    def op_layer(name, op, source, constants, **attributes):
        config = {
            "name": name,
            "node_def": {"op": op, "attr": {"T": {"type": "DT_FLOAT"}, **attributes}},
            "constants": constants,
        }
        return {
            "class_name": "TensorFlowOpLayer",
            "name": name,
            "config": config,
            "inbound_nodes": [[[source, 0, 0, {}]]],
        }

    window, padding = {"list": {"i": ["1", "2", "2", "1"]}}, {"s": base64.b64encode(b"VALID").decode()}
    layers = [
        {"class_name": "InputLayer", "name": "x", "config": {"batch_input_shape": [None, 4, 4, 2]}},
        op_layer("a", "Sub", "x", {"0": [1.0, 2.0]}),
        op_layer("b", "MaxPool", "a", {}, ksize=window, strides=window, padding=padding),
        op_layer(
            "c",
            "StridedSlice",
            "b",
            {"1": [0, -1], "2": [0, 0], "3": [1, 1]},
            begin_mask={"i": "1"},
            end_mask={"i": "1"},
            shrink_axis_mask={"i": "2"},
        ),
        op_layer("y", "Cast", "c", {}, DstT={"type": "DT_INT32"}, Truncate={"b": False}),
    ]
    config = {"layers": layers, "input_layers": [["x", 0, 0]], "output_layers": [["y", 0, 0]]}
    taken_apart(treadle.folder, "net.h5")
    (treadle.folder / "net.json").write_text(
        json.dumps({"class_name": "Model", "config": config, "keras_version": "2.3.0-tf"})
    )
    x = random(3, 4, 4, 2, low=-9, high=9)
    assert_close(treadle.run("net.h5", {"x": x}), [np.int32(([1, 2] - x).reshape(3, 2, 2, 2, 2, 2).max((2, 4))[:, -1])])


def test_a_built_in_layer_is_not_blamed_on_python_code(treadle):
    model = edited(
        treadle.folder, MODEL, lambda config: layer_of(config, "LayerNormalization").update(class_name="StringLookup")
    )
    message = treadle.error("build", model, "-o", "engine.treadle")
    assert "StringLookup" in message
    assert "Python code" not in message
