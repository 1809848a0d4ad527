"""Whole documents: turned text, reading order, files of several pages, and captions."""

import json

import numpy as np
import pytest
import treadle as library
from PIL import Image, ImageDraw, ImageFont
from test_ocr import ALPHABET, READER

LINES = ["Order number 20481", "Total amount due tomorrow", "Please pay within thirty days", "Keep dry and upright"]


def around(net, pool, x, size):
    return net.op(pool, [x], size=[size, size], pads=[size // 2] * 4)[0]


@pytest.fixture(scope="module")
def finder():
    """Like the example's, but for lines that run either way."""
    net = library.Network()
    pixels = net.input("image", ["batch", 1, "height", "width"])
    ink = net.sigmoid((around(net, "MaxPool", pixels, 5) - pixels - 1.5) * 10)
    net.output("map", net.sigmoid((around(net, "AveragePool", around(net, "MaxPool", ink, 21), 15) - 0.85) * 50))
    return library.build(net, device="cpu").with_settings(parser="db", grow=0.3)


@pytest.fixture(scope="module")
def reader():
    return library.build(READER, device="cpu").with_settings(alphabet=ALPHABET)


@pytest.fixture
def ocr(treadle, finder):
    finder.save(treadle.folder / "finder.treadle")
    return lambda *words: ("ocr", READER, *words, "--alphabet", ALPHABET, "--detector", "finder.treadle")


def page(*columns, width=480):
    image = Image.new("L", (width * len(columns), 32 + 64 * max(map(len, columns))), 255)
    for column, lines in enumerate(columns):
        for row, line in enumerate(lines):
            ImageDraw.Draw(image).text(
                (30 + width * column, 30 + 64 * row), line, 0, ImageFont.truetype("DejaVuSans.ttf", 26)
            )
    return image


def read(image, *stages):
    return [box.parts[0].text.strip() for box in library.Pipeline(*stages).run(np.array(image))]


@pytest.mark.parametrize("degrees", [0, 90, 180, 270, 96, 187])
def test_reads_a_page_at_any_quarter_turn(finder, reader, degrees):
    turned = page(LINES).rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    assert read(turned, finder, reader) == LINES


def test_a_turned_lines_corners_start_where_its_text_does(finder, reader):
    (line,) = library.Pipeline(finder, reader).run(np.array(page(LINES[:1]).rotate(-90, expand=True)))
    (x0, y0), (x1, y1), _, (x3, _) = line.box
    assert y1 > y0 + 200 and abs(x1 - x0) < 10 and x3 < x0


def test_reads_an_upside_down_line_and_a_vertical_one_among_upright_ones(finder, reader):
    image = Image.new("L", (576, 448), 255)
    image.paste(page(LINES), (96, 0))
    image.paste(page(["Checked on arrival"]).rotate(180), (0, 300))
    image.paste(page(["Received in March"], width=320).rotate(90, expand=True), (0, 0))
    assert read(image, finder, reader) == ["Received in March", *LINES, "Checked on arrival"]
    assert "Checked on arrival" not in read(image, finder.with_settings(turn="none"), reader)


@pytest.mark.parametrize("verdict", [[0.99, 0.01], [0.01, 0.99]], ids=["upright", "upside down"])
def test_the_reader_overrules_an_angle_model_that_is_wrong(finder, reader, verdict):
    net = library.Network()
    net.input("x", [1, 3, "height", "width"])
    net.output("y", np.float32([verdict]))
    angle = library.build(net, device="cpu").with_settings(parser="angle")
    assert read(page(LINES).rotate(180), finder, angle, reader) == LINES
    with pytest.raises(library.Error, match="between a detector and a reader"):
        library.Pipeline(angle, reader)


def test_reads_columns_in_turn_and_a_table_by_rows(finder, reader):
    left, right = LINES[1:3] * 2, ["Either party may end this", "by notice given in writing"] * 2
    assert read(page(left, right), finder, reader) == left + right
    prices = ["1250", "3475", "9826", "4471"]
    assert read(page(left, prices), finder, reader) == [cell for row in zip(left, prices, strict=True) for cell in row]


def test_reads_the_lines_inside_a_frame(finder, reader):
    image = Image.new("L", (576, 384), 255)
    image.paste(page(LINES), (48, 48))
    ImageDraw.Draw(image).rectangle((20, 20, 556, 364), outline=0, width=3)
    assert read(image, finder, reader) == LINES


def test_a_strip_is_not_shrunk_away(finder, reader):
    assert read(page(*[[line] for line in LINES * 3], width=640), finder, reader) == LINES * 3


@pytest.mark.parametrize("name", ["scan.tif", "scan.PDF"])
def test_reads_every_page(treadle, ocr, name):
    first, *rest = (page([line]) for line in LINES)
    first.save(treadle.folder / name, save_all=True, append_images=rest, resolution=200)
    printed = treadle.ok(*ocr(name, "--draw", "drawn"))
    assert printed.splitlines() == [f"{name}#page={number}\t{line}" for number, line in enumerate(LINES, 1)]
    assert len(list((treadle.folder / "drawn").iterdir())) == len(LINES)
    assert [json.loads(line)["page"] for line in treadle.ok(*ocr(name, "--json")).splitlines()] == [1, 2, 3, 4]
    with pytest.raises(library.Error, match="found 4 pages"):
        library.read_picture(treadle.folder / name)


def test_the_lost_pages_of_a_cut_off_file_are_reported(treadle, ocr):
    first, *rest = (page([line]) for line in LINES)
    for name in ("cut.tif", "cut.pdf"):
        path = treadle.folder / name
        first.save(path, save_all=True, append_images=rest, compression="tiff_lzw")
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 5 // 8])
    result = treadle(*ocr("cut.tif", "cut.pdf"))
    assert result.returncode == 1 and [line.split("\t")[1] for line in result.stdout.splitlines()] == LINES[:2]
    tiff, pdf = result.stderr.splitlines()
    assert "cut.tif#page=3" in tiff and "cut off" in tiff and "cut.pdf" in pdf and "damaged" in pdf


def test_a_faxs_pixels_are_made_square(tmp_path):
    page(LINES).resize((480, 144)).convert("1").save(tmp_path / "fax.tif", compression="group3", dpi=(200, 100))
    assert library.read_picture(tmp_path / "fax.tif").shape == (288, 480, 3)


def test_captions_keep_their_script():
    def drawn(text):
        return library.draw(np.full((60, 200), 255, np.uint8), [library.Finding(text, box=(10, 30, 190, 55))]).tobytes()

    assert len({drawn(text) for text in ["Цена", "Вода", "Τιμή", "سعرك", "????", "????????"]}) == 6


@pytest.mark.parametrize("threads", [1, 4])
def test_many_files_come_in_order_and_a_bad_one_fails_alone(tmp_path, threads):
    line = page(LINES[:1], width=360).crop((20, 24, 340, 68))
    paths = [tmp_path / f"{number}.png" for number in range(90)]
    for number, path in enumerate(paths):
        line.resize((2 if number % 31 == 30 else 280 + number, 44)).save(path)
    pipeline = library.Pipeline(library.build(READER, device="cpu", threads=threads).with_settings(alphabet=ALPHABET))
    frames = []
    pipeline.run_files(paths, frames.append)
    assert [(frame.path, frame.source) for frame in frames] == [(str(path), n) for n, path in enumerate(paths)]
    assert [number for number, frame in enumerate(frames) if frame.error] == [30, 61]
    good = [frame for frame in frames if not frame.error]
    assert [frame.findings[0].text for frame in good] == [pipeline.run(frame.path)[0].text for frame in good]
    with pytest.raises(ZeroDivisionError):
        pipeline.run_files(paths, lambda _: 1 / 0)
