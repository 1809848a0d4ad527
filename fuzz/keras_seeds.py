"""Starts the Keras fuzzer's corpus from the configurations of the test models: `keras_seeds.py FOLDER`."""

import json
import sys
import zipfile
from pathlib import Path
from typing import Any

# Settings that only training reads, which mutations would be wasted on.
IGNORED = ("_initializer", "_regularizer", "_constraint", "build_config", "compile_config")


def pruned(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in pairs if not key.endswith(IGNORED)}


def main() -> None:
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for path in (Path(__file__).parents[1] / "tests/data/keras").glob("*.keras"):
        with zipfile.ZipFile(path) as archive:
            config = json.loads(archive.read("config.json"), object_pairs_hook=pruned)
        (corpus / path.stem).write_text(json.dumps([path.name, config], separators=(",", ":")))


if __name__ == "__main__":
    main()
