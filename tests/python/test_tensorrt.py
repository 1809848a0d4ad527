"""Scripts in TensorRT's two forms. With a GPU their buffers are on it, and they use a side stream."""

import ctypes
from contextlib import nullcontext

import numpy as np
import onnx
import pytest
import treadle as library
import treadle.tensorrt as trt
from onnx_runner import onnxruntime_outputs, parse, random
from test_library import READER
from treadle.backend import supports_device

HAS_GPU = supports_device("CUDA")
LINE = random(2, 1, 32, 120)
LOGGER = trt.Logger(trt.Logger.WARNING)


class Buffers:
    def __init__(self):
        self.torch = pytest.importorskip("torch") if HAS_GPU else None
        self.stream = self.torch.cuda.Stream() if HAS_GPU else None
        self.handle = self.stream.cuda_stream if HAS_GPU else 0
        self.held = {}

    def add(self, array):
        """Its address. On a GPU, the values arrive late in the stream."""
        held = np.array(array)
        if HAS_GPU:
            with self.torch.cuda.stream(self.stream):
                values = self.torch.from_numpy(held).cuda()
                held = self.torch.zeros_like(values)
                self.torch.cuda._sleep(20_000_000)
                held.copy_(values)
        address = held.data_ptr() if HAS_GPU else held.ctypes.data
        self.held[address] = held
        return address

    def read(self, address):
        with self.torch.cuda.stream(self.stream) if HAS_GPU else nullcontext():
            return self.held[address].cpu().numpy() if HAS_GPU else self.held[address]


def plan_of(model, *flags, edit=lambda network: None, calibrator=None, profile=None):
    builder = trt.Builder(LOGGER)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
    with builder.create_builder_config() as config, trt.OnnxParser(network, LOGGER) as parser:
        assert parser.parse(model.SerializeToString())
        edit(network)
        config.clear_flag(trt.BuilderFlag.TF32)
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 1 << 20)
        config.int8_calibrator = calibrator
        for flag in flags:
            config.set_flag(flag)
        if profile:
            hint = builder.create_optimization_profile()
            hint.set_shape(network.get_input(0).name, *profile)
            config.add_optimization_profile(hint)
        return builder.build_serialized_network(network, config)


def engine_of(model, *flags, **keywords):
    return trt.Runtime(LOGGER).deserialize_cuda_engine(plan_of(model, *flags, **keywords))


def run_by_names(engine, *inputs, context=None):
    context, buffers = context or engine.create_execution_context(), Buffers()
    names = [engine.get_tensor_name(i) for i in range(engine.num_io_tensors)]
    for name, array in zip(names, inputs, strict=False):
        assert context.set_input_shape(name, array.shape)
        context.set_tensor_address(name, buffers.add(array))
    for name in names[len(inputs) :]:
        assert engine.get_tensor_mode(name) == trt.TensorIOMode.OUTPUT
        room = np.zeros(context.get_tensor_shape(name), trt.nptype(engine.get_tensor_dtype(name)))
        context.set_tensor_address(name, buffers.add(room))
    assert context.execute_async_v3(buffers.handle)
    return [buffers.read(context.get_tensor_address(name)) for name in names[len(inputs) :]]


def run_by_bindings(engine, *inputs):
    context, buffers, bindings = engine.create_execution_context(), Buffers(), []
    for name in engine:
        index = engine.get_binding_index(name)
        dtype = trt.nptype(engine.get_binding_dtype(name))
        if engine.binding_is_input(name):
            context.set_binding_shape(index, inputs[index].shape)
        array = inputs[index] if index < len(inputs) else np.zeros(context.get_binding_shape(index))
        bindings.append(buffers.add(array.astype(dtype)))
    assert context.execute_async_v2(bindings=bindings, stream_handle=buffers.handle)
    return list(map(buffers.read, bindings[len(inputs) :]))


@pytest.mark.parametrize("run", [run_by_names, run_by_bindings])
def test_either_form_runs_the_reader_beyond_its_profile(run):
    model, profile = onnx.load(READER), [(1, 1, 32, 32), (1, 1, 32, 50), (1, 1, 32, 64)]
    engine = engine_of(model, profile=profile)
    assert engine.get_tensor_shape("image") == (-1, 1, 32, -1)
    assert engine.get_tensor_profile_shape("image", 0) == engine.get_profile_shape(0, 0) == profile
    np.testing.assert_allclose(run(engine, LINE)[0], onnxruntime_outputs(model, {"image": LINE})[0], atol=1e-3)


