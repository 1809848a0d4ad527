"""The back end with tensors in CUDA shared memory."""

import contextlib
import queue

import numpy as np
import pytest
import treadle as library
from onnx_runner import random
from test_ocr import READER
from test_triton import BUILD, LOOKUP, onnx_file, sensor_engine
from treadle.backend import supports_device
from triton_server import Client, add_model, triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

pytestmark = pytest.mark.skipif(not supports_device("CUDA"), reason="there is no GPU")
ENSEMBLE = """platform: "ensemble"
input { name: "x" data_type: TYPE_FP32 dims: [-1] }
output { name: "y" data_type: TYPE_FP32 dims: [-1] }
ensemble_scheduling {
  step { model_name: "shift" model_version: -1 input_map { key: "x" value: "x" } output_map { key: "y" value: "h" } }
  step { model_name: "shift" model_version: -1 input_map { key: "x" value: "h" } output_map { key: "y" value: "y" } }
}"""
SHIFT = "g (float[n] x) => (float[n] y) { first = Softmax(x) y = Add(x, first) }"
POSITIVE = """g (float[n] x) => (float[m] y) <float zero = {0}> { keep = Greater(x, zero) y = Compress(x, keep) }"""


@pytest.fixture(scope="module")
def ports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triton")
    models = folder / "models"
    add_model(models, "reader", READER, "instance_group { count: 2 kind: KIND_GPU }")
    add_model(models, "on_cpu", READER, "instance_group { kind: KIND_CPU }")
    for name, text in {"lookup": LOOKUP, "shift": SHIFT, "positive": POSITIVE}.items():
        add_model(models, name, onnx_file(folder, name, text))
    sensor_engine().save(folder / "sensors.treadle")
    add_model(models, "sensors", folder / "sensors.treadle", stream="true")
    (models / "twice/1").mkdir(parents=True)
    (models / "twice/config.pbtxt").write_text(ENSEMBLE)
    with triton(BUILD, models) as ports:
        yield ports


class Shared(Client):
    """A client whose tensors lie in one region of the GPU's memory, each between guard values."""

    FLOATS, GUARD = 1 << 22, -7.0

    def __init__(self, ports, memory):
        super().__init__(ports, "grpc")
        self.memory, self.used, self.outputs = memory, 0, []
        self.region = memory.create_shared_memory_region("region", 4 * self.FLOATS, 0)
        self.raw.register_cuda_shared_memory("region", memory.get_raw_handle(self.region), 0, 4 * self.FLOATS)
        self.given = np.full(self.FLOATS, self.GUARD, np.float32)

    def take(self, count, skew=0):
        start = self.used + skew
        self.used = (start + count + 67) // 64 * 64
        return start

    def input(self, name, array, skew=0):
        words = array.ravel().view(np.float32)
        start = self.take(words.size, skew)
        self.given[start : start + words.size] = words
        tensor = self.library.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
        tensor.set_shared_memory("region", array.nbytes, 4 * start)
        return tensor

    def output(self, name, want, skew=0, start=None):
        start = self.take(want.size, skew) if start is None else start
        self.outputs.append((start, want.ravel()))
        tensor = self.library.InferRequestedOutput(name)
        tensor.set_shared_memory("region", want.nbytes, 4 * start)
        return tensor

    @contextlib.contextmanager
    def checked(self, tolerance=1e-5):
        """Uploads the inputs, and in the end expects the outputs and no other change."""
        self.memory.set_shared_memory_region(self.region, [self.given])
        yield self.raw
        want = self.given.copy()
        for start, values in self.outputs:
            want[start : start + values.size] = values
        got = self.memory.get_contents_as_numpy(self.region, np.float32, [self.FLOATS])
        np.testing.assert_allclose(got, want, atol=tolerance)


@pytest.fixture
def shared(ports):
    pytest.importorskip("cuda.bindings")
    from tritonclient.utils import cuda_shared_memory

    client = Shared(ports, cuda_shared_memory)
    yield client
    client.raw.unregister_cuda_shared_memory()
    cuda_shared_memory.destroy_shared_memory_region(client.region)


