"""Makes the Keras models and SavedModels in this folder, and records what TensorFlow computes. Needs tensorflow.

Each NAME.npz holds `x` and `y`. For a stateful model, their first axis counts the calls.
"""

import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

FOLDER = Path(__file__).parent
L = keras.layers


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def tidy(folder: Path) -> None:
    (folder / "fingerprint.pb").unlink()
    shutil.rmtree(folder / "assets")


def save(name: str, model: keras.Model) -> None:
    model.save(FOLDER / f"{name}.keras")
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    model.export(FOLDER / name, verbose=False, input_signature=[tf.TensorSpec(model.input_shape, name="x")])
    tidy(FOLDER / name)


def record_calls(name: str, x: np.ndarray) -> None:
    serve = tf.saved_model.load(FOLDER / name).signatures["serving_default"]
    np.savez(FOLDER / f"{name}.npz", x=x, y=[next(iter(serve(x=chunk).values())) for chunk in x])


def causal() -> None:
    x = keras.Input((None, 3), name="x")
    y = L.Conv1D(4, 3, padding="causal", activation="relu")(x)
    y = L.Conv1D(4, 2, padding="causal", dilation_rate=3)(y)
    model = keras.Model(x, L.Dense(2)(L.LSTM(5, return_sequences=True)(y)))
    save("causal", model)
    np.savez(FOLDER / "causal.npz", x=normal(2, 30, 3), y=model(normal(2, 30, 3)))


def stateful() -> None:
    """Of a fixed length, with a layer between the stateful ones that starts from zero on each call."""
    x = keras.Input(batch_shape=(1, 4, 3), name="x")
    y = L.SimpleRNN(3, return_sequences=True)(L.LSTM(5, return_sequences=True, stateful=True)(x))
    save("stateful", keras.Model(x, L.GRU(2, stateful=True)(y)))
    record_calls("stateful", normal(3, 1, 4, 3))


def averaging() -> None:
    """Assigns one variable that starts from a saved value, and adds to another that only the first needs."""
    module = tf.Module()
    module.mean, module.calls = tf.Variable([1.0, -2.0, 0.5]), tf.Variable(1.0)

    @tf.function(input_signature=[tf.TensorSpec([1, 3], name="x")])
    def serve(x):
        mean, calls = module.mean.read_value(), module.calls.read_value()
        module.mean.assign(mean + (x[0] - mean) / (calls + 1))
        module.calls.assign_add(1.0)
        return {"y": x - mean}

    shutil.rmtree(FOLDER / "averaging", ignore_errors=True)
    tf.saved_model.save(module, FOLDER / "averaging", serve)
    tidy(FOLDER / "averaging")
    record_calls("averaging", normal(4, 1, 3))


if __name__ == "__main__":
    for make in (causal, stateful, averaging):
        keras.utils.set_random_seed(1)
        make()
