"""Each layout of outputs gives the right findings with no flags, or a refusal that names the flag."""

import json

import numpy as np
import pytest
import treadle as library
from answering import BOX, CENTRED, LAYOUTS, columns, findings, padded, summary, write_model
from PIL import Image

CAR = [("2", 0.9, *BOX)]
NAMES = {"names": """{0: 'person', 1: "baker's van", 2: 'car, red'}"""}


@pytest.fixture
def model(tmp_path):
    return lambda outputs, **options: write_model(tmp_path / "model.onnx", outputs, **options)


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_bare_layout(model, name):
    assert summary(findings(model(LAYOUTS[name]))) == CAR


@pytest.mark.parametrize("sure", [0.99, 1])
def test_six_values_may_be_a_yolov5_of_one_class(model, sure):
    assert summary(findings(model({"y": padded([[40, 45, 20, 30, 0.9 / sure, sure]])}))) == [("0", 0.9, 30, 30, 50, 60)]


def test_chosen_boxes_are_not_suppressed_again(model):
    assert len(findings(model({"y": padded([[*BOX, 0.9, 2], [11, 20, 30, 50, 0.8, 2]])}))) == 2


def test_detectnet(model):
    coverage, edges = np.zeros((1, 3, 4, 4)), np.zeros((1, 12, 4, 4))
    coverage[0, 2, 2, 1], edges[0, 8:, 2, 1] = 0.9, np.divide([6.5, 12.5, 13.5, 17.5], 35)
    assert summary(findings(model({"bbox": edges, "cov": coverage}))) == CAR


@pytest.mark.parametrize("is_end_to_end", [False, True])
def test_keypoints_follow_the_letterbox(model, is_end_to_end):
    points = [12, 24, 0.7, 28, 40, 0.2]
    output = (
        padded([[10, 20, 30, 40, 0.9, 1, *points]])
        if is_end_to_end
        else columns([[20, 30, 20, 20, 0, 0.9, 0, *points]])
    )
    (found,) = findings(model({"y": output}, metadata={"task": "pose", "kpt_shape": "[2, 3]", **NAMES}), (128, 64))
    assert summary([found]) == [("baker's van", 0.9, 20, 8, 60, 48)]
    np.testing.assert_allclose(found.keypoints, [(24, 16, 0.7), (56, 48, 0.2)], atol=1e-4)


def test_masks_are_mixed_cut_to_the_image_written_and_drawn(treadle, model):
    prototypes = np.zeros((1, 2, 16, 16))
    prototypes[0, 0, :, :8], prototypes[0, 1] = 2, 1
    outputs = {"y": columns([[32, 24, 32, 32, 0, 0, 0.9, 1, -1]]), "prototypes": prototypes}
    path = model(outputs, metadata={"task": "segment", **NAMES})
    # The image lies at rows 16 to 48, so the box loses its top.
    (found,) = findings(path, (128, 64))
    assert summary([found]) == [("car, red", 0.9, 32, 0, 96, 48)]
    np.testing.assert_array_equal(found.mask, [[1] * 16 + [0] * 16] * 24)
    Image.new("RGB", (128, 64)).save(treadle.folder / "black.png")
    report = json.loads(treadle.ok("detect", path, "black.png", "--json", "--draw", "."))
    assert report["findings"][0]["mask"] == {"size": [24, 32], "counts": [0, 384, 384]}
    drawn = Image.open(treadle.folder / "black.annotated.png")
    assert drawn.getpixel((50, 40)) != drawn.getpixel((80, 40)) == (0, 0, 0)


def test_torchvisions_masks_and_keypoints_at_the_images_own_size(model):
    masks = np.zeros((1, 1, 60, 40))
    masks[0, 0, 20:35] = 0.8
    outputs = {"boxes": [BOX], "labels": np.int64([2]), "scores": [0.9], "masks": masks, "keypoints": [[[15, 25, 1]]]}
    (found,) = findings(model(outputs, shape=(3, "H", "W")), (40, 60))
    assert summary([found]) == CAR and found.keypoints == [(15, 25, 1)]
    np.testing.assert_array_equal(found.mask, [[1] * 20] * 15 + [[0] * 20] * 15)


def test_turned_boxes_that_cross_are_both_kept(model):
    boxes = [[32, 32, 40, 4, 0, 0, score, angle] for score, angle in [(0.9, 0.5), (0.8, -0.5), (0.7, 0.51)]]
    first, second = findings(model({"y": columns(boxes)}, metadata={"task": "obb", **NAMES}))
    turn = np.array([[np.cos(0.5), np.sin(0.5)], [-np.sin(0.5), np.cos(0.5)]])
    np.testing.assert_allclose(first.box, np.array([[-20, -2], [20, -2], [20, 2], [-20, 2]]) @ turn + 32, atol=1e-4)
    assert second.score == pytest.approx(0.8)


