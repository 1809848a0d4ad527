"""The Python package: arrays, threads, signals and callbacks."""

import logging
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import treadle
import treadle.backend
from onnx import helper
from onnx_runner import onnxruntime_outputs, parse, random

ROOT = Path(__file__).resolve().parents[2]
READER = ROOT / "examples/ocr/reader.onnx"


def engine_of(body, shape=("N", 3), dtype="float32"):
    network = treadle.Network()
    network.output("y", body(network, network.input("x", shape, dtype)))
    return treadle.build(network, device="cpu")


def lstm(network, x):
    gates = {
        name: treadle.Gate(random(4, 3) * scale, random(4, 4) * scale)
        for scale, name in enumerate(("input", "forget", "cell", "output"), 1)
    }
    return network.recurrent(x, "lstm", [gates])[0]


def test_builds_saves_loads_and_runs(tmp_path):
    engine = treadle.build(READER, device="cpu", precision="fp32")
    engine.save(tmp_path / "reader.treadle")
    loaded = treadle.load(tmp_path / "reader.treadle", device="cpu")
    assert str(loaded.inputs) == "{'image': float32[batch, 1, 32, width]}"
    feed = {"image": random(2, 1, 32, 60)}
    np.testing.assert_array_equal(engine.run(feed)["logits"], loaded.run(feed)["logits"])
    with pytest.raises(treadle.Error, match="engine"):
        treadle.load(READER)


def test_converts_an_array_safely_or_refuses_it():
    engine = engine_of(lambda _, x: x * 2)
    x = np.arange(12, dtype=np.float32).reshape(4, 3)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(4, 3)
    forms = [x[::2], x[::-1], np.asfortranarray(x), np.broadcast_to(x[0], (4, 3)), x[:0], unaligned, x.tolist()]
    for form in [*forms, x.astype(">f4"), x.astype(np.float16), x.astype(np.uint8)]:
        np.testing.assert_array_equal(engine.run({"x": form})["y"], 2 * np.asarray(form, np.float32), strict=True)
    for dtype in (np.float64, np.int64, np.complex64, str):
        with pytest.raises(treadle.Error, match="'x'.*expected float32"):
            engine.run({"x": x.astype(dtype)})
    with pytest.raises(treadle.Error, match="no input named 'z'.*x"):
        engine.run({"z": x})
    with pytest.raises(treadle.Error, match="'x'.*missing"):
        engine.run({})


def test_an_output_outlives_later_calls_and_its_engine():
    engine = engine_of(lambda _, x: x + 1)
    first = engine.run({"x": np.zeros((1, 3), np.float32)})["y"]
    engine.run({"x": np.ones((1, 3), np.float32)})
    del engine
    assert first.tolist() == [[1, 1, 1]]


def test_runs_into_the_callers_arrays():
    context = engine_of(lambda _, x: x + 1).context()
    x, y = random(2, 3), np.zeros((2, 3), np.float32)
    context.run_into({"x": x}, {"y": y})
    np.testing.assert_array_equal(y, x + 1)
    for bad in (np.zeros((3, 2), np.float32).T, np.frombuffer(bytes(24), np.float32).reshape(2, 3), y[:1]):
        with pytest.raises(treadle.Error, match="'y'"):
            context.run_into({"x": x}, {"y": bad})


def test_threads_share_an_engine():
    engine = engine_of(lstm, ("N", "S", 3))
    feeds = [{"x": random(1 + i % 3, 1 + 37 * i, 3)} for i in range(40)]
    with ThreadPoolExecutor(8) as pool:
        for feed, outputs in zip(feeds, list(pool.map(engine.run, feeds)), strict=True):
            np.testing.assert_allclose(outputs["y"], engine.run(feed)["y"], atol=1e-5)


def test_streams_with_saved_state():
    engine, x = engine_of(lstm, ("N", "S", 3)), random(2, 20, 3)
    stream, other = engine.stream(), engine.stream()
    first = stream.run({"x": x[:, :7]})["y"]
    other.restore(stream.state())
    joined = np.concatenate([first, other.run({"x": x[:, 7:]})["y"]], 1)
    np.testing.assert_allclose(joined, engine.run({"x": x})["y"], atol=1e-6)
    stream.reset()
    np.testing.assert_array_equal(stream.run({"x": x[:, :7]})["y"], first)


ENDLESS = """
import signal
import treadle
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
network = treadle.Network()
x = network.input("x", [])
def body(iteration):
    return treadle.Next([iteration.carried[0] * 0.5 + 1], condition=iteration.carried[0] > 0)
treadle.register_op("Announce", lambda x: x, lambda x: print("running", flush=True) or x)
network.output("y", network.loop(body, network.op("Announce", [x]), condition=x > 0)[0])
engine = treadle.build(network, device="cpu")
try:
    engine.run({"x": 1.0})
except KeyboardInterrupt:
    print("stopped", engine.run({"x": -3.0})["y"])
"""


def test_ctrl_c_stops_an_endless_loop():
    with subprocess.Popen([sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.2)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0].endswith("stopped -3.0\n")
        finally:
            child.kill()


def test_a_custom_op_of_an_onnx_file(tmp_path):
    def output_types(x, every):
        return treadle.Type(x.dtype, [(x.shape[0] + every - 1) // every])

    def kernel(x, every):
        if x.size == 1:
            raise ValueError("one is too few")
        return x[::every]

    treadle.register_op("local.Thin", output_types, kernel, attributes={"every": 2})
    model = parse("g (float[n] x) => (float[m] y) { t = local.Thin<every = 3>(x) y = Neg(t) }")
    (tmp_path / "thin.onnx").write_bytes(model.SerializeToString())
    engine = treadle.build(tmp_path / "thin.onnx", device="cpu")
    assert engine.run({"x": np.arange(7, dtype=np.float32)})["y"].tolist() == [0, -3, -6]
    with pytest.raises(Exception, match="one is too few"):
        engine.run({"x": [1.0]})


def test_notices_go_to_logging(caplog):
    with caplog.at_level(logging.WARNING, "treadle"):
        treadle.build(READER, device="cpu", precision="fp16")
    assert "fp32" in caplog.text


def test_the_onnx_backend():
    model, x = parse("g (float[n] x) => (float[n] y) { y = Softplus(x) }"), random(5)
    np.testing.assert_allclose(treadle.backend.prepare(model).run([x]).y, onnxruntime_outputs(model, {"x": x})[0], 1e-5)
    assert treadle.backend.run_node(helper.make_node("Add", ["a", "b"], ["c"]), [x, x])[0].tolist() == (2 * x).tolist()
    assert treadle.backend.supports_device("CPU")


def test_the_type_stub_is_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/write-stub", tmp_path / "stub.pyi"], check=True)
    assert (tmp_path / "stub.pyi").read_text() == (ROOT / "python/treadle/_native.pyi").read_text()
