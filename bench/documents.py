"""Awkward documents with the three models of the `rapidocr` package, against RapidOCR itself: errors, then time."""

import random
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import rapidocr
import treadle
from PIL import Image, ImageDraw, ImageFont

from bench.harness import TREADLE, Setup, report
from bench.rendered import WORDS, character_error

MODELS = Path(rapidocr.__file__).parent / "models"
CHINESE = ["白日依山尽黄河入海流", "欲穷千里目更上一层楼", "床前明月光疑是地上霜", "举头望明月低头思故乡"]
CHINESE_FONT = "wqy-microhei.ttc"  # of fonts-wqy-microhei


def sentences(seed: int, count: int, words: int = 5) -> list[str]:
    draw = random.Random(seed)
    return [" ".join([*draw.choices(WORDS, k=words - 1), str(draw.randrange(10_000))]) for _ in range(count)]


def sheet(size: tuple[int, int], *columns: tuple[int, list[str]], top: int = 50, points: int = 24) -> Image.Image:
    image = Image.new("L", size, 255)
    font = ImageFont.truetype("DejaVuSerif.ttf", points)
    for left, lines in columns:
        for row, line in enumerate(lines):
            ImageDraw.Draw(image).text((left, top + row * points * 1.6), line, 0, font)
    return image


def documents(folder: Path) -> Iterator[tuple[Path, list[Path], list[str]]]:
    """Each file, its pages as RapidOCR can take them, and its text."""

    def saved(name: str, image: Image.Image, lines: list[str]) -> tuple[Path, list[Path], list[str]]:
        image.save(folder / name)
        return folder / name, [folder / name], lines

    lines, others = sentences(0, 8), sentences(1, 8)
    page = sheet((700, 480), (50, lines))
    for degrees in (0, 90, 180, 270):
        yield saved(f"turned-{degrees}.png", page.rotate(degrees, expand=True), lines)
    yield saved("two-columns.png", sheet((1240, 440), (40, lines), (660, others)), lines + others)
    cells = [(left, sentences(left, 5, words)) for left, words in ((40, 3), (440, 1), (600, 2))]
    rows = [cell for row in zip(*(column for _, column in cells), strict=True) for cell in row]
    yield saved("table.png", sheet((880, 300), *cells), rows)

    vertical = Image.new("L", (400, 520), 255)
    for column, line in enumerate(CHINESE):
        for row, character in enumerate(line):
            place = (290 - 70 * column, 50 + 40 * row)
            ImageDraw.Draw(vertical).text(place, character, 0, ImageFont.truetype(CHINESE_FONT, 36))
    yield saved("vertical.png", vertical, CHINESE)
    long = sentences(2, 1, 30)
    yield saved("strip.png", sheet((3000, 56), (20, long), top=12), long)

    scan = sheet((1728, 700), (140, lines), points=36)
    fax = scan.resize((1728, 350), Image.Resampling.BOX).point(lambda value: 255 * (value > 150)).convert("1")
    fax.save(folder / "fax.tif", compression="group3", dpi=(204, 98))
    yield folder / "fax.tif", [folder / "fax.tif"], lines
    second = sheet((700, 480), (50, others))
    page.save(folder / "scan.pdf", save_all=True, append_images=[second], resolution=150)
    # RapidOCR reads no PDF, so poppler-utils renders its pages, at Treadle's resolution.
    subprocess.run(["pdftoppm", "-r", "200", "-png", folder / "scan.pdf", folder / "scan"], check=True)
    yield folder / "scan.pdf", [folder / "scan-1.png", folder / "scan-2.png"], lines + others
    small = sentences(3, 12, 14)
    yield saved("small-print.png", sheet((2480, 3508), (200, small), top=300, points=33), small)


def run(setup: Setup) -> None:
    paths = {kind: next(MODELS.glob(f"*{kind.lower()}*.onnx")) for kind in ("Det", "Cls", "Rec")}
    detector, angle, reader = (treadle.build(path, device="cpu", threads=setup.threads) for path in paths.values())
    with_angle = treadle.Pipeline(detector, angle.with_settings(parser="angle"), reader)
    without = treadle.Pipeline(detector, reader)
    peer = rapidocr.RapidOCR(
        params={f"{kind}.model_path": str(path) for kind, path in paths.items()}
        | {"EngineConfig.onnxruntime.intra_op_num_threads": setup.threads, "Global.log_level": "error"}
    )

    def own(pipeline: treadle.Pipeline, path: Path) -> list[str]:
        lines: list[str] = []
        pipeline.run_files([path], lambda frame: lines.extend(box.parts[0].text for box in frame.findings))
        return lines

    def theirs(pages: list[Path]) -> list[str]:
        return [line for page in pages for line in peer(page).txts or ()]

    for path, pages, text in documents(setup.work):
        if setup.only and path.stem not in setup.only:
            continue
        readers: dict[str, Callable[[], list[str]]] = {
            TREADLE: partial(own, with_angle, path),
            "RapidOCR": partial(theirs, pages),
        }
        every = readers | {"Treadle with no angle model": partial(own, without, path)}
        errors = ", ".join(f"{name} {character_error([read()], [text]):.2%}" for name, read in every.items())
        print(f"{path.name}: character error: {errors}", flush=True)
        report(path.name, setup.take_turns({name: partial(setup.median_us, read) for name, read in readers.items()}))
