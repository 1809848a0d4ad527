"""Ray Data stages. Each worker opens its engines once, and Ray runs a lost worker's rows again."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ray.data import ActorPoolStrategy, Dataset

import treadle
from treadle.cluster import _Parcel, _Workers

__all__ = ["run_engine", "run_pipeline"]

_Row = dict[str, Any]


def run_engine(
    dataset: Dataset,
    engine: treadle.Engine,
    *,
    workers: int | None = None,
    device: str = "cpu",
    threads: int = 1,
    gpus: float = 1,
    plugins: Sequence[str] = (),
) -> Dataset:
    """One call for each row, from the columns named as the inputs to new ones named as the outputs."""
    return _map(dataset, _EngineStage, workers, _Workers(device, threads, gpus, plugins), _Parcel(engine))


def run_pipeline(
    dataset: Dataset,
    first: treadle.Engine,
    second: treadle.Engine | None = None,
    *,
    column: str = "bytes",
    workers: int | None = None,
    device: str = "cpu",
    threads: int = 1,
    gpus: float = 1,
    plugins: Sequence[str] = (),
) -> Dataset:
    """Adds `text`, `findings` and `error` for the image in `column`: a file's bytes, its path, or pixels.

    A PDF or a TIFF gives those of all its pages.
    """
    treadle.Pipeline(first, second)  # so that a wrong setting fails here, and not on every worker
    parcels = [_Parcel(engine) for engine in (first, second) if engine]
    return _map(dataset, _PipelineStage, workers, _Workers(device, threads, gpus, plugins), parcels, column)


def _map(dataset: Dataset, stage: type, count: int | None, workers: _Workers, *arguments: object) -> Dataset:
    pool = ActorPoolStrategy(size=count)
    return dataset.map(stage, compute=pool, fn_constructor_args=(workers, *arguments), **workers.resources())


def _cell(row: _Row, column: str) -> Any:
    if column not in row:
        raise treadle.Error(f"expected the column '{column}', found {', '.join(row)}")
    return row[column]


class _EngineStage:
    def __init__(self, workers: _Workers, parcel: _Parcel) -> None:
        self.engine = workers.open(parcel)

    def __call__(self, row: _Row) -> _Row:
        return row | self.engine.run({name: _cell(row, name) for name in self.engine.inputs})


class _PipelineStage:
    def __init__(self, workers: _Workers, parcels: list[_Parcel], column: str) -> None:
        self.pipeline = treadle.Pipeline(*map(workers.open, parcels))
        self.has_second, self.column = len(parcels) > 1, column

    def __call__(self, row: _Row) -> _Row:
        image = _cell(row, self.column)
        try:
            findings, error = self.find(image), ""
        except treadle.Error as cause:  # one bad image must not stop an archive
            findings, error = [], str(cause)
        lines = [part for finding in findings for part in finding.parts] if self.has_second else findings
        text = "\n".join(line.text for line in lines if line.text)
        return row | {"text": text, "findings": json.dumps(list(map(_described, findings))), "error": error}

    def find(self, image: Any) -> list[treadle.Finding]:
        if isinstance(image, str):
            return self.find_in_pages(image)
        if not isinstance(image, bytes):
            return self.pipeline.run(image)
        # The suffix only says that it may have pages: its bytes tell the format.
        with tempfile.NamedTemporaryFile(prefix="image-", suffix=".tif") as file:
            Path(file.name).write_bytes(image)
            return self.find_in_pages(file.name)

    def find_in_pages(self, path: str) -> list[treadle.Finding]:
        findings: list[treadle.Finding] = []

        def add(page: treadle.Frame) -> None:
            if page.error:
                raise treadle.Error(page.error)
            findings.extend(page.findings)

        self.pipeline.run_files([path], add)
        return findings


def _described(finding: treadle.Finding) -> _Row:
    parts = list(map(_described, finding.parts))
    return {
        "text": finding.text,
        "score": finding.score,
        "class": finding.class_id,
        "corners": finding.box,
        "parts": parts,
    }
