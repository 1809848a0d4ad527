"""Ray Data's throughput on one and two workers, and the latency that the server adds."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import ray
import treadle
import treadle.cluster
import treadle.data
from tritonclient import http

from bench.harness import Setup

EXAMPLE = Path(__file__).parents[1] / "examples/ocr"
IMAGES = 12_000


def bulk_scoring() -> None:
    reader = treadle.build(EXAMPLE / "reader.onnx", device="cpu", threads=1).with_settings(
        alphabet=EXAMPLE / "alphabet.txt"
    )
    lines = sorted(EXAMPLE.glob("lines/*.png"))
    paths = [lines[i % len(lines)] for i in range(IMAGES)]
    pipeline, start = treadle.Pipeline(reader), time.perf_counter()
    for path in paths:
        pipeline.run(path)
    print(f"without Ray, one thread: {IMAGES / (time.perf_counter() - start):.0f} lines/s")
    treadle.cluster.connect(num_cpus=2, log_to_driver=False)
    dataset = ray.data.from_items([{"bytes": path.read_bytes()} for path in paths], override_num_blocks=24)
    for workers in (1, 2):
        start = time.perf_counter()
        treadle.data.run_pipeline(dataset, reader, workers=workers).materialize()
        print(f"{workers} workers, with their start: {IMAGES / (time.perf_counter() - start):.0f} lines/s")
    ray.shutdown()


def added_latency(setup: Setup) -> None:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    image = np.zeros((1, 1, 32, 200), np.float32)
    engine = treadle.build(EXAMPLE / "reader.onnx", device="cpu", threads=1)
    command = [sys.executable, "-m", "treadle.serve", str(EXAMPLE / "reader.onnx"), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout or () if line.startswith("serving"))
            client = http.InferenceServerClient(f"127.0.0.1:{port}")
            request = [http.InferInput("image", image.shape, "FP32").set_data_from_numpy(image)]
            timers = {
                "served": lambda: setup.median_us(lambda: client.infer("reader", request)),
                "direct": lambda: setup.median_us(lambda: engine.run({"image": image})),
            }
            served, direct = setup.take_turns(timers).values()
        finally:
            server.terminate()
    print(f"a request takes {served:.0f} us, of which the server and the client add {served - direct:.0f} us")


def run(setup: Setup) -> None:
    bulk_scoring()
    added_latency(setup)
