"""Options and providers. Those that only tune ONNX Runtime are remembered, and change nothing."""

import enum
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import treadle
from treadle import _addresses
from treadle._lacking import Partial

WAYS = {
    "custom": "add ops with treadle.register_op or treadle.load_plugin",
    "profiling": "`treadle bench --profile` times each kernel",
    "initializer": "change weights with treadle.read and Network.replace",
    "quant": "use treadle.calibrate(engine, data)",
    "": "use treadle.build and Engine.run",
}
CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"

ProviderOptions = Mapping[str, Any]
Providers = Sequence[str | tuple[str, ProviderOptions]]


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _Options(Partial):
    _ways = WAYS
    log_severity_level, log_verbosity_level, logid = -1, 0, ""

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}


class SessionOptions(_Options):
    intra_op_num_threads = 0
    optimized_model_filepath = ""
    inter_op_num_threads = 0
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode, execution_order = ExecutionMode.ORT_SEQUENTIAL, ExecutionOrder.DEFAULT
    enable_cpu_mem_arena = enable_mem_pattern = enable_mem_reuse = use_per_session_threads = True
    enable_profiling, profile_file_prefix, use_deterministic_compute = False, "", False

    def __init__(self) -> None:
        super().__init__()
        self._sizes: dict[int | str, int] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self._sizes[name] = value


class RunOptions(_Options):
    only_execute_path_to_fetches = False

    def __init__(self) -> None:
        super().__init__()
        self._terminate = False
        self._running: set[treadle.Context] = set()

    @property
    def terminate(self) -> bool:
        return self._terminate

    @terminate.setter
    def terminate(self, terminate: bool) -> None:
        self._terminate = terminate
        for context in list(self._running) if terminate else ():
            context.cancel()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]


def get_all_providers() -> list[str]:
    return [TENSORRT, CUDA, CPU]


def get_available_providers() -> list[str]:
    return get_all_providers() if _addresses.has_gpu() else [CPU]


def get_device() -> str:
    return "GPU" if _addresses.has_gpu() else "CPU"


@dataclass(frozen=True)
class Provider:
    name: str
    options: ProviderOptions

    @staticmethod
    def choose(providers: Providers | None, options: Sequence[ProviderOptions] | None) -> "Provider":
        """The first that is available. As in ONNX Runtime, the others are passed over with a warning."""
        available = get_available_providers()
        if not providers:
            return Provider(CUDA if CUDA in available else CPU, {})
        for index, item in enumerate([providers] if isinstance(providers, str) else providers):
            name, own = (item, options[index] if options else {}) if isinstance(item, str) else item
            if name in available:
                return Provider(name, own or {})
            logging.getLogger("treadle").warning("%s is not available; there are %s", name, ", ".join(available))
        return Provider(CPU, {})

    def device(self) -> str:
        if self.name != CPU and int(self.options.get("device_id", 0)) != 0:
            raise treadle.Error("Treadle runs on the first visible GPU; choose another with CUDA_VISIBLE_DEVICES")
        return "cpu" if self.name == CPU else "auto"

    def precision(self) -> str:
        for key, precision in (("trt_fp16_enable", "fp16"), ("trt_bf16_enable", "bf16"), ("use_tf32", "tf32")):
            if self.name != CPU and str(self.options.get(key)).lower() in ("1", "true"):
                return precision
        return "fp32"

    def stream(self) -> int | None:
        return int(self.options.get("user_compute_stream", 0)) or None
