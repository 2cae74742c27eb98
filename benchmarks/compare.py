"""Time tarn beside its peers in float32 on random data, and print a Markdown table.

    compare.py TARN train        forward, loss, backward and Adam, beside PyTorch
    compare.py TARN predict      one sample, beside the faster of ONNX Runtime and OpenVINO
    compare.py TARN transforms   per-sample gradients and attention, beside PyTorch

A peer that has several ways to run counts with its fastest. A model's file name ends in its batch size.
"""

import argparse
import io
import json
import os
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from timing import in_turns, milliseconds, parser_for, prepare_peer, report_of, tarn_milliseconds
from torch.nn import functional
from torch_model import TorchModel

MODELS = Path(__file__).parent / "models"
FIELD = Path(__file__).parent / "field"
Step = Callable[[], object]
# A name, the peer's ways to do the job, and what times tarn.
Jobs = Iterator[tuple[str, list[Step], Callable[[], float]]]


def training_steps(path: Path, batch: int, device: str, capturable: bool = False) -> list[Step]:
    """One for each memory format that the input can have."""
    description = json.loads(path.read_text())
    rank = len(description["config"]["layers"][0]["config"]["batch_shape"])
    channels_last = {4: [torch.channels_last], 5: [torch.channels_last_3d]}.get(rank, [])
    layouts = [*channels_last, torch.contiguous_format]
    return [training_step(description, batch, device, layout, capturable) for layout in layouts]


def training_step(description: dict[str, Any], batch: int, device: str, layout: Any, capturable: bool) -> Step:
    model = TorchModel(description).to(device, memory_format=layout)
    x = torch.randn(batch, *model.sample_shape, device=device).contiguous(memory_format=layout)
    classes, *space = model.output_shape
    if classes > 1:
        loss, targets = functional.cross_entropy, torch.randint(classes, (batch, *space), device=device)
    else:
        loss, targets = functional.mse_loss, torch.rand(batch, 1, *space, device=device)
    optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=capturable)

    def step() -> None:
        optimizer.zero_grad()
        loss(model(x), targets).backward()
        optimizer.step()

    return step


def train(arguments: argparse.Namespace, device: str) -> Jobs:
    for path in arguments.models:
        batch = int(path.stem.rpartition("-b")[2])
        ours = partial(tarn_milliseconds, arguments, path, "train", batch)
        yield path.stem, training_steps(path, batch, device), ours


def onnx_runtime_step(model: bytes, x: Any, threads: int) -> Step:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options)
    bound = session.io_binding()
    bound.bind_cpu_input("x", x)
    bound.bind_output("y")
    return partial(session.run_with_iobinding, bound)


def openvino_step(model: bytes, x: Any, threads: int) -> Step:
    # Importing OpenVINO reports its use over the network, unless this package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    request.set_input_tensor(openvino.Tensor(x))
    return partial(request.infer, share_outputs=True)


def prediction_steps(model: Any, x: Any) -> list[Step]:
    exported = io.BytesIO()
    torch.onnx.export(model.eval(), x, exported, input_names=["x"], output_names=["y"], dynamo=False)
    counts = sorted({1, len(os.sched_getaffinity(0))})
    peers = (onnx_runtime_step, openvino_step)
    return [peer(exported.getvalue(), x.numpy(), threads) for peer in peers for threads in counts]


def predict(arguments: argparse.Namespace, _device: str) -> Jobs:
    for path in arguments.models:
        model = TorchModel(json.loads(path.read_text()), exportable=True)
        steps = prediction_steps(model, torch.randn(1, *model.sample_shape))
        yield path.stem.rpartition("-b")[0], steps, partial(tarn_milliseconds, arguments, path, "predict", 1)


