"""Cutting a TensorFlow graph after what cannot be converted."""

import re
from pathlib import Path

import numpy as np
import pytest
from graph_writer import constant, field, graph, node, placeholder, shape
from onnx_runner import assert_close, ints, random

DATA = Path(__file__).parents[1] / "data/tensorflow"


def advised_inputs(treadle, model):
    return re.findall(r"--input (\S+)", treadle.error("build", model, "-o", "engine.treadle"))


def test_the_advice_for_image_bytes_works(treadle):
    (name,) = advised_inputs(treadle, DATA / "image_bytes")
    images = random(2, 4, 6, 3)
    assert_close(treadle.run(DATA / "image_bytes", {name: images}), [images.sum((1, 2))])


def test_the_advice_for_examples_works(treadle):
    count, price = advised_inputs(treadle, DATA / "examples")
    ports = treadle.inspect(DATA / "examples", "--input", count, "--input", price)["inputs"]
    assert [(port["dtype"], len(port["shape"])) for port in ports] == [("int64", 2), ("float32", 1)]
    assert_close(
        treadle.run(DATA / "examples", {count: ints(2, 3)[None], price: np.float32([0.5])}), [np.float32([[1, 1.5]])]
    )


def listed(dtypes=(), shapes=()):
    return field(
        1, b"".join(field(6, dtype) for dtype in dtypes) + b"".join(field(7, shape(sizes)) for sizes in shapes)
    )


@pytest.mark.parametrize(
    ("op", "attributes", "output", "dtype", "rank"),
    [
        ("DecodePng", {"channels": 3}, 0, "uint8", 3),
        ("DecodeWav", {"desired_channels": 1}, 0, "float32", 2),
        ("DecodeWav", {}, 1, "int32", 0),
        (
            "IteratorGetNext",
            {"output_types": listed([1, 9]), "output_shapes": listed(shapes=[[-1, 2], [-1]])},
            1,
            "int64",
            1,
        ),
    ],
)
def test_a_cut_takes_its_type_from_the_op(treadle, op, attributes, output, dtype, rank):
    nodes = [
        placeholder("data", (), "str"),
        node("cut", op, "data", **attributes),
        node("y", "Square", f"cut:{output}"),
    ]
    (treadle.folder / "model.pb").write_bytes(graph(*nodes))
    (port,) = treadle.inspect("model.pb", "--input", f"cut:{output}", "--output", "y")["inputs"]
    assert (port["dtype"], len(port["shape"])) == (dtype, rank)


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([node("y", "Identity", "text")], "an output is a string"),
        ([node("sum", "Add", "text", "text"), node("y", "StringToNumber", "sum")], "string:Add"),
    ],
)
def test_an_id_as_a_string_is_never_taken_for_the_number(treadle, nodes, words):
    (treadle.folder / "model.pb").write_bytes(
        graph(placeholder("x", dtype="int64"), node("text", "AsString", "x"), *nodes)
    )
    assert words in treadle.error("build", "model.pb", "-o", "engine.treadle")


def test_beams_are_traced_back_to_their_first_end_token(treadle):
    tokens, parents = (
        np.int32([[[1, 2]], [[9, 4]], [[5, 6]], [[7, 8]]]),
        np.int32([[[0, 0]], [[1, 0]], [[1, 0]], [[0, 0]]]),
    )
    given = [constant("parents", parents, "int32"), constant("lengths", [3], "int32"), constant("end", 9, "int32")]
    nodes = [placeholder("x", (4, 1, 2), "int32"), *given, node("y", "GatherTree", "x", "parents", "lengths", "end")]
    (treadle.folder / "model.pb").write_bytes(graph(*nodes))
    assert treadle.run("model.pb", {"x": tokens})[0][:, 0].T.tolist() == [[1, 4, 5, 9], [2, 9, 9, 9]]
