"""Measure whole runs of the tarn program, and print Markdown tables.

    whole_runs.py TARN costs      an epoch beside its steps, threads, ranks, memory, start-up and Winograd's error
    whole_runs.py TARN data       Fashion-MNIST as IDX, PNG and CSV files, and ten times as much from disk
    whole_runs.py TARN accuracy   the example models on Fashion-MNIST

Needs NumPy, Pillow and GNU time. Things that are compared take turns, and each ratio is the median of the rounds.
"""

import argparse
import gzip
import json
import math
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
MODELS = ROOT / "benchmarks/models"
FASHION = Path(os.environ.get("TARN_FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
MPIRUN = ["mpirun", "--allow-run-as-root", "-n"]


@dataclass
class Run:
    result: Any
    seconds: float
    megabytes: float
    later_rate: float  # Samples per second in the epochs after the first.


def run(*words: object) -> Run:
    start = time.perf_counter()
    command = ["time", "-f", "%M", *map(str, words), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    seconds = time.perf_counter() - start
    rates = [float(rate.replace(",", "")) for rate in re.findall(r"([\d,]+) samples/s", done.stderr)]
    peak = int(done.stderr.split()[-1]) / 1024
    return Run(json.loads(done.stdout), seconds, peak, statistics.median(rates[1:] or [0]))


def in_turns(rounds: int, *commands: list[object]) -> list[list[Run]]:
    return [list(runs) for runs in zip(*([run(*words) for words in commands] for _ in range(rounds)), strict=True)]


def step_ms(runs: list[Run], batch: int) -> np.ndarray:
    return np.array([r.result.get("median_ms") or 1000 * batch / r.later_rate for r in runs])


def random_data(model: Path, count: int) -> list[object]:
    first = json.loads(model.read_text())["config"]["layers"][0]["config"]
    random = np.random.default_rng(0)
    np.save("x.npy", random.standard_normal((count, *first["batch_shape"][1:]), "float32"))
    np.save("y.npy", random.integers(0, 10, count))
    return ["--x", "x.npy", "--y", "y.npy"]


def costs(tarn: Path, rounds: int) -> None:
    print("| Model | Step in an epoch | Two threads | Two ranks | Memory beyond data, MB |", end=" ")
    print("Whole `predict`, ms | Winograd's error |\n" + "|---" * 7 + "|")
    for model in sorted(MODELS.glob("*.json")):
        batch = int(model.stem.rpartition("-b")[2])
        bench = [tarn, "bench", model, "--batch-size", batch, "--seconds", 1]
        data = random_data(model, batch * math.ceil(500 / run(*bench).result["median_ms"]))
        train = [tarn, "train", model, *data, "--batch-size", batch, "--epochs", 3]
        commands = [[*words, "--threads", threads] for words, threads in ((bench, 1), (bench, 2), (train, 2))]
        if shutil.which("mpirun"):
            commands += [[*MPIRUN, ranks, *train, "--threads", 1, "--distributed"] for ranks in (1, 2)]
        runs = in_turns(rounds, *commands)
        one, two, epoch, *by_ranks = (step_ms(each, batch) for each in runs)
        memory = max(r.megabytes for r in runs[2]) - os.path.getsize("x.npy") / 2**20

        run(*train, "--epochs", 1, "--output", "model.keras")
        predict = [tarn, "predict", "model.keras", "--x", "x.npy", "--output"]
        random_data(model, 1)
        start_up = statistics.median(run(*predict, "got.npy").seconds for _ in range(21))
        random_data(model, batch)
        run(*predict, "got.npy"), run(*predict, "exact.npy", "--no-winograd")
        error = np.abs(np.load("got.npy") - np.load("exact.npy")).max() / np.abs(np.load("exact.npy")).max()
        ranks = f"{np.median(by_ranks[0] / by_ranks[1]):.2f}x" if by_ranks else ""
        print(f"| {model.stem} | {np.median(epoch / two) - 1:+.0%} | {np.median(one / two):.2f}x | {ranks} |", end=" ")
        print(f"{memory:.0f} | {1000 * start_up:.0f} | {error:.0e} |", flush=True)


def read_fashion(split: str) -> tuple[np.ndarray, np.ndarray]:
    def read(kind: str, offset: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((FASHION / f"{split}-{kind}-ubyte.gz").read_bytes()), "uint8", -1, offset)

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)


def write_pictures(folder: str, x: np.ndarray, y: np.ndarray) -> None:
    for number, (pixels, label) in enumerate(zip(x, y, strict=True)):
        os.makedirs(f"{folder}/{label}", exist_ok=True)
        Image.fromarray(pixels.reshape(28, 28)).save(f"{folder}/{label}/{number}.png")


def write_fashion() -> None:
    x, y = read_fashion("train")
    write_pictures("png/train", x, y)
    write_pictures("png/test", *read_fashion("t10k"))
    header = ",".join(["label", *(f"pixel{number}" for number in range(784))])
    np.savetxt("train.csv", np.column_stack([y, x]), "%d", ",", header=header, comments="")
    for times in (1, 10):
        np.save(f"train-x{times}.npy", np.tile(x, (times, 1)))
        np.save(f"train-y{times}.npy", np.tile(y, times))


def data(tarn: Path, rounds: int) -> None:
    write_fashion()
    train = [tarn, "train", ROOT / "examples/models/fashion.json", "--batch-size", 128]
    forms = {"IDX": FASHION, "PNG": "png", "CSV": "train.csv"}
    commands = [[*train, "--epochs", 3, "--data", path, "--output", f"{form}.keras"] for form, path in forms.items()]
    for times in (1, 10):
        files = ["--x", f"train-x{times}.npy", "--y", f"train-y{times}.npy"]
        commands.append([*train, "--epochs", 2, *files, "--data-memory", 0])
    runs = in_turns(rounds, *commands[:3]) + in_turns(1, *commands[3:])
    scores = [f"{run(tarn, 'evaluate', f'{form}.keras', '--data', FASHION).result['accuracy']:.1%}" for form in forms]
    print("| Data | Test accuracy | Samples/s after the first epoch | Peak memory, MB |\n|---|---|---|---|")
    for name, score, each in zip(
        [*forms, "60,000 from disk", "600,000 from disk"], [*scores, "", ""], runs, strict=True
    ):
        print(f"| {name} | {score} | {statistics.median(r.later_rate for r in each):,.0f} | {each[0].megabytes:.0f} |")


def accuracy(tarn: Path, _rounds: int) -> None:
    print("| Model | Parameters | Epochs | Test accuracy | Seconds |\n|---|---|---|---|---|")
    for name, epochs in (("fashion.json", 3), ("fashion-accurate.json", 8)):
        model = ROOT / "examples/models" / name
        trained = run(tarn, "train", model, "--data", FASHION, "--epochs", epochs, "--batch-size", 128)
        count, score = run(tarn, "summary", model).result["total_params"], trained.result["history"]["val_accuracy"][-1]
        print(f"| {name} | {count:,} | {epochs} | {score:.1%} | {trained.seconds:.0f} |", flush=True)


def main() -> None:
    suites = {"costs": costs, "data": data, "accuracy": accuracy}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tarn", type=lambda path: Path(path).resolve())
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--rounds", type=int, help="5 for costs and 1 for data, by default")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        suites[arguments.suite](arguments.tarn, arguments.rounds or (5 if arguments.suite == "costs" else 1))


if __name__ == "__main__":
    main()
