"""Models that are no file, pickling, and wrong arguments."""

import copy
import pickle

import numpy as np
import onnx
import pytest
import treadle
from onnx_runner import random
from test_images import FINDER, PAGE
from test_library import READER
from test_ocr import ALPHABET

FEED = {"image": random(1, 1, 32, 60)}


def test_every_form_of_a_model_gives_the_same_engine():
    engine = treadle.build(READER, device="cpu", threads=1)
    contents, saved = READER.read_bytes(), engine.serialize()
    forms = contents, memoryview(contents), onnx.load(READER), treadle.read(contents), saved
    others = [treadle.build(form, device="cpu", threads=1) for form in forms]
    others += [treadle.load(bytearray(saved), device="cpu", threads=1), pickle.loads(pickle.dumps(engine))]
    for other in others:
        assert other.device == "cpu"
        np.testing.assert_array_equal(other.run(FEED)["logits"], engine.run(FEED)["logits"])
    with pytest.raises(treadle.Error, match="expected an engine"):
        treadle.load(contents)


def test_pickles_keep_settings_and_every_part_of_a_finding():
    def fields(finding):
        names = [name for name in dir(finding) if not name.startswith("_") and name != "parts"]
        return [np.asarray(getattr(finding, name)).tolist() for name in names], list(map(fields, finding.parts))

    finder = treadle.build(FINDER, device="cpu").with_settings(grow=0.6)
    reader = treadle.build(READER, device="cpu").with_settings(alphabet=ALPHABET)
    findings = treadle.Pipeline(finder, reader).run(PAGE)
    copies = treadle.Pipeline(*copy.deepcopy([finder, reader])).run(PAGE)
    assert findings[0].parts[0].text
    assert list(map(fields, pickle.loads(pickle.dumps(copies)))) == list(map(fields, findings))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda _: treadle.build(3), "expected a path, bytes.*found int"),
        (lambda _: treadle.load(None), "expected a path or the bytes.*found NoneType"),
        (lambda _: treadle.build(READER, threads="4"), "threads: expected a whole number, found '4'"),
        (lambda _: treadle.build(READER, outputs="logits"), "outputs: expected a list of names"),
        (lambda _: treadle.read(READER, shapes={"image": [None, 1]}), "shapes: expected a dict such as"),
        (lambda engine: engine.run(FEED["image"]), r"Engine.run takes \(inputs: dict.*was given \(ndarray\)"),
        (lambda engine: engine.context().run_into(FEED), r"Context.run_into takes .*outputs"),
        (lambda engine: engine.save(path=3), r"Engine.save takes .*was given \(path=int\)"),
        (lambda _: treadle.Pipeline("model.onnx"), "expected a treadle.Engine"),
        (lambda _: treadle.Network().relu("x"), r"Network.relu takes \(x: Value\)"),
        (lambda _: treadle.load_plugin(), r"load_plugin takes \(path"),
    ],
)
def test_a_wrong_argument_gets_a_plain_message(mistake, message):
    network = treadle.Network()
    network.output("y", network.input("image", [1]))
    with pytest.raises(TypeError, match=message) as caught:
        mistake(treadle.build(network, device="cpu"))
    assert "_native" not in str(caught.value) and "\n" not in str(caught.value)
