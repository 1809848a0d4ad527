"""Fused recurrent ops, and whole networks frozen from Keras."""

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from recording import below, frozen, normal, traced, weights

raw = tf.raw_ops


def sequence_feeds():
    return [{"x": normal(t, len(n), 3), "lengths": np.int32(n)} for t, n in ((6, (4, 2, 5)), (3, (3,)))]


def block_inputs(x):
    state = tf.tile(weights(1, 4), [tf.shape(x)[1], 1])
    peepholes = {name: weights(4) for name in ("wci", "wcf", "wco")}
    return {"cs_prev": state, "h_prev": -state, "w": weights(7, 16), "b": weights(16), **peepholes}


@frozen(sequence_feeds)
def block_lstm(x, lengths):
    """With the nodes that LSTMBlockFusedCell puts round the op."""
    inputs = block_inputs(x)
    longest = tf.cast(tf.reduce_max(lengths), tf.int64)
    ragged = raw.BlockLSTM(seq_len_max=longest, x=x, **inputs, use_peephole=True, cell_clip=0.6, forget_bias=0.5)
    mask = tf.transpose(tf.sequence_mask(lengths, tf.shape(x)[0], tf.float32), [1, 0])
    y = ragged.h * tf.tile(tf.expand_dims(mask, [-1]), [1, 1, 4])

    def last(initial, steps):
        states = tf.concat([tf.expand_dims(initial, [0]), steps], 0)
        return tf.gather_nd(states, tf.stack([lengths, tf.range(tf.shape(x)[1])], 1))

    whole = raw.BlockLSTMV2(seq_len_max=tf.shape(x, tf.int64)[0], x=x, **inputs)
    return {
        "ragged": [y, last(inputs["cs_prev"], ragged.cs), last(inputs["h_prev"], y)],
        "whole": [whole.h, whole.cs[-1]],
        "cut_short": raw.BlockLSTM(seq_len_max=longest, x=x, **inputs).h,
    }


@frozen(sequence_feeds)
def block_cells(x, lengths):
    inputs = block_inputs(x)
    steps = raw.BlockLSTM(seq_len_max=tf.cast(tf.reduce_max(lengths), tf.int64), x=x, **inputs, use_peephole=True)
    gru = {"w_ru": weights(7, 8), "w_c": weights(7, 4), "b_ru": weights(8), "b_c": weights(4)}
    return {
        "every_state": [steps.cs, steps.h, steps.o[:2]],
        "lstm": raw.LSTMBlockCell(x=x[0], **inputs, cell_clip=0.3),
        "gru": raw.GRUBlockCell(x=x[0], h_prev=inputs["h_prev"], **gru),
    }


def cudnn_layers(gates):
    """Two bidirectional layers of 2 units: W, R and two biases each, with a row per gate and unit."""
    return [[normal(2 * gates, n, scale=0.5) for n in (width, 2, 1, 1)] for width in (3, 3, 4, 4)]


def cudnn_by_keras(x, lengths):
    """CudnnRNN runs only on a GPU, so the answers come from the layers that Keras swaps for it there."""
    outputs = {}
    for name, gates in (("lstm", 4), ("gru", 3)):
        y, states, layers = tf.transpose(x, [1, 0, 2]), [], cudnn_layers(gates)
        mask = tf.sequence_mask(lengths, tf.shape(x)[0])
        for pair in (layers[:2], layers[2:]):
            halves = []
            for backward, parts in enumerate(pair):
                order = [2, 3, 0, 1, 4, 5] if name == "gru" else slice(None)
                w, r, wb, rb = (part[order].T for part in parts)
                given = (w, r, np.concatenate([wb, rb]) if name == "gru" else (wb + rb)[0])
                start = [tf.zeros([tf.shape(x)[1], 2])] * (gates - 2)
                module = tf_keras.src.layers.rnn
                run = module.gru.standard_gru if name == "gru" else module.lstm.standard_lstm
                _, steps, h, *_ = run(
                    y, *start, *map(tf.constant, given), mask, False, bool(backward), None, True, True
                )
                halves.append(steps[:, ::-1] if backward else steps)
                states.append(h)
            y = tf.concat(halves, -1)
        outputs[name] = [tf.transpose(y, [1, 0, 2]), tf.stack(states)]
    return outputs


@frozen(sequence_feeds, like=cudnn_by_keras)
def cudnn(x, lengths):
    outputs = {}
    for name, gates in (("lstm", 4), ("gru", 3)):
        layers = cudnn_layers(gates)
        flat = [part.ravel() for chosen in (slice(2), slice(2, 4)) for parts in layers for part in parts[chosen]]
        start = tf.zeros([4, tf.shape(x)[1], 2])
        outputs[name] = raw.CudnnRNNV3(
            input=x,
            input_h=start,
            input_c=start,
            params=np.concatenate(flat),
            sequence_lengths=lengths,
            rnn_mode=name,
            direction="bidirectional",
            is_training=False,
        )[:2]
    return outputs


def token_feeds():
    return [{"tokens": below(9, n, t) * (np.arange(t) < below(t, n, 1) + 1)} for n, t in ((3, 6), (1, 2))]


def masked_tagger():
    keras.utils.set_random_seed(1)
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input([None], dtype="int32"),
            layers.Embedding(9, 4, mask_zero=True),
            layers.Bidirectional(layers.GRU(3, return_sequences=True)),
            layers.LayerNormalization(),
            layers.Dense(2, "softmax"),
        ]
    )
    return lambda tokens: model(tokens)


def greedy_decoder():
    """Feeds each symbol back until the end symbol comes, with attention over the tokens."""
    tf_keras.utils.set_random_seed(3)
    table, cell, project = normal(9, 4), tf_keras.layers.LSTMCell(4), tf_keras.layers.Dense(9)

    def decode(tokens):
        memory, symbol = tf.gather(table, tokens), tokens[:, 0]
        state = [tf.reduce_mean(memory, 1)] * 2
        symbols = tf.TensorArray(tf.int32, 0, dynamic_size=True)
        for step in tf.range(tf.shape(tokens)[1] * 2):
            attention = tf.nn.softmax(tf.einsum("ntc,nc->nt", memory, state[0]))
            context = tf.reduce_sum(memory * attention[..., None], 1)
            y, state = cell(tf.concat([tf.gather(table, symbol), context], -1), state)
            symbol = tf.argmax(project(y), -1, tf.int32)
            symbols = symbols.write(step, symbol)
            if tf.reduce_all(symbol == 0):
                break
        return tf.transpose(symbols.stack()), state[1]

    return decode


traced("masked_tagger", token_feeds, masked_tagger, lower=True)
traced("greedy_decoder", token_feeds, greedy_decoder, lower=False)
