"""The process around an engine: forks, exits, files, libraries and drivers."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import treadle as library
from conftest import ROOT
from onnx_runner import random
from test_library import READER, engine_of
from test_ocr import ALPHABET

PRELUDE = f"""
import os, sys, threading, time
import numpy as np
import treadle
READER, FEED = {str(READER)!r}, {{"image": np.zeros((2, 1, 32, 100), "f4")}}
"""


def run_program(text):
    """In a process of its own, where a crash or a hang is only a failure."""
    result = subprocess.run([sys.executable, "-c", PRELUDE + text], capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.parametrize("ending", ["pass", "del engine, pipeline", "engine, pipeline = start()"])
def test_a_forked_child_runs_what_it_inherited_and_exits(ending):
    run_program(f"""
def start():
    engine = treadle.build(READER, device="cpu", threads=3)
    return engine, treadle.Pipeline(engine.with_settings(alphabet={str(ALPHABET)!r}, parser="ctc"))
def answers():
    return engine.run(FEED)["logits"], pipeline.run({str(min(READER.parent.glob("lines/*.png")))!r})[0].text
engine, pipeline = start()
logits, text = answers()
if os.fork() == 0:
    assert np.allclose(answers()[0], logits, atol=1e-4) and answers()[1] == text
    {ending}
else:
    assert os.wait()[1] == 0
""")


@pytest.mark.parametrize(
    "call",
    [
        "engine.run(FEED)",
        "engine.run({'image': np.zeros((2, 1, 32, 900), 'f2')})",
        "treadle.build(READER, device='cpu')",
        "calling_back.run({'x': 1.0})",
    ],
)
def test_python_exits_while_daemon_threads_are_in_a_call(call):
    run_program(f"""
engine, network = treadle.build(READER, device="cpu"), treadle.Network()
treadle.register_op("Nap", lambda x: x, lambda x: time.sleep(0.001) or x)
network.output("y", network.op("Nap", [network.input("x", [])])[0])
calling_back = treadle.build(network, device="cpu")
def serve():
    while True:
        {call}
for _ in range(3):
    threading.Thread(target=serve, daemon=True).start()
time.sleep(0.1)
""")


def lookup_table(table):
    return engine_of(lambda network, x: network.op("Gather", [table, x])[0], ("N",), "int64")


def test_a_loaded_engine_does_not_depend_on_its_file(tmp_path):
    table = random(5000, 16)
    for name, values in (("old", table), ("new", -table), ("small", table[:1])):
        lookup_table(values).save(tmp_path / name)
    engine = library.load(tmp_path / "old", device="cpu")
    for other in ("new", "small"):
        shutil.copyfile(tmp_path / other, tmp_path / "old")
        np.testing.assert_array_equal(engine.run({"x": [4999]})["y"], table[-1:])
    assert str(tmp_path) not in open("/proc/self/maps").read()


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_a_rebuilt_engine_keeps_its_mode(tmp_path, mode):
    engine, path = lookup_table(random(2, 2)), tmp_path / "table.treadle"
    engine.save(path)
    path.chmod(mode)
    engine.save(path)
    assert path.stat().st_mode & 0o777 == mode


def test_no_library_is_looked_for_in_the_working_folder(treadle):
    build = treadle.program.parent
    # An old build folder may also hold libraries that are no longer made.
    targets = (build / "build.ninja").read_text()
    for program in (treadle.program, *(path for path in build.rglob("*.so") if path.name in targets)):
        listing = subprocess.run(["readelf", "--dynamic", program], capture_output=True, text=True, check=True).stdout
        for entries in re.findall(r"Library r(?:un)?path: \[(.*)\]", listing):
            assert all(entry.startswith(("/", "$ORIGIN")) for entry in entries.split(":")), (program, entries)


# An sm_80 GPU whose driver does nothing, and takes no kernel. The other functions are added by name.
DRIVER = {
    "cuDriverGetVersion": "(int* version) { *version = VERSION; return 0; }",
    "cuDeviceGetAttribute": "(int* value, int which) { *value = which == 76 ? 0 : 8; return 0; }",
    "cuModuleLoadData": "() { return 200; }",
}


@pytest.mark.parametrize(("version", "cause"), [(11040, "it is for CUDA 11.4"), (99000, "could not load a kernel")])
def test_auto_takes_the_cpu_when_the_driver_is_too_old(treadle, version, cause):
    if not treadle.program.with_name("libtreadle_cuda.so").exists():
        pytest.skip("the CUDA module is not built")
    names = re.findall(r"X\((cu\w+)\)", (ROOT / "src/cuda/driver.h").read_text())
    functions = {name + suffix: "() { return 0; }" for name in names for suffix in ("", "_v2", "WithFlags")} | DRIVER
    source = "\n".join(f"int {name}{body}" for name, body in functions.items())
    compiler = ["cc", "-shared", f"-DVERSION={version}", "-xc", "-", "-o", treadle.folder / "libcuda.so.1"]
    subprocess.run(compiler, input=source, text=True, check=True)
    paths = {"LD_LIBRARY_PATH": f"{treadle.folder}:{os.environ.get('LD_LIBRARY_PATH', '/')}", "TREADLE_CACHE": "cache"}
    words = ("run", READER, *treadle.input_flags({"image": random(1, 1, 32, 40)}))
    result = treadle(*words, env=paths)
    assert result.returncode == 0 and "running on the CPU" in result.stderr and cause in result.stderr, result.stderr
    result = treadle(*words, "--device", "cuda", env=paths)
    assert result.returncode == 1 and "too old" in result.stderr
