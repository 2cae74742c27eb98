"""The benchmark models in PyTorch, built from their Keras configs."""

from typing import Any

import torch
from torch import nn
from torch_layers import ACTIVATIONS, Site, Step, make_layer


class TorchModel(nn.Module):
    def __init__(self, description: dict[str, Any], exportable: bool = False) -> None:
        super().__init__()
        entry, *layers = description["config"]["layers"]
        *space, channels = entry["config"]["batch_shape"][1:]
        self.sample_shape = (channels, *space)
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
                arguments = layer["inbound_nodes"][0]["args"]
                tensors = arguments[0] if isinstance(arguments[0], list) else arguments
                sources = [places[tensor["config"]["keras_history"][0]] for tensor in tensors]
            site = Site(layer["config"], tuple(values[sources[0]].shape), exportable)
            add(make_layer(layer["class_name"], site), sources)
            activation = layer["config"].get("activation", "linear")
            if activation != "linear" and layer["class_name"] != "LSTM":
                add(ACTIVATIONS[activation](), [len(values) - 1])
            places[layer["config"]["name"]] = len(values) - 1
        self.output_shape = tuple(values[-1].shape[1:])

    def forward(self, x: Any) -> Any:
        values = [x]
        for step, sources in self.calls:
            values.append(step(*[values[source] for source in sources]))
        return values[-1]
