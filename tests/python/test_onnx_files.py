"""Ports, the order of nodes, external data, and what a broken model is told."""

import os

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_runner import assert_close, ints, parse, random, refusal, run, saved

X = random(3, 4)
CHAIN = """g (float[N, 4] x, float[N, 4] other) => (float[N, 4] y) {
  a = Neg(x)
  b = Exp(a)
  c = Add(b, other)
  y = local.Unknown(c)
}"""


def test_a_cut_needs_only_its_own_ops_and_inputs(treadle):
    assert_close(run(treadle, parse(CHAIN), {"a": X}, "--output", "b"), [np.exp(X)])
    inputs = treadle.inspect(saved(treadle, parse(CHAIN)), "--output", "b")["inputs"]
    assert [port["name"] for port in inputs] == ["x"]


def test_a_cut_may_follow_an_unsupported_op(treadle):
    model = parse("g (float[N, 4] x) => (float[N, 4] y) { t = local.Unknown(x) y = Neg(t) }")
    model.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.FLOAT, [1, 1]))
    assert_close(run(treadle, model, {"t": X}), [-X])


@pytest.mark.parametrize(("flag", "ports"), [("--input", "inputs are: x, other"), ("--output", "outputs are: y")])
def test_a_cut_at_no_tensor_is_refused(flag, ports, treadle):
    assert f"no tensor 'typo'; its {ports}" in refusal(treadle, parse(CHAIN), "--output", "b", flag, "typo")


def test_a_deep_graph_stored_backwards(treadle):
    depth = 20001
    model = parse(f"g (float[N, 4] t0) => (float[N, 4] t{depth}) {{ }}")
    model.graph.node.extend(helper.make_node("Identity", [f"t{i - 1}"], [f"t{i}"]) for i in range(depth, 0, -1))
    assert_close(run(treadle, model, {"t0": X}), [X])


@pytest.mark.parametrize("name", ["batch", "None", "?", "-1"])
def test_inputs_that_share_a_name_may_differ_where_no_op_needs_them_equal(name, treadle):
    model = parse("g (float[N] a, float[N] b) => (float[?] y) { y = Concat<axis = 0>(a, b) }")
    for port in model.graph.input:
        port.type.tensor_type.shape.dim[0].dim_param = name
    a, b = random(2), random(3)
    assert_close(run(treadle, model, {"a": a, "b": b}), [np.concatenate([a, b])])


def test_a_name_repeated_in_one_input_ties_nothing(treadle):
    assert_close(run(treadle, parse("g (float[n, n] x) => (float[n, n] y) { y = Neg(x) }"), {"x": X}), [-X])


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("a = Add(x, y) b = Neg(a) y = Exp(b)", ["cycle", "y -> a -> b -> y"]),
        ("y = Neg(x) y = Exp(x)", ["two nodes define the tensor 'y'"]),
        ("y = Add(x, lost)", ["nothing defines the tensor 'lost'"]),
        ("y = Concat(x, x)", ["y (Concat)", "'axis' is missing"]),
        ("y = Softmax<axis = 1.5>(x)", ["'axis' is of the wrong kind"]),
        ("y = Cast<to = 8>(x)", ["string"]),
        ("y = Cast<to = 17>(x)", ["'y' is float8e4m3fn"]),
        ("y = SequenceConstruct(x)", ["'y' is a sequence"]),
        ("y, z = Split<axis = 1>(x, odd)", ["add up to 3", "size 4"]),
        (
            "[head] y = Reshape(x, twice)",
            ["head (Reshape)", "[-1, -1, 2] has two inferred sizes", "write it as N or 0"],
        ),
    ],
)
def test_a_broken_graph_is_explained(nodes, words, treadle):
    model = parse(f"g (float[N, 4] x) => (float[N, 4] y) {{ {nodes} }}", twice=ints(-1, -1, 2), odd=ints(1, 2))
    message = refusal(treadle, model)
    assert all(word in message for word in words), message


