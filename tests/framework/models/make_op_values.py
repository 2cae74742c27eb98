"""Write op_values.json: what NumPy and Keras give for the cases of symbol_cases.hpp. Needs Keras and JAX."""

import json
import os
from pathlib import Path

import numpy as np

os.environ["KERAS_BACKEND"] = "jax"
from keras import ops as k  # noqa: E402

numbers = np.arange(48)
x = ((numbers * numbers * 7 + numbers) % 101 % 13 / 4 - 1.5).reshape(2, 4, 6).astype("float32")
images = x.reshape(2, 4, 3, 2)

results = {
    "index": x[:, -1],
    "index sample": x[1],
    "index mixed": x[:, None, ..., 5:0:-2],
    "slice": x[:, 1:3],
    "compare": k.where(k.logical_or(k.logical_and(x > 0, x <= 1), k.equal(x, -1)), -x, 2.5),
    "mask": k.cast(x >= 0.5, "float32") - k.cast(x < 0, "float32"),
    "rounding": k.floor(x) + 3 * k.ceil(x) + 9 * k.round(x) + k.sign(x),
    "smooth": k.erf(x) + k.expm1(x) + k.rsqrt(x * x + 1) + k.log1p(k.abs(x)),
    "activations": k.relu(x) + k.sigmoid(x) * k.softplus(x) - k.tanh(x),
    "binary": k.mod(x, 0.75) + k.power(2.0, x) + k.maximum(x, 0.5) + k.clip(x, -1, 0.25),
    "filled": 1 + x,
    "reductions": k.mean(x, 1) + k.var(x, 1) + k.max(x, 1) * k.min(x, 1) + k.prod(x, 1),
    "sum": k.sum(x, (1, 2), True),
    "softmax": k.softmax(x, 1) + k.log_softmax(x),
    "one_hot": k.one_hot(k.argmax(x, -1), 6, axis=1),
    "take_along_axis": k.min(x, 2, True),
    "take": k.take(x, k.argmax(x[0], -1), 2),
    "layout": k.flip(k.moveaxis(k.transpose(k.reshape(x, (-1, 2, 3, 4)), (0, 2, 1, 3)), -1, 1), 2),
    "pad": k.pad(x, ((0, 0), (1, 0), (0, 2)), constant_values=7),
    "join": k.stack([k.concatenate([x, -x], 1), k.concatenate([x, x], 1)], -1),
    "split sections": k.split(x, 3, -1)[2],
    "split index": k.split(x, [2], 2)[1],
    "split indices": k.concatenate([x[:, 3:], x[:, 1:3]], 1),
    "repeat": k.repeat(x, 2, 1),
    "repeat each": k.repeat(x, np.array([2, 0, 1, 3]), 1),
    "repeat flat": k.repeat(x, 2),
    "tile": np.tile(x, (2, 2)),
    "cumsum": np.cumsum(x, -1) + np.cumsum(x, 1),
    "cumsum flat": np.cumsum(x),
    "matmul": np.swapaxes(x, 1, 2) @ np.sin(x),
    "einsum three": np.einsum("bij,bkj,bkl->bli", x, np.sin(x), np.cos(x)),
    "einsum implicit": np.einsum("...ij,...kj", x, np.sin(x)),
    "einsum trace": np.einsum("biji->bj", x.reshape(-1, 2, 6, 2)),
    "attention": k.dot_product_attention(images, k.sin(images), images, scale=0.4, is_causal=True),
    "conv": k.conv(images, x[0].reshape(2, 3, 2, 2), (2, 1), padding="same"),
    "pooling": k.max_pool(images, 2, 2, "same") + k.average_pool(images, 3, 2, "same"),
    "resize nearest": k.image.resize(images, (3, 5), "nearest"),
    "resize bilinear": k.image.resize(images, (3, 5), "bilinear"),
    "resize bicubic": k.image.resize(images, (3, 5), "bicubic"),
    "resize lanczos3": k.image.resize(images, (3, 5), "lanczos3"),
    "resize lanczos5": k.image.resize(images, (3, 5), "lanczos5"),
    "resize antialias": k.image.resize(images, (2, 2), antialias=True),
    "resize crop": k.image.resize(images, (2, 5), crop_to_aspect_ratio=True),
    "resize pad": k.image.resize(images, (2, 5), pad_to_aspect_ratio=True, fill_value=3),
    "resize channels first": k.image.resize(images, (5, 3), data_format="channels_first"),
}

lines = []
for name, result in results.items():
    values = [float(f"{value:.7g}") for value in np.asarray(result).ravel()]
    lines.append(f'"{name}": ' + json.dumps({"shape": result.shape, "values": values}, separators=(",", ":")))
Path(__file__).with_name("op_values.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
