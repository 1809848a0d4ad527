"""TensorFlow's models: those in tests/data/tensorflow against TensorFlow's own outputs, and small written ones."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from graph_writer import constant, function, function_name, graph, node, placeholder, repeated_constant
from onnx_runner import assert_close

DATA = Path(__file__).parents[1] / "data/tensorflow"
RECORDED = sorted(path.stem for path in DATA.glob("*.npz"))
X = np.float32([1, -2, 3])


def model_path(name):
    return DATA / name if (DATA / name).is_dir() else DATA / f"{name}.pb"


def recorded_runs(name):
    """Each run's inputs and outputs, by name and in order."""
    runs = {}
    for key, value in np.load(DATA / f"{name}.npz").items():
        number, side, port = key.split("/", 2)
        runs.setdefault(number, {"in": {}, "out": {}})[side][port] = value
    return [(sides["in"], sides["out"]) for sides in runs.values()]


def port_names(report, side):
    return [port["name"] for port in report[side]]


def write(treadle, *nodes, **parts):
    (treadle.folder / "model.pb").write_bytes(graph(*nodes, **parts))
    return "model.pb"


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("name", RECORDED)
def test_gives_tensorflows_outputs(treadle, name, device):
    engine, runs = "engine.treadle", recorded_runs(name)
    ports = [word for port in runs[0][1] for word in ("--output", port)]
    treadle.ok("build", model_path(name), "-o", engine, *ports, "--device", device)
    for inputs, outputs in runs:
        results = treadle.run(engine, inputs, device=device)
        for got, (port, want) in zip(results, outputs.items(), strict=True):
            print("comparing", port)
            assert_close([got], [want])


@pytest.mark.parametrize("name", ["loops_v1", "loops_v2", "loops_lowered", "module", "session", "training_leftovers"])
def test_finds_the_ports_in_order(treadle, name):
    report, (inputs, outputs) = treadle.inspect(model_path(name)), recorded_runs(name)[0]
    assert port_names(report, "inputs") == list(inputs)
    assert port_names(report, "outputs") == list(outputs)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("dilation", {"Conv": 4, "Reshape": 0}),
        ("block_lstm", {"LSTM": 3, "Loop": 0}),
        ("block_cells", {"LSTM": 0, "Loop": 1}),
        ("cudnn", {"LSTM": 2, "GRU": 2}),
        ("windows", {"LayerNorm": 1}),
        ("training_leftovers", {"If": 0}),
    ],
)
def test_idioms_become_single_ops(treadle, name, counts):
    ops = treadle.inspect(model_path(name))["ops"]
    assert {op: ops.get(op, 0) for op in counts} == counts


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_results_that_share_work_share_a_branch(treadle, version):
    ops = treadle.inspect(model_path(f"branches_{version}"), "--output", "nested_0", "--output", "nested_1")["ops"]
    assert (ops["If"], ops["MatMul"]) == (2, 1)


def test_signatures(treadle):
    report = treadle.inspect(DATA / "module", "--signature", "project")
    assert (port_names(report, "inputs"), port_names(report, "outputs")) == (["x"], ["projected"])
    assert port_names(treadle.inspect(DATA / "module/saved_model.pb", "--output", "rows"), "inputs") == ["ids"]
    assert "count, project, serving_default" in treadle.error("inspect", DATA / "module", "--signature", "other")


def test_refuses_to_read_back_a_variable(treadle):
    assert "changes the variable" in treadle.error("inspect", DATA / "module", "--signature", "count")


@pytest.mark.parametrize(
    ("file", "keep", "words"),
    [
        ("saved_model.pb", 900, "truncated"),
        ("variables/variables.index", 60, "damaged"),
        ("variables/variables.data-00000-of-00001", 8, "cut short"),
        ("variables/variables.index", None, "variables.index"),
        ("saved_model.pb", None, "not a SavedModel"),
    ],
)
def test_refuses_an_incomplete_saved_model(treadle, file, keep, words):
    folder = shutil.copytree(DATA / "module", treadle.folder / "module")
    if keep:
        (folder / file).write_bytes((folder / file).read_bytes()[:keep])
    else:
        (folder / file).unlink()
    assert words in treadle.error("inspect", folder)


