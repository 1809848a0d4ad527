"""Graphs for sparse, ragged and set ops, lookups, stateless random numbers, audio features and warps."""

import numpy as np
import tensorflow as tf
from recording import below, frozen, normal, saved_model, uniform, weights

raw = tf.raw_ops


def parts(sparse):
    return [sparse.indices, sparse.values, sparse.dense_shape]


def holes():
    """Some rows are empty, and in the last feed all are."""
    first, second = normal(4, 3, 5) * (below(3, 4, 3, 5) == 0), normal(2, 3, 5) * (below(2, 2, 3, 5) == 0)
    first[1] = 0
    return [{"x": x.astype(np.float32)} for x in (first, second, np.zeros((1, 3, 5)))]


@frozen(holes)
def sparse(x):
    cube, other = tf.sparse.from_dense(x), tf.sparse.from_dense(tf.nn.relu(-x[:, ::-1]))
    matrix = tf.sparse.reshape(cube, [-1, 5])
    ids = tf.SparseTensor(matrix.indices, tf.cast(tf.abs(matrix.values) * 3, tf.int64) % 4, matrix.dense_shape)
    return {
        "reshaped": parts(matrix),
        "filled": list(
            raw.SparseFillEmptyRows(
                indices=ids.indices, values=ids.values, dense_shape=ids.dense_shape, default_value=7
            )
        ),
        "transposed": parts(tf.sparse.transpose(cube, [2, 0, 1])),
        "sliced": parts(tf.sparse.slice(cube, [0, 1, 1], [9, 1, 3])),
        "joined": parts(tf.sparse.concat(-2, [cube, other, cube])),
        "added": [*parts(tf.sparse.add(cube, other, threshold=0.3)), tf.sparse.add(cube, x)],
        "product": [
            tf.sparse.sparse_dense_matmul(matrix, weights(5, 2)),
            tf.sparse.sparse_dense_matmul(matrix, tf.reshape(x, [-1, 5])[:, :2] + 1, adjoint_a=True),
        ],
        "scaled": [(cube * weights(3, 1)).values, (cube / weights(5)).values],
        "reduced": [tf.sparse.reduce_sum(cube, [0, 2]), tf.sparse.reduce_max(cube, -1, keepdims=True)],
        "softmax": tf.sparse.softmax(cube).values,
        "pooled": tf.nn.safe_embedding_lookup_sparse(weights(4, 2), ids, combiner="sqrtn"),
        "counted": tf.math.bincount(ids, minlength=3, maxlength=3, axis=-1),
    }


@frozen(
    lambda: [
        {"a": below(limit, n, 2, 4), "b": below(limit, n, 2, 3) + shift} for n, limit, shift in ((3, 6, -1), (1, 2, 9))
    ]
)
def sets(a, b):
    left, right = tf.sparse.from_dense(a), tf.sparse.from_dense(b)
    return {
        "intersection": parts(tf.sets.intersection(a, b)),
        "union": parts(tf.sets.union(a, right)),
        "difference": parts(tf.sets.difference(left, right)),
        "reversed": parts(tf.sets.difference(a, b, aminusb=False)),
        "size": tf.sets.size(left),
    }


@frozen(lambda: [{"x": normal(len(n), 4, 2), "n": np.int32(n)} for n in ([2, 0, 4, 1], [3], [0, 0])])
def ragged(x, n):
    rows = tf.RaggedTensor.from_tensor(x, lengths=n)
    steps = tf.ragged.range(n)
    nested = tf.RaggedTensor.from_row_splits(tf.ragged.range(steps.values + 1), steps.row_splits)
    by_id = tf.RaggedTensor.from_value_rowids(rows.values, rows.value_rowids(), rows.nrows())
    return {
        "padded": [rows.to_tensor(-1.0), rows.to_tensor(shape=[3, 2, None]), rows.to_tensor(5.0, shape=[None, 5, 2])],
        "by_id": by_id.to_tensor([1.0, 2.0]),
        "nested": nested.to_tensor(-1),
        "sparse": [*parts(rows.to_sparse()), *parts(nested.to_sparse())],
        "gathered": [
            tf.gather(nested, [0, 0]).to_tensor(),
            tf.gather(rows, tf.stack([n * 0, tf.range(tf.size(n))])).to_tensor(),
        ],
        "ranges": tf.ragged.range(5.0, tf.cast(n, tf.float32), -1.5).to_tensor(),
        "reduced": tf.reduce_sum(rows, 1),
        "counted": tf.math.bincount(steps, minlength=3, maxlength=3, axis=-1),
    }


