"""The networks of breadth.py on a GPU in fp16, against PyTorch's CUDA graphs, with and without torch.compile."""

from bench.breadth import NETWORKS
from bench.gpu import compare
from bench.harness import Row, Setup, summarise

ROWS = [
    Row(name, shape, "fp16", tokens=network.tokens) for name, network in NETWORKS.items() for shape in network.shapes
]


def run(setup: Setup) -> None:
    ratios, _, passes = compare(setup, setup.chosen(ROWS))
    summarise("Over the best peer", list(ratios.values()))
    if not passes:
        raise SystemExit("some rows are outside their tolerance, and further off than PyTorch")
