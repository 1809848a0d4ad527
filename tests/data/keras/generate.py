"""Makes the models in this folder, and records what Keras computes for each. Needs tensorflow and tf_keras.

With no arguments it writes each model in the forms that are checked in. With --every-form FOLDER it writes them
all, and some from keras.applications, with each Keras and in each format; KERAS_CASES=FOLDER then has
tests/python/test_keras.py check those.
"""

import argparse
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras.src.layers import CuDNNGRU, CuDNNLSTM

PACKAGES = {"keras3": keras, "keras2": tf_keras}
Recipe = Callable[[Any], Any]
# By name: the recipe, its checked-in forms, and the packages that can build it.
RECIPES: dict[str, tuple[Recipe, str, tuple[str, ...]]] = {}


def recipe(form: str, packages: tuple[str, ...] = tuple(PACKAGES)) -> Callable[[Recipe], Recipe]:
    def register(make: Recipe) -> Recipe:
        RECIPES[make.__name__] = (make, form, packages)
        return make

    return register


@recipe("keras3.keras")
def convolutions(k: Any) -> Any:
    L = k.layers
    picture, signal, volume = k.Input((None, None, 4)), k.Input((None, 3)), k.Input((4, 5, None, 2))
    x = L.ZeroPadding2D(((1, 2), (0, 3)))(picture)
    x = L.Conv2D(6, (3, 2), strides=2, padding="same", groups=2, activation="hard_sigmoid")(x)
    x = L.DepthwiseConv2D(3, depth_multiplier=2, dilation_rate=2, padding="same", use_bias=False)(x)
    x = L.ReLU(max_value=0.7, negative_slope=0.1, threshold=0.2)(L.BatchNormalization(scale=False)(x))
    x = L.SeparableConv2D(3, 2, depth_multiplier=2, activation="selu")(x)
    x = L.AveragePooling2D(3, 2, padding="same")(L.PReLU(shared_axes=[1, 2])(x))
    s = L.Conv1D(4, 3, padding="causal", dilation_rate=2, activation="gelu")(signal)
    s = L.MaxPooling1D(3, 2, padding="same")(L.DepthwiseConv1D(2)(L.SeparableConv1D(3, 3, strides=2)(s)))
    v = L.GlobalMaxPooling3D(keepdims=True)(L.AveragePooling3D(2)(L.Conv3D(2, 2, activation="softsign")(volume)))
    return k.Model([picture, signal, volume], [x, s, v])


@recipe("keras3.keras")
def decoder(k: Any) -> Any:
    L = k.layers
    picture = k.Input((None, None, 2))
    outputs = [
        L.Conv2DTranspose(2, 3, strides=2, padding="same")(picture),
        L.Conv2DTranspose(2, (4, 1), strides=(2, 3))(picture),
        L.Conv2DTranspose(2, 3, strides=2, padding="same", output_padding=(0, 1))(picture),
        L.Conv1DTranspose(2, 4, strides=3, padding="same")(L.Reshape((-1, 2))(picture)),
        L.Cropping2D(((1, 0), (2, 1)))(L.UpSampling2D((2, 3))(picture)),
        L.UpSampling2D(2, interpolation="bilinear")(picture),
        *(L.Resizing(7, 23, interpolation=method)(picture) for method in ("nearest", "bilinear", "bicubic")),
    ]
    return k.Model(picture, outputs)


@recipe("keras3.keras")
def normalizations(k: Any) -> Any:
    L = k.layers
    picture = k.Input((6, 5, 4), dtype="uint8")
    x = L.RandomFlip()(L.Rescaling(0.1, offset=-1)(picture))
    adapted = L.Normalization()
    adapted.adapt(np.random.default_rng(0).normal(1, 2, (8, 6, 5, 4)).astype("float32"))
    outputs = [
        adapted(x),
        L.Normalization(axis=1, mean=[1.0, 2, 3, 4, 5, 6], variance=[2.0, 3, 4, 5, 6, 7], invert=True)(x),
        L.LayerNormalization(axis=[1, 3], center=False)(x),
        L.GroupNormalization(2)(x),
        L.UnitNormalization(axis=2)(L.CenterCrop(3, 4)(x)),
        L.Flatten(data_format="channels_first")(L.Permute((3, 1, 2))(L.BatchNormalization(axis=2)(x))),
    ]
    return k.Model(picture, outputs)


