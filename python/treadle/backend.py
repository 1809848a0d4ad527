"""Treadle behind ONNX's backend interface: `treadle.backend.prepare(model).run(inputs)`. Needs the onnx package."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

import treadle


class TreadleRep(BackendRep):
    def __init__(self, engine: treadle.Engine) -> None:
        self.engine = engine

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the model's order, or one array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self.engine.inputs):
                raise treadle.Error(f"expected the inputs {list(self.engine.inputs)}, found {len(values)}")
            inputs = zip(self.engine.inputs, values, strict=True)
        outputs = self.engine.run(dict(inputs))
        return namedtupledict("Outputs", list(outputs))(*outputs.values())


class TreadleBackend(Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> TreadleRep:
        """`kwargs` may hold the precision and the threads."""
        options = {name: kwargs[name] for name in ("precision", "threads") if name in kwargs}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            onnx.save(model, path)
            return TreadleRep(treadle.build(path, device=device.lower().removesuffix(":0"), **options))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        feed = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in feed.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], "node", declared, results), opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feed)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        network = treadle.Network()
        network.output("y", network.input("x", []))
        try:
            treadle.build(network, device=device.lower().removesuffix(":0"))
        except treadle.Error:
            return False
        return True


is_compatible = TreadleBackend.is_compatible
prepare = TreadleBackend.prepare
run_model = TreadleBackend.run_model
run_node = TreadleBackend.run_node
supports_device = TreadleBackend.supports_device
