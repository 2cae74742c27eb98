"""Compares tarn with Keras 3, ONNX Runtime and OpenCV. `./run keras` installs them and runs all suites but the last.

check_keras.py TARN SUITE...

layers         every case of tests/layers/layer_cases.json, saved by each side, run by both and by ONNX Runtime
free-sizes     the classes of python/tarn_keras.py, in models with free sizes
onnx-sizes     every case with free sizes, exported to ONNX and run by ONNX Runtime at two sizes, or refused
opencv         convolution, pooling and resizing, exported to ONNX and run by OpenCV 4
graphs         constants, nested models and the like, in .keras and .h5 files that Keras saved
sequences      masks and recurrent layers in models that Keras saved, run and trained by both
effects        the random layers for images, with their factors fixed
settings       optimizers, losses and metrics, saved by tarn and used by Keras
applications   Keras's large image models, saved by Keras and run by tarn
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

os.environ.setdefault("KERAS_BACKEND", "jax")
sys.path.append(str(Path(__file__).resolve().parent.parent / "python"))

import cv2
import keras
import keras_cases
import keras_sequences
import numpy as np
import onnx
import onnxruntime
import tarn_keras

TOLERANCE = 1e-4
TRAINING_STEPS = 3
APPLICATIONS = ["MobileNetV2", "MobileNetV3Small", "ResNet50", "DenseNet121", "EfficientNetB0"]
SPATIAL_WORDS = ("Conv", "Pool", "pool", "Sampling", "Resizing", "Padding", "Cropping", "Normalization")
# With these, export at free sizes may be refused.
FIXED_SIZE_CLASSES = ("Fractional", "MaxUnpooling")
FIXED_SIZE_OPTIONS = ("return_indices", "antialias", "crop_to_aspect_ratio")
OPENCV_FAMILIES = ("Conv", "MaxPooling", "AveragePooling", "AdaptiveMaxPooling", "AdaptiveAveragePooling", "UpSampling")
OPENCV_CLASSES = {"Resizing"} | {f"{family}{rank}D" for family in OPENCV_FAMILIES for rank in (1, 2)}
Arrays = list[np.ndarray]
# Titles, each with a function that raises an exception if the case fails.
Cases = Iterator[tuple[str, Callable[[], None]]]


class Tarn:
    """The program, and a folder for the files of one case."""

    def __init__(self, program: str, folder: Path) -> None:
        self.program = program
        self.folder = folder

    def run(self, *words: str | Path) -> str:
        result = subprocess.run([self.program, *words], capture_output=True, text=True)
        if result.returncode != 0:
            raise RuntimeError(f"tarn {words[0]} failed: {result.stderr.strip()}")
        return result.stdout

    def array_flags(self, flag: str, arrays: Arrays) -> list[str | Path]:
        words: list[str | Path] = []
        for number, array in enumerate(arrays):
            path = self.folder / f"{flag.lstrip('-')}{number}.npy"
            np.save(path, array)
            words += [flag, path]
        return words

    def export(self, model: Path | keras_cases.Json, name: str) -> Path:
        if isinstance(model, dict):
            (self.folder / "model.json").write_text(json.dumps(model))
            model = self.folder / "model.json"
        self.run("export", model, "--output", self.folder / name)
        return self.folder / name

    def predict(self, model: Path, inputs: Arrays, output_count: int) -> Arrays:
        outputs = [self.folder / f"output{number}.npy" for number in range(output_count)]
        flags = [word for output in outputs for word in ("--output", str(output))]
        self.run("predict", model, *self.array_flags("--x", inputs), *flags)
        return [np.load(output) for output in outputs]

    def train(self, model: Path, inputs: Arrays, targets: Arrays, *flags: str | Path) -> dict[str, list[float]]:
        data = self.array_flags("--x", inputs) + self.array_flags("--y", targets)
        printed = self.run("train", model, *data, "--epochs", str(TRAINING_STEPS), "--no-shuffle", "--json", *flags)
        return dict(json.loads(printed)["history"])


def require_close(what: str, got: Arrays, expected: Arrays) -> None:
    for a, b in zip(got, expected, strict=True):
        if a.shape != b.shape:
            raise AssertionError(f"{what}: shape {a.shape}, expected {b.shape}")
        if not np.linalg.norm(a - b) <= TOLERANCE * np.linalg.norm(b):
            raise AssertionError(f"{what}: relative error {np.linalg.norm(a - b) / np.linalg.norm(b):.1e}")


def keras_outputs(model: Any, inputs: Arrays) -> Arrays:
    return keras.tree.flatten(model.predict_on_batch(inputs if len(inputs) > 1 else inputs[0]))


def onnx_outputs(path: Path, inputs: Arrays) -> Arrays:
    onnx.checker.check_model(path, full_check=True)
    runtime = onnxruntime.InferenceSession(path)
    return runtime.run(None, {spec.name: array for spec, array in zip(runtime.get_inputs(), inputs, strict=True)})


def perturb_weights(model: Any) -> None:
    """Initial zeros and ones would hide weights that change places."""
    random = np.random.default_rng(1)
    model.set_weights([weight + random.uniform(0, 0.5, weight.shape) for weight in model.get_weights()])


def check_layer(tarn: Tarn, case: keras_cases.LayerCase) -> None:
    model = keras.saving.load_model(tarn.export(case.model(), "fresh.keras"))
    perturb_weights(model)
    saved = tarn.folder / "saved.keras"
    model.save(saved)
    expected = keras_outputs(model, case.inputs)
    require_close("tarn", tarn.predict(saved, case.inputs, len(expected)), expected)
    require_close("ONNX Runtime", onnx_outputs(tarn.export(saved, "model.onnx"), case.inputs), expected)
    if model.weights:
        reopened = keras.saving.load_model(tarn.export(saved, "again.keras"))
        require_close("the weights that tarn saved", reopened.get_weights(), model.get_weights())


def layers(tarn: Tarn) -> Cases:
    for case in keras_cases.layer_cases():
        yield case.title(), functools.partial(check_layer, tarn, case)


def check_free_sizes(tarn: Tarn, case: keras_cases.LayerCase) -> None:
    saved = tarn.export(case.model(has_free_sizes=True), "free.keras")
    model = keras.saving.load_model(saved)
    shapes = [list(output.shape) for output in model.outputs]
    expected_shapes = json.loads(tarn.run("summary", saved, "--json"))["output_shapes"]
    if shapes != expected_shapes:
        raise AssertionError(f"Keras infers the shapes {shapes}, and tarn {expected_shapes}")
    expected = keras_outputs(model, case.inputs)
    require_close("tarn", tarn.predict(saved, case.inputs, len(expected)), expected)


def free_sizes(tarn: Tarn) -> Cases:
    for case in keras_cases.layer_cases():
        # Fold's input is a list of patches, whose length its options fix.
        if hasattr(tarn_keras, case.class_name) and not case.class_name.startswith("Fold"):
            yield case.title(), functools.partial(check_free_sizes, tarn, case)


def check_onnx_sizes(tarn: Tarn, case: keras_cases.LayerCase) -> None:
    saved = tarn.export(case.model(has_free_sizes=True), "free.keras")
    if any(case.config.get(option) for option in FIXED_SIZE_OPTIONS) or case.class_name.startswith(FIXED_SIZE_CLASSES):
        try:
            tarn.export(saved, "free.onnx")
        except RuntimeError as error:
            if "--input-shape" in str(error):
                return
            raise
    exported = tarn.export(saved, "free.onnx")
    first_axis = 2 if case.config.get("data_format") == "channels_first" else 1
    rank = case.inputs[0].ndim - 2
    margins = [(0, 0)] * first_axis + [(0, 5), (2, 1), (1, 0)][:rank] + [(0, 0)] * (2 - first_axis)
    for inputs in (case.inputs, [np.pad(x, margins, "reflect") for x in case.inputs]):
        require_close("ONNX Runtime", onnx_outputs(exported, inputs), tarn.predict(saved, inputs, case.output_count))


def onnx_sizes(tarn: Tarn) -> Cases:
    for case in keras_cases.layer_cases():
        is_spatial = any(word in case.class_name for word in SPATIAL_WORDS) and case.inputs[0].ndim > 2
        # A recurrence over images is written out step by step, and weights along a spatial axis fix its size.
        if is_spatial and "LSTM" not in case.class_name and "axis" not in case.config:
            yield case.title(), functools.partial(check_onnx_sizes, tarn, case)


def check_opencv(tarn: Tarn, case: keras_cases.LayerCase) -> None:
    saved = tarn.export(case.model(), "fresh.keras")
    network = cv2.dnn.readNetFromONNX(str(tarn.export(saved, "model.onnx")))
    sample = case.inputs[0][:1]
    (expected,) = tarn.predict(saved, [sample], 1)
    # Without this, OpenCV's Python interface takes the last of three axes for an image's channels.
    network.setInput(cv2.Mat(sample, wrap_channels=False))
    require_close("OpenCV", [network.forward().reshape(expected.shape)], [expected])


def opencv(tarn: Tarn) -> Cases:
    for case in keras_cases.layer_cases():
        if case.class_name in OPENCV_CLASSES and case.output_count == 1:
            yield case.title(), functools.partial(check_opencv, tarn, case)


def check_graph(tarn: Tarn, graph: Callable[[Any], Any]) -> None:
    x = keras.Input(keras_cases.GRAPH_SHAPE)
    model = keras.Model(x, graph(x))
    inputs = [np.random.default_rng(0).standard_normal((5, *keras_cases.GRAPH_SHAPE)).astype("float32")]
    model(inputs[0])  # A layer that serves as an activation gets its weights only when it runs.
    perturb_weights(model)
    expected = keras_outputs(model, inputs)
    for saved in (tarn.folder / "saved.keras", tarn.folder / "saved.h5"):
        model.save(saved)
        require_close(f"tarn, from {saved.suffix}", tarn.predict(saved, inputs, 1), expected)
        reopened = keras.saving.load_model(tarn.export(saved, "again.keras"))
        require_close(f"Keras, from tarn's copy of {saved.suffix}", keras_outputs(reopened, inputs), expected)
    require_close("ONNX Runtime", onnx_outputs(tarn.export(saved, "model.onnx"), inputs), expected)


def graphs(tarn: Tarn) -> Cases:
    for graph in keras_cases.GRAPHS:
        yield graph.__name__, functools.partial(check_graph, tarn, graph)


def check_sequence_graph(tarn: Tarn, graph: Callable[[Any], Any]) -> None:
    x = keras.Input(keras_sequences.SEQUENCE_SHAPE)
    model = keras.Model(x, graph(x))
    model.compile(keras.optimizers.SGD(0.02), "mse", metrics=["mae"])
    inputs = [keras_sequences.padded_sequences()]
    perturb_weights(model)
    expected = keras_outputs(model, inputs)
    saved = tarn.folder / "saved.keras"
    model.save(saved)
    require_close("tarn", tarn.predict(saved, inputs, 1), expected)
    require_close("ONNX Runtime", onnx_outputs(tarn.export(saved, "model.onnx"), inputs), expected)

    targets = np.random.default_rng(2).standard_normal(expected[0].shape).astype("float32")
    data = tarn.array_flags("--x", inputs) + tarn.array_flags("--y", [targets])
    logs = json.loads(tarn.run("evaluate", saved, *data, "--json"))
    for name, value in model.evaluate(inputs[0], targets, verbose=0, return_dict=True).items():
        require_close(name, [np.array(logs[name])], [np.array(value)])

    history = model.fit(inputs[0], targets, epochs=TRAINING_STEPS, shuffle=False, verbose=0).history
    trained = tarn.folder / "trained.keras"
    own = tarn.train(saved, inputs, [targets], "--output", trained)
    # On JAX, the output's mask does not reach the metrics of a training step.
    require_close("loss", [np.array(own["loss"])], [np.array(history["loss"])])
    reopened = keras.saving.load_model(trained)
    require_close("Keras, from what tarn trained", keras_outputs(reopened, inputs), keras_outputs(model, inputs))


def sequences(tarn: Tarn) -> Cases:
    for graph in keras_sequences.SEQUENCE_GRAPHS:
        yield graph.__name__, functools.partial(check_sequence_graph, tarn, graph)


def check_effect(tarn: Tarn, class_name: str, config: keras_cases.Json) -> None:
    """Sixteen copies of one image show each sign, and each result of one side must be among the other's."""
    image = np.random.default_rng(0).uniform(*config.get("value_range", (0, 255)), (7, 6, 3)).astype("float32")
    copies = np.stack([image] * 16)
    description = keras_cases.LayerCase(class_name, config | {"seed": 1}, [copies], 1).model()
    call = description["config"]["layers"][-1]["inbound_nodes"][0]
    call.update(kwargs={"training": True}, tarn_fixed_training=True)
    (got,) = tarn.predict(tarn.export(description, "effect.keras"), [copies], 1)
    expected = np.array(getattr(keras.layers, class_name)(**config, seed=1)(copies, training=True))
    for results, others in ((got, expected), (expected, got)):
        for result in results:
            require_close("tarn", [result], [others[np.abs(others - result).sum(axis=(1, 2, 3)).argmin()]])


