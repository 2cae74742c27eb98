"""The benchmark models in PyTorch, built from their Keras configs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Step = Callable[..., Any]


def averaging_matrix(inputs: int, outputs: int) -> Any:
    return functional.adaptive_avg_pool1d(torch.eye(inputs), outputs)


def make_layer(kind: str, config: dict[str, Any], x: Any, exportable: bool) -> Step:
    """`x` is a sample of the layer's input. 'same' becomes even padding: the same arithmetic without a copy."""
    window = config.get("kernel_size") or config.get("pool_size")
    padding = window[0] // 2 if window and config["padding"] == "same" else 0
    channels = x.shape[1]
    if kind in ("Conv2D", "DepthwiseConv2D"):
        groups = 1 if kind == "Conv2D" else channels
        filters = config.get("filters", channels)
        return nn.Conv2d(channels, filters, window, config["strides"], padding, groups=groups, bias=config["use_bias"])
    if kind == "AdaptiveAveragePooling2D" and exportable:
        # PyTorch's exporter refuses sizes that do not divide.
        down, across = map(averaging_matrix, x.shape[2:], config["output_size"])
        return lambda image: down.T @ image @ across
    makers: dict[str, Callable[[], Step]] = {
        "AdaptiveAveragePooling2D": lambda: nn.AdaptiveAvgPool2d(config["output_size"]),
        "Add": lambda: torch.add,
        "AveragePooling2D": lambda: nn.AvgPool2d(window, config["strides"], padding, count_include_pad=False),
        "BatchNormalization": lambda: nn.BatchNorm2d(channels),
        "Dense": lambda: nn.Linear(channels, config["units"]),
        "Dropout": lambda: nn.Dropout(config["rate"]),
        "Flatten": nn.Flatten,
        "GlobalAveragePooling2D": lambda: nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        "MaxPooling2D": lambda: nn.MaxPool2d(window, config["strides"], padding),
        "ReLU": lambda: nn.ReLU(inplace=True),
    }
    return makers[kind]()


class TorchModel(nn.Module):
    def __init__(self, description: dict[str, Any], exportable: bool = False) -> None:
        super().__init__()
        entry, *layers = description["config"]["layers"]
        height, width, channels = entry["config"]["batch_shape"][1:]
        self.sample_shape = (channels, height, width)
        self.calls: list[tuple[Step, list[int]]] = []
        values = [torch.zeros(2, *self.sample_shape)]
        places = {entry["config"]["name"]: 0}

        def add(step: Step, sources: list[int]) -> None:
            if isinstance(step, nn.Module):
                self.add_module(str(len(self.calls)), step)
            self.calls.append((step, sources))
            values.append(step(*[values[source] for source in sources]).detach())

        for layer in layers:
            sources = [len(values) - 1]
            if "inbound_nodes" in layer:
                argument = layer["inbound_nodes"][0]["args"][0]
                tensors = argument if isinstance(argument, list) else [argument]
                sources = [places[tensor["config"]["keras_history"][0]] for tensor in tensors]
            add(make_layer(layer["class_name"], layer["config"], values[sources[0]], exportable), sources)
            if layer["config"].get("activation") == "relu":
                add(nn.ReLU(inplace=True), [len(values) - 1])
            places[layer["config"]["name"]] = len(values) - 1

    def forward(self, x: Any) -> Any:
        values = [x]
        for step, sources in self.calls:
            values.append(step(*[values[source] for source in sources]))
        return values[-1]
