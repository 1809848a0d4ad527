"""Decoding token by token with a key-value cache, on a GPU in fp16.

The model has GPT-2's sizes and seeded weights, and is exported as such models usually are: `past.N` in, `present.N`
out. Treadle runs it as a stream with those tied. The peer is PyTorch with a cache of fixed capacity, compiled and
replayed as a CUDA graph. Prints microseconds per token, over tokens 256 to 511, with the next token chosen on the GPU.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import treadle
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention as attend

from bench.harness import TREADLE, Setup, report
from bench.peers.graphs import Replay

LAYERS, WIDTH, HEADS, WORDS, LENGTH = 12, 768, 12, 50257, 512


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.out = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU("tanh"), nn.Linear(4 * WIDTH, WIDTH)
        )

    def project(self, x: Tensor) -> tuple[Tensor, ...]:
        return self.qkv(x).view(-1, 1, 3, HEADS, WIDTH // HEADS).permute(2, 0, 3, 1, 4).unbind(0)

    def finish(self, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WORDS, bias=False))

    def forward(self, token: Tensor, place: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        x, present = self.words(token) + self.places(place), []
        for layer, block in enumerate(self.blocks):
            q, k, v = block.project(x)
            present += [torch.cat([past[2 * layer], k], 2), torch.cat([past[2 * layer + 1], v], 2)]
            x = block.finish(x, attend(q, *present[-2:]))
        return self.head(x).argmax(-1), place + 1, *present

    def step_in_place(self, token: Tensor, place: Tensor, cache: list[Tensor]) -> None:
        x, seen = self.words(token) + self.places(place), (torch.arange(LENGTH, device=place.device) <= place)[None]
        for layer, block in enumerate(self.blocks):
            q, k, v = block.project(x)
            keys, values = cache[2 * layer].index_copy_(2, place, k), cache[2 * layer + 1].index_copy_(2, place, v)
            x = block.finish(x, attend(q, keys, values, seen))
        token.copy_(self.head(x).argmax(-1))
        place += 1


def per_token(step: Callable[[], object]) -> float:
    for _ in range(LENGTH // 2):
        step()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(LENGTH // 2):
        step()
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / (LENGTH // 2) * 1e6


INPUTS = ["token", "place", *(f"past.{i}" for i in range(2 * LAYERS))]
OUTPUTS = ["next", "next_place", *(f"present.{i}" for i in range(2 * LAYERS))]


def export(model: Decoder, path: Path) -> None:
    example = (
        torch.ones(2, 1).long(),
        torch.tensor([3]),
        *(torch.randn(2, HEADS, 3, WIDTH // HEADS) for _ in INPUTS[2:]),
    )
    axes = {"token": {0: "batch"}} | {name: {0: "batch", 2: "length"} for name in INPUTS[2:]}
    torch.onnx.export(
        model,
        example,
        path,
        input_names=INPUTS,
        output_names=OUTPUTS,
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )


def start_of(batch: int) -> tuple[Tensor, Tensor]:
    return torch.ones(batch, 1, dtype=torch.long, device="cuda"), torch.zeros(1, dtype=torch.long, device="cuda")


def treadle_per_token(engine: treadle.Engine, batch: int) -> float:
    first = dict(zip(INPUTS, start_of(batch), strict=False))
    first |= {name: torch.zeros(batch, HEADS, 0, WIDTH // HEADS, device="cuda") for name in INPUTS[2:]}
    stream, feeds = engine.stream(dict(zip(INPUTS, OUTPUTS, strict=True))), iter([first])
    return per_token(lambda: stream.run(next(feeds, {})))


def peer_per_token(model: Decoder, batch: int) -> float:
    token, place = start_of(batch)
    cache = [torch.zeros(batch, HEADS, LENGTH, WIDTH // HEADS, device="cuda").half() for _ in INPUTS[2:]]
    replay = Replay(partial(torch.compile(model.step_in_place, dynamic=False), token, place, cache))
    place.zero_()
    return per_token(replay.graph.replay)


def run(setup: Setup) -> None:
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    model, path = Decoder().eval(), setup.work / "decoder.onnx"
    export(model, path)
    engine, model = treadle.build(path, device="cuda", precision="fp16"), model.cuda().half()
    for batch in (1, 16):
        report(
            f"a token at batch {batch}",
            {TREADLE: treadle_per_token(engine, batch), "PyTorch": peer_per_token(model, batch)},
        )
