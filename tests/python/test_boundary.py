"""The public API is the only way into the library."""

import re
import subprocess

import pytest
from conftest import ROOT, Treadle

BUILD = Treadle(None).program.parent
FRONT_ENDS = ["treadle", "python/treadle/_native*.so", "gstreamer-1.0/libgsttreadle.so", "triton/treadle/*.so"]


def symbols(path, which):
    return subprocess.check_output(["nm", "--dynamic", which, path], text=True).split("\n")[:-1]


@pytest.mark.parametrize("pattern", FRONT_ENDS)
def test_a_front_end_links_to_public_symbols_alone(pattern):
    used = [line for line in symbols(next(BUILD.glob(pattern)), "--undefined-only") if "@TREADLE_" in line]
    assert used and not [line for line in used if "PRIVATE" in line]


def test_the_library_exports_the_c_header_and_no_internals_in_public():
    exported = [line.split()[-1].split("@@") for line in symbols(BUILD / "libtreadle.so", "--defined-only")]
    public = {name for name, *version in exported if version and not version[0].startswith(("TREADLE_PRIVATE", name))}
    declared = set(re.findall(r"\b(treadle_\w+)\(", (ROOT / "include/treadle/treadle_c.h").read_text()))
    assert {name for name in public if not re.match(r"_Z\w*?N?K?(7treadle(?!4core|3api)|3fmt)", name)} == declared


def test_the_check_of_includes_finds_one_that_points_the_wrong_way(tmp_path):
    files = {"src/ir/a.h": "cpu/gemm.h", "src/cpu/b.cpp": "ir/graph.h", "gstreamer/c.cpp": "base/error.h"}
    for name, header in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f'#include "{header}"\n')
    result = subprocess.run([ROOT / "tools/check-includes", tmp_path], capture_output=True, text=True)
    assert result.returncode == 1
    assert [line.split()[0] for line in result.stderr.splitlines()] == ["src/ir/a.h", "gstreamer/c.cpp"]
