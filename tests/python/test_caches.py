"""Key-value caches that a stream keeps in place, against feeding the outputs back."""

import json
import pickle

import numpy as np
import onnx
import pytest
import treadle as library
from onnx_runner import assert_close, ints, onnxruntime_outputs, parse, random, saved

DECODER = """
<ir_version: 10, opset_import: ["" : 23]>
decoder (float[N, S, 32] x, float[N, 2, P, 8] past_key, float[N, 2, P, 8] past_value {mask_input})
    => (float[N, S, 32] y, float[N, 2, T, 8] key, float[N, 2, T, 8] value) {{
  k, v = Split <axis = 2, num_outputs = 2> (x)
  y, key, value = Attention <q_num_heads = 4, kv_num_heads = 2, is_causal = 1> (x, k, v, {mask}, past_key, past_value)
}}
"""
TIES = {"past_key": "key", "past_value": "value"}


@pytest.fixture(params=["cpu", "cuda"])
def device(request, tmp_path):
    try:
        decoder(tmp_path, request.param)
    except library.Error as error:
        assert request.param == "cuda"
        pytest.skip(str(error))
    return request.param


def decoder(folder, device, masked=False, precision="fp32"):
    text = DECODER.format(mask_input=", float[N, 1, 1, K] mask" if masked else "", mask="mask" if masked else '""')
    onnx.save(onnx.parser.parse_model(text), folder / "decoder.onnx")
    return library.build(folder / "decoder.onnx", device=device, precision=precision)


@pytest.mark.parametrize("masked", [False, True])
def test_steps_equal_feeding_the_outputs_back(tmp_path, device, masked):
    precision, tolerance = ("fp16", 1e-2) if device == "cuda" else ("fp32", 1e-4)
    random = np.random.default_rng(0)
    stream, exact = decoder(tmp_path, device, masked, precision).stream(TIES), decoder(tmp_path, "reference", masked)
    past = {name: random.standard_normal((3, 2, 5, 8), np.float32) for name in TIES}
    first, calls = dict(past), []
    for steps in (1, 40, 1, 2, 1, 1, 1, 1, 220, 1):  # past the first capacity
        inputs = {"x": random.standard_normal((3, steps, 32), np.float32)}
        if masked:
            inputs["mask"] = random.standard_normal((3, 1, 1, past["past_key"].shape[2] + steps), np.float32)
        want = exact.run(inputs | past)
        calls.append((stream.run(inputs | first), want))
        past = {name: want[output] for name, output in TIES.items()}
    assert type(calls[0][0]) is not dict, "the caches are not kept in place"
    state = stream.state()
    stream.reset()
    stream.run(inputs | first | ({"mask": inputs["mask"][..., :6]} if masked else {}))
    for got, want in calls:  # read only now
        assert list(got) == list(want)
        for name, array in pickle.loads(pickle.dumps(got)).items():
            np.testing.assert_allclose(array, want[name], atol=tolerance)
    stream.restore(state)
    if masked:
        inputs["mask"] = np.zeros((3, 1, 1, past["past_key"].shape[2] + 1), np.float32)
    np.testing.assert_allclose(dict(stream.run(inputs))["value"], exact.run(inputs | past)["value"], atol=tolerance)


LAYERS = """g (float[1, 2, 1, 8] x,
    float[1, 2, P, 8] k0, float[1, 2, P, 8] v0, float[1, 2, P, 8] k1, float[1, 2, P, 8] v1)
    => (float[1, 2, 1, 8] y, float[1, 2, ?, 8] K0, float[1, 2, ?, 8] V0, float[1, 2, ?, 8] K1, float[1, 2, ?, 8] V1) {
  h, K0, V0 = Attention(x, x, x, "", k0, v0)
  y, K1, V1 = Attention(h, h, h, "", k1, v1)
}"""


