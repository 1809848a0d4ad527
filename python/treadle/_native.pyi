from collections.abc import Callable, Iterable, Mapping, Sequence
import os
from typing import Any, overload

import numpy.typing


class Error(RuntimeError):
    pass

class Cancelled(RuntimeError):
    pass

version: str

class Size:
    """
    The size of an axis: a name for a dynamic dimension, or arithmetic on those.
    """

    @overload
    def __init__(self, arg: int, /) -> None: ...

    @overload
    def __init__(self, arg: str, /) -> None: ...

    def __repr__(self) -> str: ...

    def __add__(self, arg: Size | int | str, /) -> int | Size: ...

    def __radd__(self, arg: Size | int | str, /) -> int | Size: ...

    def __sub__(self, arg: Size | int | str, /) -> int | Size: ...

    def __rsub__(self, arg: Size | int | str, /) -> int | Size: ...

    def __mul__(self, arg: Size | int | str, /) -> int | Size: ...

    def __rmul__(self, arg: Size | int | str, /) -> int | Size: ...

    def __floordiv__(self, arg: Size | int | str, /) -> int | Size: ...

    def __rfloordiv__(self, arg: Size | int | str, /) -> int | Size: ...

class Type:
    """What is known about a tensor before it is computed."""

    def __init__(self, dtype: object, shape: Sequence[int | str | Size | int | str]) -> None: ...

    @property
    def dtype(self) -> str: ...

    @property
    def shape(self) -> list[int | Size] | None:
        """None if even the rank is known only at run time."""

    def __repr__(self) -> str: ...

class Value:
    """A tensor of a Network. Arrays and numbers convert to constants."""

    @overload
    def __init__(self, arg: int, /) -> None: ...

    @overload
    def __init__(self, arg: float, /) -> None: ...

    @overload
    def __init__(self, arg: numpy.typing.NDArray[Any], /) -> None: ...

    @property
    def type(self) -> Type: ...

    @property
    def name(self) -> str: ...

    @property
    def constant(self) -> numpy.typing.NDArray[Any] | None:
        """A copy of its data, if that is known before the model runs."""

    def __bool__(self) -> bool: ...

    def __repr__(self) -> str: ...

    __array_ufunc__: None = None

    def __add__(self, arg: Value | float | numpy.typing.NDArray[Any], /) -> Value: ...

    def __radd__(self, arg: Value | float | numpy.typing.NDArray[Any], /) -> Value: ...

    def __sub__(self, arg: Value | float | numpy.typing.NDArray[Any], /) -> Value: ...

    def __rsub__(self, arg: Value | float | numpy.typing.NDArray[Any], /) -> Value: ...

    def __mul__(self, arg: Value | float | numpy.typing.NDArray[Any], /) -> Value: ...

    def __rmul__(self, arg: Value | float | numpy.typing.NDArray[Any], /) -> Value: ...

    def __truediv__(self, arg: Value | float | numpy.typing.NDArray[Any], /) -> Value: ...

    def __rtruediv__(self, arg: Value | float | numpy.typing.NDArray[Any], /) -> Value: ...

    def __lt__(self, arg: Value | float | numpy.typing.NDArray[Any], /) -> Value: ...

    def __gt__(self, arg: Value | float | numpy.typing.NDArray[Any], /) -> Value: ...

