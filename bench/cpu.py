"""Float32 on the CPU, against ONNX Runtime and OpenVINO."""

from pathlib import Path

from bench.harness import TREADLE, Inputs, Row, Setup, Timer, onnxruntime_session, report, summarise

ROWS = [
    Row("crnn", (1, 1, 32, 100)),
    Row("crnn", (1, 1, 32, 640)),
    Row("crnn", (32, 1, 32, 100)),
    Row("lstm128x2", (2000, 1, 24)),
    Row("lstm128x2", (200, 64, 24)),
    Row("bilstm512", (27, 1, 64)),
    Row("bilstm512", (200, 1, 64)),
    Row("bilstm512", (200, 32, 64)),
    Row("gru256", (500, 1, 64)),
    Row("normlstm256", (500, 1, 64)),
    Row("ssd", (1, 3, 300, 300)),
    Row("resnet50", (1, 3, 224, 224)),
]


def onnxruntime_timer(setup: Setup, model: Path, inputs: Inputs) -> Timer:
    session = onnxruntime_session(model, setup.threads)
    return lambda: setup.median_us(lambda: session.run(None, inputs))


def openvino_timer(setup: Setup, model: Path, row: Row) -> Timer:
    import openvino

    # Compiled for the one shape, which is its fastest. Left to itself it would compute in bfloat16.
    core = openvino.Core()
    network = core.read_model(model)
    network.reshape(list(row.shape))
    config = {"INFERENCE_NUM_THREADS": setup.threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(network, "CPU", config).create_infer_request()
    inputs = row.inputs()
    return lambda: setup.median_us(lambda: request.infer(inputs, share_inputs=True, share_outputs=True))


def run(setup: Setup) -> None:
    ratios = []
    for row in setup.chosen(ROWS):
        model = setup.model(row.workload)
        engine = setup.checked_engine(model, row.inputs(), "cpu", row.precision)
        timers = {
            "ONNX Runtime": onnxruntime_timer(setup, model, row.inputs()),
            "OpenVINO": openvino_timer(setup, model, row),
            TREADLE: setup.treadle_timer(engine, "cpu", row),
        }
        ratios.append(report(f"{row.workload} {row.sizes}", setup.take_turns(timers)))
    summarise("Over the faster peer", ratios)
