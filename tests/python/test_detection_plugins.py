"""TensorRT's plugins and TensorFlow Lite's post-processing, against plain loops that follow their kernels."""

import numpy as np
import pytest
import test_uff as uff
from graph_writer import constant, field, graph, node, placeholder
from onnx import TensorProto, helper
from onnx_runner import assert_close, random, refusal, run

BOXES, CLASSES = 40, 3


def corners(*shape):
    centers = random(*shape, 2, low=0.1, high=0.9)
    sizes = random(1, *shape, 2, low=0.2, high=0.6)[0]
    return np.concatenate([centers - sizes / 2, centers + sizes / 2], -1)


def from_centers(centers, sizes):
    return np.concatenate([centers - sizes / 2, centers + sizes / 2], -1)


def decoded(offsets, centers, sizes):
    return from_centers(offsets[..., :2] * sizes + centers, np.exp(offsets[..., 2:]) * sizes)


def overlap(a, b, pixel):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + pixel, 0))
    return shared / (np.prod(a[2:] - a[:2] + pixel) + np.prod(b[2:] - b[:2] + pixel) - shared)


def detections(boxes, scores, rows, least, iou, background=-1, top=BOXES, each=BOXES, agnostic=False, pixel=0, empty=0):
    """The count, boxes, scores and classes for boxes [N, B, 1 or C, 4] and scores [N, B, C]."""
    batch = len(scores)
    count, kept_boxes = np.zeros(batch, np.int32), np.zeros((batch, rows, 4), np.float32)
    kept_scores, classes = np.zeros((batch, rows), np.float32), np.full((batch, rows), empty, np.float32)
    for n in range(batch):
        candidates = [
            (scores[n, i, c], c, boxes[n, i, c % boxes.shape[2]])
            for c in range(scores.shape[2])
            for i in np.argsort(-scores[n, :, c])[:top]
            if c != background and scores[n, i, c] >= least
        ]
        for score, c, box in sorted(candidates, key=lambda candidate: -candidate[0]):
            rivals = [kept_boxes[n, k] for k in range(count[n]) if agnostic or classes[n, k] == c]
            if count[n] < rows and len(rivals) < each and all(overlap(box, other, pixel) <= iou for other in rivals):
                kept_boxes[n, count[n]], kept_scores[n, count[n]], classes[n, count[n]] = box, score, c
                count[n] += 1
    return count, kept_boxes, kept_scores, classes


def plugin(op, inputs, outputs, domain="", **fields):
    """A model of that one node, and its feed."""
    feed = {f"in{i}": np.float32(value) for i, value in enumerate(inputs)}
    names = [f"out{i}" for i in range(outputs)]
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, *x.shape[1:]]) for name, x in feed.items()]
    nodes = [helper.make_node(op, list(feed), names, domain=domain, plugin_version="1", **fields)]
    return helper.make_model(
        helper.make_graph(nodes, "g", ports, list(map(helper.make_empty_tensor_value_info, names)))
    ), feed


SCORES = random(3, BOXES, CLASSES, low=0, high=1) * np.float32([1, 0.55, 0.1])[:, None, None]  # many, few and none


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("sets", [1, CLASSES])
@pytest.mark.parametrize("agnostic", [0, 1])
def test_efficient_nms(treadle, device, sets, agnostic):
    boxes = corners(3, BOXES, sets)
    settings = {"score_threshold": 0.5, "iou_threshold": 0.3, "max_output_boxes": 12, "background_class": 1}
    model, feed = plugin("EfficientNMS_TRT", [boxes, SCORES], 4, "TRT", class_agnostic=agnostic, **settings)
    count, *kept, classes = detections(boxes, SCORES, 12, 0.5, 0.3, background=1, agnostic=agnostic)
    assert 0 == count[2] < count[1] < count[0]
    assert_close(run(treadle, model, feed, device=device), [count[:, None], *kept, np.int32(classes)])


def test_efficient_nms_decodes_anchors_and_logits(treadle):
    offsets, anchors, logits = random(3, BOXES, 4), random(1, BOXES, 4, low=0.2, high=0.5), SCORES * 8 - 3
    settings = {"score_threshold": 0.6, "iou_threshold": 0.4, "max_output_boxes": 70, "score_activation": 1}
    model, feed = plugin("EfficientNMS_TRT", [offsets, logits, anchors], 4, box_coding=1, **settings)
    boxes = decoded(offsets, anchors[..., :2], anchors[..., 2:])[:, :, None]
    count, *kept, classes = detections(boxes, 1 / (1 + np.exp(-logits)), 70, 0.6, 0.4)
    assert_close(run(treadle, model, feed), [count[:, None], *kept, np.int32(classes)])


def test_efficient_nms_counts_a_score_or_an_overlap_that_equals_its_threshold(treadle):
    boxes, scores = np.float32([[[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6]]]), np.float32([[[0.75], [0.625], [0.5]]])
    model, feed = plugin(
        "EfficientNMS_TRT", [boxes, scores], 4, score_threshold=0.5, iou_threshold=0.5, max_output_boxes=3
    )
    assert run(treadle, model, feed)[2].tolist() == [[0.75, 0.5, 0]]


