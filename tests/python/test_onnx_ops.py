"""Single operators against ONNX Runtime, in the forms that ONNX's own tests leave out: old opsets, constant
operands with free input sizes, and ONNX Runtime's own domain."""

import numpy as np
import pytest
from onnx_runner import (
    assert_close,
    assert_matches_onnxruntime,
    ints,
    onnxruntime_outputs,
    random,
    refusal,
    run,
    single_node,
)

X = random(2, 4, 5, 6)
STEPS = random(5, 3, 4)
TOKENS = random(2, 5, 8)
BYTES = random(2, 4, 5, 6, dtype=np.uint8, low=0, high=256)
# Scales that are far from round keep the quantised results away from ties.
SCALE, OUT_SCALE, ZERO = np.float32(0.01371), np.float32(0.02913), np.uint8(121)
LOWEST, HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


def floats(*values):
    return np.array(values, np.float32)


def positive(*shape):
    return random(*shape, low=0.5, high=1.5)


def signed_bytes(*shape):
    return random(*shape, dtype=np.int8, low=-60, high=60)


def cell(gates, directions):
    return [STEPS, random(directions, gates * 6, 4), random(directions, gates * 6, 6), random(directions, gates * 12)]


def case(op, *inputs, **settings):
    return pytest.param(op, inputs, settings, id=op)


OLD_OPSETS = [
    case("Affine", X, alpha=2.0, beta=0.5, opset=7),
    case("Crop", X, border=[1, 2, 0, 1], opset=7),
    case("Crop", X, border=[1, 2, 0, 0], scale=[2, 3], opset=7),
    case("DynamicSlice", X, ints(1), ints(-1), ints(2), opset=9),
    case("ImageScaler", X, scale=0.5, bias=[1.0, 2.0, 3.0, 4.0], opset=7),
    case("ParametricSoftplus", X, alpha=2.0, beta=0.5, opset=7),
    case("ScaledTanh", X, alpha=2.0, beta=0.5, opset=7),
    case("BatchNormalization", X, *[positive(4, 5, 6)] * 4, spatial=0, opset=7),
    case("Clip", X, max=0.25, opset=7),
    case("Hardmax", X, axis=2, opset=11),
    case("LogSoftmax", X, opset=11),
    case("Pad", X, pads=[0, 0, 1, -2, 0, 0, 2, 1], value=3.0, opset=9),
    case("ReduceL2", X, axes=[1, -1], keepdims=0, opset=13),
    case("Resize", X, floats(1, 1, 0.6, 1.7), opset=10),
    case("Slice", X, starts=[1, -4], ends=[HIGHEST, -1], axes=[1, 3], opset=9),
    case("Softmax", X, axis=2, opset=11),
    case("Split", X, split=[1, 3], axis=1, outputs=2, opset=11),
    case("Squeeze", random(1, 3, 1), opset=11),
    case("TopK", X, k=2, axis=1, outputs=2, opset=9),
    case("Upsample", X, scales=[1.0, 1.0, 2.0, 3.0], mode="linear", opset=7),
]

FREE_SIZES = [
    case("CenterCropPad", X, ints(8, 3), axes=[2, -1]),
    case("Col2Im", random(2, 12, 9), ints(5, 6), ints(2, 3), pads=[1, 0, 1, 1], strides=[2, 1], dilations=[1, 2]),
    case("ConvTranspose", X, random(4, 3, 3, 3), strides=[2, 2], output_shape=[10, 12]),
    case("DFT", random(2, 30, 2), np.int64(42), np.int64(1), inverse=1),
    case(
        "DeformConv",
        X,
        random(6, 2, 2, 2),
        random(2, 16, 4, 5),
        random(6),
        positive(2, 8, 4, 5),
        group=2,
        offset_group=2,
    ),
    case("DepthToSpace", X, blocksize=2, mode="CRD"),
    case("Einsum", X, random(2, 4, 6, 3), random(3), equation="...ij,...jk,k->i..."),
    case("Einsum", random(3, 4, 3), random(4, 2), equation="iji,jk"),
    case("Einsum", X, random(6, 2), equation="abcd,da->dcba"),
    case("Flatten", random(0, 3, 2), axis=-1),
    case("GlobalLpPool", X, p=3),
    case("GridSample", X, random(2, 3, 7, 2, low=-2, high=2), padding_mode="reflection"),
    case("GridSample", X, random(2, 3, 7, 2, low=-2, high=2), padding_mode="border", align_corners=1),
    case("GroupNormalization", X, random(4), positive(4), num_groups=2),
    case("InstanceNormalization", X, random(4), positive(4)),
    case("LpPool", X, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1),
    case("MaxPool", X, kernel_shape=[2, 2], storage_order=1, outputs=2),
    case("Pad", X, ints(2, -1, 1, 3), None, ints(-1, 2), mode="reflect"),
    case("Pow", ints(3, -7, 2), ints(21, 3, 0)),
    case("ReduceLogSumExp", X * 500, ints(1, 2), keepdims=0),
    case("Reshape", X, ints(0, -1, 0)),
    case("Resize", X, None, None, ints(7, 7), axes=[2, 3], keep_aspect_ratio_policy="not_larger", mode="linear"),
    case("RoiAlign", X, floats([-3, 0, 4, 9], [1, 1, 2.5, 2]), ints(1, 0), output_height=2, output_width=3),
    case("STFT", random(2, 50, 1), np.int64(7), positive(12)),
    case("Slice", X, ints(-2, HIGHEST), ints(LOWEST, 1), ints(2, 3), ints(-2, -3)),
    case("SpaceToDepth", random(2, 3, 4, 6), blocksize=2),
    case("Split", X, num_outputs=3, axis=2, outputs=3),
]