def test_cuts_the_graph_at_named_tensors(treadle):
    model = write(
        treadle,
        placeholder("wav", (), "str"),
        node("decoded", "DecodeWav", "wav"),
        node("a", "Neg", "decoded"),
        node("b", "Abs", "a"),
        node("c", "AsString", "b"),
    )
    assert "--input decoded:0" in treadle.error("inspect", model)
    samples = X[:, None]
    assert_close(
        treadle.run(model, {"decoded:0": samples}, "--output", "b", "--output", "a:0"), [abs(samples), -samples]
    )


def test_an_interior_input_has_the_type_that_it_had(treadle):
    model = write(treadle, placeholder("x", (-1, 4)), node("more", "Less", "x", "x"), node("y", "LogicalNot", "more"))
    (port,) = treadle.inspect(model, "--input", "more")["inputs"]
    assert (port["name"], port["dtype"], port["shape"][1:]) == ("more", "bool", [4])


def test_a_default_can_be_fed(treadle):
    nodes = [placeholder("x"), constant("two", 2), node("scale", "PlaceholderWithDefault", "two", dtype=b"\x30\x01")]
    model = write(treadle, *nodes, node("y", "Mul", "x", "scale"))
    assert_close(treadle.run(model, {"x": X}), [X * 2])
    assert_close(treadle.run(model, {"x": X, "scale": np.float32(5)}), [X * 5])


def test_the_learning_phase_is_off(treadle):
    model = write(
        treadle,
        placeholder("x"),
        placeholder("dropout/keras_learning_phase", None, "bool"),
        node("switch", "Switch", "x", "dropout/keras_learning_phase"),
        node("training", "RandomPoisson", "switch:1"),
        node("y", "Merge", "switch:0", "training"),
    )
    assert_close(treadle.run(model, {"x": X}), [X])


def test_asks_for_a_rank_only_where_it_needs_one(treadle):
    x = placeholder("x", None)
    assert treadle.inspect(write(treadle, x, node("y", "Relu", "x")))["inputs"][0]["shape"] is None
    model = write(treadle, x, node("y", "BatchMatMulV2", "x", "x", adj_x=True))
    assert "--shape x=" in treadle.error("inspect", model)
    assert treadle.inspect(model, "--shape", "x=Nx3")["outputs"][0]["shape"] == [3, 3]


@pytest.mark.parametrize("size", [5, 500_000])
def test_the_last_listed_element_repeats(treadle, size):
    nodes = [placeholder("i", dtype="int32"), repeated_constant("table", [1.0, 2.0], [size])]
    model = write(treadle, *nodes, node("y", "Gather", "table", "i"))
    assert_close(treadle.run(model, {"i": np.int32([0, 1, size - 1])}), [np.float32([1, 2, 2])])


def test_a_long_chain_needs_no_deep_stack(treadle):
    chain = [node(f"n{i + 1}", "Identity" if i % 8 else "Neg", f"n{i}") for i in range(40_000)]
    assert_close(treadle.run(write(treadle, placeholder("n0"), *chain), {"n0": X}, device="reference"), [X])


def test_lists_every_unsupported_op_that_is_needed(treadle):
    model = write(
        treadle,
        placeholder("x"),
        node("first", "Cholesky", "x"),
        node("second", "Qr", "first"),
        node("y", "Qr", "second"),
        node("aside", "Svd", "x"),
    )
    message = treadle.error("run", model, "--output", "y")
    assert "Cholesky at first" in message and "Qr at second and 1 more" in message and "Svd" not in message


SWITCH = [placeholder("p", (), "bool"), node("switch", "Switch", "x", "p")]
CALL = node("y", "PartitionedCall", "x", f=function_name("f"))


