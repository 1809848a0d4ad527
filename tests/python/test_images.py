"""Preprocessing, parsers and pipelines, on models that show what they were given or give what they were told."""

import json

import numpy as np
import pytest
import treadle as library
from PIL import Image
from test_ocr import ALPHABET, EXAMPLE, LINE, READER, TEXT

PAGE, FINDER = EXAMPLE / "page.png", EXAMPLE / "finder.onnx"
PAGE_LINES = ["Delivery note 2041", "12 bearings, steel", "Bay 7", "Keep dry and upright", "Checked on arrival"]
SEEN = []
library.register_parser("keep", lambda outputs, *_: SEEN.append(outputs["y"]) or [])


def fed(image, shape, dtype="float32", **settings):
    network = library.Network()
    network.output("y", network.input("x", shape, dtype))
    library.Pipeline(library.build(network, device="cpu").with_settings(parser="keep", **settings)).run(image)
    return SEEN.pop()


def giving(**outputs):
    """A model of 100 by 100 pixels."""
    network = library.Network()
    network.input("x", [1, 3, 100, 100])
    for name, values in outputs.items():
        network.output(name, np.float32(values))
    return library.build(network, device="cpu")


def boxes(engine, **settings):
    findings = library.Pipeline(engine.with_settings(**settings)).run(np.zeros((200, 400, 3), np.uint8))
    return [(f.text, round(f.score, 2), *(round(edge) for edge in (*f.box[0], *f.box[2]))) for f in findings]


def test_colour_order_statistics_and_layouts():
    image = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    got = fed(image, [1, 3, 4, 6], color="bgr", mean=[1, 2, 3], deviation=[2, 4, 8], scale=0.5)
    np.testing.assert_allclose(got[0].transpose(1, 2, 0), (image[..., ::-1] - [1, 2, 3]) * 0.5 / [2, 4, 8], atol=1e-4)
    np.testing.assert_array_equal(fed(image, ["N", "H", "W", 3], "uint8")[0], image)


@pytest.mark.parametrize(("fit", "rows"), [("stretch", [9] * 4), ("letterbox", [5, 9, 9, 5]), ("corner", [9, 9, 5, 5])])
def test_fits_into_a_fixed_size(fit, rows):
    got = fed(np.full((10, 20), 9, np.uint8), [1, 1, 4, 4], fit=fit, fill=5)
    np.testing.assert_allclose(got[0, 0].T, [rows] * 4, atol=1e-4)


def test_every_detection_layout_gives_boxes_in_the_images_pixels():
    found = [("1", 0.9, 40, 40, 120, 120)]
    api = giving(
        detection_boxes=[[[0.2, 0.1, 0.6, 0.3], [0, 0, 1, 1]]],
        detection_scores=[[0.9, 0.8]],
        detection_classes=[[1, 1]],
        num_detections=[1],
    )
    assert boxes(api) == found
    near = [[[0.1, 0.2, 0.3, 0.6], [0.1, 0.21, 0.3, 0.61], [0.5, 0.5, 0.6, 0.6]]]
    plain = giving(scores=[[[0.1, 0.9], [0.2, 0.8], [0.9, 0.1]]], boxes=near)
    assert boxes(plain) == found
    assert len(boxes(plain, overlap=1)) == 2 and boxes(plain, **{"threshold.1": 0.95}) == []
    # A letterbox puts the image's 400 by 200 pixels at rows 25 to 75.
    places = np.zeros((1, 9, 6))
    places[0, 3] = [20, 45, 20, 20, 0.1, 0.9]
    assert boxes(giving(y=places.transpose(0, 2, 1))) == found
    assert boxes(giving(y=np.insert(places, 4, 1, axis=2))) == found


@pytest.mark.parametrize(
    "labels",
    [
        "cat\ndog\nfox, red\n",
        "\ufeffcat\r\ndog\r\n\r\nfox, red",
        'Labels\n"cat"\n"dog"\n"fox, red"\n',
        "cat;dog;fox, red\n",
        "item { id: 2 name: 'x' display_name: 'fox, red' }\nitem {\n id: 1\n name: \"dog\"\n}\n",
    ],
)
def test_classifies_with_labels_as_people_save_them(treadle, labels):
    giving(y=[[-1, 1, 2]]).save(treadle.folder / "model.treadle")
    (treadle.folder / "labels.txt").write_bytes(labels.encode())
    printed = treadle.ok("classify", "model.treadle", LINE, "--labels", "labels.txt", "--top", 2, "--device", "cpu")
    assert [line.split("\t")[1:] for line in printed.splitlines()] == [["fox, red", "0.7054"], ["dog", "0.2595"]]


def test_too_many_labels_are_refused(treadle):
    giving(y=[[0, 1]]).save(treadle.folder / "model.treadle")
    (treadle.folder / "labels.txt").write_text("My animals\ncat\ndog\n")
    assert "expected 2 labels" in treadle.error("classify", "model.treadle", LINE, "--labels", "labels.txt")


def test_reads_a_folder_of_pages_in_order_from_engines_that_hold_their_settings(treadle):
    treadle.ok("build", READER, "-o", "reader.treadle", "--alphabet", ALPHABET, "--device", "cpu")
    treadle.ok("build", FINDER, "-o", "finder.treadle", "--grow", 0.6, "--device", "cpu")
    (treadle.folder / "pages").mkdir()
    Image.open(PAGE).rotate(-8, Image.Resampling.BICUBIC, True, fillcolor=245).save(treadle.folder / 'pages/a "1".png')
    Image.new("L", (64, 64), 255).save(treadle.folder / "pages/b.png")
    words = ("ocr", "reader.treadle", "pages", "--detector", "finder.treadle", "--device", "cpu")
    turned, empty = map(json.loads, treadle.ok(*words, "--json", "--draw", "drawn").splitlines())
    assert turned["path"] == 'pages/a "1".png' and empty["findings"] == []
    assert [line["text"].strip() for line in turned["findings"]] == PAGE_LINES
    assert Image.open(treadle.folder / 'drawn/a "1".annotated.png').convert("HSV").getextrema()[1][1] > 200


def test_a_region_reads_the_same_alone_or_in_a_batch():
    reader = library.build(READER, device="cpu").with_settings(alphabet=ALPHABET)
    regions = [(34, top, 34 + width, top + 36) for top in (94, 144, 26) for width in (120, 120, 250, 1)]
    pipeline = library.Pipeline(reader)
    together = [found[0].text for found in pipeline.run_regions(PAGE, regions)]
    assert together == [pipeline.run_regions(PAGE, [region])[0][0].text for region in regions]
    assert together[2] == PAGE_LINES[1]


def test_beam_search_keeps_to_characters_and_to_a_lexicon(tmp_path):
    def read(**settings):
        return library.Pipeline(library.build(READER).with_settings(alphabet=ALPHABET, **settings)).run(LINE)[0]

    assert (read(beam=8).text, read().text) == (TEXT, TEXT) and 0.9 < read().score <= 1
    assert set(read(allowed="0123456789").text) <= set("0123456789")
    changed = [word[:-1] if len(word) > 4 else word for word in TEXT.split()]
    (tmp_path / "words.txt").write_text("\r\n".join([*changed, "other"]))
    assert read(lexicon=tmp_path / "words.txt").text.split() == changed != TEXT.split()


def test_a_wrong_setting_is_refused_by_name():
    with pytest.raises(library.Error, match="no setting 'colour'"):
        giving(y=[[0, 1]]).with_settings(colour="rgb")
    with pytest.raises(library.Error, match="fit: expected"):
        giving(y=[[0, 1]]).with_settings(fit="crop")
