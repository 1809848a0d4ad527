"""UFF files written here, against NumPy."""

import struct

import numpy as np
import pytest
from graph_writer import field, varint
from onnx_runner import assert_close, random

DTYPES = {"float32": 0x20020, "int32": 0x10020}
AND_SO_ON = 2**31 - 1
NHWC, NCHW = [0, 2, AND_SO_ON, 1], [0, 1, 2, AND_SO_ON]
HWCK, HWKC = [2, AND_SO_ON, 1, 0], [2, AND_SO_ON, 0, 1]
IMAGE = random(2, 5, 6, 3)


def integers(values):
    return field(1, b"".join(varint(value) for value in values))


def data(value):
    """Bytes are a Data message already."""
    if isinstance(value, float):
        return varint(3 << 3 | 1) + struct.pack("<d", value)
    if isinstance(value, list):
        return field(8, integers(value))
    return value if isinstance(value, bytes) else field({str: 1, bool: 5, int: 7}[type(value)], value)


def orders(*layouts):
    return field(104, b"".join(field(1, field(1, field(1, -1) + field(2, integers(layout)))) for layout in layouts))


def node(name, operation, *inputs, **fields):
    pairs = b"".join(field(4, field(1, key) + field(2, data(value))) for key, value in fields.items())
    return field(2, field(1, name) + b"".join(field(2, text) for text in inputs) + field(3, operation) + pairs)


def write(folder, *nodes, shape=(-1, -1, -1, 3), **constants):
    """A graph from "x" to "y". Its nodes are listed outputs first, as the converter lists them."""
    nodes = [node("MarkOutput_0", "MarkOutput", "y"), *reversed(nodes)]
    nodes.append(node("x", "Input", shape=list(shape), dtype=field(101, DTYPES["float32"])))
    referenced = b""
    for name, value in constants.items():
        dtype = field(101, DTYPES[value.dtype.name])
        nodes.append(node(name, "Const", shape=list(value.shape), dtype=dtype, values=field(100, f"weights_{name}")))
        referenced += field(5, field(1, f"weights_{name}") + field(2, field(9, value.tobytes())))
    (folder / "model.uff").write_bytes(field(4, b"".join(nodes)) + referenced)
    return folder / "model.uff"


def check(treadle, want, *nodes, **constants):
    assert_close(treadle.run(write(treadle.folder, *nodes, **constants), {"x": IMAGE}), [want])


def patches(size, stride, pads):
    """[N, H, W, C, size, size]"""
    padded = np.pad(IMAGE, [(0, 0), *pads, (0, 0)])
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]


def test_convolution_with_same_padding(treadle):
    w = random(3, 3, 3, 4)
    conv = node("y", "Conv", "x", "w", strides=[2, 2], implicit_padding="same", inputs_orders=orders(NHWC, HWCK))
    check(treadle, np.einsum("nhwcij,ijck->nhwk", patches(3, 2, [(1, 1), (0, 1)]), w), conv, w=w)


def test_depthwise_convolution_with_the_channels_first(treadle):
    w = random(2, 2, 3, 2)
    want = np.einsum("nhwcij,ijcm->ncmhw", patches(2, 1, [(1, 1), (0, 0)]), w).reshape(2, 6, 6, 5)
    planar = node("planar", "Transpose", "x", permutation=[0, 3, 1, 2])
    conv = node("y", "Conv", "planar", "w", padding=[1, 0], number_groups=3, inputs_orders=orders(NCHW, HWCK))
    check(treadle, want, planar, conv, w=w)


def test_transposed_convolution(treadle):
    w = random(2, 2, 4, 3)
    want = np.einsum("nhwc,ijkc->nhiwjk", IMAGE, w).reshape(2, 10, 12, 4)
    conv = node("y", "ConvTranspose", "x", "w", "size", strides=[2, 2], inputs_orders=orders(NHWC, HWKC))
    check(treadle, want, conv, w=w, size=np.int32(want.shape))


