"""On a GPU, against the best of PyTorch's CUDA graphs, torch.compile, cuDNN called directly, and JAX."""

import multiprocessing
import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from bench.harness import TOLERANCE, TREADLE, Row, Setup, Timer, report, summarise
from bench.narrow import float_model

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


def prepare(setup: Setup, row: Row, tuning: AbstractContextManager[object]) -> tuple[Path, list[str], str]:
    """The engine, the peers' names, and a complaint if the engine's answer is further off than it may be."""
    from bench.peers.gpu import own_error, timers_for

    worker_timers.update(timers_for(row, tuning))
    engine, error = setup.engine_and_error(setup.model(row.workload), row.inputs(), "cuda", row.precision)
    # Untrained weights amplify rounding, in the peer as much as in Treadle.
    if error <= TOLERANCE[row.precision] or error <= (peer_error := own_error(row)):
        return engine, list(worker_timers), ""
    return engine, list(worker_timers), f"relative error {error:.1e}; PyTorch's in {row.precision} is {peer_error:.1e}"


def time_peer(name: str) -> float:
    return worker_timers[name]()


def ask(worker: ProcessPoolExecutor, name: str) -> float:
    return worker.submit(time_peer, name).result()


def compare(setup: Setup, rows: list[Row]) -> tuple[dict[Row, float], dict[Row, Path], bool]:
    """Prints the rows. Gives their ratios to the best peer, their engines, and whether all answers pass the check."""
    with ThreadPoolExecutor() as exporters:
        list(exporters.map(partial(float_model, setup), {row.workload: row for row in rows}.values()))
    context = multiprocessing.get_context("spawn")
    workers = {row: ProcessPoolExecutor(1, context) for row in rows}
    with context.Manager() as manager:
        tuning = manager.Lock()
        preparing = {row: workers[row].submit(prepare, setup, row, tuning) for row in rows}
        prepared = {row: future.result() for row, future in preparing.items()}

    ratios = {}
    for row, (engine, peers, complaint) in prepared.items():
        timers: dict[str, Timer] = {name: partial(ask, workers[row], name) for name in peers}
        timers[TREADLE] = setup.treadle_timer(engine, "cuda", row)
        ratios[row] = report(f"{row.workload} {row.sizes} {row.precision}", setup.take_turns(timers))
        if complaint:
            print(f"  FAILS the check of {TOLERANCE[row.precision]:g}: {complaint}")
    for worker in workers.values():
        worker.shutdown()
    engines = {row: engine for row, (engine, _, _) in prepared.items()}
    return ratios, engines, not any(complaint for _, _, complaint in prepared.values())


def run(setup: Setup) -> None:
    ratios, engines, passes = compare(setup, setup.chosen(RECURRENT + OTHERS))
    summarise("Fixed-shape recurrent rows, over the best peer", [ratios[row] for row in RECURRENT if row in ratios])
    if RECURRENT[0] in engines:
        subprocess.run([setup.program.with_name("time_widths"), engines[RECURRENT[0]]], check=True)
    if not passes:
        raise SystemExit("some rows are outside their tolerance, and further off than PyTorch")
