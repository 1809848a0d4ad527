from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image, ImageOps

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/ocr"
READER, ALPHABET = EXAMPLE / "reader.onnx", EXAMPLE / "alphabet.txt"
LABELS = dict(line.split("\t") for line in (EXAMPLE / "lines/labels.tsv").read_text().splitlines())
LINE, TEXT = EXAMPLE / "lines/000.png", LABELS["000.png"]


def ocr(*words, model=READER, alphabet=ALPHABET):
    return ("ocr", model, *words, "--alphabet", alphabet, "--device", "cpu")


def texts(printed):
    return [line.split("\t", 1)[1] for line in printed.splitlines()]


def test_reads_lines_of_any_width_alike_alone_or_together(treadle):
    paths = [EXAMPLE / "lines" / name for name in LABELS]
    together = treadle.ok(*ocr(*paths))
    assert texts(together) == list(LABELS.values())
    assert "".join(treadle.ok(*ocr(path)) for path in paths) == together


def ink(colour):
    """Text of one colour, on nothing."""
    coverage = ImageOps.autocontrast(Image.open(LINE), cutoff=1)
    image = Image.new("RGBA", coverage.size, colour)
    image.putalpha(ImageOps.invert(coverage) if coverage.getpixel((0, 0)) > 127 else coverage)
    return image


def test_reads_every_kind_of_image(treadle):
    grey = Image.open(LINE)
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    images = {f"{mode}.{kind}": grey.convert(mode) for mode in ("L", "RGB") for kind in ("jpg", "tif", "bmp", "webp")}
    images |= {f"palette.{kind}": grey.convert("RGB").quantize(64) for kind in ("png", "tif", "bmp")}
    images |= {f"opaque.{kind}": grey.convert("RGBA") for kind in ("png", "tif", "bmp")}
    images |= {f"{colour}.{kind}": ink(colour) for colour in ("black", "white") for kind in ("png", "tif", "webp")}
    images |= {f"grey-alpha.{kind}": ink("black").convert("LA") for kind in ("png", "tif")}
    images |= {"deep.png": deep, "deep.tif": deep, "palette-alpha.png": ink("black").quantize(32)}
    images |= {"cmyk.jpg": grey.convert("CMYK"), "large.PNG": grey.resize((grey.width * 9, grey.height * 9))}
    for name, image in images.items():
        image.save(treadle.folder / name, **({"quality": 95} if name.endswith(("jpg", "webp")) else {}))
    result = treadle(*ocr(*images))
    assert result.stderr == ""
    assert dict(line.split("\t") for line in result.stdout.splitlines()) == dict.fromkeys(images, TEXT)


def test_honours_every_exif_orientation(treadle):
    turn = Image.Transpose
    stored = [turn.FLIP_LEFT_RIGHT, turn.ROTATE_180, turn.FLIP_TOP_BOTTOM, turn.TRANSPOSE]
    stored += [turn.ROTATE_90, turn.TRANSVERSE, turn.ROTATE_270]
    for orientation, transpose in enumerate(stored, 2):
        exif = Image.Exif()
        exif[0x112] = orientation
        Image.open(LINE).transpose(transpose).save(treadle.folder / f"{orientation}.jpg", exif=exif, quality=95)
    assert texts(treadle.ok(*ocr(*(f"{n}.jpg" for n in range(2, 9))))) == [TEXT] * 7


