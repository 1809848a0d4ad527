"""Other weights for an engine. Passes fold and pack weights, so the engine is built again from its ONNX model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import treadle
from treadle._lacking import import_onnx
from treadle.tensorrt._engine import ICudaEngine
from treadle.tensorrt._logger import ILogger
from treadle.tensorrt._recipe import CALIBRATION_KEY, PROFILES_KEY, RECIPE_KEY, SOURCE_KEY, Recipe
from treadle.tensorrt._types import Object, TensorLocation, Weights


def _weights_in(graph: Any) -> dict[str, Any]:
    """Its initializers and Constant nodes, and those of its loops and branches."""
    found = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                found |= _weights_in(attribute.g)
            elif node.op_type == "Constant" and attribute.HasField("t"):
                found[node.output[0]] = attribute.t
    return found


class Refitter(Object):
    weights_validation, max_threads = True, 1

    def __init__(self, engine: ICudaEngine, logger: ILogger) -> None:
        if not engine.refittable:
            raise treadle.Error("the engine cannot be refitted; build it with BuilderFlag.REFIT")
        self._engine, self._logger, self._onnx = engine, logger, import_onnx("refitting")
        self._model = self._onnx.load_model_from_string(engine._built._metadata(SOURCE_KEY))
        self._tensors = _weights_in(self._model.graph)
        self._given: dict[str, Weights] = {}
        self._refused: set[str] = set()

    def get_all_weights(self) -> list[str]:
        return list(self._tensors)

    def get_missing_weights(self) -> list[str]:
        """Weights that are left out keep their values, so these are only those whose new values were refused."""
        return sorted(self._refused)

    def get_weights_prototype(self, weights_name: str) -> Weights:
        return Weights(self._onnx.numpy_helper.to_array(self._tensors[weights_name]))

    def get_named_weights(self, weights_name: str) -> Weights:
        return self._given.get(weights_name, Weights())

    def set_named_weights(
        self, name: str, weights: Weights | NDArray[Any], location: TensorLocation = TensorLocation.HOST
    ) -> bool:
        given = weights if isinstance(weights, Weights) else Weights(weights)
        if name not in self._tensors:
            self._logger.log(ILogger.ERROR, f"there are no weights named '{name}'; get_all_weights() lists them")
            return False
        old, new = self.get_weights_prototype(name).numpy(), given.numpy()
        if new.size != old.size or (new.dtype.kind == "f") != (old.dtype.kind in "fV"):
            self._logger.log(
                ILogger.ERROR, f"'{name}' needs {old.size} of {old.dtype}, found {new.size} of {new.dtype}"
            )
            self._refused.add(name)
            return False
        self._refused.discard(name)
        self._given[name] = given
        return True

    def unset_named_weights(self, weights_name: str) -> bool:
        self._refused.discard(weights_name)
        return self._given.pop(weights_name, None) is not None

    def refit_cuda_engine(self) -> bool:
        if self._refused:
            self._logger.log(ILogger.ERROR, f"the new values of {self.get_missing_weights()} were refused")
            return False
        for name, weights in self._given.items():
            tensor = self._tensors[name]
            values = weights.numpy().astype(self._onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type))
            tensor.CopyFrom(self._onnx.numpy_helper.from_array(np.reshape(values, tuple(tensor.dims)), tensor.name))
        old, source = self._engine._built, self._model.SerializeToString()
        metadata = {key: value for key in (PROFILES_KEY, RECIPE_KEY, CALIBRATION_KEY) if (value := old._metadata(key))}
        recipe = Recipe.from_json(metadata[RECIPE_KEY])
        engine = recipe.build(recipe.read(source), metadata | {SOURCE_KEY: source})
        # As in TensorRT, the activations keep their scales.
        cache = metadata.get(CALIBRATION_KEY)
        self._engine._adopt(treadle.calibrate(engine, cache).engine if cache else engine)
        return True

    def refit_cuda_engine_async(self, stream_handle: int) -> bool:
        return self.refit_cuda_engine()


class OnnxParserRefitter(Object):
    """Refits with the weights of another ONNX model of the same structure."""

    def __init__(self, refitter: Refitter, logger: ILogger) -> None:
        self._refitter, self._onnx = refitter, refitter._onnx

    def refit_from_bytes(self, model: Any, path: str | None = None) -> bool:
        return self._take(self._onnx.load(path) if path else self._onnx.load_model_from_string(bytes(model)))

    def refit_from_file(self, model: str) -> bool:
        return self._take(self._onnx.load(model))

    def _take(self, model: Any) -> bool:
        arrays = {name: self._onnx.numpy_helper.to_array(tensor) for name, tensor in _weights_in(model.graph).items()}
        return all([self._refitter.set_named_weights(name, array) for name, array in arrays.items()])