def effects(tarn: Tarn) -> Cases:
    for class_name, config in keras_sequences.EFFECTS:
        yield f"{class_name} {json.dumps(config)}", functools.partial(check_effect, tarn, class_name, config)


def check_settings(tarn: Tarn, compile_config: keras_cases.Json, output_keys: list[str], is_supported: bool) -> None:
    x = keras.Input((3,))
    outputs = {key: keras.layers.Dense(2, activation="softmax", name=f"{key}_head")(x) for key in output_keys}
    bare = keras.Model(x, outputs if len(outputs) > 1 else outputs[output_keys[0]])
    saved = tarn.export(json.loads(bare.to_json()) | {"compile_config": compile_config}, "compiled.keras")

    random = np.random.default_rng(0)
    inputs = random.standard_normal((8, 3)).astype("float32")
    targets = {key: np.eye(2, dtype="float32")[random.integers(0, 2, len(inputs))] for key in output_keys}
    y = targets if len(targets) > 1 else targets[output_keys[0]]
    with warnings.catch_warnings():
        if is_supported:
            warnings.filterwarnings("error", "Skipping variable loading")
        model = keras.saving.load_model(saved)
    history = model.fit(inputs, y, epochs=TRAINING_STEPS, shuffle=False, verbose=0).history
    if not is_supported:
        return
    own = tarn.train(saved, [inputs], list(targets.values()))
    # With a dict of outputs, Keras names its logs after the layers or the keys, depending on how it was compiled.
    for name in history if len(targets) == 1 else ["loss"]:
        require_close(name, [np.array(own[name])], [np.array(history[name])])


