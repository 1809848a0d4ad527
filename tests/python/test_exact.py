"""Answers that must be exact, stay within their window, or be refused as the source framework refuses them."""

import numpy as np
import pytest
from onnx import helper
from onnx_runner import (
    assert_close,
    assert_matches_onnxruntime,
    ints,
    onnxruntime_outputs,
    parse,
    random,
    refusal,
    run,
    saved,
    single_node,
)

CONV = "g (float[N, 16, H, W] x) => (float[N, M, H, W] y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }"


def failure(treadle, model, feed, device):
    return treadle.error("run", saved(treadle, model), *treadle.input_flags(feed), "--device", device)


def test_filters_of_integers_count_exactly(treadle):
    model = parse(CONV, w=random(16, 16, 3, 3, dtype=np.int8, low=-3, high=4).astype("f4"))
    feed = {"x": random(1, 16, 19, 22, dtype=np.uint8, low=0, high=255).astype("f4")}
    np.testing.assert_array_equal(run(treadle, model, feed)[0], run(treadle, model, feed, device="reference")[0])


@pytest.mark.parametrize("low", [-1, 0])
def test_a_hole_in_a_mask_convolves_to_zero(treadle, low):
    mask = np.ones((1, 16, 21, 21), "f4")
    mask[..., 3:6, 6:9] = mask[..., 9:17, 11:20] = 0
    model = parse(CONV, w=random(16, 16, 3, 3, low=low))
    np.testing.assert_array_equal(
        run(treadle, model, {"x": mask})[0] == 0, onnxruntime_outputs(model, {"x": mask})[0] == 0
    )


def test_a_box_filter_of_ones_is_one(treadle):
    text = "g (float[1, 1, 1, 41] x) => (float[1, 1, 1, 1] y) { sum = Conv(x, w) y = Div(sum, count) }"
    model = parse(text, w=np.ones((1, 1, 1, 41), "f4"), count=np.array(41, "f4"))
    assert run(treadle, model, {"x": np.ones((1, 1, 1, 41), "f4")})[0].item() == 1


@pytest.mark.parametrize("value", [np.nan, np.inf, -3.4e38, -9999])
@pytest.mark.parametrize(
    ("sizes", "after"),
    [
        ("H, W", "y = Identity(c)"),
        ("H, W", "y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(c)"),
        ("H, W", "s = Add(c, r) y = Elu(s)"),
        ("4, 4", "y = Identity(c)"),
    ],
)
def test_no_data_stays_within_its_window(treadle, value, sizes, after):
    text = f"""g (float[N, 16, {sizes}] x, float[N, 80, {sizes}] r) => (float[?, ?, ?, ?] y) {{
      c = Conv<pads = [1, 1, 1, 1]>(x, w, b)
      {after}
    }}"""
    model = parse(text, w=random(80, 16, 3, 3) / 16, b=random(80))
    height, width = (4, 4) if sizes == "4, 4" else (14, 19)
    x = random(6, 16, height, width)
    for i in range(6):
        x[i, i, (5 * i) % height, (7 * i + 3) % width] = value
    feed = {"x": x, "r": random(6, 80, height, width)}
    got, want = (run(treadle, model, feed, device=device)[0] for device in ("cpu", "reference"))
    np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("size", "stride", "dilation", "groups"), [(3, 2, 1, 1), (5, 3, 1, 2), (1, 2, 1, 1), (3, 2, 3, 1)]
)
def test_a_transposed_convolution_keeps_nan_within_its_window(treadle, size, stride, dilation, groups):
    x = random(1, 4, 6, 7)
    x[0, 1, 2, 3] = np.nan
    operands = [x, random(4, 3, size, size), random(3 * groups)]
    model, feed = single_node("ConvTranspose", operands, strides=[stride] * 2, dilations=[dilation] * 2, group=groups)
    assert_close(run(treadle, model, feed), onnxruntime_outputs(model, feed))


@pytest.mark.parametrize(
    ("op", "attributes"),
    [("GlobalAveragePool", {}), ("AveragePool", {"kernel_shape": [41, 1]}), ("ReduceMean", {"axes": [0, 2]})],
)
def test_the_mean_of_ones_is_one(treadle, op, attributes):
    model, feed = single_node(op, [np.ones((47, 3, 41, 55), "f4")], opset=17, **attributes)
    assert (run(treadle, model, feed)[0] == 1).all()


@pytest.mark.parametrize(
    ("nodes", "exact"),
    [
        ("e = Exp(x)", lambda x: x),
        ("e = Softplus(x)", lambda x: np.log(np.log1p(np.exp(x)))),
        ("e = Sigmoid(x)", lambda x: -np.logaddexp(0, -x)),
        ("s = Softmax(x) e = Transpose(s)", lambda x: (x - np.logaddexp.reduce(x, 1)).T),
    ],
)
def test_a_logarithm_does_not_underflow(treadle, nodes, exact):
    x = np.float32([[-200, -95, -88, -41, -3, 0, 2]])
    model = parse(f"g (float[1, 7] x) => (float[?, ?] y) {{ {nodes} y = Log(e) }}")
    np.testing.assert_allclose(run(treadle, model, {"x": x})[0], exact(x.astype("f8")), rtol=1e-5, atol=1e-6)