RECURRENT = [
    case("GRU", *cell(3, 2), direction="bidirectional", linear_before_reset=1, hidden_size=6, outputs=2),
    case(
        "LSTM",
        *cell(4, 1),
        np.int32([2, 5, 1]),
        random(1, 3, 6),
        positive(1, 3, 6),
        random(1, 18),
        direction="reverse",
        hidden_size=6,
        outputs=3,
    ),
    case("LSTM", *cell(4, 1), clip=0.4, input_forget=1, hidden_size=6, outputs=3),
    case(
        "LSTM",
        *cell(4, 2),
        direction="bidirectional",
        hidden_size=6,
        outputs=3,
        activation_alpha=[0.3, 0.1],
        activation_beta=[0.4],
        activations=["HardSigmoid", "Tanh", "Softsign", "Sigmoid", "LeakyRelu", "Tanh"],
    ),
    case("RNN", *cell(1, 2), direction="bidirectional", activations=["Relu", "Tanh"], hidden_size=6, outputs=2),
]

FUSED = [
    case("com.microsoft.Attention", TOKENS, random(8, 24), random(24), np.int32([5, 2]), num_heads=2),
    case(
        "com.microsoft.Attention",
        TOKENS,
        random(8, 24),
        random(24),
        None,
        random(2, 2, 2, 3, 4),
        num_heads=2,
        unidirectional=1,
        outputs=2,
    ),
    case("com.microsoft.BiasGelu", X, random(6)),
    case(
        "com.microsoft.EmbedLayerNormalization",
        np.int32([[3, 0, 2]]),
        np.int32([[0, 1, 1]]),
        random(4, 8),
        random(5, 8),
        random(2, 8),
        positive(8),
        random(8),
        np.int32([[1, 1, 0]]),
        outputs=2,
    ),
    case("com.microsoft.FastGelu", X),
    case(
        "com.microsoft.FusedConv",
        X,
        random(4, 4, 1, 1),
        random(4),
        X,
        activation="HardSigmoid",
        activation_params=[0.3, 0.4],
    ),
    case(
        "com.microsoft.FusedGemm",
        random(3, 4),
        random(5, 4),
        random(5),
        transB=1,
        activation="LeakyRelu",
        activation_alpha=0.2,
    ),
    case("com.microsoft.FusedMatMul", random(4, 2, 3), random(2, 4, 5), transA=1, transBatchA=1, alpha=0.5),
    case(
        "com.microsoft.MultiHeadAttention",
        TOKENS,
        random(2, 3, 8),
        random(2, 3, 4),
        random(20),
        np.int32([[1, 0, 1], [1, 1, 1]]),
        random(1, 2, 5, 3),
        num_heads=2,
    ),
    case("com.microsoft.QuickGelu", X),
    case("com.microsoft.SkipLayerNormalization", TOKENS, positive(2, 5, 8), positive(8), random(8), random(8) / 2),
    case("com.microsoft.SkipSimplifiedLayerNormalization", TOKENS, positive(2, 5, 8), positive(8), random(8)),
]

