import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

ROOT = Path(__file__).resolve().parents[2]
READER = ROOT / "examples/ocr/reader.onnx"
GOLDEN = ROOT / "tests/data/engines"


def line(width, batch=1):
    return {"image": np.random.default_rng(width).uniform(-1, 1, (batch, 1, 32, width)).astype(np.float32)}


@pytest.fixture
def engine(treadle):
    treadle.ok("build", READER, "-o", "reader.treadle", "--device", "cpu")
    return treadle.folder / "reader.treadle"


def identity_model(folder, dtype, name="x"):
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    ports = [helper.make_tensor_value_info(port, kind, None) for port in (name, "y")]
    graph = helper.make_graph([helper.make_node("Identity", [name], ["y"])], "same", ports[:1], ports[1:])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "same.onnx")
    return "same.onnx"


def test_one_engine_runs_every_size_as_onnx_runtime_does(treadle, engine):
    session = onnxruntime.InferenceSession(READER)
    for inputs in (line(8), line(101, batch=3), line(2000)):
        np.testing.assert_allclose(treadle.run(engine, inputs)[0], session.run(None, inputs)[0], rtol=1e-3, atol=1e-3)


def test_inspect_gives_symbolic_shapes_and_no_shape_arithmetic(treadle, engine):
    report = treadle.inspect(engine, "--device", "cpu")
    assert report["inputs"] == [{"name": "image", "dtype": "float32", "shape": ["batch", 1, 32, "width"]}]
    assert report["outputs"][0]["shape"] == ["floor(width/4) - 1", "batch", 96]
    assert (report["ops"]["LSTM"], report["ops"]["Conv"], report["host_ops"]) == (2, 7, {})
    assert not {"Shape", "Gather", "Concat", "Expand"} & set(report["ops"])


@pytest.mark.parametrize("model", [READER, "reader.treadle"])
def test_shape_fixes_a_size(treadle, engine, model):
    assert treadle.inspect(model, "--shape", "image=1x1x32x100")["outputs"][0]["shape"] == [24, 1, 96]


def test_an_engine_remembers_its_precision_and_builds_are_repeatable(treadle):
    for name in ("a.treadle", "b.treadle"):
        treadle.ok("build", READER, "-o", name, "--precision", "fp16", "--device", "cpu")
    assert treadle.inspect("a.treadle")["precision"] == "fp16"
    assert (treadle.folder / "a.treadle").read_bytes() == (treadle.folder / "b.treadle").read_bytes()


@pytest.mark.parametrize("shape", ["1x1x32x100", "1x1x32x64:200"])
def test_bench_prints_its_figures_and_a_profile(treadle, engine, shape):
    flags = ("--shape", f"image={shape}", "--duration", 0, "--json", "--profile", "--device", "cpu")
    report = json.loads(treadle.ok("bench", engine, *flags))
    assert report["runs"] >= 5 and 0 < report["median_us"] <= report["p99_us"] and report["mean_us"] > 0
    assert any("LSTM" in source for kernel in report["profile"] for source in kernel["sources"])
    for table in (report["profile"], report["ops"]):
        assert [row["us"] for row in table] == sorted((row["us"] for row in table), reverse=True)
    for total in report["ops"]:
        times = [kernel["us"] for kernel in report["profile"] if kernel["op"] == total["op"]]
        assert (total["kernels"], total["us"]) == (len(times), pytest.approx(sum(times)))


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"photo": line(50)["image"]}, ["photo", "image"]),
        ({}, ["expected the input 'image'", "found none"]),
        ({"image": np.zeros((1, 32, 50), "f4")}, ["rank", "float32[batch, 1, 32, width]", "found float32[1, 32, 50]"]),
        ({"image": np.zeros((1, 1, 31, 50), "f4")}, ["size", "[batch, 1, 32, width]", "found float32[1, 1, 31, 50]"]),
        ({"image": np.zeros((1, 1, 32, 50))}, ["type", "expected float32", "found float64"]),
        (line(5), ["Conv", "float32[1, 1, 32, 5]"]),
    ],
)
@pytest.mark.parametrize("model", [READER, "reader.treadle"])
def test_a_wrong_input_is_explained(treadle, engine, model, inputs, words):
    message = treadle.error("run", model, *treadle.input_flags(inputs), "--save", "out", "--device", "cpu")
    assert all(word in message for word in words), message
    assert not (treadle.folder / "out").exists()


