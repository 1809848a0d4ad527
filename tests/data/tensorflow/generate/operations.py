"""Graphs with an output for each op and variant."""

import numpy as np
import tensorflow as tf
from recording import below, frozen, normal, uniform, weights

raw = tf.raw_ops
v1 = tf.compat.v1


@frozen(lambda: [{"x": normal(n, 5), "y": normal(5), "i": below(20, n, 5) - 10} for n in (3, 1)])
def elementwise(x, y, i):
    positive, unit, zeros = tf.abs(x) + 0.1, tf.tanh(x) * 0.9, tf.nn.relu(y)
    odd = tf.math.log(tf.round(x))
    any_real = "Abs Neg Sign Floor Ceil Round Rint Exp Expm1 Erf Erfc Sin Cos Tan Atan Sinh Cosh Asinh Square"
    activations = "Relu Relu6 Elu Selu Sigmoid Softplus Softsign"
    binary = "Sub RealDiv FloorDiv FloorMod Mod Atan2 Minimum Maximum SquaredDifference Greater LessEqual NotEqual"
    integer = "Div FloorDiv TruncateDiv FloorMod TruncateMod BitwiseAnd BitwiseOr BitwiseXor"
    return {
        **{op: getattr(raw, op)(x=x) for op in any_real.split()},
        **{op: getattr(raw, op)(**{"x" if op == "Sigmoid" else "features": x * 4}) for op in activations.split()},
        **{op: getattr(raw, op)(x=positive) for op in ("Sqrt", "Rsqrt", "Log", "Log1p", "Reciprocal")},
        **{op: getattr(raw, op)(x=unit) for op in ("Asin", "Acos", "Atanh")},
        **{op: getattr(raw, op)(x=odd) for op in ("IsNan", "IsInf", "IsFinite")},
        **{op: getattr(raw, op)(x=x, y=y) for op in binary.split()},
        **{f"int_{op}": getattr(raw, op)(x=i, y=[3, -3, 4, -7, 1]) for op in integer.split()},
        **{op: getattr(raw, op)(x=x, y=zeros) for op in ("DivNoNan", "MulNoNan")},
        **{op: getattr(raw, op)(x=zeros, y=zeros) for op in ("Xdivy", "Xlogy", "Xlog1py")},
        "shifts": [tf.bitwise.left_shift(tf.abs(i), 2), tf.bitwise.right_shift(i, 1), tf.bitwise.invert(i)],
        "powers": [positive**y, i**3, tf.truncatediv(x, y)],
        "leaky": [tf.nn.leaky_relu(x), tf.nn.leaky_relu(x, 0.05)],
        "composed": [tf.nn.gelu(x), tf.nn.gelu(x, approximate=True), tf.nn.silu(x), tf.math.log_sigmoid(x)],
        "select": [v1.where(x[:, 0] > 0, x, -x), v1.where(x > 0, x, unit), tf.where(y > 0, x, 7.0)],
        "clip": [raw.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=0.3), tf.clip_by_value(i, -2, 3)],
        "casts": [tf.cast(x * 3, tf.int32), tf.cast(i, tf.bool), tf.cast(x, tf.float16), tf.bitcast(x, tf.int32)],
        "logic": tf.math.logical_xor(x > 0, i > 0),
        "sum": tf.add_n([x, unit, positive]),
        "buckets": raw.Bucketize(input=x, boundaries=[-1.0, 0.0, 0.5]),
        "close": raw.ApproximateEqual(x=x, y=unit, tolerance=0.1),
    }


