"""Write pooling_values.json: PyTorch's float64 values and gradients for a fixed set of layers. Needs torch."""

import json
import math
from pathlib import Path

import torch
from torch.nn import functional as f


def pattern(shape, step):
    """Quarters from -1.5 to 1.5, with many ties. pooling_test.cpp makes the same."""
    numbers = torch.arange(math.prod(shape), dtype=torch.float64)
    return ((numbers * numbers * step + numbers) % 101 % 13 / 4 - 1.5).reshape(shape)


def padded_average(x, pad, size, stride):
    sums, counts = (f.avg_pool2d(f.pad(t, pad), size, stride) for t in (x, torch.ones_like(x)))
    return sums / counts


def fractional(x, size, output):
    halves = torch.full((*x.shape[:2], x.ndim - 2), 0.5, dtype=x.dtype)
    pool = f.fractional_max_pool2d if x.ndim == 4 else f.fractional_max_pool3d
    return pool(x, size, output, return_indices=True, _random_samples=halves)


def pyramid(x, pool, levels):
    return torch.cat([pool(x, level).movedim(1, -1).flatten(1) for level in levels], 1)


LINE, IMAGE, VOLUME = (2, 2, 11), (1, 3, 7, 6), (1, 2, 4, 5, 4)
INDICES = {"return_indices": True}
CASES = [
    ("MaxPooling1D", {"pool_size": 3, "strides": 2, "dilation_rate": 2, "padding": 1} | INDICES, LINE,
     lambda x: f.max_pool1d(x, 3, 2, 1, 2, return_indices=True)),
    ("MaxPooling2D", {"pool_size": [3, 2], "strides": 2, "padding": 1, "ceil_mode": True} | INDICES, IMAGE,
     lambda x: f.max_pool2d(x, (3, 2), 2, 1, ceil_mode=True, return_indices=True)),
    ("MaxPooling2D", {"pool_size": 3, "strides": 2, "padding": "same"}, IMAGE,
     lambda x: f.max_pool2d(f.pad(x, (0, 1, 1, 1), value=-math.inf), 3, 2)),
    ("MaxPooling3D", {"pool_size": 2, "strides": [1, 2, 2]} | INDICES, VOLUME,
     lambda x: f.max_pool3d(x, 2, (1, 2, 2), return_indices=True)),
    ("MinPooling2D", {"pool_size": 2, "ceil_mode": True}, IMAGE, lambda x: -f.max_pool2d(-x, 2, ceil_mode=True)),
    ("AveragePooling1D", {"pool_size": 4, "strides": 3, "padding": 2, "ceil_mode": True}, LINE,
     lambda x: f.avg_pool1d(x, 4, 3, 2, True, False)),
    ("AveragePooling2D", {"pool_size": 3, "strides": 2, "padding": 1, "ceil_mode": True, "count_include_pad": True},
     IMAGE, lambda x: f.avg_pool2d(x, 3, 2, 1, True, True)),
    ("AveragePooling2D", {"pool_size": 3, "strides": 2, "padding": [[2, 0], [1, 2]]}, IMAGE,
     lambda x: padded_average(x, (1, 2, 2, 0), 3, 2)),
    ("AveragePooling3D", {"pool_size": 3, "strides": 2, "padding": 1, "divisor_override": 5}, VOLUME,
     lambda x: f.avg_pool3d(x, 3, 2, 1, divisor_override=5)),
    ("LPPooling1D", {"norm_type": 1.5, "pool_size": 4, "strides": 2}, LINE, lambda x: f.lp_pool1d(x.abs(), 1.5, 4, 2)),
    ("LPPooling2D", {"norm_type": 2, "pool_size": 3, "strides": 2}, IMAGE, lambda x: f.lp_pool2d(x, 2, 3, 2)),
    ("LPPooling3D", {"norm_type": 3, "pool_size": 2}, VOLUME, lambda x: f.lp_pool3d(x.abs(), 3, 2)),
    ("AdaptiveMaxPooling1D", {"output_size": 14} | INDICES, LINE, lambda x: f.adaptive_max_pool1d(x, 14, True)),
    ("AdaptiveMaxPooling2D", {"output_size": [3, 4]} | INDICES, IMAGE,
     lambda x: f.adaptive_max_pool2d(x, (3, 4), True)),
    ("AdaptiveMaxPooling3D", {"output_size": [3, 2, None]}, VOLUME, lambda x: f.adaptive_max_pool3d(x, (3, 2, None))),
    ("AdaptiveAveragePooling1D", {"output_size": 4}, LINE, lambda x: f.adaptive_avg_pool1d(x, 4)),
    ("AdaptiveAveragePooling2D", {"output_size": [9, 4]}, IMAGE, lambda x: f.adaptive_avg_pool2d(x, (9, 4))),
    ("AdaptiveAveragePooling3D", {"output_size": 3}, VOLUME, lambda x: f.adaptive_avg_pool3d(x, 3)),
    ("GlobalMaxPooling2D", {"keepdims": True}, IMAGE, lambda x: x.amax((2, 3), True)),
    ("GlobalAveragePooling3D", {}, VOLUME, lambda x: x.mean((2, 3, 4))),
    ("FractionalMaxPooling2D", {"pool_size": 2, "output_size": [5, 3]} | INDICES, IMAGE,
     lambda x: fractional(x, 2, (5, 3))),
    ("FractionalMaxPooling3D", {"pool_size": 2, "output_ratio": 0.6} | INDICES, VOLUME,
     lambda x: fractional(x, 2, (2, 3, 2))),
    ("SpatialPyramidPooling2D", {"levels": [3, 1, 2]}, IMAGE, lambda x: pyramid(x, f.adaptive_max_pool2d, [3, 1, 2])),
    ("SpatialPyramidPooling1D", {"levels": [2, 5], "mode": "average"}, LINE,
     lambda x: pyramid(x, f.adaptive_avg_pool1d, [2, 5])),
    ("Unfold2D", {"kernel_size": [2, 3], "dilation": [2, 1], "padding": [1, 0], "stride": 3}, IMAGE,
     lambda x: f.unfold(x, (2, 3), (2, 1), (1, 0), 3)),
    ("Fold2D", {"output_size": [4, 5], "kernel_size": [2, 3], "padding": [0, 1], "stride": [1, 2]}, (1, 12, 9),
     lambda x: f.fold(x, (4, 5), (2, 3), 1, (0, 1), (1, 2))),
]  # fmt: skip


def stored(tensor):
    return {"shape": list(tensor.shape), "values": [round(value, 8) for value in tensor.flatten().tolist()]}


def main():
    lines = []
    for class_name, config, shape, function in CASES:
        x = pattern(shape, 7).requires_grad_()
        result = function(x)
        outputs = result if isinstance(result, tuple) else (result,)
        (gradient,) = torch.autograd.grad(outputs[0], x, pattern(outputs[0].shape, 3))
        case = {"class_name": class_name, "config": config, "outputs": [*map(stored, outputs)]}
        lines.append(json.dumps(case | {"gradient": stored(gradient)}, separators=(",", ":")))
    Path(__file__).with_name("pooling_values.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
