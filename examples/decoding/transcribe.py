"""Transcribes speech with Whisper: `python transcribe.py FOLDER speech.wav`."""

import argparse
import json
import wave
from pathlib import Path

import numpy as np
from greedy import Generator
from numpy.typing import NDArray
from transformers import WhisperProcessor

RATE, WINDOW_SECONDS, MAX_TOKENS = 16000, 30, 224


def read_samples(path: Path) -> NDArray[np.float32]:
    with wave.open(str(path)) as file:
        if (file.getframerate(), file.getnchannels(), file.getsampwidth()) != (RATE, 1, 2):
            raise SystemExit(f"{path} must be 16-bit mono at {RATE} Hz: ffmpeg -i {path} -ar {RATE} -ac 1 speech.wav")
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(np.float32) / np.float32(2**15)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the exported model")
    parser.add_argument("recording", type=Path)
    parser.add_argument("--language", default="en")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()

    samples = read_samples(options.recording)
    processor, generator = WhisperProcessor.from_pretrained(options.folder), Generator(options.folder, options.device)
    settings = json.loads((options.folder / "generation_config.json").read_text())
    markers = ["startoftranscript", options.language, "transcribe", "notimestamps"]
    prompt = processor.tokenizer.convert_tokens_to_ids([f"<|{marker}|>" for marker in markers])
    for start in range(0, len(samples), RATE * WINDOW_SECONDS):
        window = samples[start : start + RATE * WINDOW_SECONDS]
        features = processor.feature_extractor(window, sampling_rate=RATE, return_tensors="np").input_features
        tokens = generator.tokens(features, prompt, settings["eos_token_id"], MAX_TOKENS, settings["suppress_tokens"])
        print(processor.tokenizer.decode(list(tokens), skip_special_tokens=True).strip())


if __name__ == "__main__":
    main()