@recipe("keras2.keras")
def masked_recurrences(k: Any) -> Any:
    L = k.layers
    series = k.Input((None, 3), name="padded")
    x = L.Masking()(series)
    steps, h, c = L.LSTM(4, return_sequences=True, return_state=True, go_backwards=True)(x)
    outputs = [
        steps,
        L.LSTM(4)(x, initial_state=[h, c]),
        L.GRU(4, return_sequences=True, reset_after=False, recurrent_activation="hard_sigmoid")(x, initial_state=h),
        L.GlobalAveragePooling1D()(L.SimpleRNN(2, return_sequences=True, activation="relu", use_bias=False)(x)),
        L.GRU(2)(L.TimeDistributed(L.Dense(2))(x)),
        L.GRU(2, zero_output_for_mask=True)(x),
        L.RNN([L.LSTMCell(3), L.GRUCell(2)], return_sequences=True)(x),
    ]
    return k.Model(series, outputs)


@recipe("keras2.h5")
def bidirectional(k: Any) -> Any:
    L = k.layers
    series = k.Input((None, 2), name="padded")
    x = L.Masking()(series)
    outputs = list(L.Bidirectional(L.LSTM(2, return_sequences=True, return_state=True), merge_mode="sum")(x))
    outputs += [
        L.Bidirectional(L.LSTM(2), merge_mode="mul")(x, initial_state=outputs[1:]),
        L.Bidirectional(L.GRU(2, return_sequences=True), merge_mode="ave")(x),
        *L.Bidirectional(L.SimpleRNN(2, return_sequences=True), merge_mode=None)(x),
        L.Bidirectional(L.GRU(2), backward_layer=L.LSTM(2, go_backwards=True, activation="relu"))(x),
    ]
    return k.Model(series, outputs)


@recipe("keras3.keras")
def transformer(k: Any) -> Any:
    L = k.layers
    tokens, memory = k.Input((None,), dtype="int32", name="tokens"), k.Input((None, 3))
    x = L.Embedding(9, 4, mask_zero=True)(tokens)
    x = L.LayerNormalization()(L.Add()([x, L.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True)]))
    y, scores = L.MultiHeadAttention(2, 2, value_dim=3, use_bias=False, dropout=0.1)(
        x, memory, return_attention_scores=True
    )
    y = L.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="de", activation="softmax")(y)
    return k.Model([tokens, memory], [y, scores, L.GlobalAveragePooling1D()(x)])


@recipe("keras2.keras")
def merges_and_attention(k: Any) -> Any:
    L = k.layers
    tokens, more = (k.Input((6,), dtype="int32", name=name) for name in ("tokens", "tokens_too"))
    embed = L.Embedding(9, 3, mask_zero=True)
    a, b = embed(tokens), embed(more)
    merges = (L.Add, L.Subtract, L.Multiply, L.Average, L.Maximum, L.Minimum, L.Concatenate)
    recurrence = L.SimpleRNN(2, return_sequences=True)
    outputs = [(L.SimpleRNN(1) if merge is L.Concatenate else recurrence)(merge()([a, b])) for merge in merges]
    outputs += [
        L.Dot((2, 2), normalize=True)([a, b]),
        L.Attention(use_scale=True)([a, b], use_causal_mask=True),
        L.Attention(score_mode="concat")([a, b, a]),
        L.AdditiveAttention()([a, b]),
    ]
    return k.Model([tokens, more], outputs)


@recipe("keras2.h5")
def nested_and_shared(k: Any) -> Any:
    L = k.layers
    frozen = L.Dense(4, trainable=False)
    tower = k.Sequential([k.Input((3,)), frozen, L.BatchNormalization(), L.Dense(4), L.LeakyReLU(0.1), L.Dense(4)])
    p, q = k.Input((4,)), k.Input((4,))
    head = k.Model([p, q], [L.Dense(2)(L.Subtract()([p, q])), L.BatchNormalization()(q)])
    left, right, clip = k.Input((3,)), k.Input((3,)), k.Input((None, 3))
    distance, rest = head([tower(left), tower(right)])
    frames = L.TimeDistributed(k.Sequential([L.Dense(2, activation="swish"), L.BatchNormalization()]))(clip)
    return k.Model([left, right, clip], [*head([rest, rest]), distance, frames])


@recipe("keras3.keras")
def convolutional_recurrences(k: Any) -> Any:
    L = k.layers
    clip, lines = k.Input((None, 5, 6, 2)), k.Input((None, 4, 2))
    steps, h, c = L.ConvLSTM2D(2, 2, strides=(1, 2), return_sequences=True, return_state=True, go_backwards=True)(clip)
    last = L.ConvLSTM2D(2, 3, padding="same")(steps, initial_state=[h, c])
    return k.Model([clip, lines], [steps, last, L.ConvLSTM1D(3, 2, dilation_rate=2)(lines)])


