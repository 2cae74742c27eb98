"""Writes rule_values.json: what Keras's losses and metrics make of small batches.

Run it in this folder, with KERAS_BACKEND=jax. A loss's case has its value, its value with sample weights, and its
gradient. A metric's has its result after the two halves of the batch, without and with the weights.
"""

import json
from pathlib import Path

import jax
import keras
import numpy as np
from keras import losses, metrics

SAMPLES = 12
random = np.random.default_rng(0)
logits = random.normal(0, 1.5, (SAMPLES, 4))
classes = np.where(random.random(SAMPLES) < 0.5, logits.argmax(1), random.integers(0, 4, SAMPLES))
probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
transcripts = [[1, 2, 0], [2, 2, 1], [3, 0, 0], [1, 3, 1]] * 3
ARRAYS = {
    "weights": random.uniform(0.2, 2, SAMPLES),
    "logits": logits,
    "probabilities": probabilities,
    "classes": classes,
    "guesses": logits.argmax(1),
    "one_hot": np.eye(4)[classes],
    "signs": 2 * np.eye(4)[classes] - 1,
    "numbers": logits + random.normal(0, 1, logits.shape),
    "counts": random.poisson(2, logits.shape),
    "transcripts": transcripts,
    "step_logits": random.normal(0, 1.5, (SAMPLES, 6, 4)),
}
ARRAYS = {name: np.round(np.array(array, "float64"), 4) for name, array in ARRAYS.items()}

# Each is a rule, its targets and its predictions.
LOSSES = [
    (losses.Dice(), "one_hot", "probabilities"),
    (losses.Dice(axis=[1]), "one_hot", "probabilities"),
    (losses.Tversky(alpha=0.3, beta=0.6), "one_hot", "probabilities"),
    (losses.Tversky(alpha=0.8, axis=[1], reduction="sum"), "one_hot", "probabilities"),
    (losses.BinaryFocalCrossentropy(), "one_hot", "probabilities"),
    (losses.BinaryFocalCrossentropy(True, 0.4, 1.5, from_logits=True, label_smoothing=0.1), "one_hot", "logits"),
    (losses.CategoricalFocalCrossentropy(), "one_hot", "probabilities"),
    (losses.CategoricalFocalCrossentropy([0.1, 0.2, 0.3, 0.4], 0.5, True, 0.2), "one_hot", "logits"),
    (losses.CategoricalGeneralizedCrossEntropy(0.7), "classes", "probabilities"),
    (losses.CTC(), "transcripts", "step_logits"),
    (losses.KLDivergence(), "one_hot", "probabilities"),
    (losses.CosineSimilarity(), "numbers", "logits"),
    (losses.Hinge(), "one_hot", "logits"),
    (losses.Hinge(), "signs", "logits"),
    (losses.SquaredHinge(), "one_hot", "logits"),
    (losses.CategoricalHinge(), "one_hot", "logits"),
    (losses.LogCosh(), "numbers", "logits"),
    (losses.Poisson(), "counts", "probabilities"),
    (losses.MeanAbsolutePercentageError(), "numbers", "logits"),
    (losses.MeanSquaredLogarithmicError(), "numbers", "logits"),
]
METRICS = [
    (metrics.F1Score("macro"), "one_hot", "probabilities"),
    (metrics.F1Score("weighted", threshold=0.3), "one_hot", "probabilities"),
    (metrics.FBetaScore("micro", beta=2.0, threshold=0.2), "one_hot", "probabilities"),
    (metrics.MeanIoU(4), "classes", "guesses"),
    (metrics.MeanIoU(4, ignore_class=1, sparse_y_pred=False), "classes", "probabilities"),
    (metrics.IoU(4, [0, 2]), "classes", "guesses"),
    (metrics.OneHotIoU(4, [1, 3]), "one_hot", "probabilities"),
    (metrics.OneHotMeanIoU(4), "one_hot", "probabilities"),
    (metrics.BinaryIoU([1], threshold=0.3), "one_hot", "probabilities"),
    (metrics.R2Score(), "numbers", "logits"),
    (metrics.R2Score("variance_weighted_average", num_regressors=3), "numbers", "logits"),
    (metrics.TruePositives(), "one_hot", "probabilities"),
    (metrics.TrueNegatives(0.2), "one_hot", "probabilities"),
    (metrics.FalsePositives(0.3), "one_hot", "probabilities"),
    (metrics.FalseNegatives(), "one_hot", "probabilities"),
    (metrics.PrecisionAtRecall(0.6), "one_hot", "probabilities"),
    (metrics.RecallAtPrecision(0.4, num_thresholds=10), "one_hot", "probabilities"),
    (metrics.SensitivityAtSpecificity(0.7, class_id=2), "one_hot", "probabilities"),
    (metrics.SpecificityAtSensitivity(0.3, num_thresholds=1), "one_hot", "probabilities"),
    (metrics.PearsonCorrelation(), "numbers", "logits"),
    (metrics.ConcordanceCorrelation(), "numbers", "logits"),
    (metrics.CosineSimilarity(), "numbers", "logits"),
    (metrics.LogCoshError(), "numbers", "logits"),
    (metrics.Hinge(), "signs", "logits"),
    (metrics.SquaredHinge(), "one_hot", "logits"),
    (metrics.CategoricalHinge(), "one_hot", "logits"),
    (metrics.KLDivergence(), "one_hot", "probabilities"),
    (metrics.Poisson(), "counts", "probabilities"),
    (metrics.MeanAbsolutePercentageError(), "numbers", "logits"),
    (metrics.MeanSquaredLogarithmicError(), "numbers", "logits"),
]


def rounded(values):
    return [float(f"{value:.8g}") for value in np.ravel(values)]


def loss_case(loss, targets, predictions):
    y, p = ARRAYS[targets].astype("float32"), ARRAYS[predictions].astype("float32")
    values = [loss(y, p)]
    # One value for the whole batch has no samples to weigh.
    if np.ndim(loss.call(y, p)) > 0:
        values.append(loss(y, p, ARRAYS["weights"]))
    gradient = jax.grad(lambda p: loss(y, p))(p)
    config = keras.losses.serialize(loss)
    return {"rule": config, "y": targets, "p": predictions, "values": rounded(values), "gradient": rounded(gradient)}


def metric_case(metric, targets, predictions):
    y, p = ARRAYS[targets].astype("float32"), ARRAYS[predictions].astype("float32")
    # Keras's IoU rounds its weights to integers, and wants one for each position.
    takes_weights = "IoU" not in type(metric).__name__
    values = []
    for weights in [None, ARRAYS["weights"].astype("float32")] if takes_weights else [None]:
        for half in np.split(np.arange(SAMPLES), 2):
            metric.update_state(y[half], p[half], None if weights is None else weights[half])
        values.append(metric.result())
        metric.reset_state()
    return {"rule": keras.metrics.serialize(metric), "y": targets, "p": predictions, "values": rounded(values)}


if __name__ == "__main__":
    arrays = [json.dumps([name, array.shape, np.ravel(array).tolist()]) for name, array in ARRAYS.items()]
    tables = {
        "arrays": arrays,
        "losses": [json.dumps(loss_case(*case)) for case in LOSSES],
        "metrics": [json.dumps(metric_case(*case)) for case in METRICS],
    }
    lists = [f'"{name}": [\n' + ",\n".join(rows) + "\n]" for name, rows in tables.items()]
    Path("rule_values.json").write_text("{" + ",\n".join(lists) + "}\n")
