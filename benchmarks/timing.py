"""What the benchmark scripts share: tarn and a peer take turns, and each figure is a median."""

import argparse
import ctypes
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch


def parser_for(description: str | None, rounds: int, seconds: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tarn", type=lambda text: Path(text).absolute())
    parser.add_argument("--device", default="cpu", help="tarn's; PyTorch uses the GPU if this is cuda")
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--seconds", type=float, default=seconds)
    parser.add_argument("--tf32", action="store_true", help="let PyTorch use TF32; TARN_TF32=1 lets tarn")
    return parser


def prepare_peer(arguments: argparse.Namespace) -> str:
    """Gives PyTorch's device."""
    # tarn keeps freed memory for the next step; these two settings let PyTorch do so too.
    libc = ctypes.CDLL(None)
    libc.mallopt(-1, 2**31 - 1)  # M_TRIM_THRESHOLD
    libc.mallopt(-4, 0)  # M_MMAP_MAX
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = arguments.tf32
    return "cuda" if arguments.device == "cuda" else "cpu"


def milliseconds(step: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    while len(times) < 6 or sum(times[3:]) < seconds:
        start = time.perf_counter()
        step()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    time.sleep(0.2)  # The peer's threads spin for a while, and would slow whoever is next.
    return 1e3 * statistics.median(times[3:])


def report_of(*command: object) -> dict[str, Any]:
    run = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if run.returncode != 0:
        raise SystemExit(run.stderr)
    return json.loads(run.stdout)


def tarn_milliseconds(arguments: argparse.Namespace, model: Path, mode: str, batch: int, *more: str) -> float:
    flags = ["--mode", mode, "--batch-size", batch, "--seconds", arguments.seconds, "--device", arguments.device]
    return report_of(arguments.tarn, "bench", model, *flags, *more, "--json")["median_ms"]


def in_turns(rounds: int, *measures: Callable[[], float]) -> list[float]:
    table = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*table, strict=True)]
