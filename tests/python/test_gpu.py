"""PyTorch's and CuPy's arrays on the GPU, and what only a GPU can show of the commands."""

import numpy as np
import pytest
import treadle as library
from onnx_runner import random
from test_compare import layers
from test_images import FINDER, PAGE, PAGE_LINES
from test_library import READER
from test_ocr import ALPHABET
from test_process import run_program
from treadle.backend import supports_device

pytestmark = pytest.mark.skipif(not supports_device("CUDA"), reason="there is no GPU")
IMAGE = random(2, 1, 32, 80)


def assert_right(logits):
    np.testing.assert_allclose(logits, library.build(READER, device="cpu").run({"image": IMAGE})["logits"], atol=1e-3)


def test_pytorch_tensors_stay_on_the_gpu():
    torch = pytest.importorskip("torch")
    engine, image = library.build(READER, device="cuda"), torch.tensor(IMAGE).cuda()
    logits = engine.run({"image": image})["logits"]
    assert logits.is_cuda
    assert_right(logits.cpu())
    with pytest.raises(library.Error, match="float64"):
        engine.run({"image": image.double()})
    assert_right(engine.run({"image": image.repeat_interleave(2, -1)[..., ::2]})["logits"].cpu())
    context, stream = engine.context(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        late, into = image * 1, torch.zeros_like(logits)
        context.run_into({"image": late}, {"logits": into}, stream.cuda_stream)
        assert_right(into.cpu())


@pytest.mark.parametrize("call", ["engine", "context", "stream", "run_into", "run_into another stream", "strided"])
def test_a_call_follows_the_producers_side_stream(call):
    torch = pytest.importorskip("torch")
    network = library.Network()
    network.output("y", network.input("x", ["N", 1024]) + 1)
    engine = library.build(network, device="cuda")
    context, stream, side, other = engine.context(), engine.stream({"x": "y"}), torch.cuda.Stream(), torch.cuda.Stream()

    def run_into(x, handle=None):
        y = torch.full_like(x, -1)
        context.run_into({"x": x}, {"y": y}, handle)
        if handle:
            side.wait_stream(other)
        return {"y": y}

    run = {
        "engine": lambda x: engine.run({"x": x}),
        "context": lambda x: context.run({"x": x}),
        "stream": lambda x: stream.reset() or stream.run({"x": x}),
        "run_into": run_into,
        "run_into another stream": lambda x: run_into(x, other.cuda_stream),
        "strided": lambda x: engine.run({"x": x[::2]}),
    }[call]
    with torch.cuda.stream(side):
        x = torch.zeros(64, 1024, device="cuda")
        for value in range(1, 11):
            torch.cuda._sleep(20_000_000)
            x.fill_(value)
            assert (run(x)["y"] == value + 1).all()


def test_a_gpu_engine_refuses_a_forked_child():
    run_program("""
engine = treadle.build(READER, device="cuda")
before = engine.run(FEED)["logits"]
if os.fork() == 0:
    try:
        engine.run(FEED)
    except treadle.Error as error:
        del engine
        sys.exit("forked" not in str(error) or treadle.build(READER).device != "cpu")
    sys.exit(1)
assert os.wait()[1] == 0
assert (engine.run(FEED)["logits"] == before).all()
""")


def test_cupy_arrays_and_a_custom_kernel():
    cupy = pytest.importorskip("cupy")

    def doubled(inputs, outputs, stream):
        with cupy.cuda.ExternalStream(stream):
            cupy.multiply(cupy.from_dlpack(inputs[0]), 2, out=cupy.from_dlpack(outputs[0]))

    library.register_op("Doubled", lambda x: x, lambda x: x * 0, doubled)
    network = library.read(READER)
    network.replace(network.tensor("logits"), network.op("Doubled", [network.tensor("logits")])[0])
    logits = library.build(network, device="cuda").run({"image": cupy.asarray(IMAGE)})["logits"]
    assert_right(logits.get() / 2)


def test_compare_finds_a_real_overflow_and_its_remedy_passes(treadle):
    words = (*layers(treadle, 5e4)[1][:-1], "cuda", "--precision", "fp16")
    result = treadle(*words)
    assert result.returncode == 1 and "fp16 overflows at 'planted'" in result.stdout
    treadle.ok(*words, *result.stdout.split("remedy: build and compare with ")[1].splitlines()[0].split())


def test_exec_times_several_streams(treadle):
    printed = treadle.ok(
        "exec",
        f"--onnx={READER}",
        "--shapes=image:1x1x32x100",
        "--fp16",
        "--streams=2",
        "--duration=0",
        "--dumpOutput",
        "--dumpProfile",
    )
    assert "(24x1x96)" in printed and "&&&& PASSED" in printed


def test_reads_a_page():
    finder = library.build(FINDER, device="cuda").with_settings(grow=0.6)
    reader = library.build(READER, device="cuda", precision="fp16").with_settings(alphabet=ALPHABET)
    assert [box.parts[0].text for box in library.Pipeline(finder, reader).run(PAGE)] == PAGE_LINES
