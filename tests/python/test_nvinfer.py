"""nvinfer's config files, through the GStreamer element."""

import numpy as np
import pytest
from answering import BOX, LAYOUTS, padded, write_model
from onnx_runner import parse
from PIL import Image
from test_video import frame_texts, launch  # noqa: F401

FRAMES = "videotestsrc pattern=white num-buffers={} ! video/x-raw,format=RGB,width=64,height=64"
DETECTOR = "[property]\nonnx-file=model.onnx\nlabelfile-path=labels.txt\n"
# Two boxes of a car, and a small bike near the top.
ROWS = {"y": padded([[*BOX, 0.9, 2], [11, 20, 31, 50, 0.6, 2], [40, 2, 50, 12, 0.3, 1]])}


@pytest.fixture
def infer(treadle, launch):  # noqa: F811
    """What gst-launch prints for an element with each of these configs in turn."""
    (treadle.folder / "labels.txt").write_text("person\nbike\ncar\n")

    def run(*configs, outputs=ROWS, frames=1, suffix="txt", status=0, flags=""):
        write_model(treadle.folder / "model.onnx", outputs)
        line = f"{flags} {FRAMES.format(frames)}"
        for i, config in enumerate(configs):
            (treadle.folder / f"{i}.{suffix}").write_bytes(config.encode())
            line += f" ! treadleinfer device=cpu config-file-path={i}.{suffix}"
        return launch(f"{line} print=true ! fakesink", status)

    return run


@pytest.mark.parametrize(
    ("keys", "texts"),
    [
        ("", "car bike"),
        ("cluster-mode=4\n[class-attrs-all]\npost-cluster-threshold=0.5", "car car bike"),
        ("cluster-mode=2\n[class-attrs-1]\npost-cluster-threshold=0.5", "car"),
        ("cluster-mode=0\n[class-attrs-all]\ngroup-threshold=1\neps=0.2", "car"),
        ("enable-dbscan=1\n[class-attrs-all]\nminBoxes=2\neps=0.7\n[class-attrs-1]\nminBoxes=1", "car bike"),
        ("cluster-mode=1\n[class-attrs-all]\nminBoxes=1\neps=0.7\ndbscan-min-score=1.4", "car"),
        ("cluster-mode=3\n[class-attrs-all]\nminBoxes=2\neps=0.7\nnms-iou-threshold=0.95", "car car"),
        ("filter-out-class-ids=0;2", "bike"),
        ("num-detected-classes=2", "bike"),
        ("[class-attrs-all]\ndetected-min-w=11\n[class-attrs-2]\ntopk=5", "car"),
        ("[class-attrs-all]\ndetected-max-h=20", "bike"),
        ("[class-attrs-all]\nroi-top-offset=5", "car"),
        ("crop-objects-to-roi-boundary=true\n[class-attrs-all]\nroi-top-offset=5\nroi-bottom-offset=50", "bike"),
    ],
)
def test_a_detectors_keys(infer, keys, texts):
    assert frame_texts(infer(DETECTOR + keys)) == [texts.split()]


def test_the_keys_of_stock_files_raise_no_warning(infer):
    keys = """gpu-id=0 net-scale-factor=0.0039 offsets=1;2;3 model-color-format=1 model-engine-file=none.engine
    batch-size=16
    network-mode=2 num-detected-classes=3 interval=0 gie-unique-id=1 process-mode=1 network-type=0 is-classifier=0
    cluster-mode=2 maintain-aspect-ratio=1 symmetric-padding=1 workspace-size=2000 force-implicit-batch-dim=1
    engine-create-func-name=NvDsInferYoloCudaEngineGet parse-bbox-func-name=NvDsInferParseYolo int8-calib-file=cal.bin
    custom-lib-path=lib/libnvdsinfer_custom_impl_Yolo.so output-blob-names=a;b infer-dims=3;64;64 input-dims=3;64;64;0
    uff-input-order=0 uff-input-blob-name=input_1 tlt-encoded-model=m.etlt tlt-model-key=key scaling-filter=1
    scaling-compute-hw=0 network-input-order=0 enable-dla=0 use-dla-core=0 output-tensor-meta=0 output-instance-mask=1
    classifier-async-mode=1 classifier-type=make classifier-threshold=0.5 segmentation-threshold=0.0 parse-func=4
    layer-device-precision=y:fp32:gpu;gone:fp32:gpu input-tensor-from-meta=0 secondary-reinfer-interval=15
    [class-attrs-all] border-color=1;0;0;1 bg-color=0;0;0;1 roi-top-offset=0 detected-max-w=0 eps=0.2 minBoxes=3"""
    printed = infer(DETECTOR + "\n".join(keys.split()))
    assert frame_texts(printed) == [["car", "bike"]] and "WARNING" not in printed


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("tlt-encoded-model=m.etlt\nmodel-engine-file=m.engine", "encrypted"),
        ("model-file=m.caffemodel\nproto-file=m.prototxt", "Caffe"),
        ("custom-network-config=yolov4.cfg\nmodel-file=yolov4.weights", "Darknet"),
        ("onnx-file=model.onnx\ninput-tensor-from-meta=1", "input-tensor-from-meta"),
        ("onnx-file=model.onnx\ncluster-mode=5", "cluster-mode: expected"),
        ("onnx-file=model.onnx\nparse-bbox-func-name=Mine\ncustom-lib-path=libnvds_mine.so", "Mine is not built in"),
    ],
)
def test_refusals_give_their_reason(infer, keys, words):
    assert words in infer("[property]\n" + keys, status=1)


