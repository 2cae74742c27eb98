"""Time pooling, forward and backward, in tarn and in PyTorch, beside a plain copy of the input.

    python benchmarks/pooling.py build/tarn

Needs torch. Prints a Markdown table. Each time is the median over rounds in which the three take turns.
A step reads the input and writes a gradient of its size, so the copy is the least that it could cost.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from timing import in_turns, milliseconds, parser_for, prepare_peer, tarn_milliseconds
from torch.nn import functional

# Batch, side and channels: from the end of a small network to a large photograph.
INPUTS = [(64, 8, 128), (32, 32, 64), (8, 128, 64), (64, 28, 1), (8, 224, 3), (2, 1024, 3)]
# Each is several times the 50 MB of an H100's L2 cache.
LARGE_INPUTS = [(64, 128, 64), (512, 224, 3)]
POOLS: dict[str, tuple[str, dict[str, Any], Callable[[Any], Any]]] = {
    "max 2": ("MaxPooling2D", {"pool_size": 2}, partial(functional.max_pool2d, kernel_size=2)),
    "average 3, stride 1": (
        "AveragePooling2D",
        {"pool_size": 3, "strides": 1, "padding": 1},
        partial(functional.avg_pool2d, kernel_size=3, stride=1, padding=1, count_include_pad=False),
    ),
}
for size in (1, 7, 20):
    POOLS[f"adaptive average to {size}"] = (
        "AdaptiveAveragePooling2D",
        {"output_size": size},
        partial(functional.adaptive_avg_pool2d, output_size=size),
    )
POOLS["adaptive max to 7"] = (
    "AdaptiveMaxPooling2D",
    {"output_size": 7},
    partial(functional.adaptive_max_pool2d, output_size=7),
)


def measure(
    arguments: argparse.Namespace, device: str, pool: str, sizes: tuple[int, int, int], layout: str
) -> list[float]:
    class_name, config, function = POOLS[pool]
    batch, side, channels = sizes
    shape = [batch, side, side, channels] if layout == "last" else [batch, channels, side, side]
    layer = {"class_name": class_name, "config": {**config, "data_format": f"channels_{layout}"}}
    stored = torch.randn(shape, device=device)
    target = torch.empty_like(stored)
    x = (stored.permute(0, 3, 1, 2) if layout == "last" else stored).detach().requires_grad_()
    upstream = torch.randn_like(function(x))

    def torch_step() -> None:
        # Some of PyTorch's gradients are broadcast views, which tarn would have written out.
        gradient = torch.autograd.grad(function(x), x, upstream)[0]
        gradient.contiguous(memory_format=torch.channels_last if layout == "last" else torch.contiguous_format)

    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "pool.json"
        layers = [{"class_name": "InputLayer", "config": {"shape": shape[1:]}}, layer]
        model.write_text(json.dumps({"class_name": "Sequential", "config": {"layers": layers}}))
        return in_turns(
            arguments.rounds,
            lambda: milliseconds(lambda: target.copy_(stored), arguments.seconds),
            lambda: milliseconds(torch_step, arguments.seconds),
            lambda: tarn_milliseconds(arguments, model, "gradient", batch),
        )


def main() -> None:
    parser = parser_for(__doc__, rounds=3, seconds=0.05)
    parser.add_argument("--brief", action="store_true", help="only two of the inputs")
    parser.add_argument("--small", action="store_true", help="only the smallest input")
    parser.add_argument("--large", action="store_true", help="two inputs that no GPU's cache holds")
    arguments = parser.parse_args()
    inputs = INPUTS
    if arguments.small:
        inputs = INPUTS[3:4]
    elif arguments.large:
        inputs = LARGE_INPUTS
    elif arguments.brief:
        inputs = INPUTS[2:5:2]
    device = prepare_peer(arguments)

    print("| Input | Channels | Copy, ms | " + " | ".join(POOLS) + " |\n" + "|---" * (len(POOLS) + 3) + "|")
    for batch, side, channels in inputs:
        for layout in ("last", "first"):
            times = [measure(arguments, device, pool, (batch, side, channels), layout) for pool in POOLS]
            cells = [f"{ours:.3g} ({peer / ours:.1f}x)" for _, peer, ours in times]
            copy = statistics.median(row[0] for row in times)
            print(f"| {batch}x{side}x{side} | {channels} {layout} | {copy:.2g} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
