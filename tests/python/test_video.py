"""Video files, and the GStreamer element."""

import json
import os
import re
import subprocess

import pytest
from conftest import ROOT
from test_images import FINDER, PAGE, PAGE_LINES
from test_ocr import ALPHABET, READER

FRAMES = f"filesrc location={PAGE} ! pngdec ! imagefreeze num-buffers=3 ! videoconvert"
FIND = f"treadleinfer model={FINDER} settings=grow=0.6 device=cpu"
READ = f"treadleinfer model={READER} settings=alphabet={ALPHABET} process-mode=2 device=cpu print=true"


@pytest.fixture
def launch(treadle):
    build = treadle.program.parent
    environment = {"GST_PLUGIN_PATH": str(build / "gstreamer-1.0"), "GST_REGISTRY": str(build / "registry.bin")}

    def run(line, status=0):
        command = line if line.startswith("gst-launch") else f"gst-launch-1.0 {line}"
        result = subprocess.run(
            command,
            shell=True,
            cwd=treadle.folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (result.returncode != 0) == (status != 0), result.stderr
        return result.stdout + result.stderr

    return run


def frame_texts(printed):
    return [line.split("\t")[1:] for line in printed.splitlines() if re.match(r"\d+\t", line)]


def test_the_documented_pipeline_prints_each_frames_text(treadle, launch):
    (treadle.folder / "examples").symlink_to(ROOT / "examples")
    line = re.search(r"^gst-launch-1.0 .*?(?=```)", (ROOT / "docs/guides/gstreamer.md").read_text(), re.S | re.M)[0]
    assert frame_texts(launch(line)) == [PAGE_LINES] * 10


def test_follows_a_change_of_resolution_and_posts_on_the_bus(launch):
    wider = f"{FRAMES} ! videobox left=-101 top=-33 fill=white ! videoconvert ! video/x-raw,format=NV12"
    printed = launch(f"-m concat name=both ! {FIND} ! {READ} ! fakesink {FRAMES} ! both. {wider} ! both.")
    assert [[text for text in texts if text in PAGE_LINES] for texts in frame_texts(printed)] == [PAGE_LINES] * 6
    assert len(re.findall(r"\(element\): treadle, .*Bay\\ 7", printed)) == 6


@pytest.mark.parametrize("matrix", ["bt601", "bt709"])
def test_nv12_goes_to_the_device_as_it_is(launch, matrix):
    # Lines of this width are padded.
    frames = f"{FRAMES} ! videobox left=-2 fill=white ! videoconvert ! video/x-raw,format=NV12,colorimetry={matrix}"
    elements = f"{FIND} ! {READ}".replace("device=cpu", "device=reference")
    assert frame_texts(launch(f"{frames.replace('num-buffers=3', 'num-buffers=1')} ! {elements} ! fakesink")) == [
        PAGE_LINES
    ]


def test_reads_nvinfers_config_and_reports_a_key_that_it_lacks(treadle, launch):
    (treadle.folder / "configs").mkdir()
    (treadle.folder / "configs/symbols.txt").symlink_to(ALPHABET)
    config = f"""\ufeff# A secondary
[property]
onnx-file={READER}
labelfile-path="symbols.txt"
net-scale-factor=0.00784313725
offsets=127.5
text-parser=ctc
process-mode=2  # regions
gie-unique-id=2
operate-on-gie-id=7
input-object-min-width=150
enable-dla=1
frame-skip=1
"""
    (treadle.folder / "configs/reader.txt").write_bytes(config.replace("\n", "\r\n").encode())
    printed = launch(
        f"{FRAMES} ! {FIND} unique-id=7 ! treadleinfer config-file-path=configs/reader.txt print=true ! fakesink"
    )
    assert frame_texts(printed) == [[line for line in PAGE_LINES if line != "Bay 7"]] * 3
    assert "enable-dla of [property] is not supported" in printed
    assert "frame-skip of [property] is not supported" in printed


@pytest.mark.parametrize("muxer", ["avimux", "matroskamux"])
def test_reads_a_video_and_says_when_it_is_cut_off(treadle, launch, muxer):
    name = "clip.avi" if muxer == "avimux" else "clip.mkv"
    frames = FRAMES.replace("num-buffers=3", "num-buffers=8")
    launch(f"{frames} ! video/x-raw,framerate=2/1 ! jpegenc quality=95 ! {muxer} ! filesink location={name}")
    words = ("ocr", READER, name, "--alphabet", ALPHABET, "--detector", FINDER, "--detector-set", "grow=0.6", "--json")
    whole = list(map(json.loads, treadle.ok(*words).splitlines()))
    assert [(frame["frame"], frame["findings"][2]["text"]) for frame in whole] == [(i, "Bay 7") for i in range(8)]
    data = (treadle.folder / name).read_bytes()
    (treadle.folder / name).write_bytes(data[: len(data) // 2])
    result = treadle(*words)
    assert result.returncode == 1 and "cut off" in result.stderr
    assert list(map(json.loads, result.stdout.splitlines()))[:3] == whole[:3]
