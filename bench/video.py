"""The memory of a GStreamer pipeline that finds and reads the lines of 10,000 frames."""

import os
import shlex
import subprocess

import psutil

from bench.harness import Setup

PIPELINE = """filesrc location=examples/ocr/page.png ! pngdec ! videocrop bottom=230 right=272
! imagefreeze num-buffers=10100
! treadleinfer model=examples/ocr/finder.onnx settings=grow=0.6 device=cpu
! treadleinfer model=examples/ocr/reader.onnx settings=alphabet=examples/ocr/alphabet.txt device=cpu process-mode=2
print=true ! fakesink"""


def run(setup: Setup) -> None:
    environment = os.environ | {"GST_PLUGIN_PATH": str(setup.program.with_name("gstreamer-1.0"))}
    command = ["gst-launch-1.0", "-q", *shlex.split(PIPELINE)]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as pipeline:
        for frame, line in enumerate(pipeline.stdout or (), 1):
            if frame in (100, 1000, 5000, 10_000):
                print(f"{psutil.Process(pipeline.pid).memory_info().rss / 2**20:.1f} MiB after frame {line}", end="")
