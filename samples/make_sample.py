#!/usr/bin/env python3
"""Trains the sample classifier and writes it, with its images, next to this script."""

from __future__ import annotations

import argparse
import gzip
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from PIL import Image
from torch import nn

Bytes = NDArray[np.uint8]

CLASSES = (
    *("t-shirt", "trouser", "pullover", "dress", "coat"),
    *("sandal", "shirt", "sneaker", "bag", "ankle_boot"),
)
STEM_WIDTH = 24
BLOCKS = ((48, 1), (64, 2), (96, 1), (96, 1), (128, 1))  # output channels and stride
EPOCHS, BATCH = 4, 64
CALIBRATION_COUNT, EVALUATION_COUNT = 128, 256

# The planted fault: the channels between these layers get ranges up to SPREAD times apart.
SPREAD_BETWEEN, SPREAD = ("block2.pointwise", "block3.depthwise"), 300.0


class Unit(nn.Module):  # type: ignore[misc, unused-ignore]
    """A convolution with its batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int, groups: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, 1, groups, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.norm(self.conv(x)))


class Network(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.units = {"stem": Unit(1, STEM_WIDTH, 3, 2, 1)}
        width = STEM_WIDTH
        for number, (wider, stride) in enumerate(BLOCKS, 1):
            self.units[f"block{number}.depthwise"] = Unit(width, width, 3, stride, width)
            self.units[f"block{number}.pointwise"] = Unit(width, wider, 1, 1, 1)
            width = wider
        self.features = nn.Sequential(*self.units.values())
        self.classifier = nn.Linear(width, len(CLASSES))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        features = self.features(x.contiguous(memory_format=torch.channels_last))
        scores: torch.Tensor = self.classifier(features.mean((2, 3)))
        return scores


def read_split(folder: Path, split: str) -> tuple[Bytes, Bytes]:
    def read(name: str, header_size: int) -> Bytes:
        content = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_size).copy()

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def as_input(images: Bytes) -> torch.Tensor:
    return torch.from_numpy(images)[:, None].float() / 255


def train(images: Bytes, labels: Bytes) -> Network:
    torch.manual_seed(0)
    network = Network()
    inputs, targets = as_input(images), torch.from_numpy(labels).long()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    steps = EPOCHS * -(-len(inputs) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, steps, pct_start=0.15)
    for epoch in range(1, EPOCHS + 1):
        for batch in torch.randperm(len(inputs)).split(BATCH):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(network(inputs[batch]), targets[batch])
            torch.autograd.backward(loss)
            optimizer.step()
            schedule.step()
        print(f"epoch {epoch} of {EPOCHS}", flush=True)
    network.eval()
    return network


def spread_channels(network: Network) -> None:
    """ReLU commutes with a positive factor, so the next layer can undo it exactly."""
    first, second = (network.units[name] for name in SPREAD_BETWEEN)
    count = first.norm.num_features
    order = torch.randperm(count, generator=torch.Generator().manual_seed(0))
    factors = SPREAD ** (order / (count - 1) - 0.5)
    first.norm.weight.data *= factors
    first.norm.bias.data *= factors
    second.conv.weight.data /= factors.reshape(-1, 1, 1, 1)


def accuracy(network: Network, images: Bytes, labels: Bytes) -> float:
    with torch.no_grad():
        guesses = torch.cat([network(part).argmax(1) for part in as_input(images).split(500)])
    return float(np.mean(guesses.numpy() == labels))


def to_onnx(network: Network) -> onnx.ModelProto:
    """Written node by node, so that the layers have readable names."""
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def add(op: str, name: str, module: nn.Module | None = None, **attributes: object) -> None:
        inputs = [nodes[-1].output[0] if nodes else "image"]
        for key, tensor in module.state_dict().items() if module else ():
            if tensor.is_floating_point():
                inputs.append(f"{name}.{key}")
                weights.append(numpy_helper.from_array(tensor.numpy(), inputs[-1]))
        nodes.append(helper.make_node(op, inputs, [name], name))
        nodes[-1].attribute.extend(helper.make_attribute(*item) for item in attributes.items())

    for name, unit in network.units.items():
        conv = unit.conv
        geometry = {"kernel_shape": conv.kernel_size, "strides": conv.stride}
        add("Conv", name, conv, group=conv.groups, pads=conv.padding * 2, **geometry)
        add("BatchNormalization", f"{name}.norm", unit.norm)
        add("Relu", f"{name}.relu")
    add("GlobalAveragePool", "pool")
    add("Flatten", "flatten")
    add("Gemm", "classifier", network.classifier, transB=1)
    nodes[-1].output[0] = "scores"
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 1, 28, 28])
    scores = helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, ["batch", 10])
    graph = helper.make_graph(nodes, "fashion", [image], [scores], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    recipe = {"Image.BitmapPixelFormat": "Gray8", "Image.NominalPixelRange": "Normalized_0_1"}
    helper.set_model_props(model, recipe)
    return model


def write_image(path: Path, image: Bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, optimize=True)


def write_images(folder: Path, calibration: Bytes, evaluation: Bytes, labels: Bytes) -> None:
    for index, image in enumerate(calibration[:CALIBRATION_COUNT]):
        write_image(folder / "calib" / f"{index:03d}.png", image)
    for index, image in enumerate(evaluation[:EVALUATION_COUNT]):
        # The number in front puts the folders in the order of the model's scores.
        subfolder = f"{labels[index]}_{CLASSES[labels[index]]}"
        write_image(folder / "eval" / subfolder / f"{index:03d}.png", image)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    data, folder = parser.parse_args().data, Path(__file__).parent
    torch.set_num_threads(1)
    training, test = read_split(data, "train"), read_split(data, "t10k")
    network = train(*training)
    spread_channels(network)
    print(f"accuracy on the test set: {accuracy(network, *test):.2%}")
    onnx.save(to_onnx(network), folder / "fashion.onnx")
    write_images(folder, training[0], *test)


if __name__ == "__main__":
    main()
