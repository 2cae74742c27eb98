"""The layers and options that tarn has and Keras 3 lacks. Import this module before `keras.saving.load_model`.

Everything is written with `keras.ops`, so it runs and trains on each Keras backend. Pooling gathers its windows by
tables of integers, which is exact and not fast. A model's sizes may be free, but those of each batch must be known when
it is traced, as they always are on JAX and PyTorch.
"""

import functools
import itertools
import math
from typing import Any

import keras
import numpy as np
from keras import ops

Tensor = Any
# For one axis: the input cells of each window, where a cell outside the input is padding.
Windows = list[list[int]]
Shape = tuple[int | None, ...]
# Stands for a free size while the windows of the other axes are counted. It is larger than any window.
FREE_SIZE = 4096


def define(name: str, base: type, ranks: tuple[int, ...] = (1, 2, 3), **attributes: Any) -> None:
    """Keras finds a layer's weights by its class name, so each rank needs a class of its own."""
    for rank in ranks:
        cls = type(f"{name}{rank}D", (base,), {"axes": rank, "__module__": __name__, **attributes})
        globals()[cls.__name__] = keras.saving.register_keras_serializable("tarn")(cls)


def each(value: Any, rank: int) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] * rank


def margins(padding: Any, axis: int, n: int, extent: int, stride: int) -> tuple[int, int]:
    if padding == "same":
        total = max((-(-n // stride) - 1) * stride + extent - n, 0)
        return total // 2, total - total // 2
    before, after = each(0 if padding == "valid" else padding if isinstance(padding, int) else padding[axis], 2)
    return before, after


def adaptive_windows(n: int, m: int) -> Windows:
    return [list(range(i * n // m, -(-(i + 1) * n // m))) for i in range(m)]


def cell_table(windows: list[Windows], sizes: list[int]) -> np.ndarray:
    """(windows, taps) of flat cells in row-major order, with -1 for padding and for the end of a short window."""
    table = np.zeros((1, 1), np.int64)
    for along, n in zip(windows, sizes, strict=True):
        taps = max(map(len, along))
        cells = np.array([[c if 0 <= c < n else -1 for c in w] + [-1] * (taps - len(w)) for w in along])
        outer, inner = table[:, None, :, None], cells[None, :, None, :]
        table = np.where((outer < 0) | (inner < 0), -1, outer * n + inner).reshape(len(table) * len(cells), -1)
    return table


def gathered(x: Tensor, table: np.ndarray, filler: float) -> Tensor:
    """Channels-last x as (batch, windows, taps, channels)."""
    flat = ops.reshape(x, (-1, math.prod(x.shape[1:-1]), x.shape[-1]))
    return ops.where(table[None, :, :, None] >= 0, ops.take(flat, np.maximum(table, 0), axis=1), filler)


def first_maxima(x: Tensor, table: np.ndarray) -> list[Tensor]:
    """Values and flat indices, as (batch, windows, channels)."""
    cells = gathered(x, table, -np.inf)
    tap = ops.maximum(ops.argmax(cells, axis=2), np.argmax(table >= 0, axis=1).astype("int32")[None, :, None])
    rows = (np.arange(len(table)) * table.shape[1]).astype("int32")[None, :, None]
    return [ops.take_along_axis(cells, tap[:, :, None], axis=2)[:, :, 0], ops.take(table.ravel(), rows + tap)]


def scattered(values: Tensor, cells: Tensor, count: int) -> Tensor:
    """Adds (batch, n, channels) into (batch, count, channels)."""
    batch, channels = ops.shape(values)[0], values.shape[-1]
    places = (ops.arange(batch)[:, None, None] * count + ops.cast(cells, "int32")) * channels + ops.arange(channels)
    sums = ops.segment_sum(ops.ravel(values), ops.ravel(places), batch * count * channels)
    return ops.reshape(sums, (-1, count, channels))


class Spatial(keras.layers.Layer):
    """Keeps its options as they were saved, and works channels-last."""

    axes = 2

    def __init__(self, **config: Any) -> None:
        common = {
            key: config.pop(key) for key in ("name", "trainable", "dtype", "activity_regularizer") if key in config
        }
        super().__init__(**common)
        self.option: Any = functools.partial(dict.get, config)
        self.saved = config.items
        self.first = config.get("data_format") == "channels_first"

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | dict(self.saved())

    def inward(self, x: Tensor) -> Tensor:
        return ops.moveaxis(x, 1, -1) if self.first else x

    def outward(self, flat: Tensor, sizes: list[int]) -> Tensor:
        y = ops.reshape(flat, (-1, *sizes, flat.shape[-1]))
        return ops.moveaxis(y, -1, 1) if self.first else y

    def split(self, shape: Shape) -> tuple[list[Any], Any]:
        """The spatial sizes and the channels."""
        return (list(shape[2:]), shape[1]) if self.first else (list(shape[1:-1]), shape[-1])

    def joined(self, batch: int | None, sizes: list[Any], channels: int | None) -> Shape:
        return (batch, channels, *sizes) if self.first else (batch, *sizes, channels)

    def sliding(self, sizes: list[int], keys: tuple[str, str, str]) -> list[tuple[Windows, int]]:
        """For each axis, its windows and the cell at which the declared padding ends."""
        size, stride, dilation = self.option(keys[0]), self.option(keys[1]), self.option(keys[2], 1)
        padding, result = self.option("padding"), []
        for axis, n in enumerate(sizes):
            k, s, d = (each(value, self.axes)[axis] for value in (size, stride or size, dilation))
            before, after = margins(padding, axis, n, (k - 1) * d + 1, s)
            room = n + before + after - (k - 1) * d - 1
            last = -(-room // s) if self.option("ceil_mode") and padding != "same" else room // s
            last -= bool(self.option("ceil_mode")) and last * s >= n + before
            result.append(([[i * s - before + t * d for t in range(k)] for i in range(last + 1)], n + after))
        return result


class Pooling(Spatial):
    kind, placing = "max", "sliding"

    def windows(self, sizes: list[int]) -> list[Windows]:
        if self.placing == "sliding":
            return [windows for windows, _ in self.sliding(sizes, ("pool_size", "strides", "dilation_rate"))]
        wanted = each(self.option("output_size"), self.axes)
        if self.placing == "adaptive":
            return [adaptive_windows(n, m or n) for n, m in zip(sizes, wanted, strict=True)]
        result = []  # Fractional windows, placed as tarn places them outside training.
        for axis, n in enumerate(sizes):
            k, ratio = (each(self.option(key), self.axes)[axis] for key in ("pool_size", "output_ratio"))
            gaps, room = (wanted[axis] or int(n * ratio)) - 1, n - k
            starts = [(i * room + room // 2) // gaps - room // 2 // gaps for i in range(gaps)] + [room]
            result.append([list(range(start, start + k)) for start in starts])
        return result

    def compute_output_shape(self, shape: Shape) -> Shape | list[Shape]:
        sizes, channels = self.split(shape)
        windows = self.windows([n or FREE_SIZE for n in sizes])
        wanted = each(self.option("output_size"), self.axes)
        counts = [len(along) if n or m else None for along, n, m in zip(windows, sizes, wanted, strict=True)]
        result = self.joined(shape[0], counts, channels)
        return [result, result] if self.option("return_indices") else result

    def compute_output_spec(self, x: Tensor) -> Tensor:
        shapes = self.compute_output_shape(x.shape)
        if not self.option("return_indices"):
            return keras.KerasTensor(shapes, self.compute_dtype)
        return [keras.KerasTensor(shapes[0], self.compute_dtype), keras.KerasTensor(shapes[1], "int32")]

    def divisors(self, sizes: list[int], table: np.ndarray) -> np.ndarray:
        if self.option("divisor_override"):
            return np.full(len(table), self.option("divisor_override"))
        if not self.option("count_include_pad"):
            return (table >= 0).sum(axis=1)
        axes = self.sliding(sizes, ("pool_size", "strides", "dilation_rate"))
        counts = [[sum(cell < end for cell in window) for window in windows] for windows, end in axes]
        return np.array([math.prod(factors) for factors in itertools.product(*counts)])

    def call(self, x: Tensor) -> Tensor:
        x = self.inward(x)
        sizes = list(x.shape[1:-1])
        windows, power = self.windows(sizes), self.option("norm_type")
        table = cell_table(windows, sizes)
        if self.kind == "average":
            results = [ops.sum(gathered(x, table, 0), axis=2) / ops.cast(self.divisors(sizes, table)[:, None], x.dtype)]
        elif self.kind == "lp" and math.isfinite(power):
            total = ops.sum(ops.abs(gathered(x, table, 0)) ** power, axis=2)
            results = [ops.where(total > 0, ops.where(total > 0, total, 1) ** (1 / power), total)]
        else:
            results = first_maxima({"max": x, "min": -x, "lp": ops.abs(x)}[self.kind], table)
            results[0] = -results[0] if self.kind == "min" else results[0]
        results = [self.outward(result, [len(along) for along in windows]) for result in results]
        return results if self.option("return_indices") else results[0]


class PyramidPooling(Spatial):
    def call(self, x: Tensor) -> Tensor:
        x = self.inward(x)
        sizes, parts = list(x.shape[1:-1]), []
        for level in self.option("levels"):
            table = cell_table([adaptive_windows(n, level) for n in sizes], sizes)
            if self.option("mode") == "max":
                pooled = first_maxima(x, table)[0]
            else:
                pooled = ops.sum(gathered(x, table, 0), axis=2) / ops.cast((table >= 0).sum(axis=1)[:, None], x.dtype)
            parts.append(ops.reshape(pooled, (-1, len(table) * x.shape[-1])))
        return ops.concatenate(parts, axis=-1)

    def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return shape[0], shape[1 if self.first else -1] * sum(level**self.axes for level in self.option("levels"))


class Unpooling(Spatial):
    def output_sizes(self, pooled: list[Any]) -> list[Any]:
        sizes, padding = each(self.option("output_size"), self.axes), self.option("padding")
        for axis, m in enumerate(pooled):
            if sizes[axis] or m is None:
                continue
            k = each(self.option("pool_size"), self.axes)[axis]
            s = each(self.option("strides") or self.option("pool_size"), self.axes)[axis]
            sizes[axis] = m * s if padding == "same" else (m - 1) * s + k - sum(margins(padding, axis, m, k, s))
        return sizes

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        pooled, channels = self.split(shapes[0])
        return self.joined(shapes[0][0], self.output_sizes(pooled), channels)

    def call(self, inputs: list[Tensor]) -> Tensor:
        values, indices = map(self.inward, inputs)
        sizes = self.output_sizes(list(values.shape[1:-1]))
        flat = (-1, math.prod(values.shape[1:-1]), values.shape[-1])
        return self.outward(scattered(ops.reshape(values, flat), ops.reshape(indices, flat), math.prod(sizes)), sizes)


class Patches(Spatial):
    folds = False

    def compute_output_shape(self, shape: Shape) -> Shape:
        sizes, channels = self.split(shape)
        taps = math.prod(each(self.option("kernel_size"), self.axes))
        if self.folds:
            return self.joined(shape[0], each(self.option("output_size"), self.axes), channels and channels // taps)
        axes = self.sliding([n or FREE_SIZE for n in sizes], ("kernel_size", "stride", "dilation"))
        count = None if None in sizes else math.prod(len(windows) for windows, _ in axes)
        return self.joined(shape[0], [count], channels and channels * taps)

    def call(self, x: Tensor) -> Tensor:
        x = self.inward(x)
        sizes = each(self.option("output_size"), self.axes) if self.folds else list(x.shape[1:-1])
        table = cell_table([w for w, _ in self.sliding(sizes, ("kernel_size", "stride", "dilation"))], sizes)
        count, taps = table.shape
        if not self.folds:
            cells = gathered(x, table, 0)
            cells = ops.swapaxes(cells, 2, 3) if self.first else cells
            return self.outward(ops.reshape(cells, (-1, count, taps * x.shape[-1])), [count])
        channels, size = x.shape[-1] // taps, math.prod(sizes)
        x = ops.swapaxes(ops.reshape(x, (-1, count, channels, taps)), 2, 3) if self.first else x
        places = np.where(table < 0, size, table).reshape(1, -1, 1)  # Padding goes to a cell that is then cut off.
        return self.outward(scattered(ops.reshape(x, (-1, count * taps, channels)), places, size + 1)[:, :size], sizes)


class Cropping(Spatial):
    def compute_output_shape(self, shape: Shape) -> Shape:
        (n,), channels = self.split(shape)
        return self.joined(shape[0], [n and n - sum(self.option("cropping"))], channels)

    def call(self, x: Tensor) -> Tensor:
        before, after = self.option("cropping")
        x = self.inward(x)
        return self.outward(x[:, before : x.shape[1] - after], [x.shape[1] - before - after])


class SpatialDropout(Spatial):
    def build(self, shape: tuple[Any, ...]) -> None:
        mask = (None, shape[1], 1) if self.first else (None, 1, shape[2])
        self.dropout = keras.layers.Dropout(self.option("rate"), mask, self.option("seed"))

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return self.dropout(x, training=training)


class UpSampling(Spatial):
    def compute_output_shape(self, shape: Shape) -> Shape:
        sizes, channels = self.split(shape)
        factors = each(self.option("size"), self.axes)
        return self.joined(shape[0], [n and n * factor for n, factor in zip(sizes, factors, strict=True)], channels)

    def call(self, x: Tensor) -> Tensor:
        x = self.inward(x)
        for axis, factor in enumerate(each(self.option("size"), self.axes), start=1):
            shape = list(x.shape)
            rows = ops.reshape(x, (-1, shape[axis], 1, math.prod(shape[axis + 1 :])))
            shape[axis] *= factor
            how = self.option("interpolation", "nearest")
            x = ops.reshape(
                ops.image.resize(rows, (shape[axis], 1), how, data_format="channels_last"), (-1, *shape[1:])
            )
        return self.outward(x, list(x.shape[1:-1]))


def with_listed_padding(base: Any) -> type:
    """A Keras convolution that takes a number of cells, or [before, after] pairs, as its padding."""

    class Padded(base):
        def __init__(self, padding: Any, **config: Any) -> None:
            super().__init__(**config)
            self.cells = tuple(margins(padding, axis, 0, 0, 0) for axis in range(self.rank))

        def get_config(self) -> dict[str, Any]:
            return super().get_config() | {"padding": [list(pair) for pair in self.cells]}

        def all_margins(self) -> list[tuple[int, int]]:
            return (
                [(0, 0), (0, 0), *self.cells] if self.data_format == "channels_first" else [(0, 0), *self.cells, (0, 0)]
            )

        def call(self, x: Tensor) -> Tensor:
            return super().call(ops.pad(x, self.all_margins()))

        def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
            padded = [n and n + sum(pair) for n, pair in zip(shape, self.all_margins(), strict=True)]
            return super().compute_output_shape(tuple(padded))

    return Padded


@keras.saving.register_keras_serializable("tarn")
def hard_sigmoid_keras2(x: Tensor) -> Tensor:
    return ops.clip(0.2 * x + 0.5, 0, 1)


define("MaxPooling", Pooling)
define("MinPooling", Pooling, kind="min")
define("AveragePooling", Pooling, kind="average")
define("LPPooling", Pooling, kind="lp")
define("AdaptiveMaxPooling", Pooling, placing="adaptive")
define("AdaptiveAveragePooling", Pooling, kind="average", placing="adaptive")
define("FractionalMaxPooling", Pooling, placing="fractional")
define("SpatialPyramidPooling", PyramidPooling)
define("MaxUnpooling", Unpooling)
define("Unfold", Patches)
define("Fold", Patches, folds=True)
define("Cropping", Cropping, (1,))
define("SpatialDropout", SpatialDropout, (1,))
define("UpSampling", UpSampling, (1, 3))
for stem, highest in (("Conv", 3), ("DepthwiseConv", 2), ("SeparableConv", 2)):
    for number in range(1, highest + 1):
        define(stem, with_listed_padding(getattr(keras.layers, f"{stem}{number}D")), (number,))
