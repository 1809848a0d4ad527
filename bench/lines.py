"""`treadle ocr` on folders of PNG lines: lines a second on the GPU, and N threads against N processes on the CPU."""

import os
import shutil
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from bench.harness import Setup

EXAMPLE = Path("examples/ocr")
DISTINCT, GPU_LINES, LINES_A_THREAD = 500, 60_000, 1000


class Reading(NamedTuple):
    seconds: float
    mebibytes: float  # the peak of the largest process
    texts: list[str]


def folder_of(setup: Setup, count: int) -> Path:
    """The example's lines, stretched to hundreds of widths."""
    folder = setup.work / f"lines-{count}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    samples = [Image.open(path) for path in sorted((EXAMPLE / "lines").glob("*.png"))]
    for number in range(count):
        path = folder / f"{number:06}.png"
        if number >= DISTINCT:
            path.hardlink_to(folder / f"{number % DISTINCT:06}.png")
            continue
        line = samples[number % len(samples)]
        line.resize((round(line.width * (0.85 + 0.4 * number / DISTINCT)), line.height)).save(path)
    return folder


def read(setup: Setup, folder: Path, *flags: object, processes: int = 1) -> Reading:
    words = [setup.program, "ocr", EXAMPLE / "reader.onnx", folder, "--alphabet", EXAMPLE / "alphabet.txt", *flags]
    outputs = [setup.work / f"lines-{number}.txt" for number in range(processes)]
    start, children = time.perf_counter(), []
    for output in outputs:
        with output.open("w") as file:
            children.append(subprocess.Popen(list(map(str, words)), stdout=file))
    ends = [os.wait4(child.pid, 0) for child in children]
    seconds = time.perf_counter() - start
    if any(status for _, status, _ in ends):
        raise SystemExit("treadle ocr failed")
    texts = [line.split("\t")[1] for line in outputs[0].read_text().splitlines()]
    return Reading(seconds, max(usage.ru_maxrss for *_, usage in ends) / 1024, texts)


def on_the_gpu(setup: Setup) -> None:
    few, many = folder_of(setup, GPU_LINES // 10), folder_of(setup, GPU_LINES)
    wanted = read(setup, folder_of(setup, DISTINCT), "--device", "cpu").texts * (GPU_LINES // DISTINCT)
    for precision in ("fp32", "fp16"):
        flags = ("--device", "cuda", "--precision", precision, "--threads", setup.threads)
        read(setup, few, *flags)  # fills the cache of compiled kernels
        short, long = read(setup, few, *flags), read(setup, many, *flags)
        rate = (len(long.texts) - len(short.texts)) / (long.seconds - short.seconds)
        differing = sum(got != want for got, want in zip(long.texts, wanted, strict=True))
        print(f"{precision}: {rate:.0f} lines a second after start-up, {long.seconds:.1f} s for {GPU_LINES}")
        print(
            f"  {short.mebibytes:.0f} MiB for a tenth, {long.mebibytes:.0f} MiB for all; {differing} unlike the CPU's"
        )


def on_the_cpu(setup: Setup) -> None:
    part, whole = folder_of(setup, LINES_A_THREAD), folder_of(setup, LINES_A_THREAD * setup.threads)
    threads, processes = [], []
    for _ in range(setup.rounds):
        threads.append(read(setup, whole, "--device", "cpu", "--threads", setup.threads))
        processes.append(read(setup, part, "--device", "cpu", "--threads", 1, processes=setup.threads))
    together, apart = min(threads), min(processes)
    if together.texts != apart.texts * setup.threads:
        raise SystemExit("the text depends on the number of threads")
    rate, share = len(together.texts) / together.seconds, apart.seconds / together.seconds
    print(
        f"{setup.threads} threads: {rate:.0f} lines a second in {together.mebibytes:.0f} MiB, {share:.0%} of processes"
    )


def run(setup: Setup) -> None:
    for device, suite in {"cpu": on_the_cpu, "cuda": on_the_gpu}.items():
        if device in (setup.only or ["cpu"]):
            suite(setup)