@pytest.mark.parametrize(("func", "reduce"), [("max", np.max), ("avg", np.mean)])
def test_a_pools_explicit_padding_is_zeros(treadle, func, reduce):
    pool = node("y", "Pool", "x", func=func, kernel=[2, 2], strides=[2, 2], padding=[1, 1], inputs_orders=orders(NHWC))
    check(treadle, reduce(patches(2, 2, [(1, 1), (1, 1)]), (4, 5)), pool)


def test_classifier_head(treadle):
    w, gamma, beta, mean = random(4, 3), *random(3, 3)
    normal = np.clip((IMAGE - mean) / np.sqrt(gamma**2 + 0.5) * gamma + beta, 0, 6)
    scores = np.exp(normal.mean((1, 2)) @ w.T)
    check(
        treadle,
        scores / scores.sum(1, keepdims=True),
        node("variance", "Unary", "gamma", func="square"),
        node("bn", "BatchNorm", "x", "gamma", "beta", "mean", "variance", epsilon=0.5, inputs_orders=orders(NHWC)),
        node("relu", "Activation", "bn", func="relu6"),
        node("pool", "Reduce", "relu", func="mean", axes=[1, 2], keepdims=True),
        node("flat", "Flatten", "pool"),
        node("fc", "FullyConnected", "flat", "w", inputs_orders=orders([0, 1], [0, 1])),
        node("y", "Softmax", "fc", axis=0, inputs_orders=orders(NCHW)),
        w=w,
        gamma=gamma,
        beta=beta,
        mean=mean,
    )


def test_local_response_normalization_is_over_the_last_axis(treadle):
    squares = np.pad(IMAGE**2, [(0, 0)] * 3 + [(1, 1)])
    want = IMAGE / (2 + 0.5 * (squares[..., :-2] + squares[..., 1:-1] + squares[..., 2:])) ** 0.75
    check(treadle, want, node("y", "LRN", "x", window_size=1, alpha=0.5, beta=0.75, k=2.0, inputs_orders=orders(NCHW)))


def test_shape_arithmetic_slicing_and_padding(treadle):
    check(
        treadle,
        np.pad(IMAGE[::-1].reshape(2, -1), [(0, 1), (2, 0)]),
        node("shape", "Shape", "x"),
        node("batch", "StridedSlice", "shape", "zero", "one", "one", shrink_axis_mask=1),
        node("rest", "Squeeze", "back", axes=[0]),
        node("target", "Stack", "batch", "rest", axis=0),
        node("turned", "StridedSlice", "x", "zero", "zero", "back", begin_mask=1, end_mask=1),
        node("rows", "Reshape", "turned", "target"),
        node("y", "Pad", "rows", "pads"),
        zero=np.int32([0]),
        one=np.int32([1]),
        back=np.int32([-1]),
        pads=np.int32([[0, 1], [2, 0]]),
    )


def test_an_input_without_a_shape_needs_one(treadle):
    model = write(treadle.folder, node("y", "LeakyRelu", "x", alpha=0.1), shape=())
    assert "--shape x=" in treadle.error("inspect", model)
    assert treadle.inspect(model, "--shape", "x=2x7")["outputs"][0]["shape"] == [2, 7]


def test_plugins_are_named_unless_they_are_cut_off(treadle):
    nodes = [node("a", "Unary", "x", func="neg"), node("b", "_Region_TRT", "a"), node("y", "_Reorg_TRT", "b")]
    model = write(treadle.folder, *nodes)
    assert "b (_Region_TRT), y (_Reorg_TRT)" in treadle.error("run", model)
    assert_close(treadle.run(model, {"x": IMAGE}, "--output", "a"), [-IMAGE])


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        (node("y", "Identity", "y"), "cycle"),
        (node("y", "Identity", "gone"), "no node named 'gone'"),
        (node("y", "Binary", "x", func="add"), "y (Binary): it needs 2 inputs"),
        (node("y", "Unary", "x", func="pow"), "the function 'pow'"),
        (node("y", "Pool", "x", func="max", kernel=[2, 2], inputs_orders=orders([0, 0, 1, 2])), "does not fit"),
    ],
)
def test_refuses_with_the_reason(treadle, broken, words):
    assert words in treadle.error("inspect", write(treadle.folder, broken))
