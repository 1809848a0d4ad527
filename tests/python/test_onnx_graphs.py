"""Subgraphs, functions, sequences and narrow types, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_runner import assert_close, assert_matches_onnxruntime, ints, parse, random, run, saved

X = random(3, 4)


@pytest.mark.parametrize("iterations", [0, 1, 5])
def test_nested_loops_read_outer_values(iterations, treadle):
    model = parse(
        """g (float[N, 4] x, int64 iterations) => (float[N, 4] y, float[?, ?, ?] all) {
          scaled = Mul(x, w)
          y, all = Loop(iterations, "", x) <body = outer (int64 i, bool go, float[N, 4] s)
              => (bool go2, float[N, 4] s2, float[N, 4] each) {
            go2 = Identity(go)
            s2 = Loop(i, go, s) <body = inner (int64 j, bool on, float[N, 4] t) => (bool on2, float[N, 4] t2) {
              on2 = Identity(on)
              sum = Add(t, scaled)
              t2 = Tanh(sum)
            }>
            each = Neg(s2)
          }>
        }""",
        w=random(4),
    )
    feed = {"x": X, "iterations": np.array(iterations)}
    if iterations > 0:
        assert_matches_onnxruntime(treadle, model, feed)
    else:
        assert_close(run(treadle, model, feed), [X, np.zeros((0, 3, 4), np.float32)])


def test_loop_stops_on_its_data_and_its_state_grows(treadle):
    model = parse(
        """g (float[N] x) => (float[?] y) {
          y = Loop("", yes, x) <body = b (int64 i, bool go, float[?] s) => (bool more, float[?] longer) {
            total = ReduceSum(s)
            longer = Concat<axis = 0>(s, total)
            more = Less(total, limit)
          }>
        }""",
        yes=np.array(True),
        limit=np.array(100, np.float32),
    )
    assert_matches_onnxruntime(treadle, model, {"x": np.float32([1, 2])})


def test_scan_with_axes_and_directions(treadle):
    model = parse("""g (float[N] start, float[N, T] x) => (float[N] last, float[N, T] y) {
      last, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [-1],
                     scan_output_directions = [1], body = b (float[N] s, float[N] e) => (float[N] s2, float[N] o) {
        s2 = Sub(e, s)
        o = Mul(s2, e)
      }>(start, x)
    }""")
    assert_matches_onnxruntime(treadle, model, {"start": random(3), "x": X})


def test_scan_of_opset_8_gives_each_row_its_length(treadle):
    model = parse(
        """g (int64[N] lengths, float[N, 2] start, float[N, T, 2] x) => (float[N, 2] last, float[N, T, 2] y) {
          last, y = Scan<num_scan_inputs = 1, directions = [1],
                         body = b (float[2] s, float[2] e) => (float[2] s2, float[2] o) {
            s2 = Sub(e, s)
            o = Identity(s2)
          }>(lengths, start, x)
        }""",
        opset=8,
    )
    assert_matches_onnxruntime(treadle, model, {"lengths": ints(4, 1, 3), "start": random(3, 2), "x": random(3, 4, 2)})


def test_sequences(treadle):
    model = parse(
        """g (float[N, 4] x) => (float[?, ?] joined, float[?, ?] picked, float[?, ?] stacked, int64 length) {
          pieces = SplitToSequence<axis = 1>(x, sizes)
          more = SequenceInsert(pieces, x, first)
          mapped = SequenceMap<body = b (float[?, ?] e) => (float[?, ?] o) { o = Exp(e) }>(more)
          fewer = SequenceErase(mapped)
          joined = ConcatFromSequence<axis = -1>(fewer)
          picked = SequenceAt(mapped, last)
          length = SequenceLength(fewer)
          columns = SplitToSequence<axis = 1, keepdims = 0>(x, one)
          stacked = ConcatFromSequence<axis = 1, new_axis = 1>(columns)
        }""",
        sizes=ints(1, 3),
        first=np.array(0),
        one=np.array(1),
        last=np.array(-1),
    )
    assert_matches_onnxruntime(treadle, model, {"x": X})


@pytest.mark.parametrize("present", [False, True])
def test_optional_passes_through_a_branch(present, treadle):
    model = parse("""g (float[N, 4] x, bool present) => (float[N, 4] y) {
      maybe = If(present) <then_branch = a () => (optional(float[N, 4]) o) { o = Optional(x) },
                           else_branch = b () => (optional(float[N, 4]) e) { e = Optional<type = float[N, 4]>() }>
      has = OptionalHasElement(maybe)
      y = If(has) <then_branch = c () => (float[N, 4] p) { p = OptionalGetElement(maybe) },
                   else_branch = d () => (float[N, 4] q) { q = Neg(x) }>
    }""")
    assert_close(run(treadle, model, {"x": X, "present": np.array(present)}), [X if present else -X])


def test_functions_pass_attributes_and_optional_inputs_on(treadle):
    model = parse(
        """g (float[N, 4] x) => (float[N, 4] y) {
          t = local.Outer<slope = 0.5>(x, bound)
          y = local.Outer(t)
        }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Outer <slope: float = 0.25> (a, high) => (b) {
          t = local.Inner<amount: float = @slope>(a)
          b = Clip(t, "", high)
        }
        <domain: "local", opset_import: ["": 21]>
        Inner <amount> (a) => (b) { b = LeakyRelu<alpha: float = @amount>(a) }""",
        bound=np.array(0.3, np.float32),
    )
    assert_close(run(treadle, model, {"x": X}), [np.where(X < 0, X / 8, np.minimum(X, np.float32(0.3)))])


@pytest.mark.parametrize(
    "nodes",
    [
        "y = BatchNormalization(t, w, w, w, w)",
        "y = InstanceNormalization(t, w, w)",
        "y = Hardmax<axis = 1>(t)",
        "y = Flatten<axis = 2>(t)",
        "y = GlobalAveragePool(t)",
        'y = Einsum<equation = "abc,b->ca">(t, w)',
        "q = QuantizeLinear(t, w) y = DequantizeLinear(q, w)",
        "s = SplitToSequence<axis = 1, keepdims = 0>(t) y = ConcatFromSequence<axis = -1, new_axis = 1>(s)",
    ],
)
def test_ops_on_a_rank_that_only_the_run_tells(nodes, treadle):
    model = parse(f"g (float[A, B, C, D] x) => (float[] y) {{ t = Squeeze(x) {nodes} }}", w=np.float32([0.1, 0.2, 0.3]))
    assert_matches_onnxruntime(treadle, model, {"x": random(2, 1, 3, 4)})


def test_shape_arithmetic_leaves_no_ops(treadle):
    model = parse(
        """g (float[N, T, 12] x) => (float[?, ?, ?] y) {
          shape = Shape(x)
          n, t, c = Split<num_outputs = 3>(shape)
          rows = Mul(n, t)
          third = Div(c, three)
          target = Concat<axis = 0>(rows, third, rest)
          y = Reshape(x, target)
        }""",
        three=ints(3),
        rest=ints(-1),
    )
    summary = treadle.inspect(saved(treadle, model))
    assert summary["outputs"][0]["shape"][1:] == [4, 3]
    assert not {"Shape", "Slice", "Concat", "Mul", "Div"} & set(summary["ops"])


NARROW_TYPES = [
    "FLOAT8E4M3FN",
    "FLOAT8E4M3FNUZ",
    "FLOAT8E5M2",
    "FLOAT8E5M2FNUZ",
    "FLOAT4E2M1",
    "INT4",
    "UINT4",
    "INT2",
    "UINT2",
]


@pytest.mark.parametrize("name", NARROW_TYPES)
def test_narrow_types_quantise_and_decode(name, treadle):
    model = parse(
        """g (float[N] x) => (float[N] y, float[?] weights) {
          q = QuantizeLinear(x, scale, zero)
          y = DequantizeLinear(q, scale, zero)
          weights = DequantizeLinear(codes, scale)
        }""",
        opset=25,
        scale=np.array(0.5, np.float32),
    )
    number = getattr(TensorProto, name)
    bits = 8 if name.startswith("FLOAT8") else 2 if name.endswith("INT2") else 4
    model.graph.initializer.append(TensorProto(name="zero", data_type=number, raw_data=b"\0"))
    model.graph.initializer.append(
        TensorProto(name="codes", data_type=number, dims=[2048 // bits], raw_data=bytes(range(256)))
    )
    magnitudes = np.concatenate([np.geomspace(1e-7, 1e6, 500), 2.0 ** np.arange(-20, 20), np.arange(0, 20, 0.125)])
    feed = {"x": np.float32([*magnitudes, *-magnitudes])}
    with np.errstate(invalid="ignore"):
        want = ReferenceEvaluator(model).run(None, feed)
    for got, expected in zip(run(treadle, model, feed), want, strict=True):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(
    "dtype", ["float16", "float64", "int8", "int16", "int64", "uint16", "uint32", "uint64", "bool"]
)
def test_weights_in_typed_fields(dtype, treadle):
    values = np.array([0, 1, 100, 127], dtype)
    model = parse("g (float[N] x) => (float[4] w) { unused = Neg(x) }")
    number = helper.np_dtype_to_tensor_dtype(values.dtype)
    model.graph.initializer.append(helper.make_tensor("w", number, [4], values.tolist()))
    assert_close(run(treadle, model, {"x": random(1)}), [values], 0)


@pytest.mark.parametrize("indices", [ints(1, 11), ints([0, 1], [2, 3])], ids=["offsets", "coordinates"])
def test_sparse_weights(indices, treadle):
    model = parse("g (float[3, 4] x) => (float[3, 4] y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [3, 4]))
    assert_matches_onnxruntime(treadle, model, {"x": X})
