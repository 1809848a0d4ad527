"""What a model says about itself decides how images reach it, and survives in its engine."""

import json

import numpy as np
import pytest
import treadle as library
from answering import padded, write_model
from PIL import Image

SEEN = []
library.register_parser("keep all", lambda outputs, *_: SEEN.append(outputs) or [])
IMAGE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)).resize((90, 60), Image.BICUBIC)
DYNAMIC = (1, 3, "H", "W")
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def fed(path, **settings):
    library.Pipeline(library.build(path, device="cpu").with_settings(parser="keep all", **settings)).run(
        np.array(IMAGE)
    )
    return SEEN.pop()


def assert_shows(got, image, mean=0, deviation=1):
    pixels = (got[0].transpose(1, 2, 0) * deviation + mean) * 255
    np.testing.assert_allclose(pixels, image, atol=1.01)


@pytest.mark.parametrize(
    ("processor", "expected"),
    [
        ({"size": 32}, IMAGE.resize((32, 32), Image.BILINEAR)),
        ({"size": {"height": 30, "width": 45}, "resample": 3}, IMAGE.resize((45, 30), Image.BICUBIC)),
        ({"size": 28, "crop_pct": 0.875}, IMAGE.resize((48, 32), Image.BILINEAR).crop((10, 2, 38, 30))),
        (
            {"size": {"shortest_edge": 32}, "do_center_crop": True, "crop_size": {"height": 32, "width": 32}},
            IMAGE.resize((48, 32), Image.BILINEAR).crop((8, 0, 40, 32)),
        ),
        ({"size": 80, "max_size": 150}, IMAGE.resize((120, 80), Image.BILINEAR)),
        ({"size": {"shortest_edge": 80, "longest_edge": 60}}, IMAGE.resize((60, 40), Image.BILINEAR)),
    ],
)
def test_hugging_faces_processors(tmp_path, processor, expected):
    (tmp_path / "onnx").mkdir()
    statistics = {"image_mean": MEAN, "image_std": DEVIATION, "pad_size": None}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor | statistics))
    path = write_model(tmp_path / "onnx/model.onnx", {"y": "pixel_values"}, DYNAMIC, image="pixel_values")
    assert_shows(fed(path)["y"], expected, MEAN, DEVIATION)


def test_an_engine_keeps_the_config_files_and_inspect_gives_the_reasons(treadle):
    folder = treadle.folder
    config = {"architectures": ["ViTForImageClassification"], "id2label": {"0": "cat", "1": "dog"}}
    (folder / "config.json").write_text("\ufeff" + json.dumps(config))
    (folder / "preprocessor_config.json").write_text('{"image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]}')
    treadle.ok(
        "build", write_model(folder / "vit.onnx", {"logits": [[1, 2]]}, image="pixel_values"), "-o", "vit.treadle"
    )
    other = treadle.inspect(write_model(folder / "other.onnx", {"y": [[0, 1, 2, 3, 4]]}))["chosen_settings"]
    assert other["mean"]["reason"] == "the parser's default"
    (folder / "config.json").unlink()
    IMAGE.save(folder / "a.png")
    assert treadle.ok("classify", "vit.treadle", "a.png") == "a.png\tdog\t0.7311\n"
    chosen = treadle.inspect("vit.treadle")["chosen_settings"]
    assert chosen["mean"] == {"value": "127.5,127.5,127.5", "reason": "Hugging Face's config files"}
    assert "a row for each box" in treadle.ok("inspect", write_model(folder / "yolo.onnx", {"y": padded([[0] * 85])}))


def test_a_dynamic_ultralytics_export_is_padded_to_its_stride(tmp_path):
    path = write_model(tmp_path / "m.onnx", {"y": "images"}, DYNAMIC, {"task": "detect", "imgsz": "[180, 180]"})
    expected = Image.new("RGB", (192, 128), (114, 114, 114))
    expected.paste(IMAGE.resize((180, 120), Image.BILINEAR), (6, 4))
    assert_shows(fed(path)["y"], expected)


def test_inputs_that_restate_the_size_are_filled_in(tmp_path):
    others = {"orig_target_sizes": ("i8", ["N", 2]), "pixel_mask": ("i8", ["N", 8, 8])}
    outputs = fed(
        write_model(tmp_path / "m.onnx", {"a": "orig_target_sizes", "b": "pixel_mask"}, DYNAMIC, others=others)
    )
    assert outputs["a"].tolist() == [[90, 60]] and outputs["b"].sum() == 64


@pytest.mark.parametrize("more", [{}, {"scale": 1 / 255}])
def test_a_mean_from_0_to_1_is_taken_on_that_scale(tmp_path, more):
    path = write_model(tmp_path / "m.onnx", {"y": "images"}, DYNAMIC)
    assert_shows(fed(path, mean=MEAN, deviation=DEVIATION, **more)["y"], IMAGE, MEAN, DEVIATION)
