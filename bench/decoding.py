"""Greedy decoding of language models that Optimum exported, against ONNX Runtime: the same tokens, and their time."""

import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import treadle

from bench.harness import TREADLE, Setup, onnxruntime_session, report

PAST, PRESENT = "past_key_values", "present"
PHRASE, PROMPT, CACHED, TOKENS = 7, 24, 900, 32
Feed = dict[str, Any]
Step = Callable[[Feed], Feed]


def present_of(name: str) -> str:
    return name.replace(PAST, PRESENT)


class Peer:
    """Runs a file's model with its presents fed back, as a tied stream does."""

    def __init__(self, path: Path, threads: int) -> None:
        self.session = onnxruntime_session(path, threads)
        self.inputs = {port.name: port.shape for port in self.session.get_inputs()}
        self.outputs = [port.name for port in self.session.get_outputs()]
        self.ties = {
            name: present_of(name) for name in self.inputs if PAST in name and present_of(name) in self.outputs
        }

    def run(self, feed: Feed) -> Feed:
        return dict(zip(self.outputs, self.session.run(None, {name: feed[name] for name in self.inputs}), strict=True))

    def start(self) -> Step:
        state: Feed = {}

        def step(feed: Feed) -> Feed:
            outputs = self.run(feed | state)
            state.update({name: outputs[output] for name, output in self.ties.items()})
            return outputs

        return step


class Ours:
    def __init__(self, path: Path, threads: int, ties: dict[str, str]) -> None:
        self.engine = treadle.build(path, device="cpu", threads=threads)
        self.ties = ties

    def run(self, feed: Feed) -> Feed:
        return self.engine.run({name: feed[name] for name in self.engine.inputs})

    def start(self) -> Step:
        stream, names = self.engine.stream(self.ties), list(self.engine.inputs)

        def step(feed: Feed) -> Feed:
            outputs = stream.run({name: feed[name] for name in names})
            names[:] = [name for name in names if name not in self.ties]
            return outputs

        return step


def continuation(step: Step, feed: Feed, length: int) -> Iterator[int]:
    """After `length` tokens, of which `feed` holds the last or all."""
    while True:
        count = feed["input_ids"].shape[1]
        places = np.arange(length - count, length)
        feed |= {
            "attention_mask": np.ones((1, length), np.int64),
            "position_ids": places[None],
            "cache_position": places,
        }
        token = int(step(feed)["logits"][0, -1].argmax())
        yield token
        feed["input_ids"], length = np.array([[token]]), length + 1


def decoders(folder: Path, threads: int) -> dict[str, Callable[[int], Iterator[int]]]:
    """By engine: what gives the tokens that follow a prompt of that length."""
    has_encoder = (folder / "encoder_model.onnx").exists()
    files = ["encoder_model", "decoder_model", "decoder_with_past_model"] if has_encoder else ["model"]
    peers = [Peer(folder / f"{file}.onnx", threads) for file in files]
    ours = [Ours(folder / f"{file}.onnx", threads, peer.ties) for file, peer in zip(files, peers, strict=True)]

    def tokens(models: list[Peer] | list[Ours], length: int) -> Iterator[int]:
        # A model goes on with a phrase that repeats, which it can do only if its cache is right.
        prompt = np.resize(np.random.default_rng(0).integers(1000, 5000, PHRASE), (1, length))
        if not has_encoder:
            empty = {
                name: np.zeros((1, shape[1], 0, shape[3]), np.float32)
                for name, shape in peers[0].inputs.items()
                if PAST in name
            }
            return continuation(models[0].start(), {"input_ids": prompt, **empty}, length)
        (encoded,) = models[0].run({"input_ids": prompt, "attention_mask": np.ones_like(prompt)}).values()
        feed = {
            "encoder_hidden_states": encoded,
            "encoder_attention_mask": np.ones_like(prompt),
            "input_ids": np.array([[0]]),
        }
        outputs = models[1].run(feed)
        feed |= {name: outputs[present_of(name)] for name in peers[2].inputs if PAST in name}
        return continuation(models[2].start(), feed | {"input_ids": outputs["logits"].argmax(-1)}, 2)

    return {"ONNX Runtime": lambda length: tokens(peers, length), TREADLE: lambda length: tokens(ours, length)}


def median_token_us(tokens: Iterator[int]) -> float:
    next(tokens)  # reads the prompt
    return float(np.median(np.diff([time.perf_counter() for _ in islice(tokens, TOKENS)]))) * 1e6


def run(setup: Setup, *folders: Path) -> None:
    for folder in folders:
        engines = decoders(folder, setup.threads)
        for length in (PROMPT, CACHED):
            theirs, ours = (list(islice(start(length), TOKENS)) for start in engines.values())
            if ours != theirs:
                raise SystemExit(f"{folder} gives {ours}, where ONNX Runtime gives {theirs}")
            timers = {
                name: lambda start=start, length=length: median_token_us(start(length))
                for name, start in engines.items()
            }
            report(f"{folder.name}, a token after {length}", setup.take_turns(timers))