@recipe("keras3.keras", ("keras3",))
def operations(k: Any) -> Any:
    ops = k.ops
    x = k.Input((None, 6))
    low, high = ops.split(ops.gelu(x * 2 - np.arange(6, dtype="float32")), 2, axis=-1)
    y = ops.where(low > high, ops.clip(low, -0.1, 0.4), 1 / (2 + ops.square(high)))
    z = ops.concatenate([ops.mean(y, axis=1), ops.max(y[:, ::-2, ...], axis=1), x[:, -1, 1:3]], axis=-1)
    product = ops.softmax(ops.matmul(y, ops.transpose(ops.normalize(y), (0, 2, 1))), axis=1)
    stacked = ops.stack([ops.reshape(z, (-1, 2, 4)), ops.pad(z[:, None, :4], ((0, 0), (1, 0), (0, 0)))], axis=1)
    return k.Model(
        x,
        [
            product,
            ops.tile(ops.flip(ops.swapaxes(stacked, 1, 3), 2), (1, 2, 1, 1)),
            ops.argmax(z, axis=-1),
            ops.cast(ops.any(x < -1.5, axis=-1), "float32"),
        ],
    )


@recipe("keras2.h5", ("keras2",))
def tensorflow_functions(k: Any) -> Any:
    x = k.Input((None, 6))
    low, high = tf.split(tf.nn.relu6(x + 3.0) * (1.0 / 6.0), [2, 4], axis=-1)
    y = tf.concat([1.0 - low, tf.math.l2_normalize(high[:, ::-1, 1:], axis=-1)], axis=2)
    z = tf.reshape(tf.tile(tf.reverse(tf.transpose(y, (0, 2, 1)), [1]), [1, 2, 1]), (tf.shape(x)[0], -1))
    return k.Model(x, [z, tf.reduce_sum(tf.expand_dims(y, 1), axis=[2, 3], keepdims=True), tf.argmax(y[:, :, 0], 1)])


@recipe("keras3.h5", ("keras3",))
def decoder_only(k: Any) -> Any:
    L = k.layers
    x = k.Input((None, 4))
    y = L.RMSNormalization()(x)
    y = x + L.GroupQueryAttention(2, 4, 2)(y, y, use_causal_mask=True)
    return k.Model(x, L.Dense(4, activation=L.LeakyReLU(0.3))(L.Dense(6, activation="mish")(y)))


@recipe("keras2.h5", ("keras2",))
def cudnn(k: Any) -> Any:
    """Saved with the CuDNN layers, which need a GPU; the answers come from the plain ones that load those weights."""

    def stack(lstm: Any, gru: Any) -> Any:
        both = k.layers.Bidirectional(lstm(3, return_sequences=True))
        return k.Sequential([k.Input((None, 2), name="series"), both, gru(4)])

    model = stack(CuDNNLSTM, CuDNNGRU)
    object.__setattr__(model, "make_twin", lambda: stack(k.layers.LSTM, k.layers.GRU))
    return model


def portable(function: Any) -> Any:
    """Keras saves a Lambda's bytecode, which would hold this file's full path."""
    function.__code__ = function.__code__.replace(co_filename="generate.py")
    return function


@recipe("keras3.keras")
def ctc_training(k: Any) -> Any:
    L = k.layers
    series, labels = k.Input((None, 3), name="series"), k.Input((None,), name="labels")
    doubled = L.Lambda(portable(lambda x: 2 * x), output_shape=(None, 3), name="doubled")(series)
    scores = L.Dense(4, activation="softmax", name="scores")(L.GRU(3, return_sequences=True, name="gru")(doubled))
    loss = L.Lambda(portable(lambda pair: pair[0][:, 0, :1]), output_shape=(1,), name="ctc")([scores, labels])
    model = k.Model([series, labels], loss)
    object.__setattr__(model, "make_twin", lambda: k.Model(doubled, scores))
    return model


@recipe("keras3.h5")
def plain_sequential(k: Any) -> Any:
    L = k.layers
    layers = [
        L.Embedding(9, 4, mask_zero=True),
        L.SpatialDropout1D(0.1),
        L.Bidirectional(L.LSTM(3, return_sequences=True)),
    ]
    layers += [
        L.GRU(3),
        L.RepeatVector(2),
        L.UpSampling1D(),
        L.ZeroPadding1D(),
        L.Cropping1D((2, 0)),
        L.ELU(),
        L.Softmax(1),
    ]
    return k.Sequential([k.Input((None,), dtype="int32", name="tokens"), *layers])