def test_int8_takes_its_ranges_from_the_calibration_cache(treadle, infer):
    text = "g (float[1, 3, 64, 64] x) => (float[1, 2] y) { c = Conv(x, w, b) p = GlobalMaxPool(c) y = Flatten(p) }"
    weights = np.float32([[1, 1, 1], [0, 0, 0]]).reshape(2, 3, 1, 1) / 765
    model = parse(text, w=weights, b=np.float32([0, 0.6]))
    (treadle.folder / "classes.onnx").write_bytes(model.SerializeToString())
    keys = "[property]\nonnx-file=classes.onnx\nnetwork-type=1\nnetwork-mode=1\nint8-calib-file=cal.bin"
    assert frame_texts(printed := infer(keys)) == [["0"]] and "cal.bin" in printed
    # A scale of 1 clips white to 127, which halves the first class's score.
    (treadle.folder / "cal.bin").write_text("TRT-8601-EntropyCalibration2\nx: 3f800000\n")
    assert frame_texts(infer(keys)) == [["1"]]


def test_yaml_and_int8_with_no_calibration(infer):
    config = "\ufeffproperty:\r\n  onnx-file: model.onnx # a comment\r\n  network-mode: 1\r\n"
    config += "  filter-out-class-ids: [0, 1]\r\n"
    printed = infer(config + "\r\nclass-attrs-2:\r\n  nms-iou-threshold: 0.95\r\n", suffix="yml")
    assert frame_texts(printed) == [["2", "2"]] and "fp16" in printed
    assert "0.yml: line 2" in infer("property:\n  a: b: c\n", suffix="yml", status=1)


MASKS = np.zeros((1, 1, 64, 64))
MASKS[0, 0, 20:50, 10:30] = 1
YX = [20, 10, 50, 30]
FUNCTIONS = {
    "NvDsInferParseYolo": {"boxes": [[[20, 35, 20, 30]]], "scores": [[[0.9]]], "classes": [[[2]]]},
    "NvDsInferParseCustomNMSTLT": {**LAYOUTS["SSD's rows"], "count": np.int32([[[[1]]]])},
    "NvDsInferParseCustomBatchedNMSTLT": LAYOUTS["BatchedNMS"],
    "NvDsInferParseCustomEfficientDetTAO": LAYOUTS["EfficientNMS"] | {"detection_boxes": [[YX, YX]]},
    "NvDsInferParseCustomDDETRTAO": LAYOUTS["RT-DETR"],
    "NvDsInferParseCustomMrcnnTLTV2": {"rows": [[[*YX, 2, 0.9]]], "masks": np.ones((1, 1, 3, 4, 4))},
    "NvDsInferParseCustomMask2Former": {"pred_masks": MASKS, "pred_scores": [[0.9]], "pred_classes": np.int64([[2]])},
}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_well_known_parser_needs_no_library(infer, function):
    keys = f"parse-bbox-func-name={function}\ncustom-lib-path=libnvds_infercustomparser_tao.so"
    printed = infer(DETECTOR + keys, outputs=FUNCTIONS[function], flags="-m")
    assert frame_texts(printed) == [["car"]]
    assert "<10,20,30,20,30,50,10,50>" in printed.replace("\\", "").replace(" ", "")


def test_a_plate_reader_as_a_secondary(treadle, infer):
    write_model(treadle.folder / "plate.onnx", {"max": [[0.9] * 6], "argmax": np.int32([[0, 2, 0, 1, 1, 2]])})
    (treadle.folder / "dict.txt").write_text("A\nB\n")
    reader = """[property]\nonnx-file=plate.onnx\nnetwork-type=1\nprocess-mode=2\ninterval=5\ninput-object-max-width=15
parse-classifier-func-name=NvDsInferParseCustomNVPlate\n[class-attrs-all]\nthreshold=0.95"""
    assert frame_texts(infer(DETECTOR + "interval=1", reader, frames=3)) == [["AAB"], [""], ["AAB"]]


def test_other_types_of_network(infer):
    assert frame_texts(infer(DETECTOR + "is-classifier=1", outputs={"y": [[0.1, 0.7, 0.2]]})) == [["bike"]]
    printed = infer(DETECTOR + "network-type=2", outputs={"y": np.int64(MASKS * 2)}, flags="-m")
    assert frame_texts(printed) == [["person", "car"]] and "mask-shape" in printed
    printed = infer(DETECTOR + "network-type=100\noutput-tensor-meta=1", flags="-m")
    assert frame_texts(printed) == [[""]] and "values-shape" in printed


def test_a_mean_image_is_taken_from_each_pixel(treadle, infer):
    Image.fromarray(np.uint8([[[255, 255, 255], [255, 0, 255]]])).save(treadle.folder / "mean.ppm")
    write_model(treadle.folder / "same.onnx", {"y": "images"}, (1, 3, 1, 2))
    keys = "[property]\nonnx-file=same.onnx\nmean-file=mean.ppm\nnetwork-type=2\nsegmentation-output-order=0"
    assert frame_texts(infer(keys)) == [["0", "1"]]
