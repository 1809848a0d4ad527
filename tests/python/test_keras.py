"""The models in tests/data/keras against Keras's own outputs, and edited copies of them that must be refused."""

import json
import os
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
from onnx_runner import assert_close

DATA = Path(__file__).parents[1] / "data/keras"
MODELS = sorted(path.with_suffix("") for path in Path(os.environ.get("KERAS_CASES", DATA)).glob("*.npz"))
TRAINING = DATA / "ctc_training.keras3.keras"
# The part of that model between its two Lambda layers.
CUT = ("--output", "scores")


def recorded(model):
    arrays = np.load(f"{model}.npz")
    inputs = {key.removeprefix("in_"): value for key, value in arrays.items() if key.startswith("in_")}
    return inputs, [value for key, value in arrays.items() if key.startswith("out_")]


def edited(folder, model, change, member="config.json"):
    """A copy of a .keras file, with `change` applied to one JSON member."""
    with zipfile.ZipFile(model) as source, zipfile.ZipFile(folder / "edited.keras", "w") as copy:
        for name in source.namelist():
            data = source.read(name)
            if name == member:
                content = json.loads(data)
                change(content)
                data = json.dumps(content)
            copy.writestr(name, data)
    return folder / "edited.keras"


def layer_of(config, kind):
    return next(layer for layer in config["config"]["layers"] if layer["class_name"] == kind)


def setting(kind, **settings):
    return lambda config: layer_of(config, kind)["config"].update(settings)


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("model", MODELS, ids=lambda path: path.name)
def test_gives_the_outputs_of_keras(treadle, model, device):
    inputs, outputs = recorded(model)
    flags = CUT if model.name.startswith("ctc_training") else ()
    assert_close(treadle.run(model, inputs, *flags, device=device), outputs)


def test_ports_are_named_after_layers(treadle):
    report = treadle.inspect(DATA / "bidirectional.keras2.h5")
    assert [port["name"] for port in report["inputs"]] == ["padded"]
    assert [port["name"] for port in report["outputs"]][:3] == ["bidirectional", "bidirectional:1", "bidirectional:2"]


def test_recurrent_layers_become_recurrent_ops(treadle):
    ops = treadle.inspect(DATA / "cudnn.keras2.h5")["ops"]
    assert (ops["LSTM"], ops["GRU"], ops.get("Loop")) == (1, 1, None)


def test_an_interior_input_takes_its_shape_from_the_layers_before_it(treadle):
    report = treadle.inspect(DATA / "transformer.keras3.keras", "--input", "add", "--output", "layer_normalization")
    assert [(port["name"], port["shape"][2]) for port in report["inputs"]] == [("add", 4)]


def test_a_cut_never_drops_a_mask_that_is_read(treadle):
    model = DATA / "masked_recurrences.keras2.keras"
    assert "read its mask" in treadle.error("inspect", model, "--input", "masking")


def test_semantics_follow_the_version_that_saved_the_file(treadle):
    model = DATA / "convolutions.keras3.keras"
    inputs, outputs = recorded(model)
    older = edited(treadle.folder, model, lambda data: data.update(keras_version="2.15.0"), "metadata.json")
    results = treadle.run(older, inputs)
    # Only the first output passes through hard_sigmoid.
    assert not np.allclose(results[0], outputs[0], atol=1e-3)
    assert_close(results[1:], outputs[1:])


def test_every_lambda_is_named_with_the_remedy(treadle):
    message = treadle.error("run", TRAINING)
    assert "doubled (Lambda), ctc (Lambda)" in message
    assert "SavedModel" in message
    assert "--output scores" in treadle.error("inspect", TRAINING, "--input", "doubled")


def test_a_file_of_weights_is_told_apart(treadle):
    with zipfile.ZipFile(TRAINING) as archive:
        weights = archive.extract("model.weights.h5", treadle.folder)
    assert "only weights" in treadle.error("inspect", weights)


