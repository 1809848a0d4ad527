"""An LSTM written as ONNX Loops, against the same weights as LSTM ops, at growing lengths."""

import time

from bench.harness import Row, Setup

FORMS = ("lstm128x2", "lstm128x2-loop")


def run(setup: Setup) -> None:
    engines = {}
    for form in FORMS:
        model = setup.model(form)
        engines[form] = setup.checked_engine(model, Row(form, (2000, 1, 24)).inputs(), "auto", "fp32")
        start = time.perf_counter()
        setup.treadle("auto", "build", model, "-o", engines[form])
        print(
            f"{form}: one engine of {engines[form].stat().st_size} bytes, built in {time.perf_counter() - start:.3f} s"
        )
    for steps in (2000, 20_000, 200_000):
        timers = {form: setup.treadle_timer(engines[form], "auto", Row(form, (steps, 1, 24))) for form in FORMS}
        native, looped = (us / steps for us in setup.take_turns(timers).values())
        print(f"{steps:7} steps: {native:.3f} us a step as LSTM, {looped:.3f} as Loop ({looped / native:.2f} of that)")