@recipe("")
def double_precision(k: Any) -> Any:
    x = k.Input((None, 3), dtype="float64")
    return k.Model(x, k.layers.Dense(2)(k.layers.LSTM(3, dtype="float64")(x)))


@recipe("keras2.keras", ("keras2",))
def masked_clips(k: Any) -> Any:
    L = k.layers
    clip, series = k.Input((None, 4, 4, 1)), k.Input((None, 2), name="padded")
    mask = tf.greater(tf.abs(series[:, :, 0]), 0.0)
    steps = L.Bidirectional(L.ConvLSTM2D(2, 2, return_sequences=True))(clip, mask=mask)
    return k.Model([clip, series], [steps, L.LSTM(2, time_major=True, return_sequences=True)(series)])


@recipe("keras2.h5")
def transfer_learning(k: Any) -> Any:
    L = k.layers

    def backbone() -> Any:
        x = picture = k.Input((None, None, 3))
        for _ in range(2):
            x = L.BatchNormalization()(L.Conv2D(3, 1)(x))
        return k.Model(picture, x)

    frozen, tuned = backbone(), backbone()
    frozen.trainable = tuned.layers[1].trainable = tuned.layers[2].trainable = False
    picture = k.Input((None, None, 3))
    x = k.Sequential([L.RandomRotation(0.1), L.RandomZoom(0.1)])(picture)
    x = k.Sequential([tuned, L.Dense(3)])(frozen(x, training=False))
    return k.Model(picture, {"b": L.GlobalAveragePooling2D()(x), "a": L.GlobalMaxPooling2D()(x)})


@recipe("", ("keras3",))
def channels_first(k: Any) -> Any:
    L, first = k.layers, {"data_format": "channels_first"}
    layers = [L.ZeroPadding2D((1, 2), **first), L.Conv2D(2, 3, **first), L.UpSampling2D((1, 2), **first)]
    layers += [L.Cropping2D((1, 0), **first), L.MaxPooling2D(**first), L.GlobalAveragePooling2D(**first)]
    return k.Sequential([k.Input((3, None, None)), *layers])


def application(name: str) -> None:
    def make(k: Any) -> Any:
        return getattr(k.applications, name)(
            weights=None, input_shape=(75, 75, 3), classifier_activation=None, classes=7
        )

    RECIPES[name] = (make, "", tuple(PACKAGES))


for network in ("MobileNetV3Small", "EfficientNetB0", "DenseNet121", "Xception", "ConvNeXtTiny", "InceptionResNetV2"):
    application(network)


@recipe("keras3.keras keras2.keras")
def lookups(k: Any) -> Any:
    L = k.layers
    ids, prices = k.Input((4,), dtype="int64", name="tokens"), k.Input((3,))
    adapted, weighted = L.IntegerLookup(num_oov_indices=2, mask_token=0), L.IntegerLookup(output_mode="tf_idf")
    bins = L.Discretization(num_bins=4, output_mode="count")
    adapted.adapt(np.array([[5, 5, 2**40, 3, 0, 8]]))
    weighted.adapt(np.array([[1, 2, 2], [2, 5, 5]]))
    bins.adapt(np.linspace(-2, 2, 50))
    outputs = [
        adapted(ids),
        weighted(ids),
        L.IntegerLookup(vocabulary=[7, 2, 4], output_mode="multi_hot", mask_token=0)(ids),
        L.IntegerLookup(vocabulary=[7, 2], output_mode="count", max_tokens=6, pad_to_max_tokens=True)(ids),
        L.IntegerLookup(vocabulary=[70, 2**40, 40], invert=True)(ids),
        bins(prices),
        L.Discretization([-0.5, 0.3])(prices),
        L.CategoryEncoding(9, "count")(ids),
        L.CategoryEncoding(9, "one_hot")(ids[:, :1]),
        L.Hashing(50, mask_value=0)(ids),
        L.Hashing(5, salt=7, output_mode="multi_hot")(ids),
        L.HashedCrossing(20)((ids[:, :1], ids[:, 1:2])),
    ]
    return k.Model([ids, prices], outputs)


