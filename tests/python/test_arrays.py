"""Arrays of other libraries, and bfloat16, which NumPy lacks."""

import json

import numpy as np
import pytest
import treadle
from onnx_runner import random
from test_library import engine_of
from treadle._protocol import Query


class Foreign:
    """An array that speaks DLPack and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_a_dlpack_input_may_have_any_strides_and_a_narrower_type():
    engine, x = engine_of(lambda _, x: x * 2, ("A", "B", "C")), random(4, 5, 6)
    forms = [x[::2], x[:, ::-1], x[..., 1::3], x.transpose(2, 0, 1), np.broadcast_to(x[:1], x.shape), x[:0, ::2]]
    for form in [*forms, x.astype(np.float16).T]:
        np.testing.assert_array_equal(engine.run({"x": Foreign(form)})["y"], 2 * form.astype(np.float32), strict=True)


def test_a_producer_on_the_gpu_is_told_the_stream():
    streams = []

    class OnGpu(Foreign):
        def __dlpack__(self, stream=None):
            streams.append(stream)
            return self.array.__dlpack__()

        def __dlpack_device__(self):
            return 2, 0

    engine, x, y = engine_of(lambda _, x: x + 1), OnGpu(random(2, 3)), OnGpu(random(2, 3))
    engine.run({"x": x})
    engine.stream({"x": "y"}).run({"x": x})
    engine.context().run_into({"x": x}, {"y": y})
    with pytest.raises(treadle.Error, match="CUDA stream"):
        engine.context().run_into({"x": x}, {"y": y}, cuda_stream=4096)
    assert streams == [1, 1, 1, 1, 4096, 4096]


def test_read_only_memory_is_read_and_never_written():
    context, frozen = engine_of(lambda _, x: x + 1).context(), bytes(24)
    array = np.frombuffer(frozen, np.float32).reshape(2, 3)
    for form in (array, Foreign(array), memoryview(frozen).cast("f", (2, 3)), array.view(np.recarray)):
        with pytest.raises(treadle.Error, match="'y'.*writable"):
            context.run_into({"x": array}, {"y": form})
        room = bytearray(24)
        context.run_into({"x": form}, {"y": memoryview(room).cast("f", (2, 3))})
        assert np.frombuffer(room, np.float32).tolist() == [1] * 6
    assert not any(frozen)


def test_bfloat16_takes_float32_that_it_holds_exactly():
    engine = engine_of(lambda _, x: x + x, ("N",), "bfloat16")
    assert engine.run({"x": np.float32([1.5, -(2.0**100)])})["y"].tolist() == [3, -(2.0**101)]
    assert engine.run({"x": [1.001]})["y"].tolist() == [2]
    with pytest.raises(treadle.Error, match="expected bfloat16, found float32"):
        engine.run({"x": np.float32([1.001])})


@pytest.mark.parametrize("is_binary", [False, True])
def test_the_protocol_carries_bfloat16(is_binary):
    engine = engine_of(lambda _, x: x + x, ("N",), "bfloat16")
    data = {"parameters": {"binary_data_size": 4}} if is_binary else {"data": [1.501, -2]}
    tensor = {"name": "x", "datatype": "BF16", "shape": [2], **data}
    head = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": is_binary}}).encode()
    query = Query.read(head + (np.uint16([0x3FC0, 0xC000]).tobytes() if is_binary else b""), str(len(head)), engine)
    answer, binary = query.answer("model", engine.run(query.inputs))
    (output,) = json.loads(answer)["outputs"]
    assert output["datatype"] == "BF16"
    assert binary == np.uint16([0x4040, 0xC080]).tobytes() if is_binary else output["data"] == [3, -4]