def call_with_training(config):
    layer_of(config, "BatchNormalization")["inbound_nodes"][0]["kwargs"]["training"] = True


def feed_back(config):
    layer_of(config, "Conv2D")["inbound_nodes"] = layer_of(config, "SeparableConv2D")["inbound_nodes"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (setting("Conv2D", activation="my_function"), "conv2d (Conv2D): the activation 'my_function'"),
        (setting("Conv2D", activation={"module": None, "class_name": "function", "config": "swish"}), "'swish'"),
        (setting("Conv2D", circular=True), "conv2d (Conv2D): it has the setting 'circular'"),
        (lambda config: layer_of(config, "Conv2D")["inbound_nodes"][0]["kwargs"].update(gain=0), "setting 'gain'"),
        (setting("Conv2D", use_bias=False), "calls for 1 weights, but the file has 2"),
        (setting("Conv2D", strides="wide"), "'strides' should be a 32-bit integer"),
        (setting("Conv2D", dtype="int8_from_float32"), "quantized"),
        (setting("InputLayer", dtype="string"), "the type string"),
        (lambda config: layer_of(config, "Conv2D").update(module="my_layers"), "unsupported layers: conv2d"),
        (lambda config: config.update(class_name="MyModel"), "'MyModel'"),
        (lambda config: config["config"].update(output_layers=[["gone", 0, 0]]), "'gone'"),
        (call_with_training, "training=True"),
        (feed_back, "cycle"),
    ],
)
def test_refuses_with_the_reason(treadle, change, words):
    assert words in treadle.error("run", edited(treadle.folder, DATA / "convolutions.keras3.keras", change))


def test_an_unknown_setting_that_is_off_changes_nothing(treadle):
    model = DATA / "convolutions.keras3.keras"
    inputs, outputs = recorded(model)
    changed = edited(treadle.folder, model, setting("Conv2D", circular=False, gain=None))
    assert_close(treadle.run(changed, inputs), outputs)


def test_a_maximum_starts_from_its_initial_value(treadle):
    def only_the_maximum(initial):
        def change(config):
            setting("Max", initial=initial)(config)
            config["config"]["output_layers"] = [["max", 0, 0]]

        return treadle.run(edited(treadle.folder, model, change), recorded(model)[0])

    model = DATA / "operations.keras3.keras"
    (plain,) = only_the_maximum(None)
    floor = float(np.median(plain))
    assert_close(only_the_maximum(floor), [np.maximum(plain, floor)])


def test_int8_weights_stay_in_bytes(treadle):
    assert json.loads(treadle.ok("inspect", DATA / "quantized.keras3.keras", "--json"))["ops"]["Dequantize"] == 3


def test_attention_along_another_axis_is_refused(treadle):
    model = edited(treadle.folder, DATA / "transformer.keras3.keras", setting("MultiHeadAttention", attention_axes=[2]))
    assert "attend along the steps" in treadle.error("run", model)


@pytest.mark.parametrize("name", ["cudnn.keras2.h5", TRAINING.name])
def test_a_truncated_file_is_refused(treadle, name):
    (treadle.folder / name).write_bytes((DATA / name).read_bytes()[:-500])
    assert "cut short" in treadle.error("inspect", treadle.folder / name)


def slots(value):
    """Every (container, key) in a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


@pytest.mark.parametrize("model", sorted(DATA.glob("*.keras")), ids=lambda path: path.name)
def test_a_damaged_configuration_never_crashes(treadle, model):
    generator = random.Random(1)

    def damage(config):
        for container, key in generator.sample(list(slots(config)), 3):
            container[key] = generator.choice([None, -1, 0, 2**31 - 1, 1e300, float("nan"), "", [], [0, 0], {}, True])

    for _ in range(6):
        result = treadle("inspect", edited(treadle.folder, model, damage), "--device", "reference")
        assert result.returncode in (0, 1), result.stderr
