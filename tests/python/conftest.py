import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]


class Treadle:
    """The command, run in a scratch folder."""

    def __init__(self, folder):
        self.program = ROOT / os.environ.get("TREADLE", "build/treadle")
        self.folder = folder

    def __call__(self, *words, env=None):
        command = [self.program, *map(str, words)]
        environment = {**os.environ, **(env or {})}
        return subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True, errors="replace", timeout=120
        )

    def ok(self, *words):
        result = self(*words)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def error(self, *words, status=1):
        result = self(*words)
        assert result.returncode == status, result.stderr
        return result.stderr

    def input_flags(self, inputs):
        flags = []
        for i, (name, array) in enumerate(inputs.items()):
            np.save(self.folder / f"in_{i}.npy", array)
            flags += ["--input", f"{name}=in_{i}.npy"]
        return flags

    def run(self, model, inputs, *flags, device="cpu"):
        """The outputs, in order."""
        printed = self.ok("run", model, *self.input_flags(inputs), "--save", "out", "--device", device, *flags)
        return [np.load(self.folder / "out" / f"out_{i}.npy") for i in range(len(printed.splitlines()))]

    def inspect(self, model, *flags):
        return json.loads(self.ok("inspect", model, "--json", *flags))


@pytest.fixture
def treadle(tmp_path):
    return Treadle(tmp_path)
