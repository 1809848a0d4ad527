"""Serving from Triton: what a request costs, throughput against run_many, and memory under abuse.

The client sends prepared bytes over plain sockets, so that it takes little of the processor from the server.
"""

import contextlib
import json
import multiprocessing
import selectors
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import treadle
from numpy.typing import NDArray

from bench.harness import Setup

READER = Path(__file__).parents[1] / "examples/ocr/reader.onnx"
CLIENTS, LINES, SOAK_REQUESTS = 32, 256, 100_000


def infer_request(model: str, name: str, array: NDArray[Any], shape: Sequence[int] | None = None) -> bytes:
    tensor = {"name": name, "datatype": "FP32", "shape": shape or array.shape}
    inputs = [tensor | {"parameters": {"binary_data_size": array.nbytes}}]
    head = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    lengths = f"Inference-Header-Content-Length: {len(head)}\r\nContent-Length: {len(head) + array.nbytes}"
    return f"POST /v2/models/{model}/infer HTTP/1.1\r\n{lengths}\r\n\r\n".encode() + head + array.tobytes()


class Connection:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")

    def answer(self, succeeds: bool = True) -> bytes:
        found, length = self.file.readline().split()[1], 0
        while (line := self.file.readline().lower()) != b"\r\n":
            if line.startswith(b"content-length:"):
                length = int(line.split(b":")[1])
        body = self.file.read(length)
        if (found == b"200") != succeeds:
            raise SystemExit(f"the status {found!r} was not expected: {body[:200]!r}")
        return body

    def ask(self, request: bytes, succeeds: bool = True) -> bytes:
        self.socket.sendall(request)
        return self.answer(succeeds)

    def statistics(self, model: str) -> Mapping[str, Any]:
        return json.loads(self.ask(f"GET /v2/models/{model}/stats HTTP/1.1\r\n\r\n".encode()))["model_stats"][0]


@contextlib.contextmanager
def serving(setup: Setup, *models: Path) -> Iterator[tuple[int, psutil.Process]]:
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)]
    flags = [f"--{name}-port={port}" for name, port in zip(("http", "grpc", "metrics"), ports, strict=True)]
    command = [str(setup.program), "serve", *map(str, models), f"--threads={setup.threads}", *flags]
    with (setup.work / "triton.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", ports[2])):
                    break
                time.sleep(0.1)
            else:
                raise SystemExit(f"the server did not start; see {log.name}")
            yield ports[0], psutil.Process(server.pid).children()[0]
        finally:
            server.terminate()


def latency(setup: Setup, port: int, engine: treadle.Engine) -> None:
    connection, x = Connection(port), np.zeros((1, 24), np.float32)
    request = infer_request("small", "x", x)
    timers = {
        "served": lambda: setup.median_us(lambda: connection.ask(request)),
        "direct": lambda: setup.median_us(lambda: engine.run({"x": x})),
    }
    served, direct = setup.take_turns(timers).values()
    spent = connection.statistics("small")["inference_stats"]
    inside = sum(spent[f"compute_{part}"]["ns"] for part in ("input", "infer", "output")) / spent["success"]["count"]
    print(f"a small request takes {served:.0f} us, and the model {direct:.0f} us of that")
    print(f"by Triton's statistics, the back end adds {inside / 1000 - direct:.0f} us on average")


def keep_busy(port: int, clients: int, requests: Sequence[bytes], repeats: int) -> tuple[float, float]:
    """Every client sends its next request as soon as it has an answer. Gives the times of the start and the end."""
    connections = [Connection(port) for _ in range(clients)]
    waiting, answered = list(requests) * repeats, 0
    with selectors.DefaultSelector() as selector:
        start = time.monotonic()
        for connection in connections:
            selector.register(connection.socket, selectors.EVENT_READ, connection)
            connection.socket.sendall(waiting.pop())
        while answered < len(requests) * repeats:
            for key, _ in selector.select():
                key.data.answer()
                answered += 1
                if waiting:
                    key.data.socket.sendall(waiting.pop())
    return start, time.monotonic()


def throughput(setup: Setup, port: int) -> None:
    draw, engine = np.random.default_rng(0), treadle.build(READER, threads=setup.threads)
    feeds = [{"image": draw.random((1, 1, 32, width), np.float32)} for width in draw.integers(64, 641, LINES)]
    requests = [infer_request("reader", "image", feed["image"]) for feed in feeds]

    def direct_us() -> float:
        start = time.perf_counter()
        engine.run_many(feeds)
        return (time.perf_counter() - start) * 1e6 / LINES

    # One Python process cannot keep a GPU busy.
    processes, repeats = (4, 100) if engine.device == "cuda" else (1, 1)
    with multiprocessing.get_context("spawn").Pool(processes) as pool:

        def served_us() -> float:
            shares = [(port, CLIENTS // processes, requests[i::processes], repeats) for i in range(processes)]
            starts, ends = zip(*pool.starmap(keep_busy, shares), strict=True)
            return float(max(ends) - min(starts)) * 1e6 / (LINES * repeats)

        served, direct = setup.take_turns({"served": served_us, "direct": direct_us}).values()
    print(
        f"{CLIENTS} clients on {engine.device}: {1e6 / served:.0f} lines/s, which is {direct / served:.0%} "
        f"of run_many's {1e6 / direct:.0f}"
    )


def memory(port: int, server: psutil.Process) -> None:
    x = np.zeros((1, 24), np.float32)
    good = infer_request("small", "x", x)
    bad = [
        infer_request("small", "x", x, [2, 24]),
        infer_request("small", "z", x),
        good.replace(b'"inputs"', b'"inputs,'),
        infer_request("reader", "image", np.zeros((1, 1, 32, 1), np.float32)),
    ]
    oversized = infer_request("small", "x", np.zeros((720_000, 24), np.float32))
    connection, resident = Connection(port), []
    for i in range(1, SOAK_REQUESTS + 1):
        if i % 10_000 == 5_000:
            connection.ask(oversized, succeeds=False)
        elif i % 100 == 1:  # hangs up before the answer, or before its own end
            with socket.create_connection(("127.0.0.1", port)) as hasty:
                hasty.sendall(good if i % 200 == 1 else good[:-9])
        elif i % 10 == 3:
            connection.ask(bad[i // 10 % len(bad)], succeeds=False)
        else:
            connection.ask(good)
        if i % 20_000 == 0:
            resident.append(f"{server.memory_info().rss / 2**20:.1f}")
    print(f"resident MiB after each 20,000 requests, bad ones among them: {', '.join(resident)}")


def run(setup: Setup) -> None:
    network = treadle.Network()
    network.output("y", network.tanh(network.dense(network.input("x", ["N", 24]), np.ones((8, 24), np.float32))))
    small = treadle.build(network, threads=setup.threads)
    small.save(setup.work / "small.treadle")
    with serving(setup, setup.work / "small.treadle", READER) as (port, server):
        parts = {
            "latency": lambda: latency(setup, port, small),
            "throughput": lambda: throughput(setup, port),
            "memory": lambda: memory(port, server),
        }
        for name in setup.only or parts:
            parts[name]()
