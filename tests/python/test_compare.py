import numpy as np
from onnx_runner import onnxruntime_outputs, parse, random, saved


def layers(treadle, scale=1):
    graph = """g (float[N, 32] x) => (float[N, 32] y) {
        [first] a = MatMul(x, u) [squash] b = Tanh(a) [planted] c = MatMul(b, v)
        [bend] d = Relu(c) [last] e = MatMul(d, w) [shrink] y = Div(e, scale) }"""
    model = parse(graph, u=random(32, 32), w=random(32, 32) / 100, v=random(32, 32).T * scale, scale=np.float32(scale))
    return model, ("compare", saved(treadle, model), *treadle.input_flags({"x": random(4, 32)}), "--device", "cpu")


def test_matches_the_reference_and_the_frameworks_outputs(treadle):
    model, words = layers(treadle)
    assert "MATCH: cpu in fp32 against reference" in treadle.ok(*words)
    np.save(treadle.folder / "out_0.npy", onnxruntime_outputs(model, {"x": random(4, 32)})[0])
    assert "MATCH: cpu in fp32 against the saved tensors" in treadle.ok(*words, "--expect-dir", ".")


def test_names_the_first_node_that_diverges_from_saved_tensors(treadle):
    _, words = layers(treadle)
    a = random(4, 32) @ random(32, 32)
    for name, value in {"a": a, "b": a.clip(-1, 1), "y": a}.items():
        np.save(treadle.folder / f"{name}.npy", value)
    result = treadle(*words, *(f"--expect={name}={name}.npy" for name in "yba"))
    assert result.returncode == 1
    assert "the first node that diverges is 'squash'" in result.stdout


def test_names_a_planted_fp16_overflow_and_its_remedy_passes(treadle):
    _, words = layers(treadle, 5e4)
    result = treadle(*words, "--precision", "fp16")
    assert result.returncode == 1 and "overflow on a GPU at 'planted'" in result.stdout
    remedy = result.stdout.split("remedy: build and compare with ")[1].splitlines()[0].split()
    assert remedy == ["--keep-fp32", "planted"]
    assert "no node of that name" in treadle.error(*words, "--keep-fp32", "misspelt")
    treadle.ok("build", words[1], "-o", "kept.treadle", "--precision", "fp16", "--device", "cpu", *remedy)
    assert "MATCH" in treadle.ok("compare", "kept.treadle", *words[2:])


def test_says_where_a_nan_first_appears(treadle):
    model = parse("g (float[4] x) => (float[4] y) { [root] r = Sqrt(x) [twice] y = Add(r, r) }")
    printed = treadle(
        "compare", saved(treadle, model), *treadle.input_flags({"x": -abs(random(4))}), "--device", "cpu"
    ).stdout
    assert "NaN first appears at 'root'" in printed
