"""A torch.nn.Module as ONNX, with every size dynamic that can be.

PyTorch's exporters bake sizes in without saying so. So each size is tried: it stays dynamic if the module takes twice
as much of it, and the exported model then agrees with the module.
"""

import importlib.util
import inspect
import logging
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

import treadle

_Inputs = dict[str, Any]
# The axes, by input, that must grow together.
_Group = frozenset[tuple[str, int]]
# Of the largest value. A baked size gives far more, and rounding far less.
_TOLERANCE = 0.02


def _flattened(value: Any, name: str) -> _Inputs:
    if isinstance(value, torch.Tensor):
        return {name: value}
    if isinstance(value, Mapping):
        parts = [(key if name == "output" else f"{name}_{key}", part) for key, part in value.items()]
    else:
        parts = [(f"{name}_{i}", part) for i, part in enumerate(value)] if isinstance(value, list | tuple) else []
    return {key: tensor for label, part in parts for key, tensor in _flattened(part, label).items()}


def _replaced(value: Any, tensors: Any) -> Any:
    """With the next of `tensors` for each that _flattened finds."""
    if isinstance(value, torch.Tensor):
        return next(tensors)
    if isinstance(value, Mapping):
        return {key: _replaced(part, tensors) for key, part in value.items()}
    return type(value)(_replaced(part, tensors) for part in value) if isinstance(value, list | tuple) else value


class _Flat(torch.nn.Module):
    """From tensors to tensors. Every other argument is a constant."""

    def __init__(self, module: Any, examples: Any) -> None:
        super().__init__()
        self.module, self.by_keyword = module, isinstance(examples, Mapping)
        if not self.by_keyword:
            values = examples if isinstance(examples, list | tuple) else [examples]
            examples = dict(zip(_parameter_names(module, len(values)), values, strict=True))
        self.examples = dict(examples)
        self.inputs = {
            key: tensor for name, value in examples.items() for key, tensor in _flattened(value, name).items()
        }

    def named_outputs(self, *tensors: Any) -> _Inputs:
        arguments = _replaced(self.examples, iter(tensors))
        return _flattened(self.module(**arguments) if self.by_keyword else self.module(*arguments.values()), "output")

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        return tuple(self.named_outputs(*tensors).values())


def _parameter_names(module: Any, count: int) -> list[str]:
    if isinstance(module, torch.jit.ScriptModule):
        names = [argument.name for argument in module.forward.schema.arguments[1:]]
    else:
        parameters = inspect.signature(module.forward).parameters.values()
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [names[i] if i < len(names) else f"input_{i}" for i in range(count)]


def _doubled(inputs: _Inputs, group: _Group) -> _Inputs:
    inputs = dict(inputs)
    for name, axis in group:
        inputs[name] = torch.cat([inputs[name], inputs[name].flip(axis)], axis)
    return inputs


def _takes(flat: _Flat, inputs: _Inputs) -> bool:
    try:
        flat(*inputs.values())
    except Exception:  # a module may refuse a size in any way
        return False
    return True


def _dynamic_groups(flat: _Flat) -> list[_Group]:
    sizes = {(name, axis): size for name, tensor in flat.inputs.items() for axis, size in enumerate(tensor.shape)}
    groups: list[_Group] = []
    for (name, axis), size in sizes.items():
        if any((name, axis) in group for group in groups):
            continue
        equal = [place for place in sizes if place[0] != name and sizes[place] == size]
        # Alone; with the same axis of the other inputs; with their last of that size; with their first.
        partners = [
            [],
            [place for place in equal if place[1] == axis],
            [*dict(equal).items()],
            [*dict(equal[::-1]).items()],
        ]
        tries = dict.fromkeys(frozenset([(name, axis), *others]) for others in partners)
        if group := next((group for group in tries if _takes(flat, _doubled(flat.inputs, group))), None):
            groups.append(group)
    return groups


def _write(flat: _Flat, inputs: _Inputs, groups: list[_Group], path: Path) -> None:
    axes: dict[str, dict[int, str]] = {name: {} for name in inputs}
    for group in groups:
        for name, axis in group:
            axes[name][axis] = "{}_{}".format(*min(group))
    outputs = [f"{name}_out" if name in inputs else name for name in flat.named_outputs(*inputs.values())]
    # The newer exporter bakes in the length of a recurrent layer, and takes no TorchScript.
    needs_tracing = any(isinstance(part, torch.nn.RNNBase | torch.jit.ScriptModule) for part in flat.modules())
    if needs_tracing or not importlib.util.find_spec("onnxscript"):
        options: dict[str, Any] = {"dynamo": False, "dynamic_axes": axes}
    else:
        automatic = tuple(dict.fromkeys(each, torch.export.Dim.AUTO) for each in axes.values())
        options = {"dynamo": True, "dynamic_shapes": (automatic,), "optimize": False}
    # Tracing a call of TorchScript needs its caller in TorchScript too.
    is_script = any(isinstance(part, torch.jit.ScriptModule) for part in flat.modules())
    model = torch.jit.trace(flat, tuple(inputs.values()), check_trace=False) if is_script else flat
    torch.onnx.export(
        model,
        tuple(inputs.values()),
        str(path),
        input_names=list(inputs),
        output_names=outputs,
        verbose=False,
        **options,
    )


def _agrees(engine: treadle.Engine, flat: _Flat, inputs: _Inputs, has_noise: bool) -> bool:
    try:
        results = engine.run({name: inputs[name].cpu() for name in engine.inputs}).values()
    except treadle.Error:
        return False
    for result, tensor in zip(results, flat(*inputs.values()), strict=True):
        wanted = tensor.cpu().double().numpy()
        if result.shape != wanted.shape:
            return False
        limit = _TOLERANCE * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        if tensor.is_floating_point() and not has_noise and not np.allclose(result, wanted, 0, limit, equal_nan=True):
            return False
    return True


def _export(flat: _Flat, path: Path) -> None:
    has_noise = not all(map(torch.equal, flat(*flat.inputs.values()), flat(*flat.inputs.values())))
    groups = _dynamic_groups(flat)
    while True:
        # The exporters take a size of 1 for a constant.
        inputs = flat.inputs
        for group in groups:
            if all(inputs[name].shape[axis] == 1 for name, axis in group) and _takes(flat, _doubled(inputs, group)):
                inputs = _doubled(inputs, group)
        _write(flat, inputs, groups, path)
        engine = treadle.build(path, device="cpu")
        trials = [(group, larger) for group in groups if _takes(flat, larger := _doubled(inputs, group))]
        baked = [group for group, larger in trials if not _agrees(engine, flat, larger, has_noise)]
        if not baked:
            return
        for name, axis in map(min, baked):
            logging.getLogger("treadle").warning(
                "axis %d of '%s' stays fixed: PyTorch's export bakes it in", axis, name
            )
        groups = [group for group in groups if group not in baked]


def export(module: Any, examples: Any, folder: Path) -> Path:
    """In evaluation mode. The module is left as it was."""
    modes = {part: part.training for part in module.modules()}
    flat = _Flat(module, examples)
    if not flat.inputs:
        raise TypeError("a torch.nn.Module needs example_inputs: a tensor, a tuple of them, or a dict by keyword")
    try:
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            _export(flat.eval(), folder / "model.onnx")
    finally:
        for part, is_training in modes.items():
            part.training = is_training
    return folder / "model.onnx"
