"""Models that come quantised."""

import numpy as np
import onnx
import pytest
from graph_writer import constant, field, graph, node, placeholder
from onnx_runner import (
    assert_close,
    assert_matches_onnxruntime,
    onnxruntime_outputs,
    parse,
    random,
    run,
    saved,
    single_node,
)
from onnxruntime import quantization

IMAGE = random(2, 3, 9, 9)


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = [{"x": IMAGE}]

    def get_next(self):
        return self.left.pop() if self.left else None


def quantize(form, source, target):
    if form == "dynamic":
        return quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QUInt8)
    # Weights of 7 bits keep ONNX Runtime's own AVX2 kernels from saturating.
    settings = {"per_channel": True, "reduce_range": True, "quant_format": quantization.QuantFormat[form]}
    return quantization.quantize_static(source, target, Samples(), **settings)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_onnx_runtimes_forms_stay_narrow_and_run_on_integer_kernels(form, treadle):
    model = parse(
        """g (float[N, 3, 9, 9] x) => (float[N, 40] y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
            stem = Relu(a)
            b = Conv<pads = [1, 1, 1, 1]>(stem, w2)
            c = Add(b, stem)
            pooled = MaxPool<kernel_shape = [3, 3], strides = [3, 3]>(c)
            flat = Flatten(pooled)
            y = MatMul(flat, w3)
        }""",
        opset=17,
        w1=random(64, 3, 3, 3),
        b1=random(64),
        w2=random(64, 64, 3, 3) / 9,
        w3=random(576, 40),
    )
    quantize(form, saved(treadle, model), treadle.folder / "q.onnx")
    treadle.ok("build", "q.onnx", "-o", "q.treadle", "--device", "cpu")
    assert (treadle.folder / "q.treadle").stat().st_size < 0.3 * model.ByteSize()
    answers = onnxruntime_outputs(onnx.load(treadle.folder / "q.onnx"), {"x": IMAGE})
    assert_close(treadle.run("q.treadle", {"x": IMAGE}), answers, 3e-3)
    profile = treadle.ok("bench", "q.treadle", "--input", "x=in_0.npy", "--device", "cpu", "--duration", 0, "--profile")
    assert profile.count("int8 on ") == 3


def test_four_bit_weights_take_half_a_byte(treadle):
    inputs = [random(3, 256), random(256, 2, 64, dtype=np.uint8, low=0, high=256), random(512)]
    model, feed = single_node("com.microsoft.MatMulNBits", inputs, K=256, N=256, bits=4, block_size=128)
    treadle.ok("build", saved(treadle, model), "-o", "q.treadle", "--device", "cpu")
    assert (treadle.folder / "q.treadle").stat().st_size < 1.1 * model.ByteSize()
    assert_close(treadle.run("q.treadle", feed), onnxruntime_outputs(model, feed))


def test_tensorrts_fp8_nodes_round_to_three_bits_and_saturate(treadle):
    model = parse(
        """g (float[N] x) => (float[N] y) {
            q = trt.TRT_FP8QuantizeLinear(x, scale)
            y = trt.TRT_FP8DequantizeLinear(q, scale)
        }""",
        scale=np.float32(2),
    )
    x = np.float32([0, 2.125, 2.375, -35, 1e6, 0.002, 0.0019])
    assert run(treadle, model, {"x": x})[0].tolist() == [0, 2, 2.5, -36, 896, 2**-8, 0]


def test_an_eight_bit_tensorflow_graph_is_near_its_float_one(treadle):
    x, w, bias = random(4, 32), random(32, 8), random(8)
    quint8 = field(6, 12)

    def ends(name):
        return f"{name}:1", f"{name}:2"

    def quantized(name):
        return node(f"q{name}", "QuantizeV2", name, "low", "high", T=quint8, mode="MIN_FIRST")

    def requantized(name):
        measured = node(f"{name}_range", "RequantizationRange", name, *ends(name))
        bounds = f"{name}_range:0", f"{name}_range:1"
        return measured, node(f"q{name}", "Requantize", name, *ends(name), *bounds, out_type=quint8)

    (treadle.folder / "model.pb").write_bytes(
        graph(
            placeholder("x", (-1, 32)),
            *map(constant, ["w", "bias", "low", "high"], [w, bias, -1, 1]),
            *map(quantized, ["x", "w", "bias"]),
            node("a", "QuantizedMatMul", "qx", "qw", *ends("qx"), *ends("qw")),
            *requantized("a"),
            node("b", "QuantizedBiasAdd", "qa", "qbias", *ends("qa"), *ends("qbias")),
            *requantized("b"),
            node("c", "QuantizedRelu", "qb", *ends("qb")),
            node("y", "Dequantize", "c", *ends("c"), mode="MIN_FIRST"),
        )
    )
    assert_close(treadle.run("model.pb", {"x": x}), [np.maximum(x @ w + bias, 0)], 2e-2)


def unsigned(*shape):
    return random(*shape, dtype=np.uint8, low=0, high=256)


def test_quantised_attention(treadle):
    scales, lengths = np.float32([0.011, 0.002]), np.int32([5, 3])
    inputs = [unsigned(2, 5, 8), unsigned(8, 24), random(24), *scales, lengths, np.uint8(120), np.uint8(131)]
    assert_matches_onnxruntime(treadle, *single_node("com.microsoft.QAttention", inputs, num_heads=2))


def test_quantised_embeddings(treadle):
    ids = random(2, 5, dtype=np.int32, low=0, high=30)
    tables = [unsigned(30, 8), unsigned(7, 8), unsigned(2, 8), unsigned(8), unsigned(8)[::-1]]
    inputs = [ids, ids % 2, *tables, np.ones_like(ids), *random(5, low=0.01, high=0.02), *unsigned(5)]
    assert_matches_onnxruntime(treadle, *single_node("com.microsoft.QEmbedLayerNormalization", inputs, outputs=2))