@pytest.mark.parametrize("form", ["chw", "hwc", "classes"])
def test_semantic_segmentation(model, tmp_path, form):
    classes = np.zeros((1, 64, 64), np.int64)
    classes[0, 20:50, 10:30] = 2
    scores = np.where(np.arange(3) == classes[..., None], 0.9, 0.05)
    output = {"chw": np.log(scores).transpose(0, 3, 1, 2), "hwc": scores, "classes": classes}[form]
    (tmp_path / "labels.txt").write_text("background\nroad\ncar\n")
    (found,) = findings(model({"y": output}), labels=tmp_path / "labels.txt")
    assert summary([found]) == [("car", 1 if form == "classes" else 0.9, *BOX)] and np.all(found.mask)


def test_heads_of_a_classifier(model, tmp_path):
    path = model({"colour": [[0.1, 0.7, 0.2]], "embedding": [[5, 6, 7, 8]], "kind": [[3, -3]]})
    (tmp_path / "labels.txt").write_text("red;green;blue\r\nvan;bus\r\n")
    assert [f.text for f in findings(path, labels=tmp_path / "labels.txt")] == ["green", "van"]
    (tmp_path / "labels.txt").write_text("red;green\nvan;bus\n")
    with pytest.raises(library.Error, match="expected 3 labels on line 1"):
        findings(path, labels=tmp_path / "labels.txt")


SLOTS = np.eye(4)[[0, 0, 1, 3]][None]


@pytest.mark.parametrize(
    ("outputs", "alphabet"),
    [
        ({"y": SLOTS}, "A\nB\nC\n_\n"),
        ({"y": SLOTS.reshape(1, -1)}, "ABC_"),
        ({f"slot{i}": SLOTS[:, i] for i in range(4)}, "A\nB\nC\n"),
        ({"y": np.int32([[0, 0, 1, 3]])}, "A\nB\nC\n_\n"),
        ({"max": [[0.9] * 7], "argmax": np.int32([[3, 0, 0, 3, 0, 1, 1]])}, "\ufeffA\r\nB\r\nC\r\n"),
    ],
    ids=["slots", "flat", "heads", "slots' ArgMax", "CTC's ArgMax"],
)
def test_plates_keep_a_repeated_letter(model, tmp_path, outputs, alphabet):
    (tmp_path / "alphabet.txt").write_bytes(alphabet.encode())
    assert [f.text for f in findings(model(outputs), alphabet=tmp_path / "alphabet.txt")] == ["AAB"]


@pytest.mark.parametrize(
    ("outputs", "flag"),
    [
        ({"y": columns([[*CENTRED, 0.9, 44, 15, 0.9]])}, "--keypoints"),
        ({"y": padded([[*CENTRED, 0.9, 0.5, 0.2, 0.1]], 84)}, "--parser yolov5"),
        ({"boxes": [[BOX]], "scores": [[[4, -3]]]}, "--activation"),
        ({"a": np.zeros((1, 18, 8, 8)), "b": np.zeros((1, 18, 4, 4))}, "--parser"),
        ({"y": [[0.2, 0.8]]}, "treadle classify"),
    ],
    ids=["keypoints", "objectness or not", "logits", "raw heads", "classes"],
)
def test_what_cannot_be_told_or_be_right_stops_the_run(treadle, model, outputs, flag):
    Image.new("RGB", (64, 64)).save(treadle.folder / "a.png")
    assert treadle.error("detect", model(outputs), "a.png", "a.png").count(flag) == 1


@pytest.mark.parametrize(
    ("settings", "lefts"),
    [
        ({"cluster": "dbscan", "cluster_boxes": 2, "cluster_distance": 0.5}, [11]),
        ({"cluster": "dbscan", "cluster_boxes": 2, "cluster_distance": 0.5, "cluster_sum": 2}, []),
        ({"cluster": "dbscan-nms", "cluster_boxes": 2, "cluster_distance": 0.5, "overlap": 0.5}, [10]),
        ({"cluster": "rectangles", "cluster_boxes": 2, "cluster_distance": 0.2}, [12]),
        ({"cluster_threshold": 0.5, "overlap": 0.5}, [10, 40]),
        ({"limit": 1}, [10]),
    ],
)
def test_clustering(model, settings, lefts):
    rows = padded([[*BOX, 0.9, 2], [40, 0, 60, 10, 0.8, 2], [14, 20, 34, 50, 0.3, 2]])
    assert [box[2] for box in summary(findings(model({"y": rows}), **settings))] == lefts


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ('\ufeffitem {\r\n id: 2 name: "dog" keypoints { id: 0 label: "a}" }\r\n}\r\n', "dog"),
        ('# item { id: 2 name: "wolf" }\nitem: { id : 2, name: "x" display_name: "caf\\303\\251" }', "café"),
    ],
)
def test_label_maps(model, tmp_path, text, label):
    (tmp_path / "map.pbtxt").write_bytes(text.encode())
    assert findings(model(LAYOUTS["rows"]), labels=tmp_path / "map.pbtxt")[0].text == label
    (tmp_path / "map.pbtxt").write_text("item { id: 1 }\nitem { id: two }")
    with pytest.raises(library.Error, match="map.pbtxt: line 2"):
        findings(model(LAYOUTS["rows"]), labels=tmp_path / "map.pbtxt")
