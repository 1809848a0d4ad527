"""Starts a fuzzer's corpus from ONNX's own tests: `seeds.py onnx FOLDER`, or `seeds.py engine FOLDER TREADLE`."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx

LARGEST = 4096  # bytes; small seeds mutate faster


def with_constant_inputs(case: Path) -> onnx.ModelProto:
    """The case with its inputs as weights, so that folding runs the kernels."""
    model = onnx.load(case / "model.onnx")
    for i, port in enumerate(model.graph.input):
        data = case / f"test_data_set_0/input_{i}.pb"
        if port.type.HasField("tensor_type") and data.exists():
            model.graph.initializer.append(onnx.load_tensor(data))
            model.graph.initializer[-1].name = port.name
    return model


def models() -> Iterator[tuple[str, bytes]]:
    for path in sorted((Path(onnx.__file__).parent / "backend/test/data").glob("*/*/model.onnx")):
        yield path.parent.name, path.read_bytes()
        yield f"{path.parent.name}_constant", with_constant_inputs(path.parent).SerializeToString()


def main() -> None:
    target, corpus = sys.argv[1], Path(sys.argv[2])
    corpus.mkdir(parents=True, exist_ok=True)
    for name, model in models():
        if len(model) > LARGEST:
            continue
        if target == "onnx":
            (corpus / name).write_bytes(model)
        elif not name.endswith("_constant"):
            with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
                Path(file.name).write_bytes(model)
                # A model that is refused gives no seed.
                command = [sys.argv[3], "build", file.name, "-o", str(corpus / name), "--device", "reference"]
                subprocess.run(command, capture_output=True, check=False)


if __name__ == "__main__":
    main()
