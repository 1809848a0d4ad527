"""The same programs with TensorFlow 1's control flow, with TensorFlow 2's, and with that lowered."""

import numpy as np
import tensorflow as tf
from recording import frozen, normal, traced, weights


def feeds():
    return [{"x": normal(t, 3), "k": np.int32(k)} for t, k in ((4, 2), (1, 0), (6, 7), (3, -1), (2, 1))]


def branches(x, k):
    positive = k > 0

    def inner():
        shared = tf.tanh(x @ weights(3, 3))
        return tf.cond(k > 1, lambda: shared * 2, lambda: shared[:1]), shared + 1

    first, second = tf.cond(positive, inner, lambda: (x, -x))
    # On the same condition, and reading the first one's results.
    third = tf.cond(positive, lambda: tf.reduce_sum(first) * second, lambda: tf.ones([2, 3]))
    guarded = tf.cond(tf.logical_and(k >= 0, k < tf.shape(x)[0]), lambda: x[k], lambda: tf.zeros(3))
    return {
        "nested": [first, second, third],
        "guarded": guarded,
        "case": tf.switch_case(k, [lambda: x + 1, lambda: x * x, lambda: x[::-1]], default=lambda: x * 0),
        "ranks": tf.cond(positive, lambda: x, lambda: x[0]) * 2,
    }


def loops(x, k):
    def outer(i, total):
        _, total = tf.while_loop(lambda j, _: j < i, lambda j, t: (j + 1, t * 0.5 + x), (0, total))
        return i + 1, tf.cond(i % 2 > 0, lambda: total + 1, lambda: -total)

    def collatz(n, steps):
        return tf.cond(n % 2 > 0, lambda: 3 * n + 1, lambda: n // 2), steps + 1

    growing = tf.while_loop(
        lambda rows: tf.shape(rows)[0] < k,
        lambda rows: [tf.concat([rows, rows[-1:] * 2], 0)],
        [x[:1]],
        [tf.TensorShape([None, 3])],
    )
    halved = tf.cond(k > 0, lambda: tf.while_loop(lambda y: tf.norm(y) > 0.3, lambda y: [y / 2], [x])[0], lambda: x)
    return {
        "nested": tf.while_loop(lambda i, _: i < k, outer, (0, x))[1],
        "collatz": tf.while_loop(lambda n, _: n > 1, collatz, (k, 0), maximum_iterations=12),
        "swapped": tf.while_loop(lambda i, *_: i < k, lambda i, a, b: (i + 1, b, a), (0, x, x * 3))[1:],
        "growing": growing,
        "halved": halved,
    }


def arrays(x, k):
    def keep_positive(i, kept):
        return i + 1, tf.cond(x[i, 0] > 0, lambda: kept.write(kept.size(), x[i]), lambda: kept)

    empty = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[3])
    kept = tf.while_loop(lambda i, _: i < tf.shape(x)[0], keep_positive, (0, empty))[1]
    longer = tf.TensorArray(tf.float32, 8, element_shape=[3], clear_after_read=False).unstack(x)
    scattered = tf.TensorArray(tf.float32, 3, element_shape=[]).scatter([2, 0], x[0, :2])
    pieces = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x[0], [1, 2])
    return {
        "kept": [kept.stack(), kept.size()],
        "mapped": tf.map_fn(lambda row: tf.map_fn(lambda e: e * tf.cast(k, tf.float32), row), x),
        "scanned": tf.scan(lambda a, row: tf.tanh(a + row), x, reverse=True),
        "folded": tf.foldl(lambda a, row: a * 0.5 + row, x),
        "gathered": longer.gather([0, 0]),
        "scattered": scattered.stack(),
        "pieces": pieces.concat(),
    }


def register(program):
    for version in (1, 2):

        def build(x, k):
            return program(x, k)

        build.__name__ = f"{program.__name__}_v{version}"
        frozen(feeds, version)(build)
    traced(f"{program.__name__}_lowered", feeds, lambda: program, lower=True)


for each in (branches, loops, arrays):
    register(each)


def layers(x, dropout):
    y = dropout(x @ weights(3, 4))
    with tf.control_dependencies([tf.debugging.assert_less(tf.reduce_max(y), 1e6)]):
        return {"y": tf.debugging.check_numerics(tf.stop_gradient(y), "y")}


def every_dropout(y):
    v1 = tf.compat.v1
    phase = v1.placeholder_with_default(False, [], "phase")
    y = tf.cond(phase, lambda: y + tf.random.normal(tf.shape(y)), lambda: y)
    y = tf.nn.dropout(y, 0.25)
    y = y / 0.5 * tf.floor(0.5 + tf.random.uniform(tf.shape(y)))
    return y * 1.25 * tf.cast(tf.random.uniform(tf.shape(y)) >= 0.2, tf.float32)


@frozen(lambda: [{"x": normal(n, 3)} for n in (2, 5)], version=1, like=lambda x: layers(x, lambda y: y))
def training_leftovers(x):
    return layers(x, every_dropout)