@frozen(lambda: [{"x": normal(n, 4, 6), "ids": below(4, n), "k": np.int32(k)} for n, k in ((5, 2), (2, 3))])
def reductions(x, ids, k):
    rows, ordered = x[:, 0], tf.sort(ids)
    combine = ("sum", "prod", "max", "min")
    return {
        **{op: getattr(tf, f"reduce_{op}")(x, [0, -1]) for op in (*combine, "mean", "logsumexp")},
        **{f"unsorted_{op}": getattr(tf.math, f"unsorted_segment_{op}")(x, ids - 1, 4) for op in (*combine, "mean")},
        **{f"sorted_{op}": getattr(tf.math, f"segment_{op}")(x, ordered * 2) for op in (*combine, "mean")},
        **{f"sparse_{op}": getattr(tf.sparse, f"segment_{op}")(x, ids % 2, ordered) for op in ("sum", "sqrt_n")},
        "axes": [tf.reduce_sum(x, k - 1, keepdims=True), tf.reduce_max(x, []), tf.reduce_mean(ids)],
        "truth": [tf.reduce_all(x > -1, 1), tf.reduce_any(x > 1.5, [1, 2]), tf.math.count_nonzero(ids)],
        "norms": [tf.math.reduce_euclidean_norm(x, 1), tf.nn.l2_loss(x), tf.nn.l2_normalize(x, -1)],
        "moments": tf.nn.moments(x, [1]),
        "arg": [tf.argmax(x, 1), tf.argmin(x, -1, tf.int32), tf.argsort(x)],
        "running": [tf.cumsum(x, 1, exclusive=True), tf.math.cumprod(x, -1, reverse=True)],
        "softmax": [tf.nn.softmax(x, 1), tf.nn.log_softmax(x)],
        "products": [tf.matmul(x, x, transpose_b=True), tf.matmul(rows, rows, transpose_a=True), x @ weights(6, 2)],
        "contractions": [tf.einsum("bij,bkj->bki", x, x), tf.tensordot(x, weights(6, 4, 2), [[1, 2], [1, 0]])],
        "top": [*tf.math.top_k(x, k), tf.math.in_top_k(ids, rows, k)],
        "nth": [raw.NthElement(input=x, n=k, reverse=reverse) for reverse in (False, True)],
        "losses": [
            *raw.SoftmaxCrossEntropyWithLogits(features=rows, labels=tf.nn.softmax(x[:, 1])),
            tf.nn.sparse_softmax_cross_entropy_with_logits(ids, rows),
        ],
        "cross": tf.linalg.cross(x[..., :3], x[..., 3:]),
        "search": [tf.searchsorted(tf.sort(rows), x[:, 1]), tf.searchsorted(ordered, ids, side="right")],
        "unique": [*tf.unique(ids), *tf.unique_with_counts(ids)],
        "counts": [tf.math.bincount(ids), tf.math.bincount(ids, x[:, 0, 0], minlength=6)],
        "row_counts": raw.DenseBincount(input=tf.cast(tf.abs(rows) * 2, tf.int32), size=3, weights=tf.zeros([0])),
    }


@frozen(lambda: [{"x": normal(n, 4, w, 4), "k": np.int32(k)} for n, w, k in ((2, 6, 1), (1, 2, -1))])
def movement(x, k):
    matrix, first = x[0, :, :, 0], x[..., 0]
    batched = tf.space_to_batch(x, [3, 2], [[1, 1], [2, 0]])
    places = [[0, 1], [3, 0], [2, 1]]
    return {
        "shapes": [tf.shape(x, tf.int64), tf.size(x), tf.rank(x), *tf.shape_n([x, matrix])],
        "broadcast": [
            tf.broadcast_dynamic_shape(tf.shape(matrix), [3, 1, 1]),
            tf.broadcast_to(matrix[0], tf.shape(first)),
        ],
        "made": [tf.fill([k + 2, 2], 1.5), tf.range(k, 9, 2), tf.linspace(0.0, x[0, 0, 0, 0], k + 3), tf.eye(k + 3, 3)],
        "index": [x[-1], x[:, k], x[0, ..., -1], x[None, 0, :, None, 1], x[..., None, k], x[0, 1, ..., 0, None]],
        "ranges": [
            first[:, ::-1],
            first[:, k:, :-1],
            first[:, 3:0:-2],
            first[..., ::k],
            first[:, 9:],
            x[0, -9:2, k::-1],
        ],
        "slice": [tf.slice(first, [0, 1, 0], [-1, 2, k]), tf.slice(matrix, [k + 1, 1], [1, -1])],
        "update": raw.TensorStridedSliceUpdate(input=matrix, begin=[1], end=[4], strides=[2], value=matrix[:2]),
        "split": [*tf.split(first, 2, -1), *tf.split(matrix, [1, -1, 1]), *tf.unstack(first, axis=1)],
        "join": [tf.stack([matrix, -matrix], -1), tf.concat([first, first[:, :1]], 1), tf.tile(matrix, [2, k + 1])],
        "pad": [tf.pad(matrix, [[2, 1], [1, k + 1]], constant_values=3), tf.pad(matrix, [[3, 1], [0, 1]], "REFLECT")],
        "mirror": tf.pad(matrix, [[4, 1], [2, 0]], "SYMMETRIC"),
        "reorder": [tf.reverse(first, [0, 2]), tf.roll(first, [k, 3], [1, 2]), tf.transpose(first)],
        "sequences": tf.reverse_sequence(matrix, [1, 2, 0, 2], 1, 0),
        "blocks": [tf.nn.depth_to_space(x, 2), tf.nn.space_to_depth(x, 2)],
        "batches": [batched, tf.batch_to_space(batched, [2, 3], [[0, 1], [2, 0]])],
        "gather": [tf.gather(first, [[1, 0]], axis=2), tf.gather(first, tf.argsort(first), batch_dims=2)],
        "gather_nd": [tf.gather_nd(x[0], places), tf.gather_nd(matrix, [[1], [0], [0], [1]], 1)],
        "scatter": tf.scatter_nd([[1], [3], [1], [0]], matrix, [5, tf.shape(matrix)[1]]),
        **{
            f"scatter_{op}": getattr(tf, f"tensor_scatter_nd_{op}")(matrix, places, [0.5, -0.5, 0.1])
            for op in ("update", "add", "sub", "min", "max")
        },
        "sparse": tf.sparse.to_dense(tf.sparse.from_dense(tf.nn.relu(first)), -1),
        "masks": [tf.where(first > 0), tf.boolean_mask(x, first > 1), tf.sequence_mask([k + 2, 1])],
        "one_hot": [tf.one_hot([k, 2, 7], 4), tf.one_hot([[k, 0]], 3, 5, -1, axis=1)],
        "repeat": tf.repeat(matrix, [1, 0, 2, 1], axis=0),
        "parts": tf.dynamic_partition(first, tf.cast(first > 0, tf.int32), 3),
        "stitch": tf.dynamic_stitch([[0, 3], [[1], [2]]], [matrix[:2], matrix[2:, None]]),
        "sets": [tf.math.invert_permutation(tf.argsort(matrix[0])), *raw.ListDiff(x=[1, 2, -1, 5], y=[k, 5])],
        "band": [tf.linalg.band_part(first, k, 0), tf.linalg.band_part(matrix, 0, -1)],
        "diagonal": [tf.linalg.diag(matrix), tf.linalg.diag_part(first), tf.linalg.trace(first)],
        "grid": tf.meshgrid(matrix[0], matrix[:, 0]),
    }


