"""Each GPU peer at its best: batch norm folded, channels last, convolutions tuned, replayed as a CUDA graph."""

import os
import random
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from bench.breadth import NETWORKS
from bench.harness import Row, Timer, distance
from bench.peers.cudnn import Layer, cudnn_timer
from bench.peers.graphs import Replay
from bench.workloads import Crnn, NormLstm, Recurrent, build

DTYPES = {"fp32": torch.float32, "fp16": torch.float16}


def model_of(row: Row) -> nn.Module:
    return NETWORKS[row.workload].build() if row.workload in NETWORKS else build(row.workload)


def on_gpu(x: Tensor, precision: str) -> Tensor:
    x = x.to("cuda", DTYPES[precision] if x.is_floating_point() else x.dtype)
    return x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x


def prepared_model(row: Row) -> nn.Module:
    model = model_of(row)
    for block in model.modules():
        if isinstance(block, nn.Sequential) and len(block) > 1 and isinstance(block[1], nn.BatchNorm2d):
            block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()
    model = model.to("cuda", DTYPES[row.precision]).to(memory_format=torch.channels_last)
    for layer in model.modules():
        if isinstance(layer, nn.RNNBase):
            layer.flatten_parameters()
    return model


def random_input(shape: tuple[int, ...], precision: str) -> Tensor:
    return on_gpu(torch.randn(shape), precision)


def own_error(row: Row) -> float:
    """How far PyTorch in the row's precision is from PyTorch in float32 on the CPU."""
    x = torch.from_numpy(row.inputs()["x"])
    narrow = prepared_model(row)(on_gpu(x, row.precision))
    return distance(narrow.float().cpu().numpy(), model_of(row)(x).numpy())


def wall_us(call: Callable[[Any], object], x: object) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    call(x)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e6


def changing_width_timers(model: nn.Module, row: Row, narrowest: int) -> dict[str, Timer]:
    unseen = random.Random(0).sample(range(narrowest, row.shape[-1] + 1), row.shape[-1] + 1 - narrowest)
    lines: list[Tensor] = []
    model(random_input((*row.shape[:-1], narrowest - 1), row.precision))

    def again() -> float:
        return statistics.fmean(wall_us(model, line) for line in lines)

    def new() -> float:
        lines[:] = [random_input((*row.shape[:-1], unseen.pop()), row.precision) for _ in range(50)]
        return again()

    return {"PyTorch, new widths": new, "PyTorch, widths seen before": again}


def recurrent_timer(rnn: nn.RNNBase, steps: int, batch: int, precision: str) -> Timer:
    layer = Layer(rnn.mode, rnn.input_size, rnn.hidden_size, rnn.num_layers, 1 + rnn.bidirectional, steps, batch)
    return cudnn_timer(layer, precision)


def compiled_timer(model: nn.Module, x: Tensor) -> Timer:
    compiled = torch.compile(model, dynamic=False)
    return Replay(lambda: compiled(x))


def parts_timer(model: Crnn, x: Tensor, precision: str) -> Timer:
    """The best convolutions plus the best recurrent layers, without the dense ones: a stricter bar than any product."""
    batch, _, _, steps = model.cnn(x).shape
    parts = [
        compiled_timer(model.cnn, x),
        *(recurrent_timer(r, steps, batch, precision) for r in (model.rnn1, model.rnn2)),
    ]
    return lambda: sum(part() for part in parts)


def scan_timer(model: NormLstm, row: Row) -> Timer:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    import jax.numpy as jnp

    w = {name: jnp.asarray(value.cpu().numpy()) for name, value in model.state_dict().items()}

    def step(state: tuple[Any, Any], gates: Any) -> tuple[tuple[Any, Any], None]:
        h, c = state
        z = gates + h @ w["hh.weight"].T
        z = (z - z.mean(1, keepdims=True)) * jax.lax.rsqrt(z.var(1, keepdims=True) + 1e-5)
        i, f, g, o = jnp.split(z * w["norm.weight"] + w["norm.bias"], 4, 1)
        c = jax.nn.sigmoid(f + 1) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

    @jax.jit
    def run(x: Any) -> Any:
        zeros = jnp.zeros((row.shape[1], model.hidden))
        return jax.lax.scan(step, (zeros, zeros), x @ w["ih.weight"].T + w["ih.bias"], unroll=20)[0][0]

    x = jax.random.normal(jax.random.key(0), row.shape)
    run(x).block_until_ready()
    return lambda: statistics.median(wall_us(lambda x: run(x).block_until_ready(), x) for _ in range(20))


def timers_for(row: Row, tuning: AbstractContextManager[object]) -> dict[str, Timer]:
    """`tuning` is held while cuDNN chooses its convolutions by timing, which other processes' turns would upset."""
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = row.precision != "fp32"
    model = prepared_model(row)
    if row.narrowest:
        return changing_width_timers(model, row, row.narrowest)
    torch.backends.cudnn.benchmark = True
    x = on_gpu(torch.from_numpy(row.inputs()["x"]), row.precision)
    with tuning:
        model(x)
    timers: dict[str, Timer] = {"PyTorch graph": Replay(lambda: model(x))}
    if isinstance(model, Crnn):
        timers["parts"] = parts_timer(model, x, row.precision)
    elif isinstance(model, Recurrent):
        timers["cuDNN"] = recurrent_timer(model.rnn, row.shape[0], row.shape[1], row.precision)
    elif isinstance(model, NormLstm):
        timers["JAX scan"] = scan_timer(model, row)
    else:
        timers["torch.compile"] = compiled_timer(model, x)
    return timers
