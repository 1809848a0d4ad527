"""How a script has changed its ONNX model. A refittable engine keeps this, and follows it again with other weights."""

import dataclasses
import json
from dataclasses import dataclass, field

import treadle
from treadle import _addresses

# In an engine's metadata. `treadle exec` reads and writes the profiles too.
PROFILES_KEY = "treadle.profiles"
RECIPE_KEY, SOURCE_KEY, CALIBRATION_KEY = "treadle.refit.recipe", "treadle.refit.source", "treadle.refit.calibration"


def device() -> str:
    """Not "auto": where there is a GPU, a script's addresses are its, and the CPU could not stand in."""
    return "cuda" if _addresses.has_gpu() else "cpu"


@dataclass
class Recipe:
    """Tensors go by their names in the source."""

    outputs: list[str] | None = None  # None for the model's own
    shapes: dict[str, list[int | str]] = field(default_factory=dict)
    dtypes: dict[str, str] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    keep_fp32: list[str] = field(default_factory=list)
    precision: str | None = None  # of what is not quantised

    def read(self, source: bytes | str) -> treadle.Network:
        network = treadle.read(source, outputs=self.outputs or (), shapes=self.shapes)
        ports = network.inputs | network.outputs
        for name, port in ports.items():
            network.cast_port(name, self.dtypes.get(name, port_dtype(port.dtype)))
        # In two steps, since ports may swap names.
        renamed = [name for name in self.names if name in ports]
        for name in renamed:
            network.rename(name, f"renaming {name}")
        for name in renamed:
            network.rename(f"renaming {name}", self.names[name])
        return network

    def build(self, network: treadle.Network, metadata: dict[str, bytes]) -> treadle.Engine:
        """Before any calibration."""
        for key, value in metadata.items():
            network._set_metadata(key, value)
        return treadle.build(network, device=device(), precision=self.precision, keep_fp32=self.keep_fp32)

    def to_json(self) -> bytes:
        return json.dumps(dataclasses.asdict(self)).encode()

    @staticmethod
    def from_json(text: bytes) -> "Recipe":
        return Recipe(**json.loads(text))


def port_dtype(dtype: str) -> str:
    """TensorRT has no float64, and makes such a port float32."""
    return "float32" if dtype == "float64" else dtype
