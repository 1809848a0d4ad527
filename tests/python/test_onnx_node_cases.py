"""ONNX's own tests of each operator, from the onnx package."""

from pathlib import Path

import onnx
import pytest
from onnx import numpy_helper
from onnx_runner import assert_close

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
# Random ops, optimisers, classical machine learning, text, decoding, and a preview op.
OUT_OF_SCOPE = (
    "test_bernoulli", "test_training_dropout", "test_adagrad", "test_adam", "test_momentum", "test_nesterov",
    "test_tfidf", "test_image_decoder", "test_ai_onnx_ml", "test_flexattention",
)  # fmt: skip
NPY_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13}


def is_in_scope(case):
    if case.name.startswith(OUT_OF_SCOPE):
        return False
    graph = onnx.load(case / "model.onnx").graph
    return all(port.type.tensor_type.elem_type in NPY_TYPES for port in [*graph.input, *graph.output])


def tensors(case, kind, count):
    return [numpy_helper.to_array(onnx.load_tensor(case / f"test_data_set_0/{kind}_{i}.pb")) for i in range(count)]


@pytest.mark.parametrize("case", filter(is_in_scope, sorted(CASES.iterdir())), ids=lambda case: case.name)
def test_node_case(case, treadle):
    graph = onnx.load(case / "model.onnx").graph
    feed = dict(zip([port.name for port in graph.input], tensors(case, "input", len(graph.input)), strict=True))
    assert_close(treadle.run(case / "model.onnx", feed), tensors(case, "output", len(graph.output)), 1e-3)
