"""Random ops: their distributions, and that no two draws are ever taken for one."""

import numpy as np
import pytest
import treadle as package
from graph_writer import constant, field, graph, node, placeholder
from onnx_runner import parse, run

X = np.zeros(20_000, np.float32)


def drawn(treadle, body, x=X, outputs="float[?] y"):
    return run(treadle, parse(f"g (float[{', '.join('?' * x.ndim)}] x) => ({outputs}) {{ {body} }}"), {"x": x})


def test_normal_numbers(treadle):
    (y,) = drawn(treadle, "y = RandomNormalLike<mean = 3.0, scale = 2.0>(x)")
    assert np.quantile(y, [0.0228, 0.1587, 0.5, 0.8413]) == pytest.approx([-1, 1, 3, 5], abs=0.12)


def test_uniform_numbers(treadle):
    (y,) = drawn(treadle, "y = RandomUniform<low = -2.0, high = 6.0, shape = [20000], seed = 4.0>()")
    assert np.quantile(y, [0, 0.25, 0.5, 1]) == pytest.approx([-2, 0, 2, 6], abs=0.1)


def test_coins_and_dice(treadle):
    (coins,) = drawn(treadle, "y = Bernoulli(x)", X + 0.3)
    assert (np.unique(coins).tolist(), coins.mean()) == ([0, 1], pytest.approx(0.3, abs=0.015))
    logits = np.float32([[np.log(0.2), -np.inf, np.log(0.8)]]) + 500
    (dice,) = drawn(treadle, "y = Multinomial<sample_size = 20000>(x)", logits, "int32[?, ?] y")
    assert np.bincount(dice[0]) / dice.size == pytest.approx([0.2, 0, 0.8], abs=0.015)


def test_a_seed_repeats_its_numbers():
    engine = package.build(parse("g (float[?] x) => (float[?] y) { y = RandomNormalLike(x) }"), device="cpu")

    def after(seed):
        package.set_seed(seed)
        return engine.run({"x": X[:8]})["y"].tolist()

    assert after(7) == after(7) != after(8)


def test_like_nodes_draw_apart(treadle):
    (y,) = drawn(treadle, "a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b)")
    assert y.var() == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    "draw",
    [
        "r = RandomUniform<shape = [3]>()",
        """top = ReduceMax<keepdims = 0>(x)
           flag = Equal(top, top)
           r = If(flag) <then_branch = t () => (float[3] p) { p = RandomUniform<shape = [3]>() },
                         else_branch = e () => (float[3] q) { q = Identity(x) }>""",
    ],
)
def test_each_iteration_draws_anew(treadle, draw):
    loop = f"""n = Constant<value = int64 {{6}}>()
               y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[3] r) {{ d = Identity(c) {draw} }}>"""
    (y,) = drawn(treadle, loop, X[:3], "float[?, ?] y")
    assert len(np.unique(y)) == 18


def test_tensorflows_ops(treadle):
    nodes = [placeholder("x"), node("shape", "Shape", "x"), constant("low", -1, "int32"), constant("high", 3, "int32")]
    nodes += [
        node("a", "TruncatedNormal", "shape", dtype=field(6, 1), seed=1, seed2=2),
        node("b", "RandomUniformInt", "shape", "low", "high"),
        node("c", "RandomShuffle", "x"),
    ]
    (treadle.folder / "model.pb").write_bytes(graph(*nodes))
    x = np.arange(20_000, dtype=np.float32)
    truncated, integers, shuffled = treadle.run("model.pb", {"x": x})
    assert (np.abs(truncated).max(), truncated.std()) == pytest.approx((2, 0.8796), abs=0.02)
    assert np.bincount(integers + 1) / x.size == pytest.approx([0.25] * 4, abs=0.015)
    assert np.array_equal(np.sort(shuffled), x)
    assert abs(np.corrcoef(shuffled, x)[0, 1]) < 0.03
