"""Calibration, through the command and the package."""

import struct

import numpy as np
import onnx
import pytest
import treadle as package
from onnx_runner import onnxruntime_outputs, parse, random, saved
from PIL import Image

INT8 = ("--precision", "int8", "--device", "cpu")


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def distance(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want - want.mean())


def convolutional(batch="N"):
    return parse(
        f"""g (float[{batch}, 3, H, W] x) => (float[{batch}, 10] y) {{
            [first] a = Conv<pads = [1, 1, 1, 1]>(x, w1)
            stem = Relu(a)
            [second] b = Conv<pads = [1, 1, 1, 1]>(stem, w2)
            c = Add(b, stem)
            block = Relu(c)
            pooled = GlobalMaxPool(block)
            flat = Flatten(pooled)
            [head] y = MatMul(flat, w3)
        }}""",
        w1=normal(48, 3, 3, 3) / 5,
        w2=normal(48, 48, 3, 3) / 20,
        w3=normal(48, 10) / 7,
    )


def built(treadle, model, data, *flags, precision="int8"):
    """The report."""
    flags = ("--precision", precision, "--device", "cpu", "--calibrate", data, *flags)
    result = treadle("build", saved(treadle, model), "-o", "q.treadle", *flags)
    assert result.returncode == 0, result.stderr
    return result.stderr


def unseen_error(treadle, model, x):
    return distance(treadle.run("q.treadle", {"x": x})[0], onnxruntime_outputs(model, {"x": x})[0])


@pytest.mark.parametrize(
    ("precision", "method", "bound"),
    [("int8", method, 0.06) for method in ("minmax", "percentile", "entropy", "mse")] + [("fp8", "minmax", 0.12)],
)
def test_a_calibrated_engine_is_small_and_close_on_unseen_inputs(precision, method, bound, treadle):
    model = convolutional()
    np.save(treadle.folder / "x.npy", normal(32, 3, 12, 12))
    report = built(treadle, model, "x.npy", "--calibration-method", method, precision=precision)
    assert f"layers to {precision} on " in report
    assert f"with {method} ranges" in report
    assert 1e-4 < unseen_error(treadle, model, normal(8, 3, 12, 12, seed=1)) < bound
    assert treadle.inspect("q.treadle")["precision"] == precision
    if "kept in floats" not in report:
        assert (treadle.folder / "q.treadle").stat().st_size < 0.35 * model.ByteSize()


def test_arrays_may_be_stacked_unbatched_zipped_or_of_several_sizes(treadle):
    folder = treadle.folder / "data"
    (folder / "case").mkdir(parents=True)
    np.save(folder / "stacked.npy", normal(2, 1, 3, 8, 8))
    np.save(folder / "batch.npy", normal(3, 3, 9, 7).astype(np.float64))
    np.save(folder / "single.npy", normal(3, 11, 8))
    np.savez_compressed(folder / "named.npz", x=normal(1, 3, 8, 8), label=np.array(7))
    np.save(folder / "case" / "in_0.npy", normal(1, 3, 6, 6))
    np.save(folder / "case" / "out_0.npy", normal(1, 10))
    (folder / "._junk.npy").write_bytes(b"junk")
    assert "on 8 samples" in built(treadle, convolutional(batch=1), "data")


def test_images_go_through_the_engines_own_preprocessing(treadle):
    (treadle.folder / "images").mkdir()
    (treadle.folder / "images" / "labels.txt").write_text("not an image")
    pixels = random(6, 10, 10, 3, dtype=np.uint8, low=0, high=256)
    for i, image in enumerate(pixels):
        Image.fromarray(image).save(treadle.folder / "images" / f"{i}.png")
    model = convolutional()
    model.graph.input[0].type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, ["N", 3, 10, 10]))
    assert "on 6 samples" in built(treadle, model, "images", "--mean", "100", "--scale", "3")
    assert unseen_error(treadle, model, (pixels.transpose(0, 3, 1, 2).astype(np.float32) - 100) * 3) < 0.05


def test_outlier_channels_are_smoothed_into_the_weights(treadle):
    gains = np.where(np.arange(64) % 16 == 0, 60, 1).astype(np.float32)
    model = parse("g (float[N, 64] x) => (float[N, 32] y) { y = MatMul(x, w) }", w=normal(64, 32) / gains[:, None])
    np.save(treadle.folder / "x.npy", normal(256, 64) * gains)
    assert "smoothed" not in built(treadle, model, "x.npy", "--max-error", "1")
    report = built(treadle, model, "x.npy", "--max-error", "0.03")
    assert "1 smoothed activation" in report and "kept in floats" not in report
    assert unseen_error(treadle, model, normal(16, 64, seed=1) * gains) < 0.03


def test_the_most_sensitive_layer_stays_in_floats(treadle):
    # The second layer takes differences of nearly equal numbers.
    difference = np.kron(normal(16, 16), [[1], [-1]]).astype(np.float32)
    model = parse(
        """g (float[N, 32] x) => (float[N, 16] y) {
            [robust] a = MatMul(x, w1)
            b = Tanh(a)
            c = Add(b, offset)
            [delicate] y = MatMul(c, w2)
        }""",
        w1=normal(32, 32) / 8,
        offset=np.float32(200),
        w2=difference,
    )
    np.save(treadle.folder / "x.npy", normal(64, 32))
    report = built(treadle, model, "x.npy")
    assert "quantised 1 of 2 layers" in report
    assert "kept in floats: delicate" in report
    assert unseen_error(treadle, model, normal(16, 32, seed=1)) < 0.05


