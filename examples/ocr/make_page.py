"""Writes `finder.onnx` and `page.png` beside this file: `python examples/ocr/make_page.py FONT.ttf`."""

import sys
from pathlib import Path

import treadle
from PIL import Image, ImageDraw, ImageFont

LINES = [
    ("Delivery note 2041", 40, 26, 34, 0),
    ("12 bearings, steel", 40, 96, 26, 0),
    ("Bay 7", 500, 96, 26, 0),
    ("Keep dry and upright", 40, 146, 26, 0),
    ("Checked on arrival", 330, 196, 28, 10),
]


def line_finder() -> treadle.Network:
    """Marks the middle of each line, as a DB detector does, with pools alone: it has no weights."""
    net = treadle.Network()

    def around(pool: str, x: treadle.Value, height: int, width: int) -> treadle.Value:
        return net.op(pool, [x], size=[height, width], pads=[height // 2, width // 2] * 2)[0]

    pixels = net.input("image", ["batch", 1, "height", "width"])
    ink = net.sigmoid((around("MaxPool", pixels, 5, 5) - pixels - 1.5) * 10)
    smeared = around("AveragePool", around("MaxPool", ink, 3, 25), 9, 25)
    net.output("map", net.sigmoid((smeared - 0.8) * 50))
    return net


def page(font: str) -> Image.Image:
    sheet = Image.new("L", (672, 320), 245)
    for text, left, top, size, degrees in LINES:
        face = ImageFont.truetype(font, size)
        line = Image.new("L", (round(face.getlength(text)), size * 3 // 2))
        ImageDraw.Draw(line).text((0, 0), text, 255, face)
        sheet.paste(20, (left, top), line.rotate(degrees, Image.Resampling.BICUBIC, expand=True))
    return sheet


if __name__ == "__main__":
    line_finder().save_onnx(Path(__file__).with_name("finder.onnx"))
    page(sys.argv[1]).save(Path(__file__).with_name("page.png"))
