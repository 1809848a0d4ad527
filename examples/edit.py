"""Edits the reader, and writes the result as an engine and as ONNX: `python examples/edit.py FOLDER`."""

import sys
from pathlib import Path

import treadle

folder = Path(sys.argv[1])
net = treadle.read(Path(__file__).with_name("ocr") / "reader.onnx")

# Swap an op wherever it occurs under a name, in the bodies of loops too.
for node in net.find("Relu", "/cnn/*"):
    net.replace(node.outputs[0], net.op("Min", [node.outputs[0], 100])[0])

# Put the batch first, and give probabilities.
net.transpose_port("logits", [1, 0, 2])
net.replace(net.tensor("logits"), net.softmax(net.tensor("logits")))
net.rename("logits", "probabilities")

treadle.build(net).save(folder / "edited.treadle")
net.save_onnx(folder / "edited.onnx")
print(net.outputs)
