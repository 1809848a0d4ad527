"""SavedModels whose signatures take strings, so that they must be cut. Their answers are plain, and not recorded."""

import shutil

import tensorflow as tf
from recording import FOLDER, recipe


def taking_strings(serve):
    def write():
        folder = FOLDER / serve.__name__
        shutil.rmtree(folder, ignore_errors=True)
        signature = tf.function(serve, input_signature=[tf.TensorSpec([None], tf.string, "records")])
        tf.saved_model.save(tf.Module(), str(folder), signature)
        (folder / "fingerprint.pb").unlink()

    recipe(serve.__name__, write)


@taking_strings
def image_bytes(records):
    def decode(data):
        return tf.image.resize(tf.io.decode_jpeg(data, channels=3), [4, 6])

    return {"y": tf.reduce_sum(tf.map_fn(decode, records, fn_output_signature=tf.float32), [1, 2])}


@taking_strings
def examples(records):
    columns = {
        "count": tf.io.FixedLenFeature([2], tf.int64),
        "price": tf.io.FixedLenFeature([], tf.float32),
        "tags": tf.io.VarLenFeature(tf.int64),
    }
    features = tf.io.parse_example(records, columns)
    return {"y": tf.cast(features["count"], tf.float32) * features["price"][:, None]}