@pytest.mark.parametrize(
    ("words", "nodes"),
    [
        ("no node named 'z'", [node("y", "Neg", "z")]),
        ("two nodes are named", [node("y", "Neg", "x"), node("y", "Abs", "x")]),
        ("cycle", [node("a", "Add", "x", "y"), node("y", "Neg", "a")]),
        ("only 1 inputs", [node("y", "Greater", "x")]),
        ("output 3", [node("a", "Neg", "x"), node("y", "Neg", "a:3")]),
        ("not frozen", [node("w", "VariableV2"), node("y", "Mul", "x", "w")]),
        ("string tensors", [placeholder("text", (), "str"), node("y", "Identity", "text")]),
        (
            "RandomPoisson at noise",
            [node("s", "Shape", "x"), node("noise", "RandomPoisson", "s"), node("y", "Mul", "x", "noise")],
        ),
        ("y (Const)", [constant("y", X, sizes=[1 << 30])]),
        ("known when the model is built", [placeholder("k", (), "int32"), node("y", "ConcatV2", "x", "x", "k")]),
        ("inside a loop or a branch", [*SWITCH, node("y", "Neg", "switch:1")]),
        ("two loops or branches", [*SWITCH, node("y", "Add", "switch:0", "switch:1")]),
        ("not the branches of one condition", [*SWITCH, node("y", "Merge", "switch:1", "x")]),
        ("does not leave a loop", [node("y", "Exit", "x")]),
        ("complex numbers cannot be outputs", [node("y", "Complex", "x", "x")]),
        (
            "complex:Sqrt at root",
            [node("z", "Complex", "x", "x"), node("root", "Sqrt", "z"), node("y", "Real", "root")],
        ),
        ("not the name of an op", [node("y", "(choice)", "x")]),
        ("lacks the function f", [CALL]),
    ],
)
def test_refuses_a_broken_graph(treadle, words, nodes):
    assert words in treadle.error("run", write(treadle, placeholder("x"), *nodes), "--output", "y")


def test_refuses_recursion(treadle):
    recursive = function("f", "x", "y:output:0", CALL)
    assert "recursion" in treadle.error("inspect", write(treadle, placeholder("x"), CALL, functions=[recursive]))


def test_refuses_a_truncated_file(treadle):
    (treadle.folder / "half.pb").write_bytes((DATA / "ctc.pb").read_bytes()[:2001])
    assert "truncated" in treadle.error("inspect", treadle.folder / "half.pb")


def test_a_crop_of_a_missing_image_is_an_error(treadle):
    given = [constant("box", [[0, 0, 1, 1]]), constant("index", [1], "int32"), constant("size", [2, 2], "int32")]
    model = write(
        treadle, placeholder("x", (1, 3, 1, 1)), *given, node("y", "CropAndResize", "x", "box", "index", "size")
    )
    assert "image 1" in treadle.error("run", model, *treadle.input_flags({"x": X.reshape(1, 3, 1, 1)}))


def test_a_length_past_the_last_step_is_an_error(treadle):
    feed = {"x": np.zeros((3, 1, 5), np.float32), "lengths": np.int32([4])}
    assert "length 4" in treadle.error("run", DATA / "ctc.pb", *treadle.input_flags(feed))


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize(
    ("op", "inputs", "words"),
    [
        ("Gather", ["table", "x"], "index -1 is out of range"),
        ("GatherNd", ["table", "x"], "index -1 is out of range"),
        ("ScatterNd", ["x", "table", "size"], "index -1 is out of range"),
        ("FloorDiv", ["x", "x"], "division by zero"),
        ("FloorMod", ["x", "x"], "division by zero"),
    ],
)
def test_refuses_the_values_that_tensorflow_refuses(treadle, op, inputs, words, device):
    operands = placeholder("x", (-1, 1), "int32"), constant("table", [5, 6]), constant("size", [4], "int32")
    model = write(treadle, *operands, node("y", op, *inputs))
    assert words in treadle.error("run", model, *treadle.input_flags({"x": np.int32([[0], [-1]])}), "--device", device)


@pytest.mark.parametrize(("op", "want"), [("ArgMax", [2, 0]), ("ArgMin", [1, 0])])
def test_a_search_passes_over_nan(treadle, op, want):
    model = write(treadle, placeholder("x", (-1, 3)), constant("axis", 1, "int32"), node("y", op, "x", "axis"))
    assert treadle.run(model, {"x": np.float32([[np.nan, 1, 2], [np.nan] * 3])})[0].tolist() == want


def test_an_unknown_attribute_is_refused(treadle):
    model = write(treadle, placeholder("x"), node("y", "Relu", "x", slope=0.5, _device_note="x"))
    assert "the attribute 'slope' is not supported" in treadle.error("inspect", model)
