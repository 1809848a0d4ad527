"""Triton on loopback with Treadle's back end, and its two clients behind one call."""

import contextlib
import gc
import importlib.util
import shutil
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
from tritonclient import grpc, http
from tritonclient.utils import np_to_triton_dtype

SERVER = Path(importlib.util.find_spec("pytriton").origin).with_name("tritonserver") / "bin/tritonserver"
SERVICES = ("http", "grpc", "metrics")


def free_ports():
    with contextlib.ExitStack() as stack:
        return {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in SERVICES}


def add_model(repository, name, source, config="", version=1, **parameters):
    folder = repository / name / str(version)
    folder.mkdir(parents=True)
    (shutil.copytree if source.is_dir() else shutil.copy)(source, folder / source.name)
    lines = [f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}' for key, value in parameters.items()]
    (folder.parent / "config.pbtxt").write_text("\n".join(['backend: "treadle"', config, *lines]))
    return folder


class Client:
    def __init__(self, ports, protocol="http"):
        self.library = {"http": http, "grpc": grpc}[protocol]
        self.raw = self.library.InferenceServerClient(f"127.0.0.1:{ports[protocol]}")

    def inputs(self, arrays):
        return [
            self.library.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
            for name, array in zip(arrays, map(np.ascontiguousarray, arrays.values()), strict=True)
        ]

    def run(self, model, arrays, **options):
        """The outputs by name."""
        result = self.raw.infer(model, self.inputs(arrays), **options)
        response = result.get_response()
        names = [x["name"] for x in response["outputs"]] if self.library is http else [x.name for x in response.outputs]
        return {name: result.as_numpy(name) for name in names}


@contextlib.contextmanager
def running(command, ports, log):
    """Runs a server until it is ready, and expects it not to crash."""
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + 120
            while True:
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                with contextlib.suppress(OSError):
                    socket.create_connection(("127.0.0.1", ports["metrics"])).close()
                    break
                time.sleep(0.05)
            yield process
        finally:
            gc.collect()  # Triton waits for the connections of clients that have not been collected
            process.terminate()
    assert process.returncode >= 0, log.read_text()


@contextlib.contextmanager
def triton(build, repository, *flags):
    """Gives the ports."""
    ports = free_ports()
    command = [SERVER, f"--backend-directory={build}/triton", f"--model-repository={repository}", *flags]
    command.append("--exit-timeout-secs=3")
    for name, port in ports.items():
        command += [f"--{name}-address=127.0.0.1", f"--{name}-port={port}"]
    with running(command, ports, repository.with_suffix(".log")):
        yield ports
