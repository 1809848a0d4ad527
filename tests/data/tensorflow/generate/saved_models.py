"""SavedModels of TensorFlow 1 and 2 and of Keras 3."""

import keras
import tensorflow as tf
from recording import below, control_flow_version, normal, saved_model

v1 = tf.compat.v1


@saved_model(lambda: [{"x": normal(n, 3), "ids": below(5, n)} for n in (2, 4)])
def module(folder, specs):
    """Has a second signature, variables read in a loop, and a counter that nothing reads."""
    model = tf.Module()
    model.table, model.w, model.calls = tf.Variable(normal(5, 3)), tf.Variable(normal(3, 3)), tf.Variable(0)

    @tf.function(input_signature=[specs["x"], specs["ids"]])
    def serve(x, ids):
        model.calls.assign_add(1)
        rows = tf.gather(model.table, ids)
        for _ in tf.range(ids[0] + 1):
            x = tf.tanh(x @ model.w + rows)
        return {"state": x, "rows": rows}

    @tf.function(input_signature=[specs["x"]])
    def project(x):
        return {"projected": x @ model.w}

    @tf.function(input_signature=[specs["x"]])
    def count(x):
        model.calls.assign_add(1)
        return {"scaled": x * tf.cast(model.calls, tf.float32)}

    tf.saved_model.save(model, folder, {"serving_default": serve, "project": project, "count": count})


@saved_model(lambda: [{"x": normal(t, 2, 3)} for t in (5, 1)])
def session(folder, specs):
    """Reference variables, read in TensorFlow 1's loop."""
    with control_flow_version(1), tf.Graph().as_default(), v1.Session() as running:
        x = v1.placeholder(tf.float32, specs["x"].shape, "frames")
        w, r = (v1.Variable(normal(3, 3), use_resource=False) for _ in range(2))
        y = tf.scan(lambda h, step: tf.tanh(step @ w + h @ r), x, tf.zeros([2, 3]))
        running.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(running, folder, {"x": x}, {"y": y})


@saved_model(lambda: [{"ids": below(12, n, 3) - 2} for n in (6, 1)])
def vocabulary(folder, specs):
    model = tf.Module()
    model.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([7, -1, 3, 4, 0], normal(5)), 9)
    serve = tf.function(lambda ids: {"weights": model.table.lookup(ids)}, input_signature=[specs["ids"]])
    tf.saved_model.save(model, folder, serve)


@saved_model(lambda: [{"picture": normal(n, h, w, 2)} for n, h, w in ((2, 8, 6), (1, 4, 10))])
def keras_segmenter(folder, specs):
    keras.utils.set_random_seed(2)
    layers = keras.layers
    picture = keras.Input(specs["picture"].shape[1:], name="picture")
    x = layers.Conv2D(4, 3, 2, "same", activation="hard_swish")(picture)
    x = layers.Dropout(0.3)(layers.BatchNormalization()(x))
    x = layers.Conv2DTranspose(2, 3, 2, "same")(x)
    keras.Model(picture, layers.Concatenate()([x, picture])).export(folder, verbose=False)