def test_a_damaged_engine_is_refused(treadle, engine):
    whole = engine.read_bytes()
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1
    for content, cause in [
        (whole[:1000], f"cut off: expected {len(whole)} bytes, found 1000"),
        (whole[:5], "cut off"),
        (whole + b"\0", "too long"),
        (flipped, "altered: expected the checksum"),
        (whole[:8] + b"\x63" + whole[9:], "found 99"),
        (b"something else entirely, and long enough", "expected an engine file"),
    ]:
        engine.write_bytes(content)
        assert cause in treadle.error("inspect", engine)


def test_a_failed_build_leaves_the_older_engine(treadle, engine):
    before = engine.read_bytes()
    (treadle.folder / "cut.onnx").write_bytes(READER.read_bytes()[:100_000])
    assert "cut.onnx" in treadle.error("build", "cut.onnx", "-o", engine)
    assert "cannot write" in treadle.error("build", READER, "-o", "absent/reader.treadle", "--device", "cpu")
    assert "overwrite" in treadle.error("build", "cut.onnx", "-o", "./cut.onnx", status=2)
    assert engine.read_bytes() == before
    assert sorted(path.name for path in treadle.folder.iterdir()) == ["cut.onnx", "reader.treadle"]


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.treadle")), ids=lambda path: path.stem)
def test_engines_of_every_released_format_still_run(treadle, path):
    recorded = np.load(path.with_suffix(".npz"))
    report = treadle.inspect(path)
    outputs = treadle.run(path, {port["name"]: recorded[port["name"]] for port in report["inputs"]})
    for port, got in zip(report["outputs"], outputs, strict=True):
        np.testing.assert_allclose(got, recorded[port["name"]], rtol=1e-4, atol=1e-5, strict=True)


def test_the_cpu_path_loads_no_module(treadle, engine):
    result = treadle("run", engine, *treadle.input_flags(line(50)), "--device", "cpu", env={"LD_DEBUG": "files"})
    assert result.returncode == 0 and "libtreadle.so" in result.stderr
    assert not any(name in result.stderr for name in ("libtreadle_", "libcu", "libnv", "liblept"))


def test_cuda_without_a_gpu_says_so(treadle):
    result = treadle("inspect", READER, "--device", "cuda", env={"CUDA_VISIBLE_DEVICES": ""})
    assert result.returncode == 1 and "GPU" in result.stderr


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["frobnicate"],
        ["build", READER],
        ["run", READER, "--device", "tpu"],
        ["run", READER, "--input", "line.npy"],
        ["bench", READER, "--shape", "image=1,1,32,100"],
    ],
)
def test_bad_usage_ends_with_status_2(treadle, words):
    assert "--help" in treadle.error(*words, status=2)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u2", "i4", "u8", "?"])
def test_npy_files_round_trip_in_any_order(treadle, dtype):
    array = (np.arange(24).reshape(2, 3, 4) % 7).astype(dtype)
    swapped = array.astype(array.dtype.newbyteorder(">"))
    for given in (array, np.asfortranarray(array), swapped, array[0, 0, 1], array[:0]):
        (got,) = treadle.run(identity_model(treadle.folder, dtype), {"x": given})
        np.testing.assert_array_equal(got, given.astype(dtype), strict=True)


def test_a_bad_npy_file_is_named(treadle):
    model, path = identity_model(treadle.folder, "f4"), treadle.folder / "x.npy"
    np.save(path, np.zeros(100, "f4"))
    path.write_bytes(path.read_bytes()[:-4])
    assert "x.npy: float32[100] needs 400 bytes, but there are 396" in treadle.error("run", model, "--input", "x=x.npy")
    np.save(path, np.array(["text"]))
    assert "element type '<U4'" in treadle.error("run", model, "--input", "x=x.npy")


def test_names_stay_text_in_json(treadle):
    name = 'x"}, {"\\ {0} %s\n'
    assert treadle.inspect(identity_model(treadle.folder, "f4", name))["inputs"][0]["name"] == name
