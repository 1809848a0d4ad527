"""Calls of unequal sizes through run_many: lines against their mean width, and sentences against PyTorch."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import treadle

from bench.harness import TOLERANCE, Setup, distance

READER = Path("examples/ocr/reader.onnx")
RANDOM = np.random.default_rng(0)
Calls = list[dict[str, Any]]


def checked(engine: treadle.Engine, calls: Calls) -> None:
    for call, result in zip(calls, engine.run_many(calls), strict=True):
        for name, alone in engine.run(call).items():
            if (error := distance(result[name], alone)) > TOLERANCE[engine.precision]:
                raise SystemExit(f"{name} differs from a separate call's by {error:.1e}")


def milliseconds(setup: Setup, **jobs: Any) -> dict[str, float]:
    times = setup.take_turns({name: partial(setup.median_us, job) for name, job in jobs.items()})
    return {name: us / 1000 for name, us in times.items()}


def built(setup: Setup, model: Path) -> treadle.Engine:
    engine = treadle.build(model, threads=setup.threads)
    return treadle.build(model, precision="fp16") if engine.device == "cuda" else engine


def lines(setup: Setup, name: str, model: Path) -> None:
    engine = built(setup, model)
    (port,) = engine.inputs
    widths = RANDOM.integers(64, 641, 256 if engine.device == "cuda" else 32)
    calls = [{port: RANDOM.standard_normal((1, 1, 32, width), np.float32)} for width in widths]
    even = {port: RANDOM.standard_normal((len(widths), 1, 32, int(widths.mean())), np.float32)}
    checked(engine, calls)
    ms = milliseconds(
        setup,
        ragged=lambda: engine.run_many(calls),
        even=lambda: engine.run(even),
        separate=lambda: [engine.run(call) for call in calls],
    )
    print(
        f"{name}, {len(widths)} lines on {engine.device}: {ms['ragged']:.2f} ms, {ms['ragged'] / ms['even']:.2f} "
        f"of one batch of the mean width ({ms['even']:.2f}); separate calls {ms['separate']:.2f}"
    )


def sentences(setup: Setup) -> None:
    """On the GPU alone. Both sides start from tokens there, and leave their results there."""
    import torch
    import transformers

    if not torch.cuda.is_available():
        return print("bert-base: skipped, for want of a GPU")

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.bert = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)

        def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> Any:
            return self.bert(ids, mask)[0]

    torch.manual_seed(0)
    model, path = Encoder().eval(), setup.work / "ragged-bert.onnx"
    if not path.exists():
        example = (torch.ones(2, 7, dtype=torch.long), torch.ones(2, 7, dtype=torch.long))
        sizes = {0: "batch", 1: "length"}
        torch.onnx.export(model, example, path, input_names=["ids", "mask"], dynamic_shapes=(sizes, sizes))
    engine = treadle.build(path, device="cuda", precision="fp16")
    lengths = RANDOM.integers(8, 513, 64)
    ids = RANDOM.integers(1000, 30000, (64, 512))
    mask = (np.arange(512) < lengths[:, None]).astype(np.int64)
    calls = [{"ids": ids[i : i + 1, :n], "mask": mask[i : i + 1, :n]} for i, n in enumerate(lengths)]
    checked(engine, calls)
    on_gpu = [{name: torch.from_numpy(value).cuda() for name, value in call.items()} for call in calls]
    padded = [torch.from_numpy(value[:, : lengths.max()]).cuda() for value in (ids, mask)]
    eager = model.half().cuda()

    def peer(module: Any) -> None:
        with torch.inference_mode():
            module(*padded)
        torch.cuda.synchronize()

    ms = milliseconds(
        setup,
        ragged=lambda: engine.run_many(on_gpu),
        eager=partial(peer, eager),
        compiled=partial(peer, torch.compile(eager, mode="reduce-overhead")),
    )
    print(
        f"bert-base, 64 sentences: {ms['ragged']:.2f} ms, {min(ms['eager'], ms['compiled']) / ms['ragged']:.2f} "
        f"times as fast as PyTorch on the padded batch (eager {ms['eager']:.2f}, compiled {ms['compiled']:.2f})"
    )


def run(setup: Setup) -> None:
    suites: dict[str, Callable[[], None]] = {
        "reader": lambda: lines(setup, "reader", READER),
        "crnn": lambda: lines(setup, "crnn", setup.model("crnn")),
        "bert-base": lambda: sentences(setup),
    }
    for name, measure in suites.items():
        if not setup.only or name in setup.only:
            measure()
