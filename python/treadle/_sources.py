"""Every form of a model that treadle.build takes, as a path or as bytes."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Bytes = bytes | bytearray | memoryview


def _is_instance(model: object, module: str, name: str) -> bool:
    """Without importing the framework: if the model is of it, it is loaded."""
    return module in sys.modules and isinstance(model, getattr(sys.modules[module], name, ()))


def _export_keras(model: Any, folder: Path) -> Path:
    if _is_instance(model, "torch.nn", "Module"):  # on Keras's PyTorch back end
        model.export(str(folder / "model.onnx"), format="onnx", verbose=False)
        return folder / "model.onnx"
    is_keras_3 = type(model).export.__code__.co_argcount > 2
    model.export(str(folder / "model"), **({"verbose": False} if is_keras_3 else {}))
    return folder / "model"


@contextmanager
def opened(model: Any, example_inputs: Any) -> Iterator[Path | bytes]:
    """A framework's model goes through its own export, into files that last until the end of the block."""
    is_keras = any(_is_instance(model, module, "Model") for module in ("keras", "tf_keras"))
    is_torch = not is_keras and _is_instance(model, "torch.nn", "Module")
    if example_inputs is not None and not is_torch:
        raise TypeError("example_inputs are for a torch.nn.Module; `shapes` gives the sizes of any other model")
    if is_keras or is_torch:
        with tempfile.TemporaryDirectory(prefix="treadle-") as folder:
            if is_keras:
                yield _export_keras(model, Path(folder))
            else:
                from treadle import _torch

                yield _torch.export(model, example_inputs, Path(folder))
    elif isinstance(model, str | os.PathLike):
        yield Path(model)
    elif isinstance(model, Bytes):
        yield bytes(model)
    elif type(model).__name__ in ("ModelProto", "GraphDef"):
        yield model.SerializeToString()
    else:
        raise TypeError(
            "expected a path, bytes, an onnx.ModelProto, a torch.nn.Module, a Keras model or a treadle.Network, "
            f"found {type(model).__name__}"
        )


def format_of(model: bytes) -> str:
    """By its first bytes. An engine is known by its own. A GraphDef starts with a node, and ONNX with its version."""
    starts = {b"\x89HDF": "h5", b"PK": "keras", b"\n": "pb"}
    return next((format for start, format in starts.items() if model.startswith(start)), "onnx")