def test_subnormals_vanish_in_a_matmul_and_nowhere_else(treadle):
    text = """g (float[N, 4] x) => (float[N, 4] flushed, float[N, 4] doubled, float[N, 4] back) {
      flushed = MatMul(x, w)
      doubled = Add(x, x)
      log = Log(x)
      back = Exp(log)
    }"""
    x = np.full((2, 4), 1e-40, "f4")
    flushed, doubled, back = run(treadle, parse(text, w=np.eye(4, dtype="f4")), {"x": x})
    assert not flushed.any()
    np.testing.assert_array_equal(doubled, x + x)
    np.testing.assert_allclose(back, x, rtol=1e-3)


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("length", [-1, 4])
def test_lengths_outside_the_sequence_are_refused(treadle, length, device):
    text = 'g (float[T, N, 2] x, int32[N] n) => (float[T, 1, N, 2] y) { y = RNN<hidden_size = 2>(x, w, w, "", n) }'
    feed = {"x": random(3, 2, 2), "n": np.int32([3, length])}
    assert f"3 steps, found {length} for row 1" in failure(treadle, parse(text, w=random(1, 2, 2)), feed, device)


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_an_integer_division_by_zero_is_refused(treadle, op):
    model = parse(f"g (int64[N] x) => (int64[N] y) {{ y = {op}(x, x) }}")
    assert "division by zero" in failure(treadle, model, {"x": ints(1, 0)}, "cpu")


def test_an_empty_sequence_is_not_an_empty_optional(treadle):
    text = """g (float[2] x, bool c) => (bool sequence, bool given) {
      none = Optional<type = float[2]>()
      chosen = If(c) <then_branch = a () => (optional(float[2]) o) { o = Optional(x) },
                      else_branch = b () => (optional(float[2]) p) { p = Identity(none) }>
      given = OptionalHasElement(chosen)
      empty = SequenceEmpty()
      sequence = OptionalHasElement(empty)
    }"""
    for choice in (False, True):
        assert run(treadle, parse(text), {"x": random(2), "c": np.array(choice)}) == [True, choice]


def test_space_to_depth_in_crd_order(treadle):
    x = random(1, 3, 4, 6)
    want = x.reshape(1, 3, 2, 2, 3, 2).transpose(0, 1, 3, 5, 2, 4).reshape(1, 12, 2, 3)
    assert_close(run(treadle, *single_node("SpaceToDepth", [x], blocksize=2, mode="CRD")), [want])


def test_an_unknown_attribute_is_refused(treadle):
    model, _ = single_node("Softmax", [random(2, 3)])
    model.graph.node[0].attribute.append(helper.make_attribute("temperature", 2.0))
    assert "the attribute 'temperature' is not supported" in refusal(treadle, model)


def test_sizes_of_one_name_are_equal_only_where_an_op_joins_them(treadle):
    model = parse("g (float[n, m] a, float[n, m] b) => (float[?, m] y) { y = Concat<axis = 0>(a, b) }")
    assert_matches_onnxruntime(treadle, model, {"a": random(2, 4), "b": random(3, 4)})
    assert "m = 4, as in 'a'" in failure(treadle, model, {"a": random(2, 4), "b": random(2, 5)}, "cpu")


@pytest.mark.parametrize("less", [0, 1])
@pytest.mark.parametrize("length", [0, 1, 3, 4])
def test_a_computed_size_may_copy_or_infer(treadle, less, length):
    text = """g (float[A, 4] x, float[B] other) => (float[?, ?] y) {
      count = Shape(other)
      rows = Sub(count, less)
      target = Concat<axis = 0>(rows, four)
      y = Reshape(x, target)
    }"""
    model, feed = parse(text, less=ints(less), four=ints(4)), {"x": random(3, 4), "other": np.zeros(length, "f4")}
    if length - less in (-1, 0, 3):
        assert_close(run(treadle, model, feed), [feed["x"]])
    else:
        assert "target shape" in failure(treadle, model, feed, "cpu")


@pytest.mark.parametrize("reads", ["buffer", "written"])
def test_a_loop_scatters_into_its_own_buffer(treadle, reads):
    """Reading the old buffer after the scatter is the near miss, which must still copy."""
    text = f"""g (float[T, 3] x, int64 n) => (float[T, 3] y, float[?, 1, 3] all, float[T, 3] same) {{
      y, all = Loop(n, "", x) <body = b (int64 i, bool go, float[T, 3] buffer)
          => (bool go2, float[T, 3] written, float[1, 3] seen) {{
        go2 = Identity(go)
        at = Add(i, zero)
        next = Add(i, one)
        before = Gather(buffer, at)
        value = Add(before, before)
        written = ScatterND(buffer, next, value)
        row = Squeeze(next, zero)
        seen = Gather({reads}, row)
      }}>
      same = Neg(x)
    }}"""
    model = parse(text, zero=ints(0), one=ints(1).reshape(1, 1))
    assert_matches_onnxruntime(treadle, model, {"x": random(40, 3), "n": np.array(30)})


def test_a_list_changes_at_both_ends_and_within(treadle):
    generator, want, lines = np.random.default_rng(0), [], ["s0 = SequenceEmpty()"]
    places = {}
    for step in range(300):
        inserts = not want or generator.random() < (0.8 if step < 120 else 0.3)
        place = int(generator.choice([0, 0, generator.integers(len(want) + inserts)]))
        places |= {f"p{step}": np.array(place), f"v{step}": np.float32([step])}
        if inserts:
            want.insert(place, step)
            lines.append(f"s{step + 1} = SequenceInsert(s{step}, v{step}, q{step})")
        else:
            want.pop(place)
            lines.append(f"s{step + 1} = SequenceErase(s{step}, q{step})")
        lines.insert(-1, f"q{step} = Add(p{step}, zero)")
    text = f"g (int64 zero) => (float[?] y) {{ {' '.join(lines)} y = ConcatFromSequence<axis = 0>(s300) }}"
    assert run(treadle, parse(text, **places), {"zero": np.array(0)})[0].tolist() == want
