"""Several videos at once, chains of stages, tracking, and videos as output."""

import json
import os
import re
import struct
import subprocess

import numpy as np
import pytest
import treadle as library
from PIL import Image, ImageDraw, ImageFont
from test_ocr import ALPHABET, READER
from test_pages import around
from test_video import launch  # noqa: F401

PLATES = [("KA 5127", -150, 24, 11, 0.1), ("MH 9346", 700, 34, -11, 0), ("TR 4852", 20, 140, 9, -0.2)]
TEXTS = sorted(text for text, *_ in PLATES)
FRAMES = 76


def street(frame):
    """White plates on dark grey: the first two cross, and all pass behind a pillar that is wider than they are."""
    image = Image.new("L", (704, 192), 60)
    pen = ImageDraw.Draw(image)
    for text, x, y, dx, dy in PLATES:
        left, top = x + dx * frame, round(y + dy * frame)
        pen.rectangle((left, top, left + 126, top + 36), 250)
        pen.text((left + 8, top + 3), text, 0, ImageFont.truetype("DejaVuSans.ttf", 26))
    pen.rectangle((410, 0, 545, 192), 30)
    return np.array(image)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("street")
    for name, frames in {"street.webm": range(FRAMES), "short.mkv": range(16, 20)}.items():
        with library.VideoWriter(folder / name) as video:
            for number, frame in enumerate(frames):
                video.write(street(frame), number / 20)
    net = library.Network()
    white = net.sigmoid((net.input("image", ["batch", 1, "height", "width"]) - 1) * 20)
    net.output("map", 0 - around(net, "MaxPool", 0 - around(net, "MaxPool", white, 7), 7))
    library.build(net, device="cpu").with_settings(parser="db", grow=0).save(folder / "plates.treadle")
    library.build(READER, device="cpu").with_settings(alphabet=ALPHABET).save(folder / "reader.treadle")
    return folder


def detect(made, *words):
    return ("detect", made / "plates.treadle", *words, "--second", made / "reader.treadle", "--device", "cpu")


def test_each_plate_keeps_one_id_and_yields_one_right_text(treadle, made):
    printed = treadle.ok(*detect(made, made / "street.webm", "--track", "--json", "--draw", "out.webm"))
    lines = list(map(json.loads, printed.splitlines()))
    frames, tracks = [line for line in lines if "frame" in line], [line for line in lines if "track" in line]
    assert sorted(track["findings"][0]["parts"][0]["text"].strip() for track in tracks) == TEXTS
    assert {plate["track"] for frame in frames for plate in frame["findings"]} == {track["track"] for track in tracks}
    assert [frame["seconds"] for frame in frames] == pytest.approx([number / 20 for number in range(FRAMES)])
    drawn = []
    library.Pipeline(library.load(made / "plates.treadle")).run_files([treadle.folder / "out.webm"], drawn.append)
    assert len(drawn) == FRAMES and np.ptp(drawn[20].picture, axis=2).max() > 100
    assert [path.name for path in treadle.folder.iterdir()] == ["out.webm"]


def test_videos_take_turns_and_give_what_they_give_alone(treadle, made):
    short = made / "short.mkv"
    alone = [json.loads(line)["findings"] for line in treadle.ok(*detect(made, short, "--json")).splitlines()]
    printed = treadle.ok(*detect(made, short, short.as_uri(), short, "--json", "--draw", "out.avi"))
    frames = list(map(json.loads, printed.splitlines()))
    assert [frame["source"] for frame in frames if frame["source"] != 1] == [0, 2] * 4
    for source in range(3):
        texts = [
            [box["parts"][0]["text"] for box in frame["findings"]] for frame in frames if frame["source"] == source
        ]
        assert texts == [[box["parts"][0]["text"] for box in findings] for findings in alone]
    assert sorted(path.name for path in treadle.folder.iterdir()) == ["out-0.avi", "out-1.avi", "out-2.avi"]
    assert "write over" in treadle.error(*detect(made, short, "--draw", short))