@frozen(lambda: [{"x": normal(n, h, w, 4)} for n, h, w in ((2, 7, 6), (1, 6, 9))])
def windows(x):
    line, volume = x[:, 0], tf.stack([x, -x, x * x], 1)[..., :2]
    n, h, w, _ = tf.unstack(tf.shape(x))
    statistics = [weights(4), weights(4), weights(4), tf.abs(weights(4))]
    return {
        "conv": [tf.nn.conv2d(x, weights(2, 3, 4, 2), s, p) for s, p in ((1, "SAME"), (2, "SAME"), (3, "VALID"))],
        "explicit": tf.nn.conv2d(x, weights(3, 3, 4, 2), [1, 2], [[0, 0], [2, 0], [1, 3], [0, 0]]),
        "grouped": tf.nn.conv2d(x, weights(2, 2, 2, 4), 2, "VALID"),
        "dilated": tf.nn.conv2d(x, weights(2, 3, 4, 1), 1, "SAME", dilations=[3, 2]),
        "depthwise": tf.nn.depthwise_conv2d(x, weights(3, 2, 4, 2), [1, 2, 2, 1], "SAME"),
        "line": [tf.nn.conv1d(line, weights(3, 4, 2), 2, "SAME"), tf.nn.avg_pool1d(line, 3, 2, "SAME")],
        "volume": [
            tf.nn.conv3d(volume, weights(2, 3, 3, 2, 2), [1, 1, 2, 3, 1], "SAME"),
            tf.nn.conv3d_transpose(volume, weights(2, 1, 2, 1, 2), [n, 6, h, w, 1], [2, 1, 1], "SAME"),
            tf.nn.max_pool3d(volume, 2, 2, "SAME"),
            tf.nn.avg_pool3d(volume, 2, 2, "VALID"),
        ],
        "transposed": [
            tf.nn.conv2d_transpose(x, weights(3, 3, 1, 4), [n, 2 * h, 2 * w - 1, 1], 2, "SAME"),
            tf.nn.conv2d_transpose(x, weights(1, 2, 1, 4), [n, 2 * h, 3 * w, 1], [2, 3], "SAME"),
            tf.nn.conv2d_transpose(x, weights(3, 2, 1, 4), [n, 2 * h + 2, 2 * w + 1, 1], 2, "VALID"),
        ],
        "pools": [tf.nn.max_pool2d(x, 3, 2, "SAME"), tf.nn.avg_pool2d(x, [2, 3], 2, "SAME")],
        "pool_v2": raw.MaxPoolV2(input=x, ksize=[1, 2, 2, 1], strides=[1, 3, 1, 1], padding="VALID"),
        "argmax": [tf.nn.max_pool_with_argmax(x, 2, 2, "SAME", include_batch_in_index=b) for b in (False, True)],
        "pool_dilated": tf.nn.pool(x, [2, 2], "MAX", padding="VALID", dilations=[2, 3]),
        "norm": [
            v1.nn.fused_batch_norm(x, *statistics, is_training=False)[0],
            v1.nn.fused_batch_norm(x, *statistics[:2]),
        ],
        "layer_norm": [
            v1.nn.fused_batch_norm(tf.reshape(x, [1, -1, 4, 1]), *pair, data_format="NCHW")[0]
            for pair in ((tf.ones([n * h * w]), tf.zeros([n * h * w])), [tf.reshape(x[..., 0], [-1])] * 2)
        ],
        "morphology": tf.nn.dilation2d(x, weights(2, 3, 4), [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1]),
        "fused": raw.FusedResizeAndPadConv2D(
            input=x[:1],  # on later pictures TensorFlow's kernel disagrees with its own unfused ops
            size=[4, 5],
            paddings=[[0, 0], [1, 1], [2, 0], [0, 0]],
            filter=weights(2, 2, 4, 1),
            mode="REFLECT",
            strides=[1, 1, 2, 1],
            padding="VALID",
            resize_align_corners=True,
        ),
        "lrn": tf.nn.local_response_normalization(x, 1, 2.0, 0.3, 0.75),
        "bias": tf.nn.bias_add(tf.transpose(x, [0, 3, 1, 2]), weights(4), "NCHW"),
        "patches": [
            tf.image.extract_patches(x, [1, 2, 3, 1], [1, 3, 2, 1], [1, 2, 1, 1], padding)
            for padding in ("SAME", "VALID")
        ],
    }


