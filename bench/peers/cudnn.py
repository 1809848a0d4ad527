"""cuDNN's recurrent layers called directly, with each of its algorithms: PyTorch seldom tries the persistent ones."""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from functools import cache

import torch

from bench.harness import Timer
from bench.peers.graphs import Replay, fastest

# The values of cuDNN's enums.
CELLS = {"LSTM": 2, "GRU": 3}
ALGORITHMS, PERSIST_DYNAMIC = range(4), 2
FLOAT, HALF = 0, 2
TENSOR_OP_MATH, FMA_MATH = 1, 3
DOUBLE_BIAS, LINEAR_INPUT, SEQ_MAJOR_PACKED, INFERENCE = 2, 0, 1, 0


class Unsupported(Exception):
    pass


@dataclass(frozen=True)
class Layer:
    cell: str
    features: int
    hidden: int
    layers: int
    directions: int
    steps: int
    batch: int


@cache
def library() -> ctypes.CDLL:
    torch.backends.cudnn.version()  # loads PyTorch's copy, which the name then finds
    return ctypes.CDLL("libcudnn.so.9")


def cudnn(function: str, *arguments: object) -> None:
    if getattr(library(), f"cudnn{function}")(*arguments):
        raise Unsupported(function)


def create(kind: str) -> c_void_p:
    made = c_void_p()
    cudnn(f"Create{kind}", byref(made))
    return made


def ints(*values: int) -> object:
    return (c_int * len(values))(*values)


def forward_call(layer: Layer, algorithm: int, dtype: torch.dtype) -> Callable[[], None]:
    kind, math = (HALF, TENSOR_OP_MATH) if dtype == torch.float16 else (FLOAT, FMA_MATH)
    handle, rnn, state = create(""), create("RNNDescriptor"), create("TensorDescriptor")
    modes = (algorithm, CELLS[layer.cell], DOUBLE_BIAS, layer.directions - 1, LINEAR_INPUT, kind, FLOAT, math)
    cudnn("SetRNNDescriptor_v8", rnn, *modes, layer.features, layer.hidden, layer.hidden, layer.layers, None, 0)
    if algorithm == PERSIST_DYNAMIC:
        cudnn("BuildRNNDynamic", handle, rnn, layer.batch)
    lengths = [layer.steps] * layer.batch
    x, y = create("RNNDataDescriptor"), create("RNNDataDescriptor")
    widths = (layer.features, layer.hidden * layer.directions)
    for data, width in zip((x, y), widths, strict=True):
        cudnn(
            "SetRNNDataDescriptor", data, kind, SEQ_MAJOR_PACKED, layer.steps, layer.batch, width, ints(*lengths), None
        )
    sizes = ints(layer.layers * layer.directions, layer.batch, layer.hidden)
    cudnn("SetTensorNdDescriptor", state, kind, 3, sizes, ints(layer.batch * layer.hidden, layer.hidden, 1))
    weight_bytes, work_bytes = c_size_t(), c_size_t()
    cudnn("GetRNNWeightSpaceSize", handle, rnn, byref(weight_bytes))
    cudnn("GetRNNTempSpaceSizes", handle, rnn, INFERENCE, x, byref(work_bytes), byref(c_size_t()))

    tensors = [
        torch.tensor(lengths, dtype=torch.int32, device="cuda"),
        *(torch.randn(layer.steps, layer.batch, width, dtype=dtype, device="cuda") for width in widths),
        torch.empty(weight_bytes.value // dtype.itemsize, dtype=dtype, device="cuda").uniform_(-0.06, 0.06),
        torch.empty(work_bytes.value + 1, dtype=torch.uint8, device="cuda"),
    ]

    def forward() -> None:
        steps, source, result, weights, work = (c_void_p(tensor.data_ptr()) for tensor in tensors)
        cudnn("SetStream", handle, c_void_p(torch.cuda.current_stream().cuda_stream))
        no_states = (state, None, None, state, None, None)
        spaces = (weight_bytes, weights, work_bytes, work, c_size_t(0), None)
        cudnn("RNNForward", handle, rnn, INFERENCE, steps, x, source, y, result, *no_states, *spaces)

    return forward


def cudnn_timer(layer: Layer, precision: str) -> Timer:
    """The fastest algorithm. In fp16, float32 may stand in where that is faster."""
    timers: list[Timer] = []
    for dtype in [torch.float32] + [torch.float16] * (precision == "fp16"):
        for algorithm in ALGORITHMS:
            with suppress(Unsupported):
                timers.append(Replay(forward_call(layer, algorithm, dtype)))
    return fastest(timers)
