"""What the cases in ../shared must show beyond their recorded outputs. .ci/shared-cases runs this."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import treadle
from PIL import Image

from bench.rendered import character_error, write_page

ROOT = Path(__file__).resolve().parents[2]
CASES = ROOT.parent / "shared/cases"
FRAMEWORKS = sorted(path.name for path in (CASES / "frameworks").iterdir())
OTHER_LOOPS = {"keras3-convlstm2d", "torch-greedy-decoder-onnx", "torch-layernorm-cell-onnx"}
# ONNX has no CTC beam search, and its LSTM has no mask and no projection.
NOT_ONNX, NOT_ONNX_CELLS = {"tf1-ctc-beam-pb"}, {"keras-masking-lstm-h5", "tf1-lstm-peephole-proj-pb"}
sys.path.append(str(CASES.parent))
difference = __import__("check_cases").difference


class Case:
    def __init__(self, name):
        self.folder = next(CASES.glob(f"*/{name}"))
        self.facts = json.loads((self.folder / "case.json").read_text())
        self.model = self.folder / self.facts["model"]
        self.ports = [
            f"--{flag}={name}" for flag in ("input", "output", "shape") for name in self.facts.get(f"{flag}s", [])
        ]

    def sets(self):
        for data in sorted(self.folder.glob("set*")):
            inputs = {name: np.load(data / f"in_{i}.npy") for i, name in enumerate(self.facts["inputs"])}
            yield inputs, [np.load(data / f"out_{i}.npy") for i in range(len(self.facts["outputs"]))]

    def ops(self):
        return json.loads(command("inspect", self.model, *self.ports, "--json"))["ops"]

    def engine(self):
        return treadle.build(self.model, device="cpu", inputs=self.facts["inputs"], outputs=self.facts["outputs"])

    def check(self, outputs, answers):
        for got, want in zip(outputs, answers, strict=True):
            assert difference(got, want, self.facts.get("tolerance", 1e-4)) is None


def command(*words):
    return subprocess.check_output([ROOT / "build/treadle", *map(str, words)], text=True)


@pytest.mark.parametrize("name", ["text-lstm-loop-onnx", "text-lstm-unrolled-onnx"])
def test_rolled_and_unrolled_cells_are_two_lstms(name):
    ops = Case(name).ops()
    assert ops["LSTM"] == 2 and "Loop" not in ops


@pytest.mark.parametrize("name", [*FRAMEWORKS, "kws-lstm-peephole", "kws-crnn", "precise-keras-gru-while"])
def test_no_cell_stays_a_loop(name):
    assert ("Loop" in Case(name).ops()) == (name in OTHER_LOOPS)


@pytest.mark.parametrize("name", sorted(set(FRAMEWORKS) - NOT_ONNX))
def test_exports_to_onnx_runtime(name, tmp_path):
    case, path = Case(name), tmp_path / "model.onnx"
    command("export", case.model, *case.ports, "-o", path)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    for inputs, answers in case.sets():
        case.check(
            session.run(None, dict(zip((x.name for x in session.get_inputs()), inputs.values(), strict=True))), answers
        )
    assert name in NOT_ONNX_CELLS or case.ops().keys() & {"LSTM", "GRU"} <= {
        node.op_type for node in onnx.load(path).graph.node
    }


@pytest.mark.parametrize("size", [1, 7, 500])
def test_streams_a_gru_from_its_initial_state(size):
    case = Case("torch-gru-onnx")
    stream = case.engine().stream()
    for inputs, answers in case.sets():
        stream.reset()
        chunks = [stream.run(inputs | {"x": inputs["x"][t : t + size]}) for t in range(0, len(inputs["x"]), size)]
        case.check([np.concatenate([chunk["y"] for chunk in chunks]), chunks[-1]["h"]], answers)


@pytest.mark.parametrize("size", [1, 7, 500])
def test_streams_rows_of_unequal_length(size):
    case = Case("maintenance-lstm-pb")
    stream = case.engine().stream()
    for inputs, answers in case.sets():
        stream.reset()
        x, lengths = inputs.values()
        chunks = []
        for t in range(0, x.shape[1], size):
            part = x[:, t : t + size]
            chunks.append(
                list(stream.run({"sensors": part, "sequence_length": (lengths - t).clip(0, part.shape[1])}).values())
            )
        case.check([np.concatenate([chunk[0] for chunk in chunks], 1), *chunks[-1][1:]], answers)


def test_trtexec_gives_the_cases_answers_at_any_width(tmp_path):
    case, quick = Case("torch-crnn-onnx"), ("--device=cpu", "--duration=0", "--warmUp=0")
    printed = command("exec", f"--onnx={case.model}", "--shapes=input:1x1x32x100", "--dumpOutput", *quick)
    assert "(26x1x37)" in printed and printed.splitlines()[-1].startswith("&&&& PASSED")
    command(
        "exec",
        f"--onnx={case.model}",
        "--fp16",
        f"--saveEngine={tmp_path}/e",
        "--maxShapes=input:1x1x32x32",
        "--skipInference",
    )
    for inputs, answers in case.sets():
        inputs["input"].tofile(tmp_path / "x")
        shape = "x".join(map(str, inputs["input"].shape))
        files = (f"--loadEngine={tmp_path}/e", f"--loadInputs=input:{tmp_path}/x", f"--exportOutput={tmp_path}/y")
        command("exec", f"--shapes=input:{shape}", *files, *quick)
        case.check([np.float32(json.loads((tmp_path / "y").read_text())[0]["values"])], [answers[0].ravel()])


def test_detects_tensorflows_boxes(tmp_path):
    case = Case("ssd-mobilenet-v2-pb")
    for inputs, answers in case.sets():
        for image, boxes, scores, classes, count in zip(inputs["image_tensor"], *answers, strict=True):
            Image.fromarray(image).save(tmp_path / "image.png")
            found = json.loads(command("detect", case.model, tmp_path / "image.png", "--json"))["findings"]
            got = np.reshape([[*box["box"], box["score"] * 100, box["class"]] for box in found], (-1, 6))
            want = np.c_[boxes[:, [1, 0, 3, 2]] * np.tile(image.shape[1::-1], 2), scores * 100, classes]
            np.testing.assert_allclose(got, want[: int(count)], atol=0.1)


def test_reads_rendered_pages(tmp_path):
    reader, read, drawn = Case("ppocr-crnn-en"), [], []
    flags = ("--detector", Case("ppocr-v3-det-db").model, "--alphabet", reader.folder / "alphabet.txt")
    for seed in range(6):
        drawn.append(write_page(tmp_path / "page.png", seed))
        read.append(
            [line.split("\t")[1] for line in command("ocr", reader.model, tmp_path / "page.png", *flags).splitlines()]
        )
    assert character_error(read, drawn) < 0.03