@recipe("keras3.keras")
def image_preparation(k: Any) -> Any:
    L = k.layers
    image = k.Input((None, None, 2))
    outputs = [
        L.Resizing(4, 6, crop_to_aspect_ratio=True)(image),
        *(
            L.Resizing(5, 4, method)(image)
            for method in ("area", "lanczos3", "gaussian", "mitchellcubic")
            if k is tf_keras or method == "lanczos3"
        ),
        L.CenterCrop(4, 5)(image),
        L.CenterCrop(6, 9)(image),
        L.RandomCrop(4, 5)(image),
    ]
    if k is keras:
        steps = [L.RandomInvert(), L.Normalization(), L.Solarization(0.5, 0.5), L.AutoContrast((-4, 4))]
        steps[1].adapt(np.arange(8.0).reshape(1, 2, 2, 2))
        outputs += [L.Resizing(3, 6, pad_to_aspect_ratio=True, fill_value=2)(image), L.Pipeline(steps)(image)]
    return k.Model(image, outputs)


@recipe("keras3.keras", ("keras3",))
def spectrograms(k: Any) -> Any:
    L = k.layers
    samples = k.Input((90, 2))
    outputs = [
        L.MelSpectrogram(64, 20, 45, "hamming", 8000, 6)(samples[..., 0]),
        L.MelSpectrogram(32, 50, num_mel_bins=4, power_to_db=False, mag_exp=1)(samples[..., 1]),
        L.STFTSpectrogram("log", 16, 15)(samples),
        L.STFTSpectrogram("psd", 12, 12, 16, padding="same", expand_dims=True)(samples),
        L.STFTSpectrogram("imag", 8, 8)(samples),
    ]
    return k.Model(samples, outputs)


@recipe("keras3.keras", ("keras3",))
def more_operations(k: Any) -> Any:
    ops = k.ops
    x, ids = k.Input((3, 4)), k.Input((2,), dtype="int32")
    outputs = [
        ops.take(x, [2, 0], axis=1),
        ops.take_along_axis(x, ops.argsort(x), axis=-1) + ops.sort(x, 1),
        *ops.top_k(x, 2),
        *ops.unstack(x, axis=1),
        ops.repeat(x, 2, 1),
        ops.repeat(x, [1, 0, 3], 1),
        ops.roll(x, 1, -1) + ops.tril(x) * ops.triu(x, -1) + ops.cumsum(x, 1),
        ops.moveaxis(x, 1, -1),
        ops.one_hot(ids, 9),
        ops.std(x, 1) + ops.var(x, 1) + ops.logsumexp(x, 1) + ops.norm(x, axis=1) + ops.amax(x, 1),
        ops.argmin(x, -1),
        ops.einsum("nab,ncb->nac", x, x),
        ops.tensordot(x, np.arange(12, dtype="float32").reshape(4, 3), [[1, 2], [1, 0]]),
        ops.arctan2(x, x + 1)
        + ops.elu(x, 0.5)
        + ops.round(x, 1)
        + ops.log10(ops.cosh(x))
        + ops.divide_no_nan(x, ops.relu(x)),
        ops.image.resize(ops.expand_dims(x, -1), (5, 2)),
    ]
    return k.Model([x, ids], outputs)


@recipe("keras2.h5", ("keras2",))
def more_tensorflow_functions(k: Any) -> Any:
    image, ids = k.Input((None, 4, 3)), k.Input((2,), dtype="int32")
    height, kernel = tf.shape(image)[1], np.linspace(-1, 1, 24, dtype="float32").reshape(2, 1, 3, 4)
    features = tf.nn.bias_add(tf.nn.conv2d(image, kernel, 1, "SAME"), [1.0, 2.0, 3.0, 4.0])
    outputs = [
        tf.nn.depth_to_space(features, 2),
        tf.nn.max_pool2d(image, 2, 2, "SAME") + tf.nn.avg_pool(image, [1, 3, 3, 1], [1, 2, 2, 1], "SAME"),
        tf.image.resize(image, [height * 2, 3], method="bicubic"),
        tf.image.rgb_to_grayscale(image) + tf.image.per_image_standardization(image),
        tf.image.extract_patches(image, [1, 2, 2, 1], [1, 2, 2, 1], [1, 1, 1, 1], "VALID"),
        tf.gather(image, ids, axis=1, batch_dims=1),
        tf.slice(image, [0, 1, 0, 0], [-1, 2, -1, 1]),
        image[:, : height - 2, 1] + image[:, height - 1, 0][:, None],
        tf.one_hot(ids, 9, on_value=2.0, axis=1),
        tf.sequence_mask(ids, height),
        tf.range(height),
        tf.zeros([height, 2]) + tf.fill([height, 1], 3.0),
        tf.repeat(image, 2, axis=2),
        *tf.nn.moments(image, [1, 2]),
        tf.math.reduce_std(image, 1) + tf.reduce_logsumexp(image, 1) + tf.norm(image, ord=1, axis=1),
        tf.add_n([image, tf.cumsum(image, 1, reverse=True), tf.math.squared_difference(image, 1.0), tf.round(image)]),
        tf.reduce_any(image > 1, -1),
        tf.math.top_k(image, 2).indices,
        tf.linalg.band_part(image, 1, 0),
        tf.nn.silu(image, beta=2.0) + tf.matmul(tf.matmul(image, image, adjoint_b=True), image, adjoint_a=True),
    ]
    return k.Model([image, ids], outputs)


