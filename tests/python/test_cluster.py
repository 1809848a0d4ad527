"""Ray Data and the server, each on a Ray of its own."""

import gzip
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest
import ray
import treadle
import treadle.cluster
import treadle.data
import tritonclient.http as triton
from conftest import Treadle
from onnx_runner import random
from test_ocr import ALPHABET, EXAMPLE, READER, ocr, texts

LIMIT = 400_000


def assert_keeps_to_loopback():
    processes = psutil.Process().children(recursive=True)
    ends = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            assert not any(word.endswith("dashboard/dashboard.py") for word in process.cmdline())
            ends |= {end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end}
    assert ends and ends <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


class TestData:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def cluster(cls):
        treadle.cluster.connect(num_cpus=3)
        yield
        ray.shutdown()

    def test_a_local_ray_keeps_to_loopback(self):
        assert_keeps_to_loopback()

    def test_rows_of_unequal_length(self):
        engine = treadle.build(READER, device="cpu")
        rows = [{"id": i, "image": random(1, 1, 32, 20 + 9 * i)} for i in range(8)]
        results = treadle.data.run_engine(
            ray.data.from_items(rows, override_num_blocks=2), engine, workers=1
        ).take_all()
        assert sorted(row["id"] for row in results) == list(range(8))
        for row in results:
            np.testing.assert_allclose(
                row["logits"], engine.run({"image": rows[row["id"]]["image"]})["logits"], atol=1e-4
            )

    def test_a_killed_worker_loses_and_repeats_no_row(self, tmp_path):
        paths = sorted(EXAMPLE.glob("lines/*.png"))
        wanted = texts(Treadle(tmp_path).ok(*ocr(*paths)))
        rows = [{"id": i, "bytes": paths[i % 5].read_bytes() if i else b"no image"} for i in range(2000)]
        reader = treadle.build(READER, device="cpu").with_settings(alphabet=ALPHABET)
        results = []
        for row in treadle.data.run_pipeline(
            ray.data.from_items(rows, override_num_blocks=40), reader, workers=2
        ).iter_rows():
            if not results:
                processes = psutil.Process().children(recursive=True)
                next(p for p in processes if "_PipelineStage" in " ".join(p.cmdline())).kill()
            results.append(row)
        bad, *good = sorted(results, key=lambda row: row["id"])
        assert [(row["id"], row["text"]) for row in good] == [(i, wanted[i % 5]) for i in range(1, 2000)]
        assert "image" in bad["error"] and json.loads(good[0]["findings"])[0]["score"] > 0.9


class TestServer:
    @pytest.fixture(scope="class")
    @classmethod
    def address(cls):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        flags = ["--name", "lines", "--port", str(port), "--replicas", "2", "--max-request-bytes", str(LIMIT)]
        command = [sys.executable, "-m", "treadle.serve", READER, *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as server:
            try:
                assert any(line.startswith("serving") for line in server.stdout)
                yield f"127.0.0.1:{port}"
                server.terminate()
                assert server.wait(60) == 0
            finally:
                if server.poll() is None:
                    os.killpg(server.pid, signal.SIGKILL)

    def infer(self, address, image, is_binary=True, **options):
        inputs = [triton.InferInput("image", image.shape, "FP32").set_data_from_numpy(image, is_binary)]
        with triton.InferenceServerClient(address) as client:
            outputs = [triton.InferRequestedOutput("logits", is_binary)]
            return client.infer("lines", inputs, outputs=outputs, **options).as_numpy("logits")

    def test_it_keeps_to_loopback(self, address):
        assert_keeps_to_loopback()

    def test_health_and_metadata(self, address):
        with triton.InferenceServerClient(address) as client:
            assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("lines", "1")
            assert not client.is_model_ready("other")
            assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
            assert client.get_model_metadata("lines")["inputs"] == [
                {"name": "image", "datatype": "FP32", "shape": [-1, 1, 32, -1]}
            ]

    def test_many_clients_with_changing_widths(self, address):
        engine = treadle.build(READER, device="cpu")
        images = [random(1 + i % 2, 1, 32, 40 + 30 * (i % 3)) * (i + 1) / 48 for i in range(48)]
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda i: self.infer(address, images[i], i % 4 > 0), range(48)))
        answers[0] = self.infer(address, images[0], request_compression_algorithm="gzip")
        for image, logits in zip(images, answers, strict=True):
            np.testing.assert_allclose(logits, engine.run({"image": image})["logits"], atol=1e-4)

    @pytest.mark.parametrize(
        ("change", "status", "cause"),
        [
            (b"{", 400, "not valid JSON"),
            (b"[" * 100_000, 400, "not valid JSON"),
            (b"[]", 400, "'inputs'"),
            (b" " * (LIMIT + 1), 413, "larger than the limit"),
            (gzip.compress(b" " * 100 * LIMIT), 413, "larger than the limit"),
            ({"name": "other"}, 400, "expected the inputs ['image']"),
            ({"datatype": "INT32"}, 400, "expected FP32"),
            ({"shape": [1, 1, 16, 32]}, 400, "float32[1, 1, 16, 32]"),
            ({"shape": [16, 1, 32, 1]}, 400, "at least 2, found 1"),
            ({"shape": [2**30] * 4}, 400, "values, found 512"),
            ({"shape": [-1, 512]}, 400, "sizes from 0"),
            ({"data": ["1"] * 512}, 400, "values that FP32 holds"),
            ({"parameters": {"binary_data_size": 2048}}, 400, "0 sent"),
        ],
        ids=lambda value: str(value)[:24],
    )
    def test_a_bad_request_is_told_why_and_stops_nothing(self, address, change, status, cause):
        good = {"name": "image", "datatype": "FP32", "shape": [1, 1, 32, 16], "data": [0] * 512}
        body = change if isinstance(change, bytes) else json.dumps({"inputs": [good | change]}).encode()
        connection = http.client.HTTPConnection(address)
        connection.request(
            "POST", "/v2/models/lines/infer", body, {"Content-Encoding": "gzip"} if body[0] == 31 else {}
        )
        response = connection.getresponse()
        assert response.status == status and cause in json.load(response)["error"]
        assert self.infer(address, random(1, 1, 32, 16)).shape == (3, 1, 96)
