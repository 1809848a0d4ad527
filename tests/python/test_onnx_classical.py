"""The ai.onnx.ml operators against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx_runner import assert_close, assert_matches_onnxruntime, ints, parse, random, run, single_node

X = random(5, 3) * np.float32([[1], [1], [0], [1], [1]])
IDS = ints(4, -2, 7, 2**40, 0, 4).reshape(3, 2)
GAPS = np.float32([[1, np.nan, 2.5], [np.nan, -0.0, 3]])
LINEAR = {"coefficients": random(9).tolist(), "intercepts": [0.1, -0.2, 0.3]}


def classical(op, inputs, outputs=1, **attributes):
    model, feed = single_node(f"ai.onnx.ml.{op}", inputs, outputs, **attributes)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 4))
    return model, feed


CASES = [
    ("Scaler", [X], {"offset": [1.0, 2.0, 3.0], "scale": [0.5, 2.0, -1.0]}),
    ("Scaler", [IDS], {"offset": [1.0], "scale": [0.5]}),
    *(("Normalizer", [X], {"norm": norm}) for norm in ("MAX", "L1", "L2")),
    ("Binarizer", [X], {"threshold": 0.0}),
    ("Imputer", [GAPS], {"replaced_value_float": np.nan, "imputed_value_floats": [7.0, 8.0, 9.0]}),
    ("Imputer", [IDS], {"replaced_value_int64": 4, "imputed_value_int64s": [-1]}),
    ("OneHotEncoder", [IDS], {"cats_int64s": [7, 2**40, 4]}),
    ("OneHotEncoder", [np.float32([1, 2.5, 3])], {"cats_int64s": [3, 2]}),
    ("LabelEncoder", [IDS], {"keys_int64s": [7, -2, 0], "values_floats": [0.5, 1.5, 2.5], "default_float": 9.0}),
    ("LabelEncoder", [GAPS], {"keys_floats": [2.5, np.nan, 0.0], "values_int64s": [1, 2, 3], "default_int64": -5}),
    (
        "LabelEncoder",
        [IDS],
        {
            f"{side}_tensor": numpy_helper.from_array(value)
            for side, value in (("keys", ints(4, 0)), ("values", ints(8, 9)), ("default", ints(3)))
        },
    ),
    ("ArrayFeatureExtractor", [X, ints(2, 0)], {}),
    ("ArrayFeatureExtractor", [ints(5, 6, 7), ints(2, 0, 0).reshape(3, 1)], {}),
    ("FeatureVectorizer", [X, random(5, 2)], {"inputdimensions": [2, 3]}),
    ("LinearRegressor", [X], {"targets": 3, **LINEAR}),
]


@pytest.mark.parametrize(("op", "inputs", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_matches_onnxruntime(treadle, op, inputs, attributes):
    assert_matches_onnxruntime(treadle, *classical(op, inputs, **attributes))


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
def test_a_linear_classifier_gives_labels_and_scores(treadle, transform):
    settings = {"classlabels_ints": [30, 10, 20], "post_transform": transform, "multi_class": 1, **LINEAR}
    assert_matches_onnxruntime(treadle, *classical("LinearClassifier", [X], 2, **settings))


def test_a_map_of_probabilities_stays_a_tensor(treadle):
    assert_close(run(treadle, *classical("ZipMap", [X], classlabels_strings=["a", "b", "c"])), [X])


def test_an_unknown_category_is_an_error_where_the_encoder_says_so(treadle):
    model, feed = classical("OneHotEncoder", [IDS], cats_int64s=[4, 7], zeros=0)
    (treadle.folder / "model.onnx").write_bytes(model.SerializeToString())
    assert "out0" in treadle.error("run", "model.onnx", *treadle.input_flags(feed))


def test_a_cut_after_an_unsupported_node_takes_its_type_from_its_op(treadle):
    model = parse("g (float[N] x) => (int32[N] y) { tokens = local.Split(x) ids = Cast<to = 6>(tokens) y = Neg(ids) }")
    assert_close(run(treadle, model, {"ids": np.int32([1, 2])}), [np.int32([-1, -2])])