@recipe("keras3.keras", ("keras3",))
def quantized(k: Any) -> Any:
    L = k.layers
    ids = k.Input((None,), dtype="int32", name="tokens")
    features = L.Dense(40, activation="tanh")(L.Embedding(9, 32)(ids))
    model = k.Model(ids, L.Dense(32, use_bias=False)(L.GRU(32)(features)))
    model.quantize("int8")
    return model


def randomize(model: Any, rng: np.random.Generator) -> None:
    """Initial biases and statistics are zeros and ones, which would hide their being mixed up."""
    for weight in model.weights:
        if not hasattr(weight, "name"):  # a lookup's vocabulary
            continue
        name = getattr(weight, "path", weight.name).split("/")[-1]
        if name.split(":")[0] in ("mean", "variance", "summary", "Variable"):  # adapted, and cached by their layer
            continue
        if "variance" in name or "gamma" in name:
            weight.assign(rng.uniform(0.7, 1.5, weight.shape))
        elif "kernel" not in name and "float" in str(weight.dtype):
            weight.assign(rng.normal(0, 0.4, weight.shape))


def sample(tensor: Any, name: str, rng: np.random.Generator) -> np.ndarray:
    """Free sizes differ from axis to axis. Tokens and padded series have blank steps at both ends and between."""
    shape = [(2, 11, 8, 7)[axis] if size is None else size for axis, size in enumerate(tensor.shape)]
    dtype = getattr(tensor.dtype, "name", tensor.dtype)
    values = rng.normal(size=shape) if "float" in dtype else rng.integers(1, 9, shape)
    if name.startswith(("tokens", "padded")):
        values[0, -2:] = values[1, 0] = values[1, rng.integers(2, 5)] = values[0, rng.integers(1, 4)] = 0
    return values.astype(dtype)


def compress(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def write(name: str, form: str, folder: Path) -> None:
    k = PACKAGES[form.split(".")[0]]
    k.backend.clear_session()
    k.utils.set_random_seed(1)
    rng = np.random.default_rng(1)
    model = RECIPES[name][0](k)
    randomize(model, rng)
    path = folder / f"{name}.{form}"
    model.save(str(path))
    if path.suffix == ".keras" and RECIPES[name][1]:
        compress(path)
    if hasattr(model, "make_twin"):
        model = model.make_twin()
        if name == "cudnn":
            model.load_weights(str(path))
    names = ["doubled"] if name == "ctc_training" else [tensor._keras_history[0].name for tensor in model.inputs]
    inputs = [sample(tensor, label, rng) for tensor, label in zip(model.inputs, names, strict=True)]
    outputs = tf.nest.flatten(model(inputs if len(inputs) > 1 else inputs[0], training=False))
    arrays: dict[str, Any] = {f"in_{label}": array for label, array in zip(names, inputs, strict=True)}
    np.savez_compressed(f"{path}.npz", **arrays, **{f"out_{i}": np.asarray(y) for i, y in enumerate(outputs)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RECIPES))
    parser.add_argument("--every-form", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    for name in options.names:
        _, form, packages = RECIPES[name]
        if options.every_form:
            # Keras converts CuDNN weights for the plain layers only when it reads them from HDF5.
            # And HDF5 does not keep an adapted vocabulary, or the order of quantised weights.
            only = {"cudnn": ("h5",), "lookups": ("keras",), "quantized": ("keras",)}
            suffixes = only.get(name, ("h5", "keras"))
            for other in (f"{package}.{suffix}" for package in packages for suffix in suffixes):
                write(name, other, options.every_form)
        else:
            for each in form.split():
                write(name, each, Path(__file__).parent)


if __name__ == "__main__":
    main()
