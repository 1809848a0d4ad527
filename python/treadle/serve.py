"""Serves a model over HTTP with the Open Inference Protocol, on Ray Serve."""

import argparse
import re
import signal
import sys
import threading
from pathlib import Path

import ray
from ray import serve

import treadle
from treadle._replica import LARGEST_BATCH, Replica
from treadle.cluster import _Parcel, _Workers, connect

__all__: list[str] = []


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, found '{text}'")
    return int(text)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m treadle.serve", description=__doc__)
    add = parser.add_argument
    add("model", metavar="MODEL", type=Path, help="a model file, a SavedModel folder or an engine")
    add("--name", help="in the routes. Default: the file's")
    add("--port", type=_count, default=8000, help="Default: 8000")
    add("--host", default="127.0.0.1", help="the address to listen on. Default: 127.0.0.1")
    add("--address", help="of a Ray cluster. Default: start a local Ray")
    add("--replicas", type=_count, default=1, metavar="N", help="Default: 1")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="of the replicas. Default: cpu")
    add(
        "--precision", choices=["fp32", "tf32", "fp16", "bf16", "int8", "fp8"], help="Default: an engine's own, or fp32"
    )
    add("--threads", type=_count, default=1, metavar="N", help="of each replica. Default: 1")
    add("--gpus", type=float, default=1, metavar="SHARE", help="of a GPU for each replica. Default: 1")
    add("--plugin", action="append", default=[], metavar="LIBRARY", help="custom ops, at this path on every node")
    add("--max-request-bytes", type=_count, default=64 << 20, metavar="N", help="Default: 64 MiB")
    add("--max-loop-trips", type=_count, default=0, metavar="N", help="refuse a request whose loop runs longer")
    options = parser.parse_args()
    options.name = options.name or options.model.stem
    if not re.fullmatch(r"[\w.-]+", options.name, re.ASCII):
        parser.error(f"--name: expected letters, digits, '.', '_' and '-', found '{options.name}'")
    return options


def _serve(options: argparse.Namespace) -> None:
    workers = _Workers(options.device, options.threads, options.gpus, options.plugin, options.max_loop_trips)
    for plugin in options.plugin:
        treadle.load_plugin(plugin)
    engine = treadle.build(options.model, device="cpu", precision=options.precision)
    # Ray would wait for ever for more cores than this machine has.
    local = {} if options.address else {"num_cpus": options.replicas * options.threads}
    connect(options.address, **local)
    if (
        not options.address
        and ray.cluster_resources().get("GPU", 0) < options.replicas * workers.resources()["num_gpus"]
    ):
        raise treadle.Error(
            f"this machine has too few GPUs for {options.replicas} replicas; --gpus lets them share one"
        )
    serve.start(http_options={"host": options.host, "port": options.port})
    deployment = serve.deployment(
        Replica,
        num_replicas=options.replicas,
        max_ongoing_requests=2 * LARGEST_BATCH,
        ray_actor_options=workers.resources(),
        logging_config={"enable_access_log": False},
    )
    application = deployment.bind(options.name, workers, _Parcel(engine), options.max_request_bytes)
    stopped = threading.Event()
    serve.run(application, name=options.name)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    print(f"serving http://{options.host}:{options.port}/v2/models/{options.name}", flush=True)
    stopped.wait()
    # A cluster's other applications go on.
    serve.delete(options.name) if options.address else ray.shutdown()


if __name__ == "__main__":
    try:
        _serve(_arguments())
    except (treadle.Error, ConnectionError, RuntimeError) as error:
        sys.exit(f"error: {error}")
