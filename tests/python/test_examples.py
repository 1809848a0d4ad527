"""The examples, with the C++ ones built outside the tree against an installed Treadle."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from conftest import ROOT, Treadle
from onnx_runner import onnxruntime_outputs, parse, random, saved
from PIL import Image
from test_ocr import ALPHABET, LINE, READER, TEXT


def output_of(*command, **variables):
    return subprocess.run(command, check=True, env=os.environ | variables, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", Treadle(folder).program.parent, "--prefix", folder / "prefix")
    output_of("cmake", "-S", ROOT / "examples", "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={folder}/prefix")
    output_of("cmake", "--build", folder)
    return folder


def test_the_crnn_in_code_matches_its_file(installed):
    assert output_of(installed / "crnn", READER) == output_of(sys.executable, ROOT / "examples/crnn.py")
    assert "width 2000: 499 steps match" in output_of(installed / "crnn", READER)


def compiled(installed, *command):
    """Builds a program with the flags that pkg-config gives, and returns a function that runs it."""
    library = installed / "prefix/lib"
    flags = ("--libs",) if command[0] == "rustc" else ("--cflags", "--libs")
    flags = output_of("pkg-config", *flags, "treadle", PKG_CONFIG_PATH=f"{library}/pkgconfig").split()
    output_of(*command, *flags, "-o", installed / "program")
    return lambda *words: output_of(installed / "program", *map(str, words), LD_LIBRARY_PATH=str(library))


def test_the_c_example_reads_a_line(installed):
    program = compiled(installed, "cc", "-std=c99", "-Wall", "-Wpedantic", "-Werror", ROOT / "examples/read_line.c")
    assert program(READER, ALPHABET, LINE).splitlines() == ["logits: 24 1 96", TEXT]


def test_the_rust_example_gives_the_commands_answer(treadle, installed):
    program = compiled(installed, "rustc", "--edition=2021", "-Dwarnings", ROOT / "examples/run_model.rs")
    shape, total = program(READER, 1, 1, 32, 100).rsplit(" ", 1)
    want = treadle.run(READER, {"image": np.ones((1, 1, 32, 100), np.float32)})[0]
    assert (shape, float(total)) == (str(list(want.shape)), pytest.approx(want.sum(dtype=np.float64), rel=1e-4))


def test_a_plugin_adds_an_op_and_a_parser(treadle, installed):
    treadle.program, plugin = installed / "prefix/bin/treadle", ("--plugin", installed / "libexample_plugin.so")
    model = parse("g (float[1, 1, h, w] x) => (float[1, 1, h, w] y) { y = example.Shrink<by = 2.0>(x) }")
    model.opset_import.add(domain="example", version=1)
    assert "example.Shrink" in treadle.error("build", saved(treadle, model), "-o", "model.treadle")
    treadle.ok("build", "model.onnx", "-o", "model.treadle", "--parser", "peak", *plugin)
    assert treadle.run("model.treadle", {"x": np.float32([[[[-5, 1, 3]]]])}, *plugin)[0].ravel().tolist() == [-3, 0, 1]
    assert "--plugin" in treadle.error("run", "model.treadle", "--input", "x=in_0.npy")
    Image.fromarray(np.uint8([[0, 0, 0], [0, 0, 9]])).save(treadle.folder / "dot.png")
    assert treadle.ok("detect", "model.treadle", "dot.png", *plugin) == "dot.png\tpeak\t7.0000\t2.0\t1.0\t3.0\t2.0\n"


def test_the_edited_reader_gives_probabilities_batch_first(treadle):
    output_of(sys.executable, ROOT / "examples/edit.py", treadle.folder)
    feed = {"image": random(2, 1, 32, 40)}
    scores = np.exp(treadle.run(READER, feed)[0].transpose(1, 0, 2))
    for got in (
        treadle.run("edited.treadle", feed),
        onnxruntime_outputs(onnx.load(treadle.folder / "edited.onnx"), feed),
    ):
        np.testing.assert_allclose(got[0], scores / scores.sum(2, keepdims=True), atol=1e-4)
