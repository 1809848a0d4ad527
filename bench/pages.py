"""Whole pages from PNG files to text on the CPU, against the same two models under ONNX Runtime and OpenCV."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import treadle

from bench.harness import TREADLE, Setup, report
from bench.peers.opencv_pages import PageReader
from bench.rendered import character_error, write_page

PAGES, GROW = 12, 2


def page_us(setup: Setup, read: Callable[[], object]) -> float:
    return setup.median_us(read) / PAGES


def run(setup: Setup, detector: Path, reader: Path, alphabet: Path) -> None:
    paths = [setup.work / f"page{seed:02}.png" for seed in range(PAGES)]
    drawn = [write_page(path, seed) for seed, path in enumerate(paths)]
    first, second = (treadle.build(model, device="cpu", threads=setup.threads) for model in (detector, reader))
    pipeline = treadle.Pipeline(first.with_settings(grow=GROW), second.with_settings(alphabet=alphabet))
    peer = PageReader(detector, reader, alphabet, setup.threads, GROW)

    def own() -> list[list[str]]:
        pages = []
        pipeline.run_files(paths, lambda frame: pages.append([box.parts[0].text for box in frame.findings]))
        return pages

    readers: dict[str, Callable[[], list[list[str]]]] = {
        TREADLE: own,
        "ONNX Runtime and OpenCV": lambda: list(map(peer, paths)),
    }
    for name, read in readers.items():
        print(f"{name}: {character_error(read(), drawn):.2%} character error")
    report("a page", setup.take_turns({name: partial(page_us, setup, read) for name, read in readers.items()}))
