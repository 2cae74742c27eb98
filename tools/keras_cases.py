"""The models and compile settings that check_keras.py sends between tarn and Keras."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers, ops

Json = dict[str, Any]
Tensor = Any
LAYER_TABLE = Path(__file__).resolve().parent.parent / "tests/layers/layer_cases.json"


class LayerCase(NamedTuple):
    class_name: str
    config: Json
    inputs: list[np.ndarray]
    output_count: int

    def title(self) -> str:
        return f"{self.class_name} {json.dumps(self.config)}"

    def model(self, has_free_sizes: bool = False) -> Json:
        """The config of a model of this one layer."""
        names = [f"x{number}" for number in range(len(self.inputs))]
        described: list[Json] = []
        for name, array in zip(names, self.inputs, strict=True):
            shape: list[int | None] = list(array.shape[1:])
            if has_free_sizes:
                free: list[int | None] = [None] * (len(shape) - 1)
                shape = [shape[0], *free] if self.config.get("data_format") == "channels_first" else [*free, shape[-1]]
            described.append({"class_name": "InputLayer", "config": {"name": name, "shape": shape}})
        tensors = [{"class_name": "__keras_tensor__", "config": {"keras_history": [name, 0, 0]}} for name in names]
        call: Json = {"class_name": self.class_name, "config": self.config | {"name": "y"}}
        described.append(call | {"inbound_nodes": [{"args": tensors}]})
        outputs = [["y", 0, number] for number in range(self.output_count)]
        ends = {"input_layers": [[name, 0, 0] for name in names], "output_layers": outputs}
        return {"class_name": "Functional", "config": {"layers": described} | ends}


def layer_cases() -> Iterator[LayerCase]:
    """Each case of the table in each of its ranks, with the shapes that tests/layers/layer_cases.hpp gives it."""
    random = np.random.default_rng(0)
    for case in json.loads(LAYER_TABLE.read_text()):
        if case.get("needs_tensorflow"):
            continue
        for rank in case.get("ranks", [1, 2, 3]) if "#" in case["class"] else [2]:
            config = case.get("config", {})
            sizes = [7, 6, 5][:rank]
            shape = case.get("shape") or ([4, *sizes] if config.get("data_format") == "channels_first" else [*sizes, 4])
            # tarn records a model for ONNX at batches of 2 and 3, so another size shows that the axis is free.
            shapes = case.get("shapes", [shape] * case.get("inputs", 1))
            inputs = [random.standard_normal((5, *sample)).astype("float32") for sample in shapes]
            if case.get("indices"):
                inputs[-1] = random.integers(0, 5, inputs[-1].shape).astype("float32")
            output_count = case.get("outputs", 2 if config.get("return_indices") else 1)
            yield LayerCase(case["class"].replace("#", str(rank)), config, inputs, output_count)


# Graphs as Keras saves them. Each is a function of one input of this shape.
GRAPH_SHAPE = (2, 3)


def constants(x: Tensor) -> Tensor:
    y = ops.maximum((x + 3.0) * 0.25, 0.7) / 2.0
    return (1 - y) * np.float32([[1, 2, 3], [4, 5, 6]]) + ops.minimum(0.1, x)


def operators_named_as_layers(x: Tensor) -> Tensor:
    y = ops.concatenate([x, x * x], axis=1) - ops.mean(x, axis=1, keepdims=True)
    y = ops.softmax(ops.reshape(y, (-1, 2, 2, 3)), axis=(1, 3))
    return layers.Add()([ops.transpose(y, (0, 2, 1, 3))[:, 0, ::-1], x])


def unfrozen_in_frozen(x: Tensor) -> Tensor:
    base = keras.Sequential([keras.Input(GRAPH_SHAPE), layers.Dense(3), layers.BatchNormalization(), layers.Dense(3)])
    base.trainable = False
    base.layers[-1].trainable = True
    outer = keras.Sequential([keras.Input(GRAPH_SHAPE), base, layers.Dense(3, activation="tanh")])
    frozen = keras.Sequential([keras.Input(GRAPH_SHAPE), layers.Dense(3, activation="tanh"), layers.Dense(3)])
    frozen.trainable = False
    frozen.layers[-1].trainable = True
    return frozen(outer(x))


def one_frozen_variable(x: Tensor) -> Tensor:
    normalization = layers.LayerNormalization()
    y = normalization(x)
    normalization.gamma.trainable = False
    return y


def nested_with_several_inputs(x: Tensor) -> Tensor:
    z, a = keras.Input(GRAPH_SHAPE, name="z"), keras.Input(GRAPH_SHAPE, name="a")
    listed = keras.Model([z, a], [layers.Dense(3)(z - a), z * 2])
    p, q = keras.Input(GRAPH_SHAPE, name="right"), keras.Input(GRAPH_SHAPE, name="left")
    keyed = keras.Model({"right": p, "left": q}, layers.Dense(3)(p - 2 * q))
    first, second = listed([x, ops.tanh(x)])
    return keyed({"right": first, "left": second})


def layers_as_activations(x: Tensor) -> Tensor:
    y = layers.Dense(4, activation=layers.LeakyReLU(0.1))(x)
    y = layers.Conv1D(3, 1, activation=layers.PReLU())(y)
    return layers.Activation(layers.ReLU(max_value=0.5, negative_slope=0.2))(y)


def options_of_two_axes(x: Tensor) -> Tensor:
    y = layers.Normalization((1, 2), mean=[[1, 2, 3], [4, 5, 6]], variance=[[6, 5, 4], [3, 2, 1]])(x)
    y = layers.Normalization((1, 2), mean=[[1], [2]], variance=[[3], [4]])(y)
    return layers.Rescaling([[2.0], [3.0]], offset=[1.0, 2.0, 3.0])(y)


GRAPHS: list[Callable[[Tensor], Tensor]] = [
    constants,
    operators_named_as_layers,
    unfrozen_in_frozen,
    one_frozen_variable,
    nested_with_several_inputs,
    layers_as_activations,
    options_of_two_axes,
]


def described(class_name: str, **config: Any) -> Json:
    return {"class_name": class_name, "config": config}


# Compile settings as people, Keras 2 and Keras 3 write them, for a model with two probabilities as its output.
# tarn runs these, so its loss and metrics must be Keras's.
SUPPORTED_SETTINGS: list[Json] = [
    {"optimizer": "sgd", "loss": "huber_loss", "metrics": ["huber", "MAE", "acc", "bce"]},
    {
        "optimizer": described("Custom>Adam", learning_rate=0.1, jit_compile=False, is_legacy_optimizer=False),
        "loss": described("BinaryCrossentropy", reduction="auto", label_smoothing=0.1),
        "metrics": [
            described("Huber", name="small_huber", reduction="sum_over_batch_size", delta=0.1),
            described("CategoricalCrossentropy", name="smooth", reduction="auto", label_smoothing=0.2),
            described("MeanMetricWrapper", name="strict", dtype="float32", fn="binary_accuracy", threshold=0.9),
            described("MeanMetricWrapper", name="robust", dtype="float32", fn="huber"),
        ],
    },
    {
        "optimizer": described("RMSprop", lr=0.01, rho=0.8, decay=0.5, epsilon=None),
        "loss": "mse",
        "weighted_metrics": [described("auc", name="area"), described("top_k_categorical_accuracy", k=1), "Precision"],
    },
    {"optimizer": described("Lion", learning_rate=0.01, beta_1=0.8), "loss": "mse"},
    {"optimizer": described("Adadelta", learning_rate=1.0, rho=0.9), "loss": "mse"},
    {
        "optimizer": described("Nadam", lr=0.002, beta_1=0.9, schedule_decay=0.004),
        "loss": "kullback_leibler_divergence",
        "metrics": ["logcosh", described("MeanMetricWrapper", name="hinge", dtype="float32", fn="hinge")],
    },
    {
        "optimizer": described("Adadelta", name="Adadelta", learning_rate=1.0, decay=0.01, rho=0.95),
        "loss": described("Hinge", reduction="auto", name="hinge"),
        "metrics": [described("TruePositives", name="hits"), described("LogCosh", reduction="auto", name="log_cosh")],
    },
    {
        "optimizer": described("Custom>Adamax", learning_rate=0.01, jit_compile=True, is_legacy_optimizer=False),
        "loss": "poisson",
    },
    {
        "optimizer": described("Lamb", learning_rate=0.05, use_ema=True, ema_momentum=0.5, ema_overwrite_frequency=2),
        "loss": "dice",
        "metrics": ["tversky", "cosine_similarity", "binary_iou", "true_negatives", "r2_score", "mape", "msle"],
    },
    {
        "optimizer": described("Muon", learning_rate=0.1, gradient_accumulation_steps=2),
        "loss": described("CategoricalFocalCrossentropy", alpha=[0.3, 0.7], gamma=1.5),
        "metrics": [described("F1Score", average="macro"), described("OneHotMeanIoU", num_classes=2)],
    },
    {"optimizer": described("Adafactor", learning_rate=0.1), "loss": "binary_focal_crossentropy"},
    {"optimizer": described("Ftrl", learning_rate=0.1), "loss": "categorical_hinge", "metrics": ["squared_hinge"]},
    {"optimizer": described("ScheduleFreeAdamW", learning_rate=0.1), "loss": "cosine_similarity"},
]
# tarn only keeps these.
KEPT_SETTINGS: list[Json] = [
    {"optimizer": described("Adam", loss_scale_factor=2.0), "loss": "mse"},
    {"optimizer": "sgd", "loss": "mse", "metrics": [described("AUC", name="area", multi_label=True)]},
]
# For a model whose outputs are a dict with the keys "first" and "second".
SETTINGS_BY_OUTPUT: list[Json] = [
    {"optimizer": "adam", "loss": "mse", "metrics": ["mae"]},
    {
        "optimizer": "adagrad",
        "loss": {"second": "mse", "first": "binary_crossentropy"},
        "loss_weights": {"second": 2, "first": 0.5},
        "metrics": {"second": ["mae"]},
    },
    {"optimizer": "adamw", "loss": {"second": "mae"}},
]