def test_every_unsupported_op_is_listed_at_once(treadle):
    model = parse("""g (float[N] x, bool c) => (float[N] y) {
      t = local.First(x)
      unused = local.Unneeded(x)
      y = If(c) <then_branch = a () => (float[N] p) { p = MaxRoiPool(t) },
                 else_branch = b () => (float[N] q) { q = local.Wrapper(t) }>
    }
    <domain: "local", opset_import: ["local": 1]> Wrapper (a) => (b) { b = local.Second(a) }""")
    message = refusal(treadle, model)
    assert all(op in message for op in ("local.First", "MaxRoiPool", "local.Second"))
    assert "Unneeded" not in message


def test_a_recursive_function_is_refused(treadle):
    model = parse("""g (float[N] x) => (float[N] y) { y = local.Again(x) }
    <domain: "local", opset_import: ["local": 1]> Again (a) => (b) { b = local.Again(a) }""")
    assert "calls itself" in refusal(treadle, model)


def with_external_weights(**entries):
    model = parse("g (float[N, 4] x) => (float[N, 4] y) { y = Add(x, w) }")
    weights = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[4])
    weights.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        weights.external_data.add(key=key, value=str(value))
    return model


@pytest.fixture
def confined(treadle, tmp_path):
    """The command, in a folder with weights in it, beside it, and behind links."""
    inside = tmp_path / "model"
    (inside / "data").mkdir(parents=True)
    (tmp_path / "model-copy").mkdir()
    for path in (inside / "data/w.bin", tmp_path / "w.bin", tmp_path / "model-copy/w.bin"):
        path.write_bytes(b"odd" + X[0].tobytes())
    (inside / "inner-link").symlink_to("data/w.bin")
    (inside / "outer-link").symlink_to(tmp_path / "w.bin")
    (inside / "up").symlink_to(tmp_path)
    os.mkfifo(inside / "pipe")
    treadle.folder = inside
    return treadle


@pytest.mark.parametrize("location", ["data/w.bin", "inner-link"])
def test_external_data_below_the_folder_is_read(location, confined):
    assert_close(run(confined, with_external_weights(location=location, offset=3), {"x": X}), [X + X[0]])


@pytest.mark.parametrize(("blob", "opens"), [("blobs/weights", True), ("w.bin", False)])
def test_a_cache_of_links_opens_its_own_blobs_alone(blob, opens, treadle, tmp_path):
    (tmp_path / "blobs").mkdir()
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "blobs/model").write_bytes(with_external_weights(location="data").SerializeToString())
    (tmp_path / blob).write_bytes(X[0].tobytes())
    (tmp_path / "snapshot/model.onnx").symlink_to("../blobs/model")
    (tmp_path / "snapshot/data").symlink_to(f"../{blob}")
    if opens:
        assert_close(treadle.run("snapshot/model.onnx", {"x": X}), [X + X[0]])
    else:
        assert "outside the model's folder" in treadle.error("inspect", "snapshot/model.onnx")


@pytest.mark.parametrize(
    "location",
    [
        "../w.bin",
        "data/../../w.bin",
        "../model-copy/w.bin",
        "outer-link",
        "up/w.bin",
        "absent/../outer-link",
        "{}/w.bin",
    ],
)
def test_external_data_outside_the_folder_is_refused(location, confined):
    message = refusal(confined, with_external_weights(location=location.format(confined.folder.parent), offset=3))
    assert "outside the model's folder" in message or "is missing" in message


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"location": "pipe"}, "'pipe' is missing"),
        ({"location": "data/w.bin", "offset": 4}, "has only 19"),
        ({"location": "data/w.bin", "offset": 2**64 - 1}, "has only 19"),
        ({"location": "data/w.bin", "offset": -1}, "no size"),
        ({"location": "data/w.bin", "length": 8}, "needs 16 bytes"),
    ],
)
def test_damaged_external_data_is_refused(entries, words, confined):
    assert words in refusal(confined, with_external_weights(**entries))