@pytest.mark.parametrize("lengths", [(0, 0), (3, 127), (128, 2)])
def test_every_layers_cache_stays_in_place_with_no_mask_to_join_their_lengths(device, lengths):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 23]>' + LAYERS)
    ties = {name: name.upper() for name in ("k0", "v0", "k1", "v1")}
    stream, exact = library.build(model, device=device).stream(ties), library.build(model, device="reference")
    past = {name: random(1, 2, lengths[i // 2], 8) + i for i, name in enumerate(ties)}
    for x in random(140, 1, 2, 1, 8):  # past the first capacity
        got, want = stream.run({"x": x} | past), exact.run({"x": x} | past)
        past = {name: want[output] for name, output in ties.items()}
    assert [dict.get(got, output) for output in ties.values()] == [None] * 4, "some were copied"
    for name, array in want.items():
        np.testing.assert_allclose(got[name], array, atol=1e-4)


LOOP = """g (float[1, 32] first, float[1, 2, P, 16] keys, float[1, 2, P, 16] values, int64 count)
    => (float[1, 32] last, float[1, 2, ?, 16] all_keys, float[?, 1, 32] steps) {{
  last, all_keys, all_values, steps = Loop(count, , first, keys, values) <body = step (
      int64 i, bool go, float[1, 32] x, float[1, 2, ?, 16] past_k, float[1, 2, ?, 16] past_v)
      => (bool goes, float[1, 32] y, float[1, 2, ?, 16] k, float[1, 2, ?, 16] v, float[1, 32] out) {{
    goes = Identity(go)
    q = Reshape(x, heads)
    new_k = Sin(q)
    new_v = Cos(q)
    k = Concat<axis = 2>(past_k, new_k)
    v = Concat<axis = 2>(past_v, new_v)
    turned = Transpose<perm = [0, 1, 3, 2]>(k)
    scores = MatMul(q, turned)
    {bias}
    weights = Softmax<axis = -1>(biased)
    mixed = MatMul(weights, v)
    flat = Reshape(mixed, row)
    y = MatMul(flat, w)
    out = Identity(y)
  }}>
}}"""
BY_POSITION = """length = Shape<start = 2, end = 3>(k)
    slopes = Slice(table, zero, length)
    biased = Add(scores, slopes)"""


@pytest.mark.parametrize("bias", ["biased = Identity(scores)", BY_POSITION], ids=["plain", "biased"])
def test_a_decoding_loop_appends_in_place(treadle, device, bias):
    constants = {"heads": ints(1, 2, 1, 16), "row": ints(1, 32), "zero": ints(0), "table": random(300)}
    model = parse(LOOP.format(bias=bias), w=random(32, 32) / 4, **constants)
    engine = library.build(model, device=device)
    for past, count in [(0, 200), (5, 3), (7, 1)]:
        inputs = {"first": random(1, 32), "keys": random(1, 2, past, 16), "values": random(1, 2, past, 16) * 2}
        inputs["count"] = np.array(count)
        assert_close(list(engine.run(inputs).values()), onnxruntime_outputs(model, inputs))
    flags = (*treadle.input_flags(inputs), "--device", device, "--duration", "0.01", "--profile", "--json")
    profile = json.loads(treadle.ok("bench", saved(treadle, model), *flags))["profile"]
    assert "FusedAttention" in {kernel["op"] for kernel in profile}
    assert not [kernel for kernel in profile if kernel["op"] == "Concat" and {"k", "v"} & set(kernel["sources"])]


def test_a_refused_call_leaves_the_caches_as_they_were(tmp_path, device):
    stream = decoder(tmp_path, device).stream(TIES)
    empty = np.zeros((1, 2, 0, 8), np.float32)
    stream.run({"x": np.ones((1, 2, 32), np.float32), "past_key": empty, "past_value": empty})
    with pytest.raises(library.Error):
        stream.run({"x": np.ones((2, 1, 32), np.float32)})
    assert stream.run({"x": np.ones((1, 1, 32), np.float32)})["key"].shape == (1, 2, 3, 8)


def test_streams_of_one_engine_keep_their_own_caches(tmp_path, device):
    engine, empty = decoder(tmp_path, device), dict.fromkeys(TIES, np.zeros((1, 2, 0, 8), np.float32))
    streams, series = [engine.stream(TIES), engine.stream(TIES)], random(2, 1, 6, 32)
    del engine
    steps = [[s.run({"x": x[:, [t]], **empty})["y"] for s, x in zip(streams, series, strict=True)] for t in range(6)]
    for got, x in zip(np.concatenate(steps, 2), series, strict=True):
        np.testing.assert_allclose(got, decoder(tmp_path, "reference").run({"x": x, **empty})["y"], atol=1e-4)
