"""run_many from Python. tests/api/run_many_test.cpp has the ops."""

import numpy as np
import pytest
import treadle
from onnx_runner import random
from test_library import READER, engine_of, lstm


def assert_as_alone(engine, calls):
    for call, result in zip(calls, engine.run_many(calls), strict=True):
        for name, alone in engine.run(call).items():
            np.testing.assert_allclose(result[name], alone, atol=2e-4, strict=True)


@pytest.mark.parametrize("widths", [(40, 44, 41, 200, 47), (40,) * 5])
def test_reads_lines_as_separate_calls_do(widths):
    calls = [{"image": random(1 + i % 3, 1, 32, width)} for i, width in enumerate(widths)]
    assert_as_alone(treadle.build(READER, device="cpu"), calls)


@pytest.mark.parametrize(
    "body",
    [
        lambda net, x: net.softmax(x, 0),
        lambda net, x: x - net.op("ReduceMean", [x, np.int64([0])])[0],
        lambda net, x: x * net.cast(net.size(x, 0), "float32"),
        lambda net, x: net.transpose(lstm(net, net.transpose(x, [1, 0, 2])), [1, 0, 2]),
    ],
)
def test_never_joins_rows_that_see_each_other(body):
    assert_as_alone(engine_of(body, ("N", 1, 3)), [{"x": random(2, 1, 3)}, {"x": random(3, 1, 3)}])


def test_one_bad_call_fails_alone():
    engine = engine_of(lambda net, x: net.gather(np.float32([5, 6]), x), ["N"], "int64")
    calls = [{"x": np.int64([1])}, {"x": np.int64([9])}, {"x": np.int64(1)}, {"z": np.int64([1])}]
    good, *bad = engine.run_many(calls, return_errors=True)
    assert good["y"].tolist() == [6] and all(isinstance(error, treadle.Error) for error in bad)
    with pytest.raises(treadle.Error, match="call 1: .*index 9"):
        engine.run_many(calls[:2])