def test_plans_and_their_profiles_pass_to_and_from_trtexec(treadle):
    treadle.ok("exec", f"--onnx={READER}", "--optShapes=image:2x1x32x40", "--saveEngine=a.plan", "--skipInference")
    engine = trt.Runtime(LOGGER).deserialize_cuda_engine((treadle.folder / "a.plan").read_bytes())
    assert engine.get_tensor_profile_shape("image", 0) == [(2, 1, 32, 40)] * 3
    (treadle.folder / "b.plan").write_bytes(plan_of(onnx.load(READER), profile=[(3, 1, 32, 48)] * 3))
    assert "3x1x32x48" in treadle.ok("exec", "--loadEngine=b.plan", "--duration=0", "--warmUp=0", "--iterations=1")


def test_version_8_has_int32_where_version_10_has_int64():
    model, ids = parse("g (int64[n] x) => (int64[n] y) { y = Mul(x, x) }"), np.array([3, -4])
    np.testing.assert_array_equal(run_by_names(engine_of(model), ids)[0], np.int64([9, 16]), strict=True)
    np.testing.assert_array_equal(run_by_bindings(engine_of(model), ids)[0], np.int32([9, 16]), strict=True)


def test_a_script_changes_ports_and_layers():
    def edit(network):
        x, layers = network.get_input(0), [network.get_layer(i) for i in range(network.num_layers)]
        x.shape, x.dtype, x.name = trt.Dims2(2, 3), trt.float16, "pixels"
        assert network.get_output(0).shape == (2, 3)
        assert [layer.type for layer in layers] == [trt.LayerType.UNARY, trt.LayerType.ACTIVATION]
        layers[0].precision = trt.float32
        network.mark_output(layers[0].get_output(0))

    engine = engine_of(parse("g (float[n, 3] x) => (float[n, 3] y) { t = Neg(x) y = Relu(t) }"), edit=edit)
    assert list(engine) == ["pixels", "y", "t"] and engine.get_tensor_dtype("pixels") == trt.float16
    x = random(2, 3).astype(np.float16)
    np.testing.assert_array_equal(run_by_names(engine, x), [np.maximum(-x, 0), -x])


def test_a_refit_equals_a_fresh_build():
    model, other = onnx.load(READER), onnx.load(READER)
    engine = engine_of(model, trt.BuilderFlag.REFIT)
    context = engine.create_execution_context()
    before = run_by_names(engine, LINE, context=context)[0]
    refitter = trt.Refitter(engine, LOGGER)
    for tensor in other.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            values = onnx.numpy_helper.to_array(tensor) * np.float32(0.9)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
            assert tensor.name in refitter.get_all_weights() and refitter.set_named_weights(tensor.name, values.ravel())
            name = tensor.name
    assert not refitter.set_named_weights(name, np.zeros(7, np.float32)) and not refitter.refit_cuda_engine()
    assert refitter.set_named_weights(name, trt.Weights(values)) and refitter.refit_cuda_engine()
    after = run_by_names(engine, LINE, context=context)[0]
    assert np.abs(after - before).max() > 0.1
    np.testing.assert_allclose(after, run_by_names(engine_of(other), LINE)[0], atol=1e-4)

    saved = trt.Runtime(LOGGER).deserialize_cuda_engine(engine.serialize())
    refitter = trt.Refitter(saved, LOGGER)
    assert trt.OnnxParserRefitter(refitter, LOGGER).refit_from_file(str(READER)) and refitter.refit_cuda_engine()
    np.testing.assert_allclose(run_by_names(saved, LINE)[0], before, atol=1e-4)


@pytest.mark.parametrize("kind", [trt.IInt8EntropyCalibrator2, trt.IInt8MinMaxCalibrator])
def test_a_calibrator_makes_int8_and_its_cache_serves_again(kind):
    class Calibrator(kind):
        def __init__(self, batches, cache=None):
            kind.__init__(self)
            self.batches, self.cache, self.buffers = iter(batches), cache, Buffers()

        def get_batch(self, names):
            assert names == ["x"]
            return next(([self.buffers.add(batch)] for batch in self.batches), None)

        def read_calibration_cache(self):
            return self.cache

        def write_calibration_cache(self, cache):
            self.cache = cache

    model, x = parse("g (float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }"), random(256, 64)
    model.graph.initializer.append(onnx.numpy_helper.from_array(random(64, 64), "w"))
    flags, profile = (trt.BuilderFlag.INT8, trt.BuilderFlag.REFIT), [(1, 64), (128, 64), (256, 64)]
    first = Calibrator(np.split(x, 2))
    (y,) = run_by_names(engine_of(model, *flags, calibrator=first, profile=profile), x)
    (wanted,) = onnxruntime_outputs(model, {"x": x})
    assert 1e-4 < np.linalg.norm(y - wanted) / np.linalg.norm(wanted) < 0.1 and first.cache.startswith(b"TRT-")
    engine = engine_of(model, *flags, calibrator=Calibrator([], first.cache), profile=profile)
    np.testing.assert_array_equal(run_by_names(engine, x)[0], y)

    refitter = trt.Refitter(engine, LOGGER)
    assert refitter.set_named_weights("w", 2 * random(64, 64)) and refitter.refit_cuda_engine()
    np.testing.assert_allclose(run_by_names(engine, x)[0], 2 * y, rtol=1e-5)


