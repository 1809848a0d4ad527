"""Seeded pages of printed lines, and how well they were read."""

import random
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

FONTS = ("DejaVuSans.ttf", "DejaVuSerif.ttf", "DejaVuSansMono.ttf")
WORDS = (
    "pump valve bearing shaft motor sensor filter gasket pressure speed level north south east west open closed "
    "checked replaced ordered delivered invoice total amount weight crate pallet morning evening Monday Friday "
    "March August London Berlin Station Warehouse the and with from before after every week hour"
).split()
SIZE, LINES, MOST_DEGREES = (1240, 1754), 20, 15


def write_page(path: Path, seed: int) -> list[str]:
    """With an even seed the whole page is turned, and with an odd one every fourth line."""
    draw = random.Random(seed)
    font = ImageFont.truetype(FONTS[seed % len(FONTS)], draw.randint(26, 32))
    ink, top = Image.new("L", SIZE), 60 if seed % 2 else 280
    lines = []
    for index in range(LINES):
        words = [
            draw.choice(WORDS) if draw.random() < 0.85 else str(draw.randrange(10_000))
            for _ in range(draw.randint(2, 5))
        ]
        lines.append(" ".join(words))
        line = Image.new("L", (round(font.getlength(lines[-1])), 44))
        ImageDraw.Draw(line).text((0, 0), lines[-1], 255, font)
        if seed % 2 and index % 4 == 1:
            line = line.rotate(draw.uniform(-MOST_DEGREES, MOST_DEGREES), Image.Resampling.BICUBIC, expand=True)
        ink.paste(line, (280, top))
        top += line.height + 12
    if seed % 2 == 0:
        ink = ink.rotate(draw.uniform(-MOST_DEGREES, MOST_DEGREES), Image.Resampling.BICUBIC)
    page = Image.new("RGB", SIZE, (250, 248, 240))
    page.paste((25, 25, 35), mask=ink)
    page.save(path)
    return lines


def edit_distance(a: str, b: str) -> int:
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        last, row = row, [i]
        for j, y in enumerate(b):
            row.append(min(last[j] + (x != y), last[j + 1] + 1, row[j] + 1))
    return row[-1]


def character_error(read: Sequence[Sequence[str]], drawn: Sequence[Sequence[str]]) -> float:
    """Over whole pages, so that a line out of order counts in full."""
    pairs = [(" ".join(a), " ".join(b)) for a, b in zip(read, drawn, strict=True)]
    return sum(edit_distance(a, b) for a, b in pairs) / sum(len(b) for _, b in pairs)
