"""Which requests the server may join."""

from unittest import mock

import numpy as np
import pytest
import treadle
from onnx_runner import random
from test_library import READER, engine_of, lstm
from treadle._batching import Batcher


def joined_calls(engine, calls):
    """How many times the engine ran, after checking that each call got what it would get alone."""
    watched = mock.Mock(wraps=engine)
    for call, result in zip(calls, Batcher(watched).run(calls), strict=True):
        for name, alone in engine.run(call).items():
            np.testing.assert_allclose(result[name], alone, atol=1e-4)
    return watched.run.call_count


def test_joins_equal_widths_along_an_axis_that_is_not_the_first():
    calls = [{"image": random(rows, 1, 32, width)} for rows, width in [(1, 40), (2, 44), (3, 40), (1, 44), (1, 48)]]
    assert joined_calls(treadle.build(READER, device="cpu"), calls) == 3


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
    assert joined_calls(engine_of(body, ("N", 1, 3)), [{"x": random(2, 1, 3)}, {"x": random(3, 1, 3)}]) == 2


def test_one_bad_call_fails_alone():
    engine = engine_of(lambda net, x: net.gather(np.float32([5, 6]), x), ["N"], "int64")
    good, bad, unshaped = Batcher(engine).run([{"x": np.int64([1])}, {"x": np.int64([9])}, {"x": np.int64(1)}])
    assert good["y"].tolist() == [6] and isinstance(bad, treadle.Error) and isinstance(unshaped, treadle.Error)
