"""Models of padded sequences, and image effects without chance in them, for check_keras.py."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers

Tensor = Any
SEQUENCE_SHAPE = (6, 3)


def padded_sequences() -> np.ndarray:
    """Padded at the end, at the start and in the middle, and not at all."""
    x = np.random.default_rng(0).standard_normal((5, *SEQUENCE_SHAPE)).astype("float32")
    x[0, 4:] = x[1, :2] = x[2, 2:4] = x[3, 1:] = 0
    return x


def stacked_recurrences(x: Tensor) -> Tensor:
    y = layers.LSTM(4, return_sequences=True)(layers.Masking()(x))
    y = layers.GRU(4, return_sequences=True, reset_after=False)(y)
    return layers.SimpleRNN(2, go_backwards=True)(y)


def tagger(x: Tensor) -> Tensor:
    y = layers.Bidirectional(layers.GRU(3, return_sequences=True))(layers.Masking()(x))
    return layers.TimeDistributed(layers.Dense(2))(layers.BatchNormalization()(y))


def outputs_of_masked_steps(x: Tensor) -> Tensor:
    masked = layers.Masking()(x)
    cells = layers.StackedRNNCells([layers.LSTMCell(3), layers.GRUCell(2)])
    results = [
        layers.LSTM(2, return_sequences=True, go_backwards=True)(masked),
        layers.GRU(2, return_sequences=True, zero_output_for_mask=True)(masked),
        layers.LSTM(2, zero_output_for_mask=True)(masked),
        layers.RNN(cells, return_sequences=True)(masked),
        layers.Bidirectional(layers.SimpleRNN(2), merge_mode="mul")(masked),
    ]
    return layers.Concatenate()([layers.Flatten()(result) for result in results])


def encoder_and_decoder(x: Tensor) -> Tensor:
    masked = layers.Masking()(x)
    encoded, *states = layers.LSTM(4, return_sequences=True, return_state=True)(masked)
    decoded = layers.LSTM(4, return_sequences=True)(masked, initial_state=states)
    attended = layers.AdditiveAttention()([decoded, encoded], use_causal_mask=True)
    return layers.GlobalAveragePooling1D()(layers.Attention(use_scale=True)([attended, encoded]))


def initial_states(x: Tensor) -> Tensor:
    masked = layers.Masking()(x)
    state = layers.Dense(2)(x[:, 3])
    both_ways = layers.Bidirectional(layers.GRU(2, return_sequences=True))(masked, initial_state=[state, state])
    return layers.Add()([layers.SimpleRNN(2)(both_ways), layers.GRU(2)(masked, initial_state=state)])


def transformer_block(x: Tensor) -> Tensor:
    y = layers.Dense(4)(layers.Masking()(x))
    y = layers.LayerNormalization()(layers.Add()([y, layers.MultiHeadAttention(2, 3)(y, y)]))
    return layers.GlobalAveragePooling1D()(layers.GroupQueryAttention(2, 2, 1)(y, y, use_causal_mask=True))


def attention_at_masked_steps(x: Tensor) -> Tensor:
    y = layers.Masking()(x)
    return layers.Flatten()(layers.MultiHeadAttention(2, 3)(y, y))


def merged_masks(x: Tensor) -> Tensor:
    first = layers.Masking()(x)
    second = layers.Masking()(layers.ZeroPadding1D((1, 0))(layers.Cropping1D((0, 1))(x)))
    merges = [layers.Add, layers.Subtract, layers.Multiply, layers.Average, layers.Maximum, layers.Minimum]
    merged = [merge()([first, second]) for merge in [*merges, layers.Concatenate]]
    merged.append(layers.Concatenate(axis=1)([first, second]))
    merged.append(layers.Add()([first, x]))
    return layers.Dense(2)(layers.Concatenate()([layers.GlobalAveragePooling1D()(y) for y in merged]))


def mask_into_nested_model(x: Tensor) -> Tensor:
    inner = keras.Sequential([keras.Input(SEQUENCE_SHAPE), layers.Dense(3), layers.GRU(2, return_sequences=True)])
    return layers.LSTM(2)(inner(layers.Masking()(x)))


def mask_as_keyword(x: Tensor) -> Tensor:
    return layers.GRU(2)(x, mask=keras.ops.greater(x[:, :, 0], 0))


def model_at_each_step(x: Tensor) -> Tensor:
    frame = keras.Sequential([keras.Input((3, 1)), layers.Conv1D(2, 2), layers.BatchNormalization(), layers.Flatten()])
    return layers.GRU(2)(layers.TimeDistributed(frame)(layers.Reshape((6, 3, 1))(x)))


SEQUENCE_GRAPHS: list[Callable[[Tensor], Tensor]] = [
    stacked_recurrences,
    tagger,
    outputs_of_masked_steps,
    encoder_and_decoder,
    initial_states,
    transformer_block,
    attention_at_masked_steps,
    merged_masks,
    mask_into_nested_model,
    mask_as_keyword,
    model_at_each_step,
]

# Each range holds one number, so that only a sign can be left to chance.
EFFECTS: list[tuple[str, dict[str, Any]]] = [
    ("RandomColorDegeneration", {"factor": [0.3, 0.3]}),
    ("RandomHue", {"factor": [0.3, 0.3]}),
    ("RandomSaturation", {"factor": [0.3, 0.3]}),
    ("RandomSaturation", {"factor": [0.8, 0.8], "value_range": [0, 1]}),
    ("RandomSharpness", {"factor": [0.2, 0.2]}),
    ("RandomSharpness", {"factor": [0.9, 0.9], "value_range": [0, 1]}),
    ("RandomInvert", {"factor": [1.0, 1.0]}),
    ("RandomPosterization", {"factor": [3, 3]}),
    ("RandomGrayscale", {"factor": 1.0}),
    ("Solarization", {"value_range": [0, 1]}),
    ("RandomShear", {"x_factor": [0.3, 0.3], "y_factor": [0.1, 0.1], "fill_mode": "constant"}),
    ("RandomGaussianBlur", {"factor": [1.0, 1.0], "kernel_size": [5, 5], "sigma": [0.8, 0.8]}),
    ("RandomErasing", {"factor": [1.0, 1.0], "scale": [1.0, 1.0], "fill_value": 10.0}),
]
