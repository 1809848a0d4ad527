"""Seeds the GraphDef fuzzer with the part of a test graph behind each output: `tensorflow_seeds.py FOLDER`."""

import sys
from collections.abc import Iterator
from pathlib import Path

MODELS = Path(__file__).parents[1] / "tests/data/tensorflow"
LARGEST = 8192  # bytes
NODE, LIBRARY, NAME, INPUT = 1, 2, 1, 3


def read_varint(data: bytes, start: int) -> tuple[int, int]:
    end = next(i for i in range(start, len(data)) if data[i] < 128) + 1
    return sum((byte & 127) << 7 * i for i, byte in enumerate(data[start:end])), end


def fields(message: bytes, wanted: int) -> Iterator[tuple[bytes, bytes]]:
    """The content and the whole of each such field, in a message whose fields all have a length."""
    start = 0
    while start < len(message):
        tag, middle = read_varint(message, start)
        length, middle = read_varint(message, middle)
        if tag >> 3 == wanted:
            yield message[middle : middle + length], message[start : middle + length]
        start = middle + length


def parts(graph: bytes) -> Iterator[bytes]:
    nodes, inputs = {}, {}
    for node, whole in fields(graph, NODE):
        name = next(fields(node, NAME))[0]
        nodes[name] = whole
        inputs[name] = {text.lstrip(b"^").split(b":")[0] for text, _ in fields(node, INPUT)}
    library = b"".join(whole for _, whole in fields(graph, LIBRARY))
    for output in sorted(nodes.keys() - set().union(*inputs.values())):
        needed = [output]
        for name in needed:
            needed += sorted(inputs[name].difference(needed))
        yield b"".join(nodes[name] for name in needed) + library


def main() -> None:
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for model in MODELS.glob("*.pb"):
        for i, part in enumerate(parts(model.read_bytes())):
            if len(part) <= LARGEST:
                (corpus / f"{model.stem}_{i}").write_bytes(part)


if __name__ == "__main__":
    main()