@frozen(lambda: [{"x": normal(n, h, w, 3)} for n, h, w in ((2, 9, 8), (1, 10, 13))])
def dilation(x):
    return {
        "same": tf.nn.atrous_conv2d(x, weights(3, 2, 3, 2), 3, "SAME"),
        "valid": v1.nn.convolution(x, weights(2, 3, 3, 2), "VALID", dilation_rate=[4, 2]),
        "depthwise": tf.nn.depthwise_conv2d(x, weights(3, 3, 3, 1), [1] * 4, "SAME", dilations=[2, 2]),
        "line": tf.nn.convolution(x[:, 0], weights(3, 3, 2), padding="SAME", dilations=4),
    }


@frozen(
    lambda: [{"x": uniform(n, h, w, 2), "size": np.int32(s)} for n, h, w, s in ((2, 5, 14, (3, 6)), (1, 6, 2, (1, 41)))]
)
def resizing(x, size):
    modes = {"plain": {}, "corners": {"align_corners": True}, "centers": {"half_pixel_centers": True}}
    methods = ("bilinear", "bicubic", "lanczos3", "lanczos5", "gaussian", "mitchellcubic")
    boxes = [[0.1, 0.2, 0.8, 0.9], [-0.2, 0.0, 1.0, 1.3], [0.9, 0.7, 0.2, 0.1]]
    return {
        **{
            f"{op}_{mode}": getattr(raw, f"Resize{op}")(images=x, size=size, **options)
            for op in ("Bilinear", "Bicubic", "NearestNeighbor")
            for mode, options in modes.items()
        },
        **{method: tf.image.resize(x, size, method, antialias=True) for method in methods},
        "area": [raw.ResizeArea(images=x, size=size, align_corners=corners) for corners in (False, True)],
        "moved": [
            raw.ScaleAndTranslate(
                images=x, size=[4, 5], scale=[0.7, 1.6], translation=[1.2, -0.4], kernel_type=kernel, antialias=False
            )
            for kernel in ("box", "lanczos1")
        ],
        "doubled": tf.image.resize(x, tf.shape(x)[1:3] * [2, 3], "nearest"),
        "bytes": tf.image.resize(tf.cast(x * 255, tf.uint8), [4, 4]),
        "crops": [tf.image.crop_and_resize(x, boxes, [0, 0, 0], size, method, 9) for method in ("bilinear", "nearest")],
        "contrast": tf.image.adjust_contrast(x, 1.5),
    }


