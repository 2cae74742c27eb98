"""Writes optimizer_values.json: what Keras's optimizers make of two weights in three steps.

Run it in this folder, with KERAS_BACKEND=jax. Each case gives the optimizer's config, the weights after the last step,
and the optimizer's variables in the order of Keras's files.
"""

import json
from pathlib import Path

import keras
import numpy as np

WEIGHTS = [[[0.5, -1.0], [2.0, 0.25]], [0.75, -0.5, 0.0]]
GRADIENTS = [
    [[[1.0, -2.0], [0.5, 0.0]], [0.25, 3.0, -1.0]],
    [[[-0.05, 1.0], [0.25, -4.0]], [-2.0, 0.5, 0.125]],
    [[[0.5, 0.01], [-1.5, 1.0]], [1.0, -0.1, 2.0]],
]


def optimizers() -> list[keras.optimizers.Optimizer]:
    decay = keras.optimizers.schedules.ExponentialDecay(0.1, 2, 0.5)
    return [
        keras.optimizers.Lion(),
        keras.optimizers.Lion(0.1, beta_1=0.5, beta_2=0.8, weight_decay=0.3, clipvalue=1.5),
        keras.optimizers.Lion(decay, global_clipnorm=2.0),
        keras.optimizers.Adadelta(),
        keras.optimizers.Adadelta(1.0, rho=0.7, epsilon=0.01, weight_decay=0.1, clipnorm=2.0),
        keras.optimizers.Nadam(),
        keras.optimizers.Nadam(0.1, beta_1=0.7, beta_2=0.8, epsilon=0.01, weight_decay=0.1),
        keras.optimizers.Adamax(),
        keras.optimizers.Adamax(decay, beta_1=0.7, beta_2=0.8, epsilon=0.01),
        keras.optimizers.Lamb(),
        keras.optimizers.Lamb(0.1, beta_1=0.7, beta_2=0.8, epsilon=0.01, weight_decay=0.2),
        keras.optimizers.Adafactor(),
        keras.optimizers.Adafactor(0.9, beta_2_decay=-0.5, epsilon_2=2.0, clip_threshold=0.5, relative_step=False),
        keras.optimizers.Ftrl(),
        keras.optimizers.Ftrl(0.1, -0.3, 0.2, 0.5, 0.1, l2_shrinkage_regularization_strength=0.2, beta=0.3),
        keras.optimizers.Muon(),
        keras.optimizers.Muon(0.1, adam_weight_decay=None, weight_decay=0.2, nesterov=False, ns_steps=2, rms_rate=None),
        keras.optimizers.ScheduleFreeAdamW(),
        keras.optimizers.ScheduleFreeAdamW(0.1, beta_1=0.7, warmup_steps=2, weight_decay=0.1),
        keras.optimizers.SGD(0.1, momentum=0.5, use_ema=True, ema_momentum=0.6),
        keras.optimizers.Adam(0.1, use_ema=True, ema_momentum=0.6, ema_overwrite_frequency=2),
        keras.optimizers.Adam(decay, gradient_accumulation_steps=2, clipnorm=1.0),
        keras.optimizers.RMSprop(0.1, gradient_accumulation_steps=2, use_ema=True, weight_decay=0.1),
    ]


def values(variables: list[keras.Variable]) -> list[list[float]]:
    return [[float(f"{value:.9g}") for value in np.ravel(variable.numpy())] for variable in variables]


def case(optimizer: keras.optimizers.Optimizer) -> str:
    weights = [keras.Variable(np.array(weight, "float32")) for weight in WEIGHTS]
    for step in GRADIENTS:
        optimizer.apply([keras.ops.array(gradient, "float32") for gradient in step], weights)
    config = keras.optimizers.serialize(optimizer)
    return json.dumps({"optimizer": config, "weights": values(weights), "variables": values(optimizer.variables)})


if __name__ == "__main__":
    cases = ",\n".join(case(optimizer) for optimizer in optimizers())
    start = f'"weights": {json.dumps(WEIGHTS)},\n"gradients": {json.dumps(GRADIENTS)}'
    Path("optimizer_values.json").write_text(f'{{{start},\n"cases": [\n{cases}\n]}}\n')