def settings(tarn: Tarn) -> Cases:
    for configs, output_keys, is_supported in (
        (keras_cases.SUPPORTED_SETTINGS, ["only"], True),
        (keras_cases.KEPT_SETTINGS, ["only"], False),
        (keras_cases.SETTINGS_BY_OUTPUT, ["first", "second"], True),
    ):
        for config in configs:
            yield json.dumps(config), functools.partial(check_settings, tarn, config, output_keys, is_supported)


def check_application(tarn: Tarn, name: str) -> None:
    random = np.random.default_rng(0)
    model = getattr(keras.applications, name)(weights=None, input_shape=(96, 96, 3), classifier_activation=None)
    x = random.uniform(0, 255, (8, 96, 96, 3)).astype("float32")
    # With the usual momentum, a few steps would leave the statistics near 0 and 1, and the outputs near 0.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.1
    model.compile(keras.optimizers.SGD(1e-5), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(x, random.integers(0, 1000, len(x)), epochs=4, verbose=0)
    expected = keras_outputs(model, [x])
    for saved in (tarn.folder / "saved.keras", tarn.folder / "saved.h5"):
        model.save(saved)
        require_close(f"tarn, from {saved.suffix}", tarn.predict(saved, [x], 1), expected)


def applications(tarn: Tarn) -> Cases:
    for name in APPLICATIONS:
        yield name, functools.partial(check_application, tarn, name)


SUITES = {
    "layers": layers,
    "free-sizes": free_sizes,
    "onnx-sizes": onnx_sizes,
    "opencv": opencv,
    "graphs": graphs,
    "sequences": sequences,
    "effects": effects,
    "settings": settings,
    "applications": applications,
}


def passes(program: str, suite: str) -> bool:
    passed = failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for title, check in SUITES[suite](Tarn(program, Path(folder))):
            try:
                check()
                passed += 1
            except Exception as error:  # Keras raises many types for a file that it rejects.
                failed += 1
                print(f"FAILED {title}\n  {type(error).__name__}: {str(error)[-1000:]}", flush=True)
    print(f"{suite}: {passed} passed, {failed} failed", flush=True)
    return passed > 0 and failed == 0


def main() -> int:
    if len(sys.argv) < 3 or any(suite not in SUITES for suite in sys.argv[2:]):
        sys.exit(__doc__)
    results = [passes(sys.argv[1], suite) for suite in sys.argv[2:]]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