QUANTISED = [
    case(
        "ConvInteger", BYTES, random(3, 4, 2, 2, dtype=np.uint8, low=0, high=256), ZERO, np.uint8(7), pads=[1, 1, 0, 0]
    ),
    case("DequantizeLinear", signed_bytes(3, 5), positive(3, 3), signed_bytes(3, 3), block_size=2),
    case(
        "QLinearConv",
        BYTES,
        SCALE,
        ZERO,
        signed_bytes(3, 4, 2, 2),
        positive(3) / 99,
        np.int8([0, 0, 0]),
        OUT_SCALE,
        ZERO,
        np.int32([9, -900, 70]),
    ),
    case("com.microsoft.DynamicQuantizeMatMul", TOKENS, signed_bytes(8, 3), positive(3), None, random(3)),
    case(
        "MatMulInteger",
        random(3, 1000, dtype=np.uint8, low=200, high=256),
        random(1000, 5, dtype=np.uint8, low=200, high=256),
    ),
    case("com.microsoft.MatMulIntegerToFloat", BYTES, signed_bytes(6, 3), SCALE, positive(3), ZERO),
    case(
        "com.microsoft.MatMulNBits",
        random(3, 40),
        random(2, 3, 8, dtype=np.uint8, low=0, high=256),
        positive(6),
        np.uint8([0x79, 3, 0x8A, 5]),
        K=40,
        N=2,
        bits=4,
        block_size=16,
    ),
    case(
        "com.microsoft.QGemm",
        BYTES[0, 0],
        SCALE,
        ZERO,
        signed_bytes(3, 6),
        positive(3) / 99,
        np.int8([0, 0, 0]),
        np.int32([9, -900, 70]),
        OUT_SCALE,
        ZERO,
        transB=1,
    ),
    case("com.microsoft.QLinearAdd", BYTES, SCALE, ZERO, BYTES[0, 0], OUT_SCALE / 3, ZERO, OUT_SCALE, ZERO),
    case("com.microsoft.QLinearAveragePool", BYTES, SCALE, ZERO, OUT_SCALE, ZERO, kernel_shape=[2, 2]),
    case(
        "com.microsoft.QLinearConcat", np.asarray(OUT_SCALE), ZERO, BYTES, SCALE, ZERO, BYTES, OUT_SCALE, ZERO, axis=1
    ),
    case("com.microsoft.QLinearGlobalAveragePool", BYTES, SCALE, ZERO, OUT_SCALE, ZERO, channels_last=1),
    case("com.microsoft.QLinearLeakyRelu", BYTES, SCALE, ZERO, OUT_SCALE, ZERO, alpha=0.3),
]


@pytest.mark.parametrize(("op", "inputs", "settings"), OLD_OPSETS + FREE_SIZES + RECURRENT + FUSED + QUANTISED)
def test_op_matches_onnxruntime(op, inputs, settings, treadle):
    assert_matches_onnxruntime(treadle, *single_node(op, inputs, **settings))


def test_constant_fill_takes_its_input_as_a_shape(treadle):
    model, feed = single_node("ConstantFill", [ints(2, 3)], input_as_shape=1, extra_shape=[4], value=0.5, opset=8)
    assert_close(run(treadle, model, feed), [np.full((2, 3, 4), 0.5, np.float32)])


@pytest.mark.parametrize("shape", [(2,), (2, 24)], ids=["per direction", "per unit"])
def test_quantised_lstm_is_the_lstm_of_its_dequantised_weights(shape, treadle):
    settings = {"direction": "bidirectional", "hidden_size": 6, "outputs": 3}
    w, r, bias = signed_bytes(2, 4, 24), signed_bytes(2, 6, 24), random(2, 48)
    w_scale, r_scale, zeros = positive(*shape) / 99, positive(*shape) / 77, np.zeros(shape, np.int8)
    plain = [STEPS, w.swapaxes(1, 2) * w_scale.reshape(2, -1, 1), r.swapaxes(1, 2) * r_scale.reshape(2, -1, 1), bias]
    inputs = [STEPS, w, r, bias, *[None] * 4, w_scale, zeros, r_scale, zeros]
    quantised = single_node("com.microsoft.DynamicQuantizeLSTM", inputs, **settings)
    got = run(treadle, *quantised)
    assert_close(got, onnxruntime_outputs(*single_node("LSTM", plain, **settings)))
    # ONNX Runtime also rounds the activations to 8 bits.
    assert_close(got, onnxruntime_outputs(*quantised), 2e-2)


def test_a_zero_point_of_plain_floats_is_refused(treadle):
    operands = [BYTES, SCALE, ZERO, signed_bytes(6, 3), SCALE, np.int8(0), SCALE, np.float32(0)]
    assert "cannot quantise to float" in refusal(treadle, single_node("QLinearMatMul", operands)[0])