@pytest.mark.parametrize(("sets", "top", "in_pixels"), [(1, BOXES, False), (1, 9, True), (CLASSES, 9, False)])
def test_batched_nms(treadle, sets, top, in_pixels):
    boxes = corners(3, BOXES, sets) * (9 if in_pixels else 1)
    settings = {"numClasses": CLASSES, "backgroundLabelId": 0, "topK": top, "keepTopK": 9, "shareLocation": sets == 1}
    settings |= {"scoreThreshold": 0.5, "iouThreshold": 0.3, "isNormalized": not in_pixels, "clipBoxes": not in_pixels}
    model, feed = plugin("BatchedNMSDynamic_TRT", [boxes, SCORES], 4, **settings)
    count, kept, *rest = detections(boxes, SCORES, 9, 0.5, 0.3, background=0, top=top, pixel=in_pixels, empty=-1)
    assert_close(run(treadle, model, feed), [count[:, None], kept if in_pixels else kept.clip(0, 1), *rest])


def test_a_plugin_names_a_missing_field(treadle):
    model, _ = plugin("BatchedNMS_TRT", [corners(3, BOXES, 1), SCORES], 4, topK=5)
    assert "'numClasses' is missing" in refusal(treadle, model)


def test_instance_normalization(treadle):
    x = random(2, 2, 3, 4, 5)
    model, feed = plugin(
        "InstanceNormalization_TRT", [x], 1, epsilon=0.1, scales=[2.0, 3.0], bias=[0.5, -1.0], relu=1, alpha=0.25
    )
    y = (x - x.mean((2, 3, 4), keepdims=True)) / np.sqrt(x.var((2, 3, 4), keepdims=True) + np.float32(0.1))
    y = y * np.float32([2, 3]).reshape(2, 1, 1, 1) + np.float32([0.5, -1]).reshape(2, 1, 1, 1)
    assert_close(run(treadle, model, feed), [np.where(y > 0, y, y / 4)])


def test_the_tail_of_a_uff_ssd(treadle):
    """The image stands in for both heads: 2 x 2 cells of 3 anchors, then one cell of 4."""

    def reals(*values):
        return field(4, field(1, np.float64(values).tobytes()))

    anchors = [
        [(x + 0.5) / side, (y + 0.5) / side, scale * ratio**0.5, scale / ratio**0.5]
        for side, shapes in (
            (2, [(0.1, 1), (0.3, 2), (0.3, 0.5)]),
            (1, [(0.8, 1), (0.8, 2), (0.8, 0.5), (0.8**0.5, 1)]),
        )
        for y in range(side)
        for x in range(side)
        for scale, ratio in shapes
    ]
    grid = {"numLayers_u_int": 2, "minSize_u_float": 0.3, "maxSize_u_float": 0.8, "featureMapShapes_u_ilist": [2, 1]}
    grid |= {"aspectRatios_u_flist": reals(1, 2, 0.5), "variance_u_flist": reals(0.1, 0.1, 0.2, 0.2)}
    nms = {
        "numClasses": 4,
        "backgroundLabelId": 0,
        "topK": 20,
        "keepTopK": 20,
        "confSigmoid": 1,
        "inputOrder": [1, 2, 0],
    }
    model = uff.write(
        treadle.folder,
        uff.node("grid", "_GridAnchor_TRT", **grid),
        uff.node("priors", "Concat", "grid", axis=2),
        uff.node("negated", "Unary", "x", func="neg"),
        uff.node("offsets", "_FlattenConcat_TRT", "x", "negated", axis_u_int=1),
        uff.node("logits", "_FlattenConcat_TRT", "negated", "x"),
        uff.node("y", "_NMS_TRT", "priors", "offsets", "logits", confidenceThreshold=0.7, nmsThreshold=0.4, **nms),
        shape=(-1, 1, 2, 16),
    )
    x = random(2, 1, 2, 16, low=-2, high=2)
    offsets, anchors = np.concatenate([x, -x], 2).reshape(2, 16, 4), np.float32(anchors)
    boxes = decoded(offsets[..., [1, 0, 3, 2]] * [0.1, 0.1, 0.2, 0.2], anchors[:, :2], anchors[:, 2:])[:, :, None]
    count, kept, scores, classes = detections(boxes, 1 / (1 + np.exp(offsets)), 20, 0.7, 0.4, background=0, empty=-1)
    images = np.broadcast_to(np.float32([[0], [1]]), scores.shape)
    rows = np.concatenate([np.stack([images, classes, scores], -1), kept.clip(0, 1)], -1)
    assert_close(treadle.run(model, {"x": x}), [rows[:, None], count.reshape(2, 1, 1, 1)])


@pytest.mark.parametrize("regular", [False, True])
def test_tensorflow_lites_post_processing(treadle, regular):
    offsets, anchors = random(3, BOXES, 4) * 4, random(BOXES, 4, low=0.2, high=0.5)
    settings = {
        "max_detections": 8,
        "max_classes_per_detection": 1,
        "num_classes": CLASSES - 1,
        "detections_per_class": 3,
    }
    settings |= {"nms_score_threshold": 0.5, "nms_iou_threshold": 0.3, "use_regular_nms": regular}
    settings |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    nodes = [placeholder("offsets", offsets.shape), placeholder("scores", SCORES.shape), constant("anchors", anchors)]
    nodes.append(node("y", "TFLite_Detection_PostProcess", "offsets", "scores", "anchors", **settings))
    (treadle.folder / "model.pb").write_bytes(graph(*nodes))
    boxes = decoded(offsets / [10, 8, 5, 4], anchors[:, :2], anchors[:, 2:])[:, :, None]
    count, kept, scores, classes = detections(
        boxes, SCORES[..., 1:], 8, 0.5, 0.3, each=3 if regular else BOXES, agnostic=not regular
    )
    assert_close(
        treadle.run("model.pb", {"offsets": offsets, "scores": SCORES}), [kept, classes, scores, np.float32(count)]
    )
