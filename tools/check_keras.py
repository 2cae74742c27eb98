"""Holds tarn against Keras 3 itself. It needs Keras and JAX, so CI does not run it.

check_keras.py TARN applications   Keras's large image models, saved by Keras and run by tarn
check_keras.py TARN layers         every case of tests/layers/layer_cases.json, saved by tarn and run by Keras
check_keras.py TARN onnx           the same cases, exported by tarn and run by ONNX Runtime
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
TOLERANCE = 1e-4
APPLICATIONS = ["MobileNetV2", "MobileNetV3Small", "ResNet50", "DenseNet121", "EfficientNetB0"]
Results = Iterator[tuple[str, float]]


def keras_outputs(model: Any, inputs: list[np.ndarray]) -> list[np.ndarray]:
    import keras

    return list(keras.tree.flatten(model.predict(inputs if len(inputs) > 1 else inputs[0], verbose=0)))


def disagreement(tarn: str, path: Path, inputs: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """The largest relative error over the outputs."""
    command = [tarn, "predict", str(path)]
    for number, array in enumerate(inputs):
        np.save(path.with_name(f"x{number}.npy"), array)
        command += ["--x", str(path.with_name(f"x{number}.npy"))]
    outputs = [path.with_name(f"y{number}.npy") for number in range(len(expected))]
    subprocess.run(command + [word for output in outputs for word in ("--output", str(output))], check=True)
    pairs = zip(map(np.load, outputs), expected, strict=True)
    return max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) if a.shape == b.shape else np.inf for a, b in pairs)


def applications(tarn: str, folder: Path) -> Results:
    import keras

    random = np.random.default_rng(0)
    for name in APPLICATIONS:
        model = getattr(keras.applications, name)(weights=None, input_shape=(96, 96, 3), classifier_activation=None)
        x = random.uniform(0, 255, (8, 96, 96, 3)).astype("float32")
        # With the usual momentum, a few steps would leave the statistics near 0 and 1, and the outputs near 0.
        for layer in model.layers:
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.momentum = 0.1
        model.compile(keras.optimizers.SGD(1e-5), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        model.fit(x, random.integers(0, 1000, len(x)), epochs=4, verbose=0)
        model.save(folder / "model.keras")
        yield name, disagreement(tarn, folder / "model.keras", [x], keras_outputs(model, [x]))


def single_layer_model(class_name: str, config: dict[str, Any], shapes: list[list[int]]) -> dict[str, Any]:
    names = [f"x{number}" for number in range(len(shapes))]
    pairs = zip(names, shapes, strict=True)
    layers = [{"class_name": "InputLayer", "config": {"name": name, "shape": shape}} for name, shape in pairs]
    tensors = [{"class_name": "__keras_tensor__", "config": {"keras_history": [name, 0, 0]}} for name in names]
    call: dict[str, Any] = {"class_name": class_name, "config": config | {"name": "y"}}
    layers.append(call | {"inbound_nodes": [{"args": tensors}]})
    outputs = [["y", 0, number] for number in range(2 if config.get("return_indices") else 1)]
    ends = {"input_layers": [[name, 0, 0] for name in names], "output_layers": outputs}
    return {"class_name": "Functional", "config": {"layers": layers} | ends}


def layer_cases() -> Iterator[tuple[str, dict[str, Any], list[np.ndarray]]]:
    """Each case in each of its ranks, with inputs as tests/layers/every_layer_test.cpp makes them."""
    random = np.random.default_rng(0)
    for case in json.loads((ROOT / "tests/layers/layer_cases.json").read_text()):
        for rank in case.get("ranks", [1, 2, 3]) if "#" in case["class"] else [2]:
            config = case.get("config", {})
            sizes = [7, 6, 5][:rank]
            shape = case.get("shape") or ([4, *sizes] if config.get("data_format") == "channels_first" else [*sizes, 4])
            inputs = [random.standard_normal((3, *shape)).astype("float32") for _ in range(case.get("inputs", 1))]
            if case.get("indices"):
                inputs[-1] = random.integers(0, 5, inputs[-1].shape).astype("float32")
            class_name = case["class"].replace("#", str(rank))
            yield (
                f"{class_name} {json.dumps(config)}",
                single_layer_model(class_name, config, [shape] * len(inputs)),
                inputs,
            )


def layers(tarn: str, folder: Path) -> Results:
    sys.path.append(str(ROOT / "python"))
    import keras
    import tarn_keras  # noqa: F401

    for name, config, inputs in layer_cases():
        (folder / "model.json").write_text(json.dumps(config))
        saved = folder / "model.keras"
        subprocess.run([tarn, "export", folder / "model.json", "--output", saved], check=True)
        model = keras.saving.load_model(saved)
        # Back to tarn through Keras's own writer, with weights that are not the initial zeros and ones.
        model.set_weights(
            [weight + np.random.default_rng(1).uniform(0, 0.5, weight.shape) for weight in model.get_weights()]
        )
        model.save(saved)
        yield name, disagreement(tarn, saved, inputs, keras_outputs(model, inputs))


def onnx_layers(tarn: str, folder: Path) -> Results:
    import onnx
    import onnxruntime

    saved, exported = folder / "model.keras", folder / "model.onnx"
    for name, config, inputs in layer_cases():
        (folder / "model.json").write_text(json.dumps(config))
        subprocess.run([tarn, "export", folder / "model.json", "--output", saved], check=True)
        subprocess.run([tarn, "export", saved, "--output", exported], check=True)
        onnx.checker.check_model(exported, full_check=True)
        runtime = onnxruntime.InferenceSession(exported)
        # tarn records a model at batches of 2 and 3, so another size shows that the axis is free.
        inputs = [np.concatenate([array, array[:2]]) for array in inputs]
        feeds = {spec.name: array for spec, array in zip(runtime.get_inputs(), inputs, strict=True)}
        yield name, disagreement(tarn, saved, inputs, runtime.run(None, feeds))


def main() -> int:
    suites = {"applications": applications, "layers": layers, "onnx": onnx_layers}
    if len(sys.argv) != 3 or sys.argv[2] not in suites:
        sys.exit(__doc__)
    os.environ.setdefault("KERAS_BACKEND", "jax")
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, error in suites[sys.argv[2]](sys.argv[1], Path(folder)):
            failures += not error <= TOLERANCE
            print(f"{error:8.1e} {'' if error <= TOLERANCE else 'FAILED '}{name}", flush=True)
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
