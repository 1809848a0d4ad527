"""The cases in ../shared, through Triton."""

import sys

import pytest
from test_shared import ROOT, Case

sys.path.append(str(ROOT / "tests/python"))
server = __import__("triton_server")
NAMES = ["torch-crnn-onnx", "ssd-mobilenet-v2-pb", "keras3-crnn", "keras-crnn-h5", "keras3-crnn-savedmodel"]


@pytest.fixture(scope="module")
def ports(tmp_path_factory):
    repository = tmp_path_factory.mktemp("triton") / "models"
    for name in NAMES:
        server.add_model(repository, name, Case(name).model)
    with server.triton(ROOT / "build", repository) as ports:
        yield ports


@pytest.mark.parametrize("protocol", ["http", "grpc"])
@pytest.mark.parametrize("name", NAMES)
def test_one_line_of_config_gives_the_cases_answers(ports, name, protocol):
    case, client = Case(name), server.Client(ports, protocol)
    for inputs, answers in case.sets():
        outputs = client.run(name, inputs)
        case.check([outputs[output] for output in case.facts["outputs"]], answers)