def test_a_source_that_stalls_holds_up_no_other(treadle, made):
    os.mkfifo(treadle.folder / "camera.mkv")
    command = [treadle.program, *detect(made, "camera.mkv", made / "short.mkv", "--json")]
    with subprocess.Popen(
        ["timeout", "60", *command], cwd=treadle.folder, stdout=subprocess.PIPE, text=True
    ) as reading:
        assert [json.loads(reading.stdout.readline())["source"] for _ in range(4)] == [1] * 4
        (treadle.folder / "camera.mkv").write_bytes((made / "short.mkv").read_bytes())
        assert [json.loads(line)["source"] for line in reading.stdout] == [0] * 4
    assert reading.returncode == 0


def test_any_number_of_stages(treadle, made):
    def giving(name, value):
        net = library.Network()
        net.input("x", [1, 3, 32, 32])
        net.output("y", np.float32(value))
        library.build(net, device="cpu").save(treadle.folder / name)
        return name

    Image.fromarray(street(16)).save(treadle.folder / "street.png")
    (treadle.folder / "colours.txt").write_text("red\nblue\n")
    lower_half = giving("cars.treadle", np.repeat([0, 1], 16)[None, None, :, None] * np.ones(32))
    colour = ("--then", giving("colour.treadle", [[0, 1]]), "--then-set", "labels=colours.txt")
    rest = ("--then", made / "plates.treadle", "--then", made / "reader.treadle")
    printed = treadle.ok("detect", lower_half, "street.png", "--parser", "db", "--grow", 0, *colour, *rest)
    assert [field.strip() for field in printed.split("\t")[7:]] == ["blue", "text", "TR 4852"]


def test_a_videos_rotation_tag_is_honoured(treadle, made, launch):  # noqa: F811
    turned = "videoflip video-direction=90l ! jpegenc ! qtmux"
    launch(f"filesrc location={made}/short.mkv ! decodebin ! {turned} ! filesink location=phone.mov")
    data = bytearray((treadle.folder / "phone.mov").read_bytes())
    # The matrix of the track's header.
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, 0, 1 << 16, 0, -1 << 16, 0)
    (treadle.folder / "phone.mov").write_bytes(data)
    frames = []
    library.Pipeline(library.load(made / "plates.treadle")).run_files([treadle.folder / "phone.mov"], frames.append)
    assert np.mean((frames[0].picture[..., 0] > 128) == (street(16) > 128)) > 0.99


def test_a_missing_decoder_is_named_with_its_package(treadle, made):
    result = treadle(*detect(made, made / "short.mkv"), env={"GST_PLUGIN_FEATURE_RANK": "vp8dec:NONE,avdec_vp8:NONE"})
    assert result.returncode == 1 and "VP8 decoder; install gstreamer1.0-plugins-good" in result.stderr


def elements(made, source, more=""):
    find = f"treadleinfer model={made}/plates.treadle device=cpu {more}"
    read = f"treadleinfer model={made}/reader.treadle device=cpu process-mode=2 print=true source={source}"
    return f"decodebin ! {find} ! {read} ! fakesink"


def test_elements_track_and_vote(made, launch):  # noqa: F811
    printed = launch(f"-m filesrc location={made}/street.webm ! {elements(made, 'gate', 'track=true')}")
    ended = re.findall(r'treadle-track, [^\n]*?text=\(string\)"([^"]*)"[^\n]*source=\(string\)gate', printed)
    assert sorted(text.replace("\\", "").strip() for text in ended) == TEXTS


def test_elements_that_share_an_engine_keep_their_own_results(made, launch):  # noqa: F811
    videos = {"a": "short.mkv", "b": "street.webm", "c": "short.mkv"}
    printed = launch(
        " ".join(f"filesrc location={made}/{name} ! {elements(made, key)}" for key, name in videos.items())
    )
    texts = dict(line.split("\t", 1) for line in printed.splitlines() if re.match(r"\w#\d+\t", line))
    assert len(texts) == FRAMES + 8
    for frame in range(4):
        assert "TR 4852" in texts[f"a#{frame}"] == texts[f"c#{frame}"]
    assert "KA 5127" not in texts["b#0"]
