"""lstm128x2 as a stream, from host to host on each device: one step, and a tick of a fleet against a plain batch."""

import subprocess

import treadle

from bench.harness import Row, Setup

SHAPE = (1, 1, 24)
FLEET, TICK = 100_000, 1000
STATE_BYTES = 2 * 2 * 128 * 4


def run(setup: Setup) -> None:
    engine = setup.checked_engine(setup.model("lstm128x2"), Row("lstm128x2", SHAPE).inputs(), "cpu", "fp32")
    for device in sorted({"cpu", treadle.load(engine).device}):
        command = [
            str(word) for word in (setup.program.with_name("time_stream"), engine, SHAPE[-1], device, setup.threads)
        ]
        print(f"{device}: one step takes {float(subprocess.check_output(command)):.1f} us")
        tick, batch, full, later = map(float, subprocess.check_output([*command, str(FLEET), str(TICK)]).split())
        print(f"{device}: {TICK} ids of {FLEET} take {tick:.0f} us and a plain batch {batch:.0f}: {tick / batch:.2f}x")
        print(f"{device}: host bytes for a state of {STATE_BYTES}: {full:.0f}, and {later:.0f} after five turnovers")
