"""Makes the ONNX models in this folder with both of PyTorch's exporters. Needs torch and onnxscript.

Each NAME.npz holds `x` and PyTorch's `y`.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn
from torch.nn import functional

FOLDER = Path(__file__).parent


class Tcn(nn.Module):
    """Residual blocks whose convolutions are padded on both sides and then trimmed."""

    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv1d(3, 3, 3, dilation=d, padding=2 * d) for d in (1, 1, 2, 2, 4, 4))

    def forward(self, x):
        x = x.transpose(1, 2)
        for pair in zip(self.convs[::2], self.convs[1::2], strict=True):
            y = x
            for conv in pair:
                y = conv(y)[:, :, : -conv.padding[0]].contiguous().relu()
            x = (x + y).relu()
        return x.transpose(1, 2)


class Mamba(nn.Module):
    """A gated depthwise convolution cut to the input's length, and a selective scan written with running sums."""

    def __init__(self) -> None:
        super().__init__()
        self.into, self.select, self.out = nn.Linear(3, 8), nn.Linear(4, 8), nn.Linear(4, 3)
        self.conv, self.decay = nn.Conv1d(4, 4, 4, groups=4, padding=3), nn.Parameter(-0.1 * torch.rand(4, 2))

    def forward(self, x):
        batch, length, _ = x.shape
        u, gate = self.into(x).chunk(2, -1)
        u = functional.silu(self.conv(u.transpose(1, 2))[..., :length]).transpose(1, 2)
        step, b, c = self.select(u.reshape(batch * length, 4)).reshape(batch, length, 8).split([4, 2, 2], -1)
        step = functional.softplus(step)
        kept = (step[..., None] * self.decay).cumsum(1).exp()
        states = ((step * u)[..., None] * b[:, :, None] / kept).cumsum(1) * kept
        return x + self.out((states * c[:, :, None]).sum(-1) * functional.silu(gate))


class Transformer(nn.Module):
    """Learnt positions, one causal attention, and one that sees the last five steps."""

    def __init__(self) -> None:
        super().__init__()
        self.into, self.positions = nn.Linear(3, 8), nn.Parameter(torch.randn(64, 8))
        self.qkv = nn.ModuleList(nn.Linear(8, 24) for _ in range(2))

    def forward(self, x):
        batch, length, _ = x.shape
        x = self.into(x) + self.positions[:length]
        age = torch.arange(length)[:, None] - torch.arange(length)
        for qkv, mask in zip(self.qkv, (None, (age >= 0) & (age < 5)), strict=True):
            q, k, v = qkv(x).reshape(batch, length, 3, 2, 4).permute(2, 0, 3, 1, 4)
            y = functional.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)
            x = functional.layer_norm(x + y.transpose(1, 2).reshape(batch, length, 8), [8])
        return x


class Spectrogram(nn.Module):
    """Centred frames, so it looks ahead."""

    def forward(self, x):
        parts = torch.stft(x.sum(-1), 8, 3, window=torch.hann_window(8), return_complex=False)
        return parts.square().sum(-1).transpose(1, 2)


def export(model: nn.Module, x: torch.Tensor, path: Path, dynamo: bool) -> None:
    sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    dynamic = {"dynamic_shapes": [sizes]} if dynamo else {"dynamic_axes": {"x": {0: "n", 1: "t"}}}
    torch.onnx.export(
        model, (x,), path, input_names=["x"], output_names=["y"], dynamo=dynamo, external_data=False, **dynamic
    )
    saved = onnx.load(path)
    for part in (saved.graph, *saved.graph.node, *saved.graph.input, *saved.graph.output, *saved.graph.value_info):
        part.ClearField("metadata_props")  # they hold stack traces
    onnx.save(saved, path)


if __name__ == "__main__":
    for kind in (Tcn, Mamba, Transformer, Spectrogram):
        torch.manual_seed(0)
        name, model, x = kind.__name__.lower(), kind().eval(), torch.randn(2, 30, 3)
        np.savez(FOLDER / f"{name}.npz", x=x.numpy(), y=model(x).detach().numpy())
        export(model, x, FOLDER / f"{name}.script.onnx", dynamo=False)
        export(model, x, FOLDER / f"{name}.dynamo.onnx", dynamo=True)