def transforms(arguments: argparse.Namespace, _device: str) -> Jobs:
    program, path = arguments.tarn.parent / "benchmarks/transforms_benchmark", MODELS / "convnet-b128.json"
    model = TorchModel(json.loads(path.read_text())).eval()
    weights = {name: weight.detach() for name, weight in model.named_parameters()}
    x, labels = torch.randn(64, *model.sample_shape), torch.randint(10, (64,))
    parts = [torch.randn(1, 1, 8192, 64, requires_grad=True) for _ in range(3)]

    def loss(given: dict[str, Any], images: Any, classes: Any) -> Any:
        return functional.cross_entropy(torch.func.functional_call(model, given, images), classes)

    def attend(is_causal: bool) -> None:
        torch.autograd.grad(functional.scaled_dot_product_attention(*parts, is_causal=is_causal).sum(), parts)

    def ours(*job: object) -> Callable[[], float]:
        return lambda: report_of(program, *job)["median_ms"]

    per_sample = torch.func.vmap(torch.func.grad(loss), (None, 0, 0))
    yield "per-sample gradients", [lambda: per_sample(weights, x[:, None], labels[:, None])], ours("per-sample", path)
    yield "batch gradient", [lambda: torch.func.grad(loss)(weights, x, labels)], ours("batch", path)
    for name, is_causal in (("attention", False), ("causal-attention", True)):
        yield f"{name}, {report_of(program, name)['peak_mb']} MB in tarn", [partial(attend, is_causal)], ours(name)


def fastest(steps: list[Step], call_costs: list[float], seconds: float) -> float:
    return min(milliseconds(step, seconds) - cost for step, cost in zip(steps, call_costs, strict=True))


def cost_of_calls(arguments: argparse.Namespace, ways: int) -> list[float]:
    """In prediction a peer is spared the cost of its Python call: its time for a model that does next to nothing."""
    if arguments.suite != "predict":
        return [0.0] * ways
    return [milliseconds(step, 0.1) for step in prediction_steps(torch.nn.Tanh(), torch.ones(1, 1))]


def chart(ratios: dict[str, float], peer: str) -> str:
    """An SVG with one bar per job, and a line where the peer is."""
    left, unit, height = 120, 440 / max(ratios.values()), 28 * len(ratios) + 40
    shapes = [f'<rect width="620" height="{height}" fill="white"/>']
    for row, (name, ratio) in enumerate(ratios.items()):
        top, end = 10 + 28 * row, left + ratio * unit
        shapes.append(f'<text x="{left - 8}" y="{top + 15}" text-anchor="end">{name}</text>')
        shapes.append(f'<rect x="{left}" y="{top}" width="{end - left:.0f}" height="20" fill="#6cb4c9"/>')
        shapes.append(f'<text x="{end + 6:.0f}" y="{top + 15}">{ratio:.1f}x</text>')
    shapes.append(f'<path d="M{left + unit:.0f} 4V{height - 26}" stroke="black"/>')
    shapes.append(f'<text x="{left + unit:.0f}" y="{height - 10}" text-anchor="middle">{peer}\'s speed</text>')
    font = 'font-family="sans-serif" font-size="14"'
    frame = f'<svg xmlns="http://www.w3.org/2000/svg" width="620" height="{height}" {font}>'
    return "\n".join([frame, *shapes, "</svg>\n"])


def main() -> None:
    suites = {"train": train, "predict": predict, "transforms": transforms}
    parser = parser_for(__doc__, rounds=5, seconds=0.5)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("models", nargs="*", type=Path, default=[*sorted(MODELS.iterdir()), *sorted(FIELD.iterdir())])
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the ratios in")
    arguments = parser.parse_intermixed_args()
    peer = "Faster peer" if arguments.suite == "predict" else "PyTorch"
    ratios = {}
    print(f"| {arguments.suite.capitalize()} | {peer}, ms | tarn, ms | Speed |\n|---|---|---|---|")
    for name, steps, ours in suites[arguments.suite](arguments, prepare_peer(arguments)):
        theirs = partial(fastest, steps, cost_of_calls(arguments, len(steps)), arguments.seconds)
        peer_time, own_time = in_turns(arguments.rounds, theirs, ours)
        ratios[name] = peer_time / own_time
        print(f"| {name} | {peer_time:.3g} | {own_time:.3g} | {ratios[name]:.2f}x |", flush=True)
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios.values()):.2f}x |\n")
    if arguments.chart:
        arguments.chart.write_text(chart(dict(sorted(ratios.items(), key=lambda entry: -entry[1])), peer))


if __name__ == "__main__":
    main()
