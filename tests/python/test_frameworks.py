"""Live PyTorch and Keras models. Each test needs its framework."""

import numpy as np
import pytest
import treadle
from onnx_runner import random


def assert_agrees(engine, module, **inputs):
    wanted = module.eval()(**inputs)
    wanted = wanted if isinstance(wanted, dict) else {"output": wanted}
    results = engine.run(inputs)
    assert list(results) == list(wanted)
    for name, tensor in wanted.items():
        np.testing.assert_allclose(results[name], tensor.detach(), atol=1e-4)


def test_a_recurrent_module_takes_any_batch_and_length():
    torch = pytest.importorskip("torch")

    class Tagger(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gru, self.dropout = torch.nn.GRU(4, 6, batch_first=True), torch.nn.Dropout()

        def forward(self, x, mask, scale=1):
            steps, last = self.gru(x)
            return {"steps": self.dropout(steps) * mask[..., None], "last": last * scale}

    module = Tagger()
    engine = treadle.build(module, example_inputs=(torch.randn(1, 4, 4), torch.rand(1, 4)), device="cpu")
    assert module.training and engine.inputs["x"].shape[2] == 4
    assert_agrees(engine, module, x=torch.randn(3, 9, 4), mask=torch.rand(3, 9))


def test_a_size_that_the_export_bakes_in_stays_fixed(caplog):
    torch = pytest.importorskip("torch")

    class Summed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = torch.nn.RNN(2, 3)

        def forward(self, x):
            steps = self.rnn(x)[0]
            return sum(steps[step] for step in range(int(x.shape[0])))

    module = Summed()
    engine = treadle.build(module, example_inputs={"x": torch.randn(5, 3, 2)}, device="cpu")
    assert engine.inputs["x"].shape[0] == 5 and "axis 0 of 'x' stays fixed" in caplog.text
    assert_agrees(engine, module, x=torch.randn(5, 7, 2))


@pytest.mark.parametrize("is_scripted", [False, True])
def test_a_convolutional_module_takes_any_image(is_scripted):
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.GELU())
    given = torch.jit.script(module) if is_scripted else module
    engine = treadle.build(given, example_inputs=torch.randn(1, 3, 8, 8), device="cpu")
    assert_agrees(engine, module, input=torch.randn(2, 3, 11, 5))


def test_a_keras_model_with_python_layers():
    keras = pytest.importorskip("keras")

    class Shifted(keras.layers.Layer):
        def call(self, x):
            return keras.ops.tanh(x) + 1

    x = keras.Input((None, 3), name="series")
    model = keras.Model(x, Shifted()(keras.layers.LSTM(4)(keras.layers.Lambda(lambda x: x * x)(x))))
    series = random(2, 7, 3)
    (result,) = treadle.build(model, device="cpu").run({"series": series}).values()
    np.testing.assert_allclose(result, model(series), atol=1e-5)
