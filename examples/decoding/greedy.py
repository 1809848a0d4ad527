"""Greedy decoding with an encoder-decoder model, in the three files that Hugging Face's Optimum exports."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import treadle
from numpy.typing import NDArray

PAST, PRESENT = "past_key_values", "present"


class Generator:
    def __init__(self, folder: Path, device: str = "auto") -> None:
        files = folder / "onnx" if (folder / "onnx").is_dir() else folder
        self.encoder = treadle.build(files / "encoder_model.onnx", device=device)
        self.first = treadle.build(files / "decoder_model.onnx", device=device)
        self.step = treadle.build(files / "decoder_with_past_model.onnx", device=device)
        # Each step's keys and values are the next one's past, so the stream keeps them and appends in place.
        self.ties = {name: name.replace(PAST, PRESENT) for name in self.step.inputs if ".decoder." in name}
        self.stream = self.step.stream(self.ties)

    def tokens(
        self, features: NDArray[np.float32], prompt: Sequence[int], end: int, limit: int, banned: Collection[int] = ()
    ) -> Iterator[int]:
        """Up to `limit` tokens that follow the prompt, for a batch of one."""
        (encoded,) = self.encoder.run(dict.fromkeys(self.encoder.inputs, features)).values()
        outputs = self.first.run({"input_ids": np.array([prompt]), "encoder_hidden_states": encoded})
        inputs: dict[str, Any] = {
            name: outputs[name.replace(PAST, PRESENT)] for name in self.step.inputs if PAST in name
        }
        self.stream.reset()
        for position in range(len(prompt), len(prompt) + limit):
            scores = np.array(outputs["logits"][0, -1])
            scores[list(banned)] = -np.inf
            token = int(scores.argmax())
            if token == end:
                return
            yield token
            inputs["input_ids"] = np.array([[token]])
            if "cache_position" in self.step.inputs:
                inputs["cache_position"] = np.array([position])
            outputs = self.stream.run(inputs)
            inputs = {name: value for name, value in inputs.items() if name not in self.ties}
