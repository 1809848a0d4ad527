"""On a GPU, against the best of PyTorch's CUDA graphs, torch.compile, cuDNN called directly, and JAX."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from bench.harness import TREADLE, Row, Setup, Timer, report, summarise

RECURRENT = [
    Row("crnn", (1, 1, 32, 100), "fp16"),
    Row("crnn", (1, 1, 32, 640), "fp16"),
    Row("crnn", (32, 1, 32, 100), "fp16"),
    Row("lstm128x2", (2000, 1, 24)),
    Row("lstm128x2", (200, 64, 24), "fp16"),
    Row("bilstm512", (27, 1, 64), "fp16"),
    Row("bilstm512", (200, 1, 64), "fp16"),
    Row("bilstm512", (200, 32, 64), "fp16"),
    Row("gru256", (500, 1, 64)),
    Row("normlstm256", (500, 1, 64)),
]
OTHERS = [
    Row("crnn", (1, 1, 32, 640), "fp16", narrowest=64),
    Row("ssd", (1, 3, 300, 300), "fp16"),
    Row("ssd", (32, 3, 300, 300), "fp16"),
    Row("resnet50", (1, 3, 224, 224), "fp16"),
    Row("resnet50", (32, 3, 224, 224), "fp16"),
]

# Compiling the peers takes minutes, so each row prepares in a process of its own, and keeps its timers there.
worker_timers: dict[str, Timer] = {}


def prepare(setup: Setup, row: Row, tuning: AbstractContextManager[object]) -> tuple[Path, list[str]]:
    from bench.peers.gpu import timers_for

    worker_timers.update(timers_for(row, tuning))
    return setup.checked_engine(setup.model(row.workload), row.inputs(), "cuda", row.precision), list(worker_timers)


def time_peer(name: str) -> float:
    return worker_timers[name]()


def ask(worker: ProcessPoolExecutor, name: str) -> float:
    return worker.submit(time_peer, name).result()


def run(setup: Setup) -> None:
    rows = setup.chosen(RECURRENT + OTHERS)
    with ThreadPoolExecutor() as exporters:
        list(exporters.map(setup.model, {row.workload for row in rows}))
    context = multiprocessing.get_context("spawn")
    workers = {row: ProcessPoolExecutor(1, context) for row in rows}
    with context.Manager() as manager:
        tuning = manager.Lock()
        preparing = {row: workers[row].submit(prepare, setup, row, tuning) for row in rows}
        prepared = {row: future.result() for row, future in preparing.items()}

    ratios = {}
    for row, (engine, peers) in prepared.items():
        timers: dict[str, Timer] = {name: partial(ask, workers[row], name) for name in peers}
        timers[TREADLE] = setup.treadle_timer(engine, "cuda", row)
        ratios[row] = report(f"{row.workload} {row.sizes} {row.precision}", setup.take_turns(timers))
    summarise("Fixed-shape recurrent rows, over the best peer", [ratios[row] for row in RECURRENT if row in ratios])
    for worker in workers.values():
        worker.shutdown(wait=False)
