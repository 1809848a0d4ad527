"""Memory that scripts name by its address, as they do for TensorRT and for ONNX Runtime's IO binding."""

import ctypes
import enum
import functools
from collections.abc import Sequence
from typing import Any

import treadle
from treadle import _native

_CONTEXT, _MEMORY_TYPE = 1, 2  # of CUpointer_attribute


class Owner(enum.Enum):
    HOST = enum.auto()
    GPU = enum.auto()
    # Of a CUDA context other than the primary one, such as pycuda.autoinit makes. It can only be copied to and from.
    OTHER_CONTEXT = enum.auto()


@functools.cache
def _driver() -> ctypes.CDLL | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    return driver if driver.cuInit(0) == 0 else None


@functools.cache
def _primary_context(driver: ctypes.CDLL) -> int | None:
    context = ctypes.c_void_p()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    return context.value


def has_gpu() -> bool:
    return _driver() is not None


def owner_of(address: int) -> Owner:
    """Page-locked memory counts as the GPU's, since it is used in a stream's order."""
    if not (driver := _driver()):
        return Owner.HOST
    context, memory_type = ctypes.c_void_p(), ctypes.c_uint()
    answers = (ctypes.c_void_p * 2)(ctypes.addressof(context), ctypes.addressof(memory_type))
    status = driver.cuPointerGetAttributes(
        2, (ctypes.c_int * 2)(_CONTEXT, _MEMORY_TYPE), answers, ctypes.c_uint64(address)
    )
    if status == 0 and memory_type.value == 0:
        return Owner.HOST
    return Owner.GPU if context.value in (None, _primary_context(driver)) else Owner.OTHER_CONTEXT


def synchronize(stream: int) -> None:
    """Waits for a stream of the context that is current."""
    if (driver := _driver()) and (status := driver.cuStreamSynchronize(ctypes.c_void_p(stream))):
        raise treadle.Error(f"CUDA could not wait for the stream {stream:#x}: error {status}")


def synchronize_device() -> None:
    """Waits for every stream of the primary context."""
    if driver := _driver():
        driver.cuCtxPushCurrent_v2(ctypes.c_void_p(_primary_context(driver)))
        status = driver.cuCtxSynchronize()
        driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))
        if status:
            raise treadle.Error(f"CUDA could not finish its work: error {status}")


def view(address: int, dtype: str, shape: Sequence[int]) -> Any:
    """A DLPack array that owns nothing."""
    return _native.view(address, dtype, shape, owner_of(address) != Owner.HOST)


@functools.cache
def _copier(uses_gpu: bool) -> treadle.Engine:
    """An engine that is there only to copy."""
    network = treadle.Network()
    network.output("y", network.input("x", []))
    return treadle.build(network, device="cuda" if uses_gpu else "cpu", threads=1)


def _is_on_gpu(array: Any) -> bool:
    return _native.describe(array)[3]


def copy(source: Any, target: Any) -> None:
    """Between arrays of one shape, wherever they are."""
    _copier(_is_on_gpu(source) or _is_on_gpu(target))._copy(target, source)


def copy_to(place: str, array: Any) -> Any:
    """A new array on the "host" or the "gpu"."""
    return _copier(place == "gpu" or _is_on_gpu(array)).copy_to(place, array)