def test_tables_recurrences_and_integer_outputs(treadle):
    model = parse(
        """g (int64[T, N] x) => (int64[T, 1, N] y) {
            embedded = Gather(table, x)
            h = LSTM<hidden_size = 96>(embedded, w, r)
            y = ArgMax<axis = -1, keepdims = 0>(h)
        }""",
        table=normal(600, 32),
        w=normal(1, 384, 32) / 6,
        r=normal(1, 384, 96) / 10,
    )
    ids = random(40, 2, dtype=np.int64, low=0, high=600)
    np.save(treadle.folder / "x.npy", ids)
    assert "quantised 2 of 2 layers" in built(treadle, model, "x.npy")
    assert (treadle.folder / "q.treadle").stat().st_size < 0.3 * model.ByteSize()
    unseen = {"x": ids[::-1].copy()}
    assert np.mean(treadle.run("q.treadle", unseen)[0] == onnxruntime_outputs(model, unseen)[0]) > 0.9


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_export_writes_standard_qdq_and_compare_covers_it(precision, treadle):
    x = normal(8, 3, 12, 12)
    np.save(treadle.folder / "x.npy", x)
    flags = ("--precision", precision, "--calibrate", "x.npy", "--max-error", "1", "--device", "cpu")
    model = saved(treadle, convolutional())
    treadle.ok("export", model, "-o", "q.onnx", *flags)
    exported = onnx.load(treadle.folder / "q.onnx")
    onnx.checker.check_model(exported, full_check=True)
    assert [node.op_type for node in exported.graph.node].count("QuantizeLinear") == 3
    assert distance(treadle.run("q.onnx", {"x": x})[0], onnxruntime_outputs(exported, {"x": x})[0]) < 0.01
    assert f"MATCH: cpu in {precision}" in treadle.ok("compare", model, "--input", "x=x.npy", *flags)
    assert treadle("compare", model, "--input", "x=x.npy", *flags, "--tolerance", "1e-4").returncode == 1


def cache_text(**magnitudes):
    lines = [f"{name}: {struct.pack('>f', most / 127).hex()}" for name, most in magnitudes.items()]
    return "\n".join(["TRT-8601-EntropyCalibration2", *lines, ""])


@pytest.mark.parametrize(
    "as_saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n")], ids=["clean", "from Windows"]
)
def test_tensorrts_cache_gives_the_ranges(as_saved, treadle):
    model = convolutional()
    (treadle.folder / "model.cache").write_bytes(as_saved(cache_text(x=4.5, stem=5, other=1)).encode())
    assert "kept in floats: head" in built(treadle, model, "model.cache")
    assert 1e-4 < unseen_error(treadle, model, normal(8, 3, 12, 12)) < 0.05


def test_a_folded_factor_does_not_take_the_range_from_before_it(treadle):
    model = parse(
        "g (float[N, 16] x) => (float[N, 16] y) { small = MatMul(x, w) large = Mul(small, gain) y = MatMul(large, w) }",
        w=normal(16, 16) / 4,
        gain=np.float32(10),
    )
    (treadle.folder / "model.cache").write_text(cache_text(x=4, small=4, large=40))
    assert "2 of 2 layers" in built(treadle, model, "model.cache")
    assert unseen_error(treadle, model, normal(8, 16)) < 0.05


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.cache", cache_text(other=1), "none of the 1 tensors"),
        ("a.cache", cache_text(x=1) + "stem: 3c0g\n", "line 3"),
        ("a.txt", "words", "calibration takes images"),
        ("a.npz", "words", "a.npz: expected a zip archive"),
        ("a.npy", np.full((1, 3, 8, 8), np.nan, np.float32), "a.npy: the input of 'first' holds NaN"),
        ("a.npy", np.zeros((1, 3, 8, 8), np.uint8), "but the array is uint8"),
        ("a.npy", np.zeros((1, 4, 8, 8), np.float32), "a.npy: "),
    ],
    ids=["foreign cache", "damaged cache", "text", "no archive", "NaN", "bytes", "shape"],
)
def test_bad_data_is_named_and_nothing_is_written(name, content, message, treadle):
    path = treadle.folder / name
    path.write_text(content) if isinstance(content, str) else np.save(path, content)
    assert message in treadle.error(
        "build", saved(treadle, convolutional()), "-o", "q.treadle", *INT8, "--calibrate", name
    )
    assert not (treadle.folder / "q.treadle").exists()


def test_int8_without_data_says_what_to_give(treadle):
    model = saved(treadle, convolutional())
    assert "--calibrate" in treadle.error("build", model, "-o", "q.treadle", *INT8)
    assert "--precision" in treadle.error("build", model, "-o", "q.treadle", "--calibrate", ".", status=2)


def test_from_python_with_a_cache_there_and_back(treadle):
    engine = package.build(saved(treadle, convolutional()), device="cpu")
    samples = [{"x": normal(4, 3, size, 9)} for size in (8, 12, 16)]
    want = engine.run(samples[0])["y"]
    result = package.calibrate(engine, iter(samples), max_error=0.2)
    assert (result.engine.precision, result.kept) == ("int8", [])
    assert 0 < result.error < 0.2
    from_cache = package.calibrate(engine, package.calibration_cache(engine, samples, method="minmax"))
    assert (from_cache.error, from_cache.kept) == (None, [])
    for each in (result, from_cache):
        assert distance(each.engine.run(samples[0])["y"], want) < 0.06