@frozen(lambda: [{"seed": np.int32(seed), "logits": normal(2, 4)} for seed in ([1, 2], [-7, 0])])
def stateless(seed, logits):
    return {
        "uniform": [
            tf.random.stateless_uniform([3, 3], seed, dtype=dtype) for dtype in (tf.float16, tf.float32, tf.float64)
        ],
        "normal": [tf.random.stateless_normal([7], seed, dtype=dtype) for dtype in (tf.float32, tf.float64)],
        "truncated": tf.random.stateless_truncated_normal([50], seed),
        "integers": [tf.random.stateless_uniform([5], seed, -3, 2**31 - 1, dtype) for dtype in (tf.int32, tf.int64)],
        "bits": tf.random.stateless_uniform([5], seed, None, None, tf.int64),
        "first_version": raw.StatelessRandomNormal(shape=[5], seed=seed),
        "classes": tf.random.stateless_categorical(logits, 9, seed),
    }


@frozen(
    lambda: [{"audio": normal(n, 2), "rate": np.int32(rate)} for n, rate in ((500, 16000), (130, 8000), (50, 8000))]
)
def audio_features(audio, rate):
    power = raw.AudioSpectrogram(input=audio, window_size=100, stride=60, magnitude_squared=True)
    return {
        "power": power,
        "magnitude": raw.AudioSpectrogram(input=audio, window_size=32, stride=100),
        "mfcc": raw.Mfcc(
            spectrogram=power,
            sample_rate=rate,
            filterbank_channel_count=12,
            dct_coefficient_count=5,
            lower_frequency_limit=150,
        ),
    }


@frozen(
    lambda: [
        {
            "x": uniform(2, h, 5, 2),
            "t": np.float32([1, 0, 0, 0, 1, 0, 0, 0]) + normal(2, 8) * np.float32([0.5, 0.5, 6] * 2 + [0.03] * 2),
        }
        for h in (4, 1)
    ]
)
def warps(x, t):
    return {
        f"{mode}_{method}": raw.ImageProjectiveTransformV3(
            images=x,
            transforms=t if mode != "NEAREST" else t[:1],
            output_shape=[6, 4],
            fill_value=0.5,
            interpolation=method,
            fill_mode=mode,
        )
        for mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP")
        for method in ("NEAREST", "BILINEAR")
    }


@saved_model(lambda: [{"ids": np.int64([3, -1, 7, 40, 512, 6001, 87654321, 2**50 + 1, -(2**62)][:n])} for n in (9, 2)])
def hashed_ids(folder, specs):
    """Ids of every length that the hashes tell apart."""
    model = tf.Module()
    names = tf.lookup.KeyValueTensorInitializer(["7", "03", "word", "-1", "40"], tf.range(5, dtype=tf.int64))
    model.table = tf.lookup.StaticVocabularyTable(names, 3)

    def serve(ids):
        text = tf.strings.as_string(ids)
        return {
            "found": model.table.lookup(text),
            "fast": tf.strings.to_hash_bucket_fast(text[::-1], 10**9),
            "strong": tf.strings.to_hash_bucket_strong(text, 10**9, [5, 6]),
            "crossed": tf.sparse.cross_hashed([tf.stack([ids, -ids], 1), ids[:, None] + 1], 1000).values,
            "equal": tf.equal(text, "7"),
        }

    tf.saved_model.save(model, folder, tf.function(serve, input_signature=[specs["ids"]]))
