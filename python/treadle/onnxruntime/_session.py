"""InferenceSession."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

import treadle
from treadle._lacking import Partial
from treadle.onnxruntime._binding import IOBinding, OrtValue
from treadle.onnxruntime._options import CPU, WAYS, Provider, ProviderOptions, Providers, RunOptions, SessionOptions
from treadle.onnxruntime._ports import ModelMetadata, NodeArg

_Names = Sequence[str] | None


class InferenceSession(Partial):
    """Threads may share it. It also opens every other model that treadle.build does."""

    _ways = WAYS

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[ProviderOptions] | None = None,
        disabled_optimizers: Sequence[str] = (),
        enable_fallback: bool = True,
    ) -> None:
        self._source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.path.abspath(path_or_bytes)
        self._options = sess_options or SessionOptions()
        self.set_providers(providers, provider_options)
        if self._options.optimized_model_filepath:
            treadle.read(self._source).save_onnx(self._options.optimized_model_filepath)

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[ProviderOptions] | None = None
    ) -> None:
        provider = Provider.choose(providers, provider_options)
        threads = max(self._options.intra_op_num_threads, 0)
        engine = treadle.build(self._source, device=provider.device(), precision=provider.precision(), threads=threads)
        if shapes := self._overridden_shapes(engine):
            engine = treadle.build(engine.serialize(), device=engine.device, threads=threads, shapes=shapes)
        self._engine, self._outputs = engine, list(engine.outputs)
        self._provider = provider if engine.device == "cuda" else Provider(CPU, {})
        self._idle: list[treadle.Context] = []

    def _overridden_shapes(self, engine: treadle.Engine) -> dict[str, list[int | str]]:
        fixed = self._options._sizes
        return {
            port.name: [fixed.get(size, size) for size in port.shape]
            for port in map(NodeArg.of, engine.inputs, engine.inputs.values())
            if fixed.keys() & port.shape
        }

    def get_providers(self) -> list[str]:
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, Any]]:
        return {self._provider.name: dict(self._provider.options), CPU: {}}

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg.of(name, port) for name, port in self._engine.inputs.items()]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg.of(name, port) for name, port in self._engine.outputs.items()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None: weights are constants."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._source, self._engine)

    def disable_fallback(self) -> None:
        """A call never falls back to another device."""

    def _output_names(self, names: _Names) -> Sequence[str]:
        for name in names or ():
            if name not in self._outputs:
                raise treadle.Error(f"there is no output named '{name}'; the outputs are: {', '.join(self._outputs)}")
        return names or self._outputs

    @contextmanager
    def _context(self, options: RunOptions | None) -> Iterator[treadle.Context]:
        idle, running = self._idle, options._running if options else set()
        try:
            context = idle.pop()
        except IndexError:
            context = self._engine.context()
        running.add(context)
        try:
            if options and options.terminate:
                raise treadle.Cancelled("the call was cancelled, since RunOptions.terminate is set")
            yield context
        finally:
            running.discard(context)
            idle.append(context)

    def _run(self, names: _Names, feed: Mapping[str, Any], options: RunOptions | None) -> list[Any]:
        names = self._output_names(names)
        if options is None:
            results = self._engine.run(dict(feed))
        else:
            with self._context(options) as context:
                results = context.run(dict(feed))
        return [results[name] for name in names]

    def run(
        self, output_names: _Names, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[NDArray[Any]]:
        results = self._run(output_names, input_feed, run_options)
        return [result if isinstance(result, np.ndarray) else OrtValue(result).numpy() for result in results]

    def run_with_ort_values(
        self, output_names: _Names, input_dict_ort_values: Mapping[str, OrtValue], run_options: RunOptions | None = None
    ) -> list[OrtValue]:
        return list(map(OrtValue, self._run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: _Names,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray[Any]], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls callback(outputs, user_data, error) on another thread."""

        def work(feed: dict[str, Any]) -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except (treadle.Error, treadle.Cancelled) as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work, args=[dict(input_feed)]).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        with self._context(run_options) as context:
            iobinding._run(context, self._provider.stream())
