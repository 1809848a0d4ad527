"""Defines a CRNN of any width in code, and checks it against the ONNX file that its weights come from."""

from pathlib import Path
from typing import Any

import numpy as np
import treadle

READER = Path(__file__).with_name("ocr") / "reader.onnx"
POOLS = [(2, 2), (2, 2), None, (2, 1), None, (2, 1), None]


def weights(file: treadle.Network, op: str, layer: int) -> list[Any]:
    return [value.constant for value in file.find(op)[layer].inputs if value is not None and value.constant is not None]


def gates(w: Any, r: Any, bias: Any) -> dict[str, treadle.Gate]:
    parts = zip(np.split(w, 4), np.split(r, 4), np.split(bias, 4), strict=True)
    return {name: treadle.Gate(*part) for name, part in zip(("input", "forget", "cell", "output"), parts, strict=True)}


def define_crnn(file: treadle.Network) -> treadle.Network:
    net = treadle.Network()
    x = net.input("image", ["batch", 1, 32, "width"])
    for layer, pool in enumerate(POOLS):
        kernel, bias = weights(file, "Conv", layer)
        x = net.relu(net.conv(x, kernel, bias, pads=[1 if layer < 6 else 0] * 4))
        if pool:
            x = net.max_pool(x, pool)
    x = net.transpose(net.gather(x, 0, axis=2), [0, 2, 1])  # [batch, steps, features]
    for layer in range(2):
        directions = [gates(*direction) for direction in zip(*weights(file, "LSTM", layer), strict=True)]
        x, _, _ = net.recurrent(x, "lstm", directions, bidirectional=True)
        x = net.dense(x, weights(file, "MatMul", layer)[0].T, weights(file, "Add", layer)[0])
    net.output("logits", net.transpose(x, [1, 0, 2]))
    return net


if __name__ == "__main__":
    own, original = treadle.build(define_crnn(treadle.read(READER))), treadle.build(READER)
    for width in (32, 100, 333, 2000):
        feed = {"image": np.random.default_rng(0).uniform(-1, 1, (1, 1, 32, width)).astype(np.float32)}
        logits = own.run(feed)["logits"]
        np.testing.assert_allclose(logits, original.run(feed)["logits"], atol=1e-3)
        print(f"width {width}: {len(logits)} steps match")
