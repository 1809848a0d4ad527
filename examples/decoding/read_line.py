"""Reads images of single lines of text with TrOCR: `python read_line.py FOLDER line.png...`."""

import argparse
import json
from pathlib import Path

from greedy import Generator
from PIL import Image
from transformers import TrOCRProcessor

MAX_TOKENS = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the exported model")
    parser.add_argument("images", type=Path, nargs="+")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()

    processor, generator = TrOCRProcessor.from_pretrained(options.folder), Generator(options.folder, options.device)
    settings = json.loads((options.folder / "generation_config.json").read_text())
    for path in options.images:
        pixels = processor.image_processor(Image.open(path).convert("RGB"), return_tensors="np").pixel_values
        tokens = generator.tokens(pixels, [settings["decoder_start_token_id"]], settings["eos_token_id"], MAX_TOKENS)
        print(f"{path}\t{processor.tokenizer.decode(list(tokens), skip_special_tokens=True)}")


if __name__ == "__main__":
    main()
