"""Time a training step on a GPU in tarn and in PyTorch, which runs it eagerly and as a CUDA graph.

    python benchmarks/gpu.py build/tarn --device cuda

Each model has two rows. PyTorch's defaults, which allow TF32 in convolutions, stand beside tarn's TF32, and strict
float32 beside tarn's default. PyTorch counts with its faster memory format.
"""

import argparse
from functools import partial
from pathlib import Path

import torch
from compare import MODELS, Step, training_steps
from timing import in_turns, milliseconds, parser_for, prepare_peer, tarn_milliseconds

WARM_UP_STEPS = 3


def as_cuda_graph(step: Step) -> Step:
    # PyTorch asks for the first steps to run on a stream other than the default one.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_STEPS):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()

    def replay(_holds_the_tensors: Step = step) -> None:
        graph.replay()

    return replay


def least_milliseconds(steps: list[Step], seconds: float) -> float:
    return min((milliseconds(step, seconds) for step in steps), default=float("nan"))


def measure(arguments: argparse.Namespace, device: str, path: Path, precision: str) -> list[float]:
    torch.backends.cudnn.allow_tf32 = precision == "tf32"
    torch.backends.cuda.matmul.allow_tf32 = False
    batch = int(path.stem.rpartition("-b")[2])
    eager = training_steps(path, batch, device)
    graphs = []
    if device == "cuda":
        graphs = [as_cuda_graph(step) for step in training_steps(path, batch, device, capturable=True)]
    return in_turns(
        arguments.rounds,
        partial(least_milliseconds, eager, arguments.seconds),
        partial(least_milliseconds, graphs, arguments.seconds),
        partial(tarn_milliseconds, arguments, path, "train", batch, "--precision", precision),
    )


def main() -> None:
    parser = parser_for(__doc__, rounds=3, seconds=0.3)
    parser.add_argument("models", nargs="*", type=Path, default=sorted(MODELS.iterdir()))
    arguments = parser.parse_intermixed_args()
    device = prepare_peer(arguments)
    print("| Model | Precision | PyTorch, ms | As a graph, ms | tarn, ms | Beside eager | Beside the graph |")
    print("|---" * 7 + "|")
    for path in arguments.models:
        for precision in ("tf32", "float32"):
            eager, graph, ours = measure(arguments, device, path, precision)
            times = f"{eager:.3g} | {graph:.3g} | {ours:.3g}"
            print(f"| {path.stem} | {precision} | {times} | {eager / ours:.2f}x | {graph / ours:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