@frozen(lambda: [{"x": normal(n, 3, scale=2)} for n in (9, 4)])
def quantization(x):
    q = tf.quantization
    stored = tf.cast(x * 20, tf.int8)
    return {
        "fake": [
            q.fake_quant_with_min_max_args(x),
            q.fake_quant_with_min_max_vars(x, -0.7, 2.3, 4, narrow_range=True),
            q.fake_quant_with_min_max_vars_per_channel(x, [-1.0, 0.3, -3.0], [1.5, 2.0, -1.0]),
        ],
        "round_trip": [
            q.quantize_and_dequantize_v2(x, -1.5, 2.0, range_given=True, narrow_range=True),
            q.quantize_and_dequantize_v2(x, 0.0, 3.0, False, 4, True, "HALF_UP"),
        ],
        **{
            f"{mode}_{dtype.name}": q.dequantize(tf.bitcast(stored, dtype), -1.3, 2.9, mode)
            for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED")
            for dtype in (tf.qint8, tf.quint8)
        },
    }


@frozen(lambda: [{"x": normal(n, t)} for n, t in ((2, 70), (1, 41))])
def spectra(x):
    spectrum = tf.signal.stft(x, 20, 10, 32)
    mel = tf.math.log(tf.abs(spectrum) @ tf.abs(weights(17, 6)))
    masked = spectrum * tf.cast(tf.sigmoid(tf.math.real(spectrum)), tf.complex64)
    odd = tf.signal.rfft(x, [7])
    return {
        "cepstrum": tf.signal.mfccs_from_log_mel_spectrograms(mel),
        "filtered": tf.signal.inverse_stft(masked, 20, 10, 32),
        "odd": [tf.math.angle(odd[:, 1:]), tf.math.imag(tf.math.conj(odd) - 1j), tf.signal.irfft(odd, [7])],
    }


def box_feeds():
    corners = [uniform(n, b, 3, 2) * 0.5 for n, b in ((2, 40), (1, 3))]
    return [
        {"boxes": np.concatenate([c, c + 0.2 + uniform(*c.shape) * 0.5], -1), "scores": uniform(*c.shape[:3])}
        for c in corners
    ]


@frozen(box_feeds)
def suppression(boxes, scores):
    box, score = boxes[0, :, 0], scores[0, :, 0]
    limits = {"boxes": box, "scores": score, "max_output_size": 12, "iou_threshold": 0.3, "score_threshold": 0.2}
    overlaps = tf.abs(tf.sin(5 * box[:, :1] + 3 * box[:, 1]))
    return {
        "plain": [tf.image.non_max_suppression(box, score, 5), raw.NonMaxSuppressionV3(**limits)],
        "nothing": tf.image.non_max_suppression(box, score, 5, score_threshold=2.0),
        "padded": raw.NonMaxSuppressionV4(**limits, pad_to_max_output_size=True),
        "scored": raw.NonMaxSuppressionV5(**limits, soft_nms_sigma=0.0),
        "soft": raw.NonMaxSuppressionV5(**limits, soft_nms_sigma=0.25, pad_to_max_output_size=True),
        "overlaps": tf.image.non_max_suppression_overlaps(overlaps, score, 6, 0.8, 0.1),
        "shared": tf.image.combined_non_max_suppression(boxes[:, :, :1], scores, 4, 10, 0.4, 0.5),
        "per_class": tf.image.combined_non_max_suppression(boxes, scores, 5, 30, 0.2, 0.1, True, False),
    }


@frozen(
    lambda: [
        {"x": normal(t, len(n), 5, scale=s), "lengths": np.int32(n)}
        for t, n, s in ((30, (30, 9, 21, 2), 1), (8, (8, 5), 4))
    ]
)
def ctc(x, lengths):
    def dense(paths, odds):
        return [*(tf.sparse.to_dense(path, -1) for path in paths), odds]

    return {
        "greedy": dense(*tf.nn.ctc_greedy_decoder(x, lengths)),
        "unmerged": dense(*tf.nn.ctc_greedy_decoder(x, lengths, merge_repeated=False, blank_index=0)),
        "narrow": dense(*tf.nn.ctc_beam_search_decoder(x, lengths, 3, 2)),
        "wide": dense(*tf.nn.ctc_beam_search_decoder(x, lengths, 40, 4)),
        "merged": dense(*v1.nn.ctc_beam_search_decoder(x, lengths, 5, 1, merge_repeated=True)),
    }