def test_an_output_whose_size_depends_on_the_data():
    class Allocator(trt.IOutputAllocator):
        def reallocate_output(self, tensor_name, memory, size, alignment):
            self.address = buffers.add(np.zeros(size // 8, np.int64))
            return self.address

        def notify_shape(self, tensor_name, shape):
            self.shape = shape

    engine = engine_of(parse("g (float[4] x) => (int64[1, m] y, float[4] z) { y = NonZero(x) z = Neg(x) }"))
    context, buffers, allocator = engine.create_execution_context(), Buffers(), Allocator()
    context.set_tensor_address("x", buffers.add(np.float32([0, 5, 0, 7])))
    context.set_tensor_address("z", buffers.add(np.zeros(context.get_tensor_shape("z"), np.float32)))
    with pytest.raises(library.Error, match="set_output_allocator"):
        context.execute_async_v3(buffers.handle)
    context.set_output_allocator("y", allocator)
    context.execute_async_v3(buffers.handle)
    assert allocator.shape == context.get_tensor_shape("y") == (1, 2)
    assert buffers.read(allocator.address).tolist() == [1, 3]
    assert buffers.read(context.get_tensor_address("z")).tolist() == [0, -5, 0, -7]


def test_errors_reach_the_parser_and_the_logger(capsys):
    parser = trt.OnnxParser(trt.Builder(LOGGER).create_network(), LOGGER)
    assert not parser.parse(parse("g (float[n] x) => (float[n] y) { y = local.Unheard(x) }").SerializeToString())
    assert parser.num_errors == 1 and "Unheard" in str(parser.get_error(0))
    assert parser.get_error(0).code() == trt.ErrorCode.UNSUPPORTED_NODE
    assert trt.Runtime(LOGGER).deserialize_cuda_engine(b"ftrt" + bytes(100)) is None
    assert "build it again" in capsys.readouterr().err

    context = engine_of(onnx.load(READER)).create_execution_context()
    assert context.set_input_shape("image", LINE.shape) and not context.set_input_shape("image", (1, 3, 32, 64))
    with pytest.raises(library.Error, match="need a shape"):
        context.execute_v2([1, 1])


def test_what_is_lacking_names_the_treadle_way():
    builder = trt.Builder(LOGGER)
    with pytest.raises(library.Error, match="treadle.Network"):
        builder.create_network().add_convolution_nd()
    with pytest.raises(library.Error, match="register_op"):
        trt.get_plugin_registry()
    with pytest.raises(library.Error, match="fp16_mode is not supported"):
        builder.fp16_mode = True
    assert not hasattr(trt, "UffParser")


@pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")
def test_addresses_of_another_cuda_context():
    """As pycuda.autoinit makes one."""
    cuda, model = ctypes.CDLL("libcuda.so.1"), onnx.load(READER)
    own, stream, wanted = ctypes.c_void_p(), ctypes.c_void_p(), onnxruntime_outputs(model, {"image": LINE})[0]
    assert cuda.cuInit(0) == cuda.cuCtxCreate_v2(ctypes.byref(own), 0, 0) == 0
    try:
        assert cuda.cuStreamCreate(ctypes.byref(stream), 0) == 0
        logits, addresses = np.zeros_like(wanted), [ctypes.c_void_p(), ctypes.c_void_p()]
        for address, array in zip(addresses, (LINE, logits), strict=True):
            assert cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(array.nbytes)) == 0
            assert cuda.cuMemcpyAsync(address, array.ctypes, ctypes.c_size_t(array.nbytes), stream) == 0
        context = engine_of(model).create_execution_context()
        context.set_binding_shape(0, LINE.shape)
        context.execute_async_v2([address.value for address in addresses], stream.value)
        assert cuda.cuMemcpyAsync(logits.ctypes, addresses[1], ctypes.c_size_t(logits.nbytes), stream) == 0
        assert cuda.cuStreamSynchronize(stream) == 0
    finally:
        cuda.cuCtxDestroy_v2(own)
    np.testing.assert_allclose(logits, wanted, atol=1e-3)
