"""The PyTorch counterpart of each Keras layer in the benchmark models. Values have their channels on axis 1."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Step = Callable[..., Any]

ACTIVATIONS: dict[str, Callable[[], Step]] = {
    "gelu": nn.GELU,
    "relu": lambda: nn.ReLU(inplace=True),
    "sigmoid": nn.Sigmoid,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


class ChannelsLast(nn.Module):
    """Runs a module that works on the last axis. Moving an axis makes a view, and no copy."""

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Any, *_same: Any) -> Any:
        y = self.inner(x.permute(0, *range(2, x.dim()), 1))
        return y.permute(0, y.dim() - 1, *range(1, y.dim() - 1))


class SelfAttention(nn.MultiheadAttention):
    def forward(self, x: Any) -> Any:
        return super().forward(x, x, x, need_weights=False)[0]


class Recurrent(nn.Module):
    """An LSTM over the last axis, in one direction or both."""

    def __init__(self, channels: int, config: dict[str, Any], both_ways: bool = False) -> None:
        super().__init__()
        self.lstm = nn.LSTM(channels, config["units"], batch_first=True, bidirectional=both_ways)
        self.returns_sequences = config["return_sequences"]

    def forward(self, x: Any) -> Any:
        outputs, (last, _cell) = self.lstm(x.transpose(1, 2))
        return outputs.transpose(1, 2) if self.returns_sequences else last.transpose(0, 1).flatten(1)


class InTraining(nn.Module):
    def __init__(self, augment: Step) -> None:
        super().__init__()
        self.augment = augment

    def forward(self, x: Any) -> Any:
        return self.augment(x) if self.training else x


def flipped(x: Any) -> Any:
    return torch.where(torch.rand(len(x), 1, 1, 1, device=x.device) < 0.5, x.flip(-1), x)


def random_warp(turns: float = 0, zoom: float = 0) -> Step:
    def warped(x: Any) -> Any:
        angle, stretch = torch.empty(2, len(x), device=x.device).uniform_(-1, 1)
        turned = torch.polar(1 + zoom * stretch, math.tau * turns * angle)
        no_shift = torch.zeros_like(angle)
        maps = torch.stack([turned.real, -turned.imag, no_shift, turned.imag, turned.real, no_shift], 1)
        grid = functional.affine_grid(maps.view(-1, 2, 3), x.shape, align_corners=False)
        return functional.grid_sample(x, grid, padding_mode="reflection", align_corners=False)

    return InTraining(warped)


@dataclass
class Site:
    """A layer's config, and the shape of its first input."""

    config: dict[str, Any]
    shape: tuple[int, ...]
    exportable: bool

    def of_rank(self, name: str) -> Any:
        return getattr(nn, f"{name}{max(len(self.shape) - 2, 1)}d")

    def padding(self, window: list[int], dilation: list[int] | None = None) -> list[int]:
        """'same' becomes even padding: the same arithmetic without a copy."""
        steps = dilation or [1] * len(window)
        is_same = self.config["padding"] == "same"
        return [(size - 1) * step // 2 if is_same else 0 for size, step in zip(window, steps, strict=True)]

    def conv(self, filters: int, groups: int) -> Step:
        window, strides, dilation = (self.config[key] for key in ("kernel_size", "strides", "dilation_rate"))
        padding = self.padding(window, dilation)
        has_bias = self.config["use_bias"]
        return self.of_rank("Conv")(self.shape[1], filters, window, strides, padding, dilation, groups, has_bias)

    def transposed_conv(self) -> Step:
        window, strides = self.config["kernel_size"], self.config["strides"]
        overlaps = [size - stride for size, stride in zip(window, strides, strict=True)]
        return self.of_rank("ConvTranspose")(
            self.shape[1],
            self.config["filters"],
            window,
            strides,
            padding=[math.ceil(overlap / 2) for overlap in overlaps],
            output_padding=[overlap % 2 for overlap in overlaps],
            bias=self.config["use_bias"],
        )

    def pool(self, name: str, **more: bool) -> Step:
        window = self.config["pool_size"]
        return self.of_rank(name)(window, self.config["strides"], self.padding(window), **more)

    def adaptive_average(self) -> Step:
        if not self.exportable:
            return nn.AdaptiveAvgPool2d(self.config["output_size"])
        # PyTorch's exporter refuses sizes that do not divide.
        sizes = zip(self.shape[2:], self.config["output_size"], strict=True)
        down, across = (functional.adaptive_avg_pool1d(torch.eye(inputs), outputs) for inputs, outputs in sizes)
        return lambda image: down.T @ image @ across

    def global_average(self) -> Step:
        pool = self.of_rank("AdaptiveAvgPool")(1)
        return pool if self.config["keepdims"] else nn.Sequential(pool, nn.Flatten())


def make_layer(kind: str, site: Site) -> Step:
    """Without the layer's `activation`."""
    config, channels = site.config, site.shape[1]
    makers: dict[str, Callable[[], Step]] = {
        "Activation": nn.Identity,
        "AdaptiveAveragePooling": site.adaptive_average,
        "Add": lambda: torch.add,
        "AveragePooling": lambda: site.pool("AvgPool", count_include_pad=False),
        "BatchNormalization": lambda: site.of_rank("BatchNorm")(channels),
        "Bidirectional": lambda: Recurrent(channels, config["layer"]["config"], both_ways=True),
        "Concatenate": lambda: lambda *parts: torch.cat(parts, 1),
        "Conv": lambda: site.conv(config["filters"], config["groups"]),
        "ConvTranspose": site.transposed_conv,
        "Dense": lambda: ChannelsLast(nn.Linear(channels, config["units"], config["use_bias"])),
        "DepthwiseConv": lambda: site.conv(channels, channels),
        "Dropout": lambda: nn.Dropout(config["rate"]),
        "Flatten": nn.Flatten,
        "GlobalAveragePooling": site.global_average,
        "GroupNormalization": lambda: nn.GroupNorm(config["groups"], channels),
        "LayerNormalization": lambda: ChannelsLast(nn.LayerNorm(channels)),
        "LeakyReLU": lambda: nn.LeakyReLU(config["negative_slope"], inplace=True),
        "LSTM": lambda: Recurrent(channels, config),
        "MaxPooling": lambda: site.pool("MaxPool"),
        "MultiHeadAttention": lambda: ChannelsLast(SelfAttention(channels, config["num_heads"], batch_first=True)),
        "Multiply": lambda: torch.mul,
        "RandomFlip": lambda: InTraining(flipped),
        "RandomRotation": lambda: random_warp(turns=0.1),
        "RandomZoom": lambda: random_warp(zoom=0.1),
        "ReLU": ACTIVATIONS["relu"],
        "Reshape": lambda: ChannelsLast(lambda x: x.reshape(len(x), *config["target_shape"])),
    }
    family = kind.replace("1D", "").replace("2D", "").replace("3D", "")
    return makers[family]()
