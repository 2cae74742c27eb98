"""Writes files/pretrained: a small CNN as PyTorch saves it, with its results, and ONNX files that must be refused."""

from collections import OrderedDict
from pathlib import Path

import onnx
import torch
from onnx import TensorProto, helper
from safetensors.torch import save_file
from torch import nn

FOLDER = Path(__file__).parent / "files/pretrained"


class FixedView(nn.Module):
    """Writes the batch size of the export into a Reshape."""

    def forward(self, x):
        return x.reshape(int(x.shape[0]), -1)


def write_cnn():
    torch.manual_seed(0)
    layers = {
        "conv": nn.Conv2d(3, 4, 3, stride=2, padding=1),
        "norm": nn.BatchNorm2d(4, momentum=1.0),
        "relu": nn.ReLU6(),
        "pool": nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        "view": FixedView(),
        "fc": nn.Linear(4 * 3 * 3, 5),
    }
    model = nn.Sequential(OrderedDict(layers))
    nn.init.uniform_(model.norm.weight, 1, 5)
    model(torch.randn(8, 3, 8, 8))
    x = torch.randn(3, 3, 8, 8, requires_grad=True)
    y = model.eval()(x)
    (gradient,) = torch.autograd.grad(y.square().sum(), x)
    torch.onnx.export(model, x[:1], FOLDER / "cnn.onnx", dynamo=False, do_constant_folding=False)
    save_file(model.state_dict(), FOLDER / "cnn.safetensors")
    thirds = torch.tensor([1 / 3, -2e4, 6e-8])
    halves = {"float16": thirds.half(), "bfloat16": thirds.bfloat16()}
    widened = {f"{name}_widened": values.float() for name, values in halves.items()}
    save_file({"x": x, "y": y, "gradient": gradient} | halves | widened, FOLDER / "values.safetensors")


def write_graph(name, nodes, weights=(), shape=(1, 2), outputs=("y",)):
    x, *y = (helper.make_tensor_value_info(value, TensorProto.FLOAT, shape) for value in ("x", *outputs))
    model = helper.make_model(
        helper.make_graph(nodes, name, [x], y, weights), opset_imports=[helper.make_opsetid("", 17)]
    )
    (FOLDER / f"{name}.onnx").write_bytes(model.SerializeToString())


def write_strided_view():
    flat = helper.make_tensor("flat", TensorProto.INT64, [1], [-1])
    places = helper.make_tensor("places", TensorProto.INT64, [1, 2], [0, 1])
    nodes = [helper.make_node("Reshape", ["x", "flat"], ["row"]), helper.make_node("Gather", ["row", "places"], ["y"])]
    write_graph("strided_view", nodes, [flat, places])


def write_graphs_for_c():
    node = helper.make_node
    write_graph("along_batch", [node("Softmax", ["x"], ["y"], axis=0)], shape=("steps", 2))
    numbers = {"factor": 1000003, "modulus": 97}
    nodes = [
        node("Cast", ["x"], ["whole"], to=TensorProto.INT64),
        node("Cast", ["whole"], ["byte"], to=TensorProto.UINT8),
        node("Mul", ["byte", "byte"], ["square"]),
        node("Cast", ["square"], ["bytes"], to=TensorProto.FLOAT),
        node("Mul", ["whole", "factor"], ["product"]),
        node("Mod", ["product", "modulus"], ["rest"]),
        node("Cast", ["rest"], ["hashes"], to=TensorProto.FLOAT),
    ]
    weights = [helper.make_tensor(name, TensorProto.INT64, [], [value]) for name, value in numbers.items()]
    write_graph("integers", nodes, weights, shape=(1, 3), outputs=("bytes", "hashes"))


def write_bad_graphs():
    node = helper.make_node
    write_graph("cycle", [node("Add", ["x", "y"], ["a"]), node("Relu", ["a"], ["y"])])
    write_graph(
        "unsupported", [node("Loop", ["x"], ["a"]), node("QuantizeLinear", ["a"], ["b"]), node("Det", ["b"], ["y"])]
    )
    add = [node("Add", ["x", "w"], ["y"])]
    write_graph("oversized", add, [TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2**40], raw_data=bytes(8))])
    outside = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2], data_location=TensorProto.EXTERNAL)
    outside.external_data.append(onnx.StringStringEntryProto(key="location", value="../rough.png"))
    write_graph("outside", add, [outside])


FOLDER.mkdir(exist_ok=True)
write_cnn()
write_strided_view()
write_graphs_for_c()
write_bad_graphs()
