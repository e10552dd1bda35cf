"""Seeded small models and settings, made of what a runtime's optimizer likes to rewrite."""

import numpy as np
from support import Graph

F = np.float32
WIDTH = 8  # of every tensor's channel axis, so that any step can follow any other

EDITS = [
    "precision=fp32",
    "precision=fp32",
    "precision=fp16",
    "precision=int16",
    "precision=int16,weight_bits=8",
    "mode=weight_only",
    "mode=weight_only,per_channel=false",
    "mode=dynamic",
    "mode=dynamic,activation_type=signed",
    "dequantize_output=false",
    "dequantize_output=false",
    "dequantize_output=true",
    "activation_type=signed",
    "activation_symmetric=true",
    "activation_bits=6",
    "weight_bits=5",
    "weight_symmetric=false",
    "per_channel=false",
    "power_of_two=true",
    "activation_kind=percentile",
    "equalize=true",
    "bias_correction=true",
]
# Edits that the target allows.
TARGETS = {
    "generic": EDITS,
    "onnxruntime": EDITS,
    "tflite": ["precision=fp32", "precision=int16", "dequantize_output=false", "mode=weight_only"],
    "tensorrt": ["precision=fp32", "precision=fp16", "dequantize_output=false", "mode=weight_only"],
}


class RandomModel:
    """Steps on an image, then steps on its pixels as tokens or as the rows of a matrix."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.graph = Graph(seed, self.pick(11, 13, 17, 19, 21))
        self.shape = (1, WIDTH, 14, 14)
        self.tied = self.graph.constant(self.graph.weights(WIDTH, WIDTH, 1, 1))
        self.pools = 0
        x = self.conv(self.graph.input("x", self.shape))
        for _ in range(self.pick(1, 2, 3, 4)):
            x = self.pick(self.conv, self.pool, self.resize, self.branch, self.activation)(x)
        x = self.graph.node("Transpose", x, perm=[0, 2, 3, 1])
        self.is_matrix = self.pick(False, True)
        x = self.graph.node("Reshape", x, np.int64([1, -1, WIDTH][self.is_matrix :]))
        for _ in range(self.pick(0, 1, 2, 3)):
            steps = self.dense, self.dense, self.softmax, self.activation, self.move, self.attend
            x = self.pick(*steps)(x)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def conv(self, x):
        graph = self.graph
        form = self.pick("plain", "plain", "depthwise", "tied", "transposed")
        if form == "tied":
            x = graph.node("Conv", x, self.tied)
        elif form == "transposed":
            bias = graph.weights(WIDTH, spread=1)
            x = graph.node("ConvTranspose", x, graph.weights(WIDTH, WIDTH, 1, 1), bias)
        else:
            x = graph.conv(x, WIDTH, WIDTH, group=WIDTH if form == "depthwise" else 1)
        return self.pick(lambda x: x, self.activation)(x)

    def activation(self, x):
        op = self.pick("Relu", "Clip", "LeakyRelu", "Sigmoid", "Tanh")
        return self.graph.node(op, x, *(F(0), F(6)) * (op == "Clip"))

    def pool(self, x):
        self.pools += 1
        window = {
            "kernel_shape": [3, 3],
            "strides": [2 if self.pools == 1 else 1] * 2,
            "pads": [self.pick(0, 1) if self.pools == 1 else 1] * 4,
            "ceil_mode": self.pick(0, 1),
        }
        if self.pick(0, 0, 1):
            return self.graph.node("MaxPool", x, **window)
        return self.graph.node("AveragePool", x, count_include_pad=self.pick(0, 1, 1), **window)

    def resize(self, x):
        return self.graph.node(
            "Resize",
            x,
            F([]) if self.graph.opset < 13 else "",
            F([1, 1, 1.3, 1.3]),
            mode=self.pick("nearest", "linear"),
            coordinate_transformation_mode=self.pick("align_corners", "asymmetric"),
        )

    def branch(self, x):
        graph, op = self.graph, self.pick("Add", "Mul", "Concat", "scale")
        if op == "scale":
            return graph.node(self.pick("Add", "Mul"), x, graph.weights(WIDTH, 1, 1, spread=1))
        if op == "Concat":
            return graph.conv(graph.node(op, self.conv(x), x, axis=1), 2 * WIDTH, WIDTH, kernel=1)
        return graph.node(op, self.conv(x), x)

    def dense(self, x):
        graph = self.graph
        weights, bias = graph.weights(WIDTH, WIDTH), graph.weights(WIDTH, spread=1)
        if self.is_matrix and self.pick(0, 1):
            return graph.node("Gemm", x, weights, bias, transB=self.pick(0, 1))
        x = graph.node("MatMul", x, weights)
        return graph.node("Add", x, bias) if self.pick(0, 1) else x

    def softmax(self, x):
        return self.graph.node("Softmax", x, axis=-1)

    def attend(self, x):
        graph = self.graph
        keys = graph.node("Transpose", self.dense(x), perm=[1, 0] if self.is_matrix else [0, 2, 1])
        scores = graph.node("Mul", graph.node("MatMul", x, keys), F(0.25))
        x = graph.node("Add", graph.node("MatMul", self.softmax(scores), x), x)
        if graph.opset < 17:
            return x
        return graph.node("LayerNormalization", x, *graph.weights(2, WIDTH, spread=1))

    def move(self, x):
        return self.graph.node("Slice", x, *np.int64([[1], [1 << 20], [-2]]))

    def options(self):
        """A target, edits of all layers, and edits of single ones."""
        target = self.pick("generic", *TARGETS)
        names = [node.name for node in self.graph.nodes]
        edits = [f"*:{self.pick(*TARGETS[target])}" for _ in range(self.pick(0, 1, 2))]
        edits += [f"{self.pick(*names)}:{self.pick(*TARGETS[target])}" for _ in range(3)]
        return [f"--target={target}", *(f"--set={edit}" for edit in edits)]
