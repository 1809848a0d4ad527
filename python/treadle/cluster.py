"""Joins or starts Ray, and carries engines to its workers."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import ray

import treadle

__all__ = ["connect"]

# Keeping Ray to loopback takes patches of its private names, which another version may pass by in silence.
_TESTED_RAY_VERSIONS = ("2.61.0",)
if ray.__version__ not in _TESTED_RAY_VERSIONS:
    raise ImportError(
        f"expected Ray {' or '.join(_TESTED_RAY_VERSIONS)}, found {ray.__version__}; pip install 'treadle[ray]'"
    )


def connect(address: str | None = None, **options: Any) -> None:
    """Joins the cluster at `address`, or starts a Ray here that keeps to loopback. `options` go to ray.init."""
    if address:
        ray.init(address, **options)
        return
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Despite its name this holds on Linux too: otherwise Ray swaps 127.0.0.1 for an outside address.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    # Ray asks Google's metadata server about any TPU that it finds.
    resources = {"TPU": 0, **options.pop("resources", {})}
    with (
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with no dashboard and no usage reports, that process probes three clouds' metadata servers, and no
        # option stops it. A Ray that lacks this method fails here, before it has started anything.
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        ray.init("local", include_dashboard=False, _node_ip_address="127.0.0.1", resources=resources, **options)


@dataclass(frozen=True)
class _Workers:
    """What each worker has, and how it opens an engine."""

    device: str
    threads: int
    gpus: float
    plugins: Sequence[str]
    max_loop_trips: int = 0

    def __post_init__(self) -> None:
        if self.device not in ("cpu", "cuda") or self.threads < 1:
            raise treadle.Error(f"expected cpu or cuda and at least one thread, found {self.device} and {self.threads}")

    def resources(self) -> dict[str, Any]:
        return {"num_cpus": self.threads, "num_gpus": self.gpus if self.device == "cuda" else 0}

    def open(self, parcel: "_Parcel") -> treadle.Engine:
        for plugin in self.plugins:
            treadle.load_plugin(plugin)
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(ray.get(parcel.contents))
            return treadle.load(file.name, device=self.device, threads=self.threads, max_loop_trips=self.max_loop_trips)


class _Parcel:
    """An engine file in Ray's object store, so that workers need no shared disk."""

    def __init__(self, engine: treadle.Engine) -> None:
        with tempfile.TemporaryDirectory() as folder:
            engine.save(Path(folder, "engine"))
            self.contents = ray.put(Path(folder, "engine").read_bytes())
