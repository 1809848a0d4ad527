"""Editing a model, and writing it as standard ONNX."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_runner import assert_close, parse, random, saved

DATA = Path(__file__).resolve().parents[1] / "data"
GRAPH = "g (float[1, 3, 4] x, float gain) => (float[1, 3, 4] y) { a = Mul(x, gain) b = Relu(a) y = Exp(b) }"


def exported(treadle, name):
    model = onnx.load(treadle.folder / name)
    onnx.checker.check_model(model, full_check=True)
    return model


@pytest.mark.parametrize("target", ["edited.onnx", "edited.treadle"])
def test_cuts_frees_binds_transposes_and_renames(treadle, target):
    edits = ["--output", "b", "--shape", "x=Nx3xW", "--bind", "gain=2", "--transpose", "x=0,2,1", "--rename", "x=rows"]
    treadle.ok("edit", saved(treadle, parse(GRAPH)), *edits, "--transpose", "b=1,0,2", "-o", target, "--device", "cpu")
    rows = random(2, 7, 3)
    assert_close(treadle.run(target, {"rows": rows}), [np.maximum(2 * rows, 0).transpose(2, 0, 1)])


def test_a_failed_edit_leaves_the_files_alone(treadle):
    source = saved(treadle, parse(GRAPH))
    before = source.read_bytes()
    assert "nothing" in treadle.error("edit", source, "--rename", "nothing=z", "-o", "out.onnx")
    assert treadle("export", source, "-o", source).returncode != 0
    assert source.read_bytes() == before and not (treadle.folder / "out.onnx").exists()


def test_inspect_warns_of_baked_sizes_and_describes_an_unsupported_model(treadle):
    assert "batch is baked in" in treadle.inspect(saved(treadle, parse(GRAPH)))["warnings"][0]
    report = treadle.inspect(
        saved(treadle, parse("g (float[n] x) => (float[n] y) { [odd] t = local.Warp(x) y = Relu(t) }"))
    )
    assert report["unsupported"] == ["local.Warp (node 'odd')"]
    assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["n"]}]
