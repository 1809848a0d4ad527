"""The back end, in NVIDIA's own server, and `treadle serve`."""

import json
import queue
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import psutil
import pytest
import treadle as library
from conftest import ROOT, Treadle
from onnx_runner import parse, random
from test_keras import DATA, recorded
from test_ocr import ALPHABET, EXAMPLE, LABELS, READER
from triton_server import Client, add_model, free_ports, running, triton
from tritonclient.utils import InferenceServerException

BUILD = Treadle(None).program.parent
KERAS = DATA / "bidirectional.keras2.h5"
PROTOCOLS = pytest.mark.parametrize("protocol", ["http", "grpc"])
LOOKUP = """g (int64[n] index, float by) => (float[n] y, float total) <float[3] table = {1, 2, 3}> {
    rows = Gather(table, index) y = Mul(rows, by) total = ReduceSum<keepdims = 0>(y) }"""
SUM = "g (float[1] x, float[1] before) => (float[1] after) { after = Add(x, before) }"


def onnx_file(folder, name, text):
    onnx.save(parse(text), folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


def sensor_engine():
    network = library.Network()
    gates = {
        name: library.Gate(random(8, 3) + i / 10, random(8, 8) / 4)
        for i, name in enumerate(["input", "forget", "cell", "output"])
    }
    network.output("y", network.recurrent(network.input("x", ["N", "S", 3]), "lstm", [gates])[0])
    return library.build(network, device="cpu", threads=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("triton")


@pytest.fixture(scope="module")
def ports(folder):
    models = folder / "models"
    add_model(models, "reader", READER, "instance_group { count: 2 }", threads=1, max_request_bytes=1_000_000)
    add_model(models, "keras", KERAS)
    add_model(models, "lookup", onnx_file(folder, "lookup", LOOKUP))
    shutil.copy(
        ALPHABET, add_model(models, "ocr", READER, 'default_model_filename: "reader.onnx"', alphabet=ALPHABET.name)
    )
    sensor_engine().save(folder / "sensors.treadle")
    add_model(models, "sensors", folder / "sensors.treadle", "instance_group { count: 2 }", stream="true")
    hasty = "sequence_batching { oldest { max_candidate_sequences: 2 } max_sequence_idle_microseconds: 300000 }"
    add_model(models, "sum", onnx_file(folder, "sum", SUM), hasty, ties="before=after")
    with triton(BUILD, models, "--model-control-mode=explicit", "--load-model=*") as ports:
        yield ports


@pytest.fixture(scope="module")
def reader():
    return library.build(READER, threads=1)


def test_one_line_of_config_is_completed_from_the_model(ports):
    described = Client(ports).raw.get_model_metadata("reader")
    assert described["inputs"] == [{"name": "image", "datatype": "FP32", "shape": [-1, 1, 32, -1]}]
    assert described["outputs"][0]["shape"] == [-1, -1, 96]


@PROTOCOLS
def test_gives_the_frameworks_answers(ports, protocol):
    inputs, answers = recorded(KERAS)
    outputs = Client(ports, protocol).run("keras", inputs)
    for name, answer in zip(library.build(KERAS).outputs, answers, strict=True):
        np.testing.assert_allclose(outputs[name], answer, atol=1e-4)


@PROTOCOLS
def test_takes_scalars_and_empty_tensors(ports, protocol):
    client = Client(ports, protocol)
    outputs = client.run("lookup", {"index": np.int64([2, 0]), "by": np.float32([2])})
    assert (outputs["y"].tolist(), outputs["total"].tolist()) == ([6, 2], [8])
    assert client.run("lookup", {"index": np.int64([]), "by": np.float32([2])})["total"].tolist() == [0]


def all_at_once(ports, model, feeds):
    """Each one's result or error."""
    client, answers = Client(ports, "grpc"), [queue.Queue() for _ in feeds]
    for feed, answer in zip(feeds, answers, strict=True):
        client.raw.async_infer(model, client.inputs(feed), lambda result, error, to=answer: to.put(error or result))
    return [answer.get(timeout=60) for answer in answers]


def test_gathers_lines_of_unequal_width(ports, reader):
    feeds = [{"image": random(1 + i % 2, 1, 32, 40 + 13 * i)} for i in range(48)]
    for feed, result in zip(feeds, all_at_once(ports, "reader", feeds), strict=True):
        for name, want in reader.run(feed).items():
            np.testing.assert_allclose(result.as_numpy(name), want, atol=2e-3)
    counts = Client(ports).raw.get_inference_statistics("reader")["model_stats"][0]
    assert counts["execution_count"] < counts["inference_stats"]["success"]["count"]


def test_a_bad_request_fails_alone_with_treadles_message(ports):
    indices = [7 if i % 5 == 0 else i % 3 for i in range(60)]
    feeds = [{"index": np.int64([index] * 2), "by": np.float32([1])} for index in indices]
    for index, result in zip(indices, all_at_once(ports, "lookup", feeds), strict=True):
        if index == 7:
            assert "Gather" in result.message() and "7" in result.message()
        else:
            assert result.as_numpy("y").tolist() == [index + 1] * 2


@PROTOCOLS
def test_refuses_an_oversized_request(ports, protocol):
    with pytest.raises(InferenceServerException, match="at most 1000000 bytes"):
        Client(ports, protocol).run("reader", {"image": np.zeros((1, 1, 32, 8000), np.float32)})


@PROTOCOLS
def test_reads_encoded_images(ports, protocol):
    client = Client(ports, protocol)
    files = np.array([(EXAMPLE / "lines" / name).read_bytes() for name in LABELS], object)
    findings = client.run("ocr", {"encoded_images": files})["findings"]
    assert [json.loads(each)[0]["text"] for each in findings] == list(LABELS.values())
    assert "findings" not in client.run("ocr", {"image": random(1, 1, 32, 40)})
    with pytest.raises(InferenceServerException, match="image 1"):
        client.run("ocr", {"encoded_images": np.array([files[0], b"no image"], object)})


@PROTOCOLS
def test_interleaved_sequences_equal_their_whole_runs(ports, folder, protocol):
    engine, draw = library.load(folder / "sensors.treadle"), np.random.default_rng(0)
    series = {(i if i % 2 else f"pump {i}"): draw.standard_normal((1, 12, 3), np.float32) for i in range(1, 51)}
    chunks = {
        key: np.split(x, np.sort(draw.choice(np.arange(1, 12), 3, replace=False)), 1) for key, x in series.items()
    }
    local = threading.local()

    def send(key, turn):
        local.client = getattr(local, "client", None) or Client(ports, protocol)
        flags = {"sequence_id": key, "sequence_start": turn == 0, "sequence_end": turn == 3}
        return local.client.run("sensors", {"x": chunks[key][turn]}, **flags)["y"]

    with ThreadPoolExecutor(8) as pool:
        turns = [list(pool.map(send, series, [turn] * len(series))) for turn in range(4)]
    for x, parts in zip(series.values(), zip(*turns, strict=True), strict=True):
        np.testing.assert_allclose(np.concatenate(parts, 1), engine.run({"x": x})["y"], atol=1e-5)


def test_a_sequence_starts_again_and_times_out(ports):
    def add(number, **flags):
        return Client(ports).run("sum", {"x": np.float32([number])}, sequence_id=5, **flags)["after"].item()

    assert [add(1, sequence_start=True), add(2), add(10, sequence_start=True), add(1)] == [1, 3, 10, 11]
    time.sleep(1)
    with pytest.raises(InferenceServerException, match="START"):
        add(1)
    assert add(4, sequence_start=True, sequence_end=True) == 4


def test_a_new_version_loads_under_load(ports, folder):
    def version(number):
        text = f"g (float[n] x) => (float[n] y) <float k = {{{number}}}> {{ y = Mul(x, k) }}"
        add_model(folder / "models", "scale", onnx_file(folder, "scale", text), version=number)
        Client(ports).raw.load_model("scale")

    def ask_until_it_changes():
        client, seen = Client(ports), set()
        while 3 not in seen and not failed.is_set():
            seen.add(client.run("scale", {"x": np.float32([1])})["y"].item())
        return seen

    failed = threading.Event()
    version(1)
    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(ask_until_it_changes) for _ in range(4)]
        try:
            for number in (2, 3):
                time.sleep(0.2)
                version(number)
        except BaseException:
            failed.set()
            raise
    assert set.union(*(client.result() for client in clients)) == {1, 2, 3}


@pytest.mark.parametrize(
    ("parameters", "words"),
    [({"precision": "fp17"}, "fp17"), ({"thread": 2}, "'thread'"), ({"stream": "true"}, "cannot be streamed")],
)
def test_a_model_that_cannot_load_says_why(ports, folder, parameters, words):
    name = "bad_" + next(iter(parameters))
    add_model(folder / "models", name, KERAS, **parameters)
    with pytest.raises(InferenceServerException, match=words):
        Client(ports).raw.load_model(name)


def test_serve_listens_on_loopback_alone_and_leaves_nothing(treadle, reader, monkeypatch):
    ports, scratch = free_ports(), treadle.folder / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    saved_model = ROOT / "tests/data/tensorflow/module"
    command = [
        treadle.program,
        "serve",
        READER,
        saved_model,
        *(f"--{name}-port={port}" for name, port in ports.items()),
    ]
    with running(command, ports, treadle.folder / "log") as process:
        sockets = psutil.Process(process.pid).children()[0].net_connections()
        addresses = {each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == "LISTEN"}
        assert addresses == {"127.0.0.1"}
        assert Client(ports).raw.is_model_ready("module")
        feed = {"image": random(1, 1, 32, 64)}
        for name, got in Client(ports).run("reader", feed).items():
            np.testing.assert_allclose(got, reader.run(feed)[name], atol=1e-4)
    assert process.returncode == 0 and not list(scratch.iterdir())


def test_serve_refuses_a_folder_that_exists_and_two_models_of_one_name(treadle):
    assert "File exists" in treadle.error("serve", READER, "--repository", treadle.folder)
    assert "'reader'" in treadle.error("serve", READER, READER, "--repository", "new", status=2)
    assert not (treadle.folder / "new").exists()