def test_bad_images_are_named_and_do_not_stop_the_rest(treadle):
    Image.new("L", (3, 40)).save(treadle.folder / "narrow.png")
    Image.new("L", (9000, 2)).save(treadle.folder / "wide.png")
    (treadle.folder / "notes.png").write_text("these are not pixels")
    (treadle.folder / "empty.png").touch()
    kinds = ("png", "jpg", "tif", "bmp", "webp")
    for kind in kinds:
        path = treadle.folder / f"cut.{kind}"
        Image.open(LINE).save(path)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    causes = {
        "narrow.png": "expected a width of at least 8 at the model's height of 32, found 2",
        "wide.png": "expected at most 32768",
        "notes.png": "expected a PNG, JPEG",
        "empty.png": "found an empty file",
        "missing.png": "No such file",
    } | {f"cut.{kind}": "cut off" for kind in kinds}
    result = treadle(*ocr(LINE, *causes, LINE))
    assert (result.returncode, texts(result.stdout)) == (1, [TEXT, TEXT])
    errors = [line for line in result.stderr.splitlines() if line.startswith("error: ")]
    for (name, cause), message in zip(causes.items(), errors, strict=True):
        assert name in message and cause in message


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.rstrip("\n"),
        lambda text: text.replace("a\n", "a \n\n") + "\n   \n",
        lambda text: "Symbols of the reader\n" + text,
    ],
)
def test_alphabets_as_people_save_them(treadle, rewrite):
    (treadle.folder / "saved.txt").write_bytes(rewrite(ALPHABET.read_text()).encode())
    assert texts(treadle.ok(*ocr(LINE, alphabet="saved.txt"))) == [TEXT]


@pytest.mark.parametrize(
    ("rewrite", "words"),
    [
        (lambda text: text[:20].encode(), ["expected 95 symbols", "96 classes", "found 10"]),
        (lambda text: text.replace("a\nb\n", "").encode(), ["expected 95 symbols", "found 93"]),
        (lambda text: text.replace(" \n", "\n").encode(), ["empty line 1"]),
        (lambda text: text.replace(" \n", "Symbols\n").encode(), ["line 1", "title"]),
        (lambda text: text.encode("utf-16"), ["UTF-8"]),
    ],
)
def test_wrong_or_ambiguous_alphabets_are_refused(treadle, rewrite, words):
    (treadle.folder / "saved.txt").write_bytes(rewrite(ALPHABET.read_text()))
    message = treadle.error(*ocr(LINE, alphabet="saved.txt"))
    assert all(word in message for word in ["saved.txt", *words]), message


def one_hot_reader(folder, layout, axes, width="W", batch="N"):
    """A model 4 pixels high whose class at each step is the brightest row of that column; and an image for it."""
    sizes = {"n": batch, "c": 1, "h": 4, "w": width}
    order = [layout.index(axis) for axis in axes + "c"]
    nodes = [helper.make_node("Transpose", ["x"], ["t"], perm=order), helper.make_node("Squeeze", ["t", "last"], ["y"])]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [sizes[axis] for axis in layout])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "reader", [x], [y], [numpy_helper.from_array(np.array([3]), "last")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "rows.onnx")
    Image.fromarray(255 * np.eye(4, dtype=np.uint8)[:, [1, 1, 0, 1, 3, 2, 2]]).save(folder / "rows.png")
    (folder / "abc.txt").write_text("a\né\nc\n")
    return ocr("rows.png", model="rows.onnx", alphabet="abc.txt")


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nwhc"])
@pytest.mark.parametrize("axes", ["wnh", "nwh", "nhw"])
@pytest.mark.parametrize(("width", "batch"), [("W", "N"), (7, 1), (7, 2)])
def test_finds_the_layout_and_the_time_axis(treadle, layout, axes, width, batch):
    assert texts(treadle.ok(*one_hot_reader(treadle.folder, layout, axes, width, batch))) == ["aacé"]


def test_flags_override_the_defaults(treadle):
    command = one_hot_reader(treadle.folder, "nwhc", "nwh")
    assert texts(treadle.ok(*command, "--layout", "nwhc", "--blank", "last", "--time-axis", "1")) == ["éaéc"]
    assert texts(treadle.ok(*command, "--time-axis", "0")) == ["a"]
    assert texts(treadle.ok(*command, "--mean", "0", "--scale=-1")) == ["a"]
    assert "expected 1 or 3 channels" in treadle.error(*command, "--layout", "nchw")
    (treadle.folder / "abc.txt").write_text("a\né\n")
    assert texts(treadle.ok(*command)) == ["aa é"]
