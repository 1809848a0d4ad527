"""trtexec's flags, lines and files."""

import json
import re
import subprocess

import numpy as np
import pytest
from onnx_runner import parse, random, saved
from test_ocr import READER

QUICK = ("--device=cpu", "--duration=0", "--warmUp=0", "--iterations=3")


def test_answers_as_trtexec_with_its_lines(treadle):
    command = [treadle.program.with_name("trtexec"), f"--onnx={READER}", "--shapes=image:1x1x32x100", "--dumpOutput"]
    result = subprocess.run([*command, "--workspace=64", *QUICK], capture_output=True, text=True, check=True)
    printed = result.stdout
    lines = printed.splitlines()
    assert lines[0].startswith("&&&& RUNNING ") and lines[-1].startswith("&&&& PASSED ")
    assert all(re.match(r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[[IW]\] ", line) for line in lines[1:-1])
    assert "logits: (24x1x96)" in printed and "--workspace has no meaning" in result.stderr
    assert re.search(r"Throughput: [\d.]+ qps", printed)
    assert re.search(r"GPU Compute Time: min = [\d.]+ ms, max = .* percentile\(99%\) = [\d.]+ ms", printed)


def test_a_saved_engine_runs_outside_its_shapes_and_exports_files(treadle):
    shapes = ("--minShapes=image:1x1x32x32", "--optShapes=image:1x1x32x64", "--maxShapes=image:1x1x32x64")
    treadle.ok("exec", f"--onnx={READER}", "--fp16", "--saveEngine=reader.plan", "--skipInference", *shapes, *QUICK)
    x = random(2, 1, 32, 200)
    x.tofile(treadle.folder / "x.bin")
    files = [f"--export{kind}={kind}.json" for kind in ("Output", "Times", "Profile", "LayerInfo")]
    treadle.ok(
        "exec", "--loadEngine=reader.plan", "--shapes='image':2x1x32x200", "--loadInputs=image:x.bin", *files, *QUICK
    )
    output, times, profile, layers = (json.loads((treadle.folder / flag.split("=")[1]).read_text()) for flag in files)
    assert (output[0]["name"], output[0]["dimensions"]) == ("logits", "49x2x96")
    np.testing.assert_allclose(output[0]["values"], treadle.run(READER, {"image": x})[0].ravel(), atol=1e-4)
    assert len(times) >= 3 and {"startEnqMs", "computeMs", "latencyMs"} <= times[0].keys()
    assert sum(layer["percentage"] for layer in profile[1:]) == pytest.approx(100, abs=0.1)
    assert any("LSTM" in str(layer) for layer in layers["Layers"])


def test_shapes_come_by_input_from_the_flags_and_then_the_engines_profile(treadle):
    def shapes(*flags):
        return re.findall(r"Input binding for \w+ with dimensions (\w+)", treadle.ok("exec", *flags, *QUICK))

    model = saved(treadle, parse("g (float[n] a, float[m] b) => (float[k] y) { y = Concat<axis=0>(a, b) }"))
    profiles = "--profile=0", "--optShapes=a:2,b:3,", "--profile=1", "--minShapes=*:1", "--optShapes=*:4,b:5"
    assert shapes(f"--onnx={model}", *profiles, "--shapes=b:7", "--saveEngine=m.plan") == ["2", "7"]
    assert shapes("--loadEngine=m.plan") == ["2", "3"]
    assert shapes("--loadEngine=m.plan", "--useProfile=1", "--shapes=a:9") == ["9", "5"]
    assert "a (profile 1): min=1, opt=4, max=4" in treadle.ok(
        "exec", "--loadEngine=m.plan", "--dumpOptimizationProfile", *QUICK
    )


def test_io_formats_change_the_ports_types(treadle):
    model = saved(treadle, parse("g (float[3] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }"))
    np.float16([1.5, 2.5, 3.5]).tofile(treadle.folder / "x.bin")
    np.int32([2]).tofile(treadle.folder / "i.bin")
    formats = "--inputIOFormats=fp16:chw,int32:chw+hwc8", "--outputIOFormats=fp16:chw"
    treadle.ok("exec", f"--onnx={model}", *formats, "--loadInputs=x:x.bin,i:i.bin", "--dumpRawBindingsToFile", *QUICK)
    assert np.fromfile(treadle.folder / "y.output.1.fp16.raw", np.float16).tolist() == [3.5]


def test_layer_lists_take_patterns_and_the_closest_wins(treadle):
    model = parse("g (float[n] x) => (float[n] y) { a = Exp(x) b = Identity(a) c = Sin(b) d = Cos(c) y = Tan(d) }")
    for node, name in zip(model.graph.node, ["/cnn/exp", "/cnn/same", "/cnn/sin", "/rnn/cos", "/rnn/tan"], strict=True):
        node.name = name
    layers = "--layerPrecisions=/cnn/s*n:fp16,/cnn/*:fp32,*:fp16", "--layerOutputTypes=*tan:fp32"
    treadle.ok("exec", f"--onnx={saved(treadle, model)}", "--fp16", *layers, "--saveEngine=m.plan", *QUICK)
    assert set(treadle.inspect("m.plan")["keep_fp32"]) - {"/cnn/same"} == {"/cnn/exp", "/rnn/tan"}


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--int8", "--int8"),
        ("--useDLACore=0", "DLA"),
        ("--safe", "safety"),
        ("--loadRefOutputs=logits:y.bin", "treadle compare"),
        ("--inputIOFormats=fp16:hwc8", "dense"),
        ("--useProfile=1", "below 1"),
        ("--fast", "Unknown option"),
        ("--loadInputs=image:short.bin", "bytes"),
    ],
)
def test_what_it_cannot_do_fails(treadle, flag, cause):
    (treadle.folder / "short.bin").write_bytes(bytes(8))
    result = treadle("exec", f"--onnx={READER}", "--shapes=image:1x1x32x100", flag, *QUICK)
    assert result.returncode in (1, 2) and cause in result.stdout + result.stderr
    assert result.stdout.splitlines()[-1].startswith("&&&& FAILED ")
