"""Time tarn's exported C beside that of emx-onnx-cgen, and print a Markdown table.

    c_export.py TARN [MODEL...]

The peer gets tarn's ONNX file for one sample, after ONNX Runtime has folded its batch normalization and cancelled its
transposes. Both are compiled alike and must agree. RAM is the workspace and the stack frame of the call.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

FLAGS = ["-O3", "-march=native", "-ffp-contract=fast"]
ROUNDS = 3
PEER_OPTIONS = ["--large-temp-threshold=0", "--large-weight-threshold=0", "--fp32-accumulation-strategy=simple"]
DRIVER = """
#include <stdio.h>
#include <time.h>
#include "net.h"
void peer(const void* input, void* output);
static float input[NET_INPUT_SIZE], output[NET_OUTPUT_SIZE], workspace[NET_WORKSPACE_SIZE];
int main(void) {
  long calls = 0;
  if (fread(input, sizeof input, 1, stdin) != 1) return 1;
  const clock_t start = clock();
  while (clock() - start < CLOCKS_PER_SEC / 4) {
    CALL;
    ++calls;
  }
  fprintf(stderr, "%f %zu", 1e3 * (clock() - start) / CLOCKS_PER_SEC / calls, sizeof workspace);
  return fwrite(output, sizeof output, 1, stdout) != 1;
}
"""


def run(*words: object, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    result = subprocess.run(list(map(str, words)), input=stdin, capture_output=True)
    if result.returncode != 0:
        raise SystemExit((result.stderr + result.stdout).decode())
    return result


@dataclass
class Program:
    path: Path
    frame_bytes: int

    @staticmethod
    def build(source: Path, call: str) -> "Program":
        driver = source.with_name("main.c")
        driver.write_text(DRIVER)
        run("cc", *FLAGS, "-fstack-usage", "-c", source, "-o", source.with_suffix(".o"))
        run("cc", f"-DCALL={call}", driver, source.with_suffix(".o"), "-lm", "-o", source.with_suffix(""))
        frames = [int(line.split("\t")[1]) for line in source.with_suffix(".su").read_text().splitlines()]
        return Program(source.with_suffix(""), max(frames))

    def measure(self, x: np.ndarray) -> tuple[float, int, np.ndarray]:
        """Milliseconds, the bytes of tarn's workspace, and the output."""
        result = run("prlimit", "--stack=unlimited", self.path, stdin=x.tobytes())
        milliseconds, workspace = result.stderr.split()
        return float(milliseconds), int(workspace), np.frombuffer(result.stdout, np.float32)


def write_peer_source(exported: Path, source: Path) -> None:
    model = onnx.load(exported)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = 1
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(source.with_suffix(".onnx"))
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    generator = [sys.executable, "-m", "emx_onnx_cgen", "compile", "--model-name=peer", *PEER_OPTIONS]
    run(*generator, options.optimized_model_filepath, source)


def table_row(tarn: Path, model: Path, folder: Path) -> str:
    saved = folder / "model.safetensors"
    run(tarn, "export", model, "--output", saved)
    for name in ("net.c", "net.onnx"):
        run(tarn, "export", saved, "--output", folder / name)
    write_peer_source(folder / "net.onnx", folder / "peer.c")
    ours = Program.build(folder / "net.c", "net_predict(input, output, workspace)")
    peer = Program.build(folder / "peer.c", "peer(input, output)")

    shape = json.loads(run(tarn, "summary", saved, "--json").stdout)["input_shapes"][0][1:]
    x = np.random.default_rng(0).random(shape, np.float32)
    bench = [tarn, "bench", saved, "--mode=predict", "--batch-size=1", "--threads=1", "--seconds=0.25", "--json"]
    times = []
    for _ in range(ROUNDS):
        own_time, workspace, own_output = ours.measure(x)
        peer_time, _, peer_output = peer.measure(x)
        times.append((own_time, peer_time, json.loads(run(*bench).stdout)["median_ms"]))
    if np.linalg.norm(own_output - peer_output) > 1e-4 * np.linalg.norm(peer_output):
        raise SystemExit(f"{model}: the two programs disagree")
    own_time, peer_time, library_time = map(statistics.median, zip(*times, strict=True))
    memory = f"{(workspace + ours.frame_bytes) / 1e3:.0f} | {peer.frame_bytes / 1e3:.0f}"
    name = model.stem.split("-")[0]
    speeds = f"{own_time:.3g} | {peer_time:.3g} | {peer_time / own_time:.0f}x | {library_time:.3g}"
    return f"| {name} | {speeds} | {memory} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tarn", type=Path)
    parser.add_argument("models", nargs="*", type=Path, default=sorted(Path(__file__).parent.glob("models/*.json")))
    arguments = parser.parse_args()
    print("| Model | tarn's C, ms | Peer's C, ms | Speed | tarn's library, ms | tarn's RAM, kB | Peer's RAM, kB |")
    print("|---|---|---|---|---|---|---|")
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            print(table_row(arguments.tarn, model, Path(folder)), flush=True)
    print()


if __name__ == "__main__":
    main()
