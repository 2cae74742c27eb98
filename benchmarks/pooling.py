"""Time pooling, forward and backward, in tarn and in PyTorch, beside a plain copy of the input.

    python benchmarks/pooling.py build/tarn

Needs torch. Prints a Markdown table. Each time is the median over rounds in which the three take turns.
A step reads the input and writes a gradient of its size, so the copy is the least that it could cost.
"""

import argparse
import ctypes
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

# Batch, side and channels: from the end of a small network to a large photograph.
INPUTS = [(64, 8, 128), (32, 32, 64), (8, 128, 64), (64, 28, 1), (8, 224, 3), (2, 1024, 3)]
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


def milliseconds(step: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    while len(times) < 8 or sum(times) < seconds:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    time.sleep(0.1)  # PyTorch's threads spin for a while, and would slow whoever is next.
    return 1e3 * statistics.median(times[3:])


def tarn_milliseconds(tarn: str, layer: dict[str, Any], shape: list[int], seconds: float) -> float:
    layers = [{"class_name": "InputLayer", "config": {"shape": shape[1:]}}, layer]
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "pool.json"
        model.write_text(json.dumps({"class_name": "Sequential", "config": {"layers": layers}}))
        flags = ["--mode", "gradient", "--batch-size", str(shape[0]), "--seconds", str(seconds), "--json"]
        return json.loads(subprocess.check_output([tarn, "bench", model, *flags]))["median_ms"]


def measure(arguments: argparse.Namespace, pool: str, sizes: tuple[int, int, int], layout: str) -> list[float]:
    class_name, config, function = POOLS[pool]
    batch, side, channels = sizes
    shape = [batch, side, side, channels] if layout == "last" else [batch, channels, side, side]
    layer = {"class_name": class_name, "config": {**config, "data_format": f"channels_{layout}"}}
    stored = torch.randn(shape)
    target = torch.empty(shape)
    x = (stored.permute(0, 3, 1, 2) if layout == "last" else stored).detach().requires_grad_()
    upstream = torch.randn_like(function(x))

    def torch_step() -> None:
        # Some of PyTorch's gradients are broadcast views, which tarn would have written out.
        gradient = torch.autograd.grad(function(x), x, upstream)[0]
        gradient.contiguous(memory_format=torch.channels_last if layout == "last" else torch.contiguous_format)

    rounds = [
        (
            milliseconds(lambda: target.copy_(stored), arguments.seconds),
            milliseconds(torch_step, arguments.seconds),
            tarn_milliseconds(arguments.tarn, layer, shape, arguments.seconds),
        )
        for _ in range(arguments.rounds)
    ]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tarn")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.05)
    arguments = parser.parse_args()
    # tarn keeps freed memory for the next step; these two settings let PyTorch do so too.
    libc = ctypes.CDLL(None)
    libc.mallopt(-1, 2**31 - 1)  # M_TRIM_THRESHOLD
    libc.mallopt(-4, 0)  # M_MMAP_MAX

    print("| Input | Channels | Copy, ms | " + " | ".join(POOLS) + " |\n" + "|---" * (len(POOLS) + 3) + "|")
    for batch, side, channels in INPUTS:
        for layout in ("last", "first"):
            times = [measure(arguments, pool, (batch, side, channels), layout) for pool in POOLS]
            cells = [f"{ours:.2f} ({peer / ours:.1f}x)" for _, peer, ours in times]
            copy = statistics.median(row[0] for row in times)
            print(f"| {batch}x{side}x{side} | {channels} {layout} | {copy:.2f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