@pytest.fixture(scope="module")
def reader():
    return library.build(READER, device="cpu")


def shifted(x):
    return x + np.exp(x) / np.exp(x).sum()


def test_one_line_of_config_puts_the_model_on_the_gpu(ports):
    assert Client(ports).raw.get_model_config("shift")["instance_group"][0]["kind"] == "KIND_GPU"


@pytest.mark.parametrize("skew", [0, 4, 1])
def test_reads_and_writes_the_clients_memory(shared, reader, skew):
    image = random(2, 1, 32, 120)
    tensor = shared.input("image", image, skew)
    rooms = [shared.output("logits", reader.run({"image": image})["logits"], skew) for _ in range(2)]
    with shared.checked(2e-3) as client:
        for room in rooms * 8:  # often enough for each to be replayed as a CUDA graph
            client.infer("reader", [tensor], outputs=[room])


def test_gathers_requests_from_both_places(shared, reader):
    images, answers = [random(1, 1, 32, 40 + 13 * i) for i in range(40)], queue.Queue()
    requests = [
        (
            [shared.input("image", image)] if i % 3 else shared.inputs({"image": image}),
            [shared.output("logits", reader.run({"image": image})["logits"])],
        )
        for i, image in enumerate(images)
    ]
    with shared.checked(2e-3) as client:
        for inputs, outputs in requests:
            client.async_infer("reader", inputs, lambda result, error: answers.put(error), outputs=outputs)
        assert [answers.get(timeout=60) for _ in requests] == [None] * len(requests)


def test_an_output_may_replace_its_input(shared):
    x = random(5000)
    tensor, room = shared.input("x", x), shared.output("y", shifted(x), start=0)
    with shared.checked() as client:
        client.infer("shift", [tensor], outputs=[room])


def test_answers_in_the_response_from_inputs_on_the_gpu(shared):
    inputs = [shared.input("index", np.int64([2, 0])), shared.input("by", np.float32([2]))]
    bad = shared.input("index", np.int64([2, 7]))
    only_total = [shared.output("total", np.float32([8]))]
    with shared.checked() as client:
        with pytest.raises(InferenceServerException, match=r"Gather.* 7 "):
            client.infer("lookup", [bad, inputs[1]])
        result = client.infer("lookup", inputs)
        assert (result.as_numpy("y").tolist(), result.as_numpy("total").tolist()) == ([6, 2], [8])
        client.infer("lookup", inputs, outputs=only_total)


def test_a_shape_may_depend_on_the_data(shared):
    x = random(100)
    tensor, room = shared.input("x", x), shared.output("y", x[x > 0])
    with shared.checked() as client:
        client.infer("positive", [tensor], outputs=[room])


def test_an_ensemble_hands_its_tensors_on(shared):
    x = random(300)
    tensor, room = shared.input("x", x), shared.output("y", shifted(shifted(x)))
    with shared.checked() as client:
        client.infer("twice", [tensor], outputs=[room])


def test_a_sequence_equals_its_whole_run(shared):
    x = random(1, 12, 3)
    whole = sensor_engine().run({"x": x})["y"]
    turns = [(shared.input("x", x[:, t : t + 4]), shared.output("y", whole[:, t : t + 4])) for t in (0, 4, 8)]
    with shared.checked() as client:
        for turn, (tensor, room) in enumerate(turns):
            flags = {"sequence_id": 3, "sequence_start": turn == 0, "sequence_end": turn == 2}
            client.infer("sensors", [tensor], outputs=[room], **flags)


def test_a_cpu_instance_refuses_the_gpus_memory(shared):
    tensor = shared.input("image", random(1, 1, 32, 40))
    with shared.checked() as client, pytest.raises(InferenceServerException, match="runs on the CPU"):
        client.infer("on_cpu", [tensor])
