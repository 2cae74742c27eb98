"""Time tarn on ONNX files that PyTorch exported, at 224 pixels, and print a Markdown table.

    imported.py TARN

Prediction of one sample is beside ONNX Runtime on the same file. A training step of 16 samples with Adam is beside
PyTorch on the same graph, once with batch normalization folded in both, and once in neither.
"""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torchvision
from compare import Step, fastest, onnx_runtime_step
from timing import in_turns, parser_for, prepare_peer, tarn_milliseconds
from torch.fx.experimental.optimization import fuse
from torch.nn import functional

ARCHITECTURES: dict[str, dict[str, Any]] = {"resnet18": {}, "mobilenet_v2": {"dropout": 0.0}}
SAMPLE_SHAPE = (3, 224, 224)
CLASSES = 1000
TRAINING_BATCH = 16


def exported(model: Any, path: Path, folds: bool) -> Path:
    names: dict[str, Any] = {"input_names": ["x"], "output_names": ["y"]}
    x = torch.randn(1, *SAMPLE_SHAPE)
    torch.onnx.export(model.eval(), x, path, do_constant_folding=folds, dynamo=False, **names)
    return path


def new_model(name: str) -> Any:
    """The exporter stores equal weights once, and so would tie those that start as zeros or ones."""
    model = torchvision.models.get_model(name, **ARCHITECTURES[name])
    with torch.no_grad():
        for weight in model.state_dict().values():
            if weight.ndim == 1:
                weight += 0.01 * torch.rand_like(weight)
    return model


def training_step(name: str, folds: bool, layout: Any) -> Step:
    model = fuse(new_model(name).eval()) if folds else new_model(name).train()
    model = model.to(memory_format=layout)
    x = torch.randn(TRAINING_BATCH, *SAMPLE_SHAPE).contiguous(memory_format=layout)
    labels = torch.randint(CLASSES, (TRAINING_BATCH,))
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        functional.cross_entropy(model(x), labels).backward()
        optimizer.step()

    return step


def jobs(name: str, folder: Path) -> Iterator[tuple[str, list[Step], Path, str, int]]:
    """A title, the peer's ways to do the job, and tarn's file, mode and batch size."""
    files = {folds: exported(new_model(name), folder / f"{name}-{folds}.onnx", folds) for folds in (True, False)}
    x = torch.randn(1, *SAMPLE_SHAPE).numpy()
    counts = sorted({1, len(os.sched_getaffinity(0))})
    yield "predict", [onnx_runtime_step(files[True].read_bytes(), x, n) for n in counts], files[True], "predict", 1
    for folds, title in ((True, "train, folded"), (False, "train, with batch normalization")):
        steps = [training_step(name, folds, layout) for layout in (torch.channels_last, torch.contiguous_format)]
        yield title, steps, files[folds], "train", TRAINING_BATCH


def main() -> None:
    arguments = parser_for(__doc__, rounds=3, seconds=0.5).parse_args()
    prepare_peer(arguments)
    print("| Imported | Peer, ms | tarn, ms | Speed |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in ARCHITECTURES:
            for title, steps, file, mode, batch in jobs(name, Path(folder)):
                theirs = partial(fastest, steps, [0.0] * len(steps), arguments.seconds)
                ours = partial(tarn_milliseconds, arguments, file, mode, batch)
                peer_time, own_time = in_turns(arguments.rounds, theirs, ours)
                print(
                    f"| {name}, {title} | {peer_time:.3g} | {own_time:.3g} | {peer_time / own_time:.2f}x |", flush=True
                )
    print()


if __name__ == "__main__":
    main()
