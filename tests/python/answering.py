"""Image models that give fixed outputs, for the tests of what reads them."""

import numpy as np
import onnx
import treadle as library
from onnx import helper, numpy_helper


def write_model(path, outputs, shape=(1, 3, 64, 64), metadata=None, image="images", others=None):
    """`others` maps the names of more inputs to (dtype, shape). An output given as a name is that input."""

    def port(name, dtype, sizes):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), sizes)

    inputs = {image: ("f4", shape), **(others or {})}
    nodes, ports = [], []
    for name, value in outputs.items():
        if isinstance(value, str):
            nodes.append(helper.make_node("Identity", [value], [name]))
            ports.append(port(name, inputs[value][0], None))
        else:
            array = value if isinstance(value, np.ndarray) and value.dtype != np.float64 else np.float32(value)
            nodes.append(helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array)))
            ports.append(port(name, array.dtype, None))
    graph = helper.make_graph(nodes, "graph", [port(name, *kind) for name, kind in inputs.items()], ports)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def findings(path, size=(64, 64), **settings):
    engine = library.build(path, device="cpu", threads=1).with_settings(**settings)
    return library.Pipeline(engine).run(np.zeros((size[1], size[0], 3), np.uint8))


def summary(found):
    """The label, the score and the edges of each."""
    return [(f.text, round(f.score, 2), *(round(edge) for edge in (*f.box[0], *f.box[2]))) for f in found]


def padded(rows, count=300):
    """A batch of one, with rows of zeros after these."""
    return np.pad(np.float32([rows]), [(0, 0), (0, count - len(rows)), (0, 0)])


def columns(rows):
    return padded(rows, 84).transpose(0, 2, 1)


def queries(row, rest):
    return np.float32([[row] + [rest] * 9])


# Each layout holds one object of class 2, with this box and a score of 0.9.
BOX, CENTRED = [10, 20, 30, 50], [20, 35, 20, 30]
FRACTIONS = [[np.divide(CENTRED, 64)] * 10]
LAYOUTS = {
    "rows": {"y": padded([[*BOX, 0.9, 2]])},
    "rows before NMS": {"y": padded([[*BOX, 0.9, 2], [11, 20, 30, 50, 0.8, 2]], 1000)},
    "RT-DETR's rows": {"y": padded([[*np.divide(CENTRED, 64), 0.9, 2]])},
    "SSD's rows": {"y": padded([[0, 2, 0.9, *np.divide(BOX, 64)], [-1, 0, 0.5, 0, 0, 1, 1]])[None]},
    "YOLOv8": {"y": columns([[*CENTRED, 0, 0.5, 0.9]])},
    "YOLOv8 transposed": {"y": padded([[*CENTRED, 0, 0.5, 0.9] + [0] * 77], 400)},
    "DETR": {"logits": queries(np.log([0.02, 0.03, 0.9, 0.05]), [0, 0, 0, 9]), "pred_boxes": FRACTIONS},
    "RT-DETR": {"logits": queries([-5, -5, np.log(9)], [-6, -6, -4]), "pred_boxes": FRACTIONS},
    "torchvision": {"17": [BOX], "18": [0.9], "19": np.int64([2])},
    "EfficientNMS": {
        "num_detections": np.int32([[1]]),
        "detection_boxes": [[BOX, BOX]],
        "detection_scores": [[0.9, 0.5]],
        "detection_classes": np.int32([[2, 1]]),
    },
    "BatchedNMS": {"a": np.int32([[1]]), "b": np.divide([[BOX, BOX]], 64), "c": [[0.9, 0.5]], "d": [[2, 1]]},
    "the Object Detection API in pixels": {
        "detection_boxes": [[[20, 10, 50, 30]]],
        "detection_scores": [[0.9]],
        "detection_classes": [[2]],
    },
}