class Node:
    """A node as Network.find saw it."""

    @property
    def op(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def inputs(self) -> list[Value | None]: ...

    @property
    def outputs(self) -> list[Value]: ...

    @property
    def attributes(self) -> dict[str, int | float | str | list[int] | list[float]]: ...

    def __repr__(self) -> str: ...

class Gate:
    """One gate's weights, [H, E] and [H, H], and its biases, [H]."""

    def __init__(self, input: Value | float | numpy.typing.NDArray[Any], recurrent: Value | float | numpy.typing.NDArray[Any], input_bias: Value | float | numpy.typing.NDArray[Any] | None = None, recurrent_bias: Value | float | numpy.typing.NDArray[Any] | None = None) -> None: ...

class Steps:
    """A value that a loop steps through, or stacks, along an axis."""

    @overload
    def __init__(self, value: Value | float | numpy.typing.NDArray[Any], axis: int = 0, reversed: bool = False) -> None: ...

    @overload
    def __init__(self, arg: Value | float | numpy.typing.NDArray[Any], /) -> None: ...

class Trip:
    """What a loop's body is given."""

    @property
    def index(self) -> Value: ...

    @property
    def carried(self) -> list[Value]: ...

    @property
    def steps(self) -> list[Value]: ...

class Next:
    """
    What a loop's body returns. The condition says whether to take another iteration.
    """

    def __init__(self, carried: Sequence[Value | float | numpy.typing.NDArray[Any]] = (), stacked: Sequence[Steps | Value] = (), condition: Value | float | numpy.typing.NDArray[Any] | None = None) -> None: ...

class Cut:
    def __init__(self, inputs: Sequence[str], outputs: Sequence[str], shapes: Mapping[str, Sequence[int | str]], signature: str, /) -> None: ...

class Network:
    """A model being defined in code, or edited. One thread at a time."""

    def __init__(self) -> None: ...

    def input(self, name: str, shape: Sequence[int | str], dtype: object = 'float32') -> Value:
        """A name in the shape is a dynamic dimension."""

    def output(self, name: str, value: Value | float | numpy.typing.NDArray[Any]) -> None: ...

    @property
    def inputs(self) -> dict[str, Type]: ...

    @property
    def outputs(self) -> dict[str, Type]: ...

    def find(self, op: str = '', name: str = '') -> list[Node]:
        """
        In order, with the nodes inside loops and branches. A name may hold * and ?.
        """

    def tensor(self, name: str) -> Value: ...

    def replace(self, old: Value | float | numpy.typing.NDArray[Any], new: Value | float | numpy.typing.NDArray[Any]) -> None:
        """Whatever read `old` reads `new`, except what `new` is computed from."""

    def remove(self, node: Node) -> None:
        """Whatever read the node's first output reads its first input."""

    def rename(self, port: str, name: str) -> None: ...

    def transpose_port(self, port: str, order: Sequence[int]) -> None: ...

    def cast_port(self, port: str, dtype: object) -> None: ...

    def _set_metadata(self, arg0: str, arg1: bytes, /) -> None: ...

    def bind(self, input: str, value: object) -> None:
        """Makes an input a constant."""

    def save_onnx(self, path: str | os.PathLike[str]) -> None: ...

    def op(self, op: str, inputs: Sequence[Value | float | numpy.typing.NDArray[Any] | None], **attributes) -> list[Value]:
        """Any op of docs/reference/ops.md, or a custom one."""

    def conv(self, x: Value | float | numpy.typing.NDArray[Any], weights: Value | float | numpy.typing.NDArray[Any], bias: Value | float | numpy.typing.NDArray[Any] | None = None, strides: Sequence[int] = (), pads: Sequence[int] = (), dilations: Sequence[int] = (), groups: int = 1) -> Value:
        """Pads are all beginnings, then all ends."""

    def dense(self, x: Value | float | numpy.typing.NDArray[Any], weights: Value | float | numpy.typing.NDArray[Any], bias: Value | float | numpy.typing.NDArray[Any] | None = None) -> Value:
        """Along the last axis, with weights [outputs, inputs]."""

    def batch_norm(self, x: Value | float | numpy.typing.NDArray[Any], scale: Value | float | numpy.typing.NDArray[Any], bias: Value | float | numpy.typing.NDArray[Any], mean: Value | float | numpy.typing.NDArray[Any], variance: Value | float | numpy.typing.NDArray[Any], epsilon: float = 1e-05) -> Value: ...

    def layer_norm(self, x: Value | float | numpy.typing.NDArray[Any], scale: Value | float | numpy.typing.NDArray[Any] | None = None, bias: Value | float | numpy.typing.NDArray[Any] | None = None, epsilon: float = 1e-05) -> Value: ...

    def relu(self, x: Value | float | numpy.typing.NDArray[Any]) -> Value: ...

    def sigmoid(self, x: Value | float | numpy.typing.NDArray[Any]) -> Value: ...

    def tanh(self, x: Value | float | numpy.typing.NDArray[Any]) -> Value: ...

    def softmax(self, x: Value | float | numpy.typing.NDArray[Any], axis: int = -1) -> Value: ...

    def recurrent(self, x: Value | float | numpy.typing.NDArray[Any], cell: str, weights: Sequence[Mapping[str, Gate]], bidirectional: bool = False, lengths: Value | float | numpy.typing.NDArray[Any] | None = None, initial_hidden: Value | float | numpy.typing.NDArray[Any] | None = None, initial_cell: Value | float | numpy.typing.NDArray[Any] | None = None) -> tuple[Value, Value, Value | None]:
        """
        Over x [N, S, E], with the gates by name of each layer's directions. Gives the sequence, the hidden state and an LSTM's cell state.
        """

    def size(self, x: Value | float | numpy.typing.NDArray[Any], axis: int) -> Value: ...

    def reshape(self, x: Value | float | numpy.typing.NDArray[Any], sizes: Sequence[Value | float | numpy.typing.NDArray[Any]]) -> Value: ...

    def transpose(self, x: Value | float | numpy.typing.NDArray[Any], order: Sequence[int]) -> Value: ...

    def concat(self, parts: Sequence[Value | float | numpy.typing.NDArray[Any]], axis: int) -> Value: ...

    def slice(self, x: Value | float | numpy.typing.NDArray[Any], axis: int, begin: Value | float | numpy.typing.NDArray[Any], end: Value | float | numpy.typing.NDArray[Any] | None = None) -> Value: ...

    def gather(self, x: Value | float | numpy.typing.NDArray[Any], indices: Value | float | numpy.typing.NDArray[Any], axis: int = 0) -> Value: ...

    def cast(self, x: Value | float | numpy.typing.NDArray[Any], dtype: object) -> Value: ...

    def loop(self, body: Callable[[Trip], Next], carried: Sequence[Value | float | numpy.typing.NDArray[Any]] = (), iterators: Sequence[Steps | Value] = (), count: Value | float | numpy.typing.NDArray[Any] | None = None, condition: Value | float | numpy.typing.NDArray[Any] | None = None) -> list[Value]:
        """Gives the last carried values, then the stacked ones."""

    def conditional(self, condition: Value | float | numpy.typing.NDArray[Any], then_branch: Callable[[], Sequence[Value | float | numpy.typing.NDArray[Any]]], else_branch: Callable[[], Sequence[Value | float | numpy.typing.NDArray[Any]]]) -> list[Value]: ...

    def max_pool(self, x: Value | float | numpy.typing.NDArray[Any], size: Sequence[int], strides: Sequence[int] = (), pads: Sequence[int] = ()) -> Value:
        """Strides default to the size."""

    def average_pool(self, x: Value | float | numpy.typing.NDArray[Any], size: Sequence[int], strides: Sequence[int] = (), pads: Sequence[int] = ()) -> Value:
        """Strides default to the size."""

def read(arg0: str | os.PathLike[str], arg1: Cut, /) -> Network: ...

class Context:
    """
    The memory and the GPU queue for calls of an Engine. One thread at a time.
    """

    def run(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """As Engine.run."""

    def run_into(self, inputs: dict[str, Any], outputs: dict[str, Any], cuda_stream: int | None = None) -> None:
        """
        Into the caller's arrays. Given a CUDA stream's handle, it runs in that stream's order, and does not wait.
        """

    def wait(self) -> None:
        """Until what ran on a CUDA stream is done."""

    def output_shapes(self, input_shapes: Sequence[Sequence[int]]) -> list[list[int]]:
        """Both in the engine's order."""

    def cancel(self) -> None:
        """From another thread: makes the call that is running raise Cancelled."""

class _CacheReader:
    def __call__(self, arg: str, /) -> object: ...

class Stream:
    """
    Runs sequences a chunk at a time: one with no id, and any number by id. One thread at a time.
    """

    def run(self, inputs: dict[str, Any], ids: Sequence[int] | None = None, lengths: Sequence[int] | None = None) -> dict[str, Any]:
        """
        Row i goes on with the stream ids[i], and has lengths[i] steps or all. An initial state is read on a sequence's first call alone, and is zeros if it is left out.
        """

    def output_lengths(self) -> dict[str, list[int]]:
        """The steps in each row of each output of the last call with ids."""

    @property
    def delay(self) -> int:
        """By how many steps of the input the outputs lag, at most."""

    def flush(self, inputs: dict[str, Any] | None = None, ids: Sequence[int] | None = None) -> dict[str, Any]:
        """
        Ends a sequence, and gives the steps that were held back. Takes the inputs that do not change with time.
        """

    def reset(self, ids: Sequence[int] | None = None) -> None:
        """Forgets these streams, or all."""

    def ids(self) -> list[int]: ...

    def non_finite(self) -> list[int]:
        """The ids of the streams whose state holds a NaN or an infinity."""

    @property
    def state_names(self) -> list[str]: ...

    def state(self, id: int | None = None) -> list[numpy.typing.NDArray[Any]]:
        """A copy, for restore()."""

    def restore(self, state: Sequence[numpy.typing.NDArray[Any]], id: int | None = None) -> None: ...

    def save(self, path: str | os.PathLike[str], ids: Sequence[int] | None = None, note: str = '') -> None:
        """These streams, or all. The file is written whole or not at all."""

    def load(self, path: str | os.PathLike[str], ids: Sequence[int] | None = None) -> str:
        """Replaces these streams, or all, with the file's, and returns its note."""

    def cancel(self) -> None:
        """From another thread: makes the call that is running raise Cancelled."""

class Engine:
    """
    A model compiled for one device, for every input size. Threads may share it.
    """

    @property
    def inputs(self) -> dict[str, Type]: ...

    @property
    def outputs(self) -> dict[str, Type]: ...

    @property
    def device(self) -> str: ...

    @property
    def precision(self) -> str: ...

    def run(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """
        The outputs by name, in order: NumPy arrays or, if an input is on the GPU, arrays of its library there.
        """

    def context(self) -> Context: ...

    def run_many(self, calls: Sequence[dict[str, Any]], *, return_errors: bool = False) -> list[Any]:
        """
        As run() on each call, in shared batches. With return_errors, a call that fails gives its Error.
        """

    def stream(self, ties: Mapping[str, str] | None = None) -> Stream:
        """
        With ties, from an input to an output, each of those outputs is its input on the next call.
        """

    def save(self, path: str | os.PathLike[str]) -> None: ...

    def with_settings(self, **settings: object) -> Engine:
        """The engine with these settings for images added to its own."""

    @property
    def metadata(self) -> dict[str, str]:
        """What the source says about itself, such as ONNX's metadata_props."""

    def serialize(self) -> bytes:
        """What save() would write."""

    def copy_to(self, place: str, array: object) -> object:
        """A copy of the array on the "host" or the "gpu"."""

    def _copy(self, arg0: object, arg1: object, /) -> None: ...

    def _metadata(self, arg: str, /) -> bytes | None: ...

    def _options(self) -> tuple[str, int, int]: ...

class Options:
    def __init__(self, device: str, precision: str | None, threads: int, keep_fp32: Sequence[str], max_loop_trips: int) -> None: ...

@overload
def build(arg0: str | os.PathLike[str], arg1: Options, arg2: Cut, /) -> Engine: ...

@overload
def build(arg0: Network, arg1: Options, /) -> Engine: ...

def load(arg0: str | os.PathLike[str], arg1: Options, /) -> Engine: ...

class Finding:
    """A line of text, a class or an object."""

    def __init__(self, text: str = '', class_id: int = -1, score: float = 1.0, box: Sequence[tuple[float, float]] | Sequence[float] | None = None) -> None: ...

    @property
    def text(self) -> str: ...

    @property
    def class_id(self) -> int: ...

    @property
    def score(self) -> float: ...

    @property
    def box(self) -> list[tuple[float, float]] | None:
        """
        Its corners, clockwise from the top left; None if it is about the whole image.
        """

    @property
    def track(self) -> int:
        """The same in every frame if it is tracked, and otherwise -1."""

    @property
    def parts(self) -> list[Finding]:
        """What later stages found inside the box."""

    @property
    def keypoints(self) -> list[tuple[float, float, float]]:
        """The x, y and score of each."""

    @property
    def mask(self) -> numpy.typing.NDArray[Any] | None:
        """uint8 [height, width], 1 on the object. It is stretched over the box."""

    @property
    def values(self) -> numpy.typing.NDArray[Any] | None:
        """Of the parser 'tensors': the output that `text` names."""

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[bytes, int, float, list[list[float]], list[Finding], list[list[float]], numpy.typing.NDArray[Any] | None, int, numpy.typing.NDArray[Any] | None]: ...

    def __setstate__(self, arg: tuple[bytes, int, float, Sequence[Sequence[float]], Sequence[Finding], Sequence[Sequence[float]], numpy.typing.NDArray[Any] | None, int, numpy.typing.NDArray[Any] | None], /) -> None: ...

class Frame:
    """
    An image of a file or a video, with what was found in it or why that failed.
    """

    @property
    def path(self) -> str: ...

    @property
    def index(self) -> int | None: ...

    @property
    def picture(self) -> numpy.typing.NDArray[Any]: ...

    @property
    def findings(self) -> list[Finding]: ...

    @property
    def error(self) -> str: ...

    @property
    def page(self) -> int | None:
        """From 1, in a PDF or a TIFF of several pages."""

    @property
    def seconds(self) -> float | None:
        """From a video's start."""

    @property
    def source(self) -> int:
        """Which of the given paths it came from."""

class Track:
    """An object that was followed until it left."""

    @property
    def finding(self) -> Finding:
        """As it was last seen, with the parts that won the vote."""

    @property
    def first_frame(self) -> int: ...

    @property
    def last_frame(self) -> int: ...

    @property
    def path(self) -> str: ...

    @property
    def source(self) -> int: ...

class VideoWriter:
    """
    Encodes images as .webm, .mkv, .avi or .mp4. The file appears whole, when it is closed.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None: ...

    def write(self, picture: numpy.typing.NDArray[Any] | str | os.PathLike[str], seconds: float | None = None) -> None: ...

    def close(self) -> None: ...

    def __enter__(self) -> VideoWriter: ...

    def __exit__(self, *raised: object) -> None: ...

class Pipeline:
    """
    Stages of preprocessing, an engine and a parser, each on the boxes before it. One thread at a time.
    """

    def __init__(self, first: Engine, second: Engine | None = None, *later: Engine) -> None: ...

    def run(self, picture: numpy.typing.NDArray[Any] | str | os.PathLike[str]) -> list[Finding]:
        """On a file, or on uint8 pixels in RGB or grey."""

    def run_regions(self, picture: numpy.typing.NDArray[Any] | str | os.PathLike[str], regions: Sequence[Sequence[tuple[float, float]] | Sequence[float]]) -> list[list[Finding]]: ...

    def run_many(self, pictures: Sequence[numpy.typing.NDArray[Any] | str | os.PathLike[str]]) -> list[list[Finding]]:
        """As run() on each, in batches."""

    def run_files(self, paths: Sequence[str | os.PathLike[str]], consume: Callable[[Frame], None]) -> None:
        """
        Calls consume(frame) for each image of these files, folders and videos, in order.
        """

    def run_sources(self, paths: Sequence[str | os.PathLike[str]], consume: Callable[[Frame], None], conclude: Callable[[Track], None] | None = None) -> None:
        """
        The same, side by side. With conclude, boxes are tracked, and it gets each object once it has left.
        """

def read_picture(path: str | os.PathLike[str]) -> numpy.typing.NDArray[Any]:
    """As uint8 [height, width, 3] in RGB."""

def write_picture(path: str | os.PathLike[str], picture: numpy.typing.NDArray[Any]) -> None:
    """As PNG."""

def draw(picture: numpy.typing.NDArray[Any] | str | os.PathLike[str], findings: Sequence[Finding]) -> numpy.typing.NDArray[Any]: ...

def register_parser(name: str, parser: Callable[..., Any]) -> None:
    """
    parser(outputs, width, height, settings) gives Findings, with boxes in the pixels of the model's input.
    """

def build_bytes(arg0: bytes, arg1: str, arg2: Options, arg3: Cut, /) -> object: ...

def load_bytes(arg0: bytes, arg1: Options, /) -> object: ...

def read_bytes(arg0: bytes, arg1: str, arg2: Cut, /) -> Network: ...

def view(arg0: int, arg1: object, arg2: Sequence[int], arg3: bool, /) -> object: ...

def describe(arg: object, /) -> tuple[int, str, list[int], bool]: ...

class CalibrationOptions:
    def __init__(self, precision: str, method: str | None, percentile: float, max_error: float | None) -> None: ...

class Calibration:
    """
    A quantised engine, with the error it has and the layers left in floats.
    """

    @property
    def engine(self) -> Engine: ...

    @property
    def error(self) -> float | None: ...

    @property
    def kept(self) -> list[str]: ...

    @property
    def report(self) -> str: ...

def calibrate_on_samples(arg0: object, arg1: Iterable[Any], arg2: CalibrationOptions, /) -> Calibration: ...

def calibrate_on_path(arg0: object, arg1: str | os.PathLike[str], arg2: CalibrationOptions, /) -> Calibration: ...

def calibrate_from_cache(arg0: object, arg1: bytes, arg2: CalibrationOptions, /) -> Calibration: ...

def calibration_cache(arg0: object, arg1: Iterable[Any], arg2: CalibrationOptions, /) -> bytes: ...

def register_op(name: str, output_types: Callable[..., Any], cpu: Callable[..., Any], cuda: Callable[..., Any] | None = None, attributes: Mapping[str, int | float | str | Sequence[int] | Sequence[float]] | None = None) -> None:
    """
    Adds a custom op: output_types(*types, **attributes), cpu(*arrays, **attributes) and, optionally, cuda(inputs, outputs, stream, **attributes).
    """

def load_plugin(path: str | os.PathLike[str]) -> None:
    """Loads a shared library of custom ops and parsers."""

def set_seed(seed: int) -> None:
    """Restarts the generator from which the random ops of every engine draw."""

def set_logger(logger: Callable[..., Any] | None) -> None: ...
