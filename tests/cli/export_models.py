"""A model with most of what matters to an exporter, and ways to look into a quantized one."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import Graph, by_name, ort_sqnr_db, random_samples, write_samples

SHAPE = (2, 3, 12, 12)


def varied_model(path, seed=0):
    """Batch norm with negative gains, uneven channels, movers, a Concat, a written-out hard swish,
    a float Exp, and a MatMul with its bias apart."""
    graph = Graph(seed)
    x = graph.conv(graph.input("image", ("batch", *SHAPE[1:])), 3, 8, name="stem")
    gain = np.float32([1, -2, 0.3, 4, -0.5, 1, 0.2, 2])
    offset, mean = graph.weights(8, spread=0.3), graph.weights(8, spread=0.3)
    x = graph.node("BatchNormalization", x, gain, offset, mean, np.ones(8, np.float32), name="norm")
    x = graph.node("MaxPool", graph.node("Relu", x), kernel_shape=[2, 2], strides=[2, 2])
    left = graph.node("Relu", graph.conv(x, 8, 8, group=8, name="depthwise"))
    left = graph.conv(left, 8, 8, kernel=1, name="pointwise")
    right = graph.conv(x, 8, 8, name="side")
    gate = graph.node("Clip", graph.node("Add", right, np.float32(3)), np.float32(0), np.float32(6))
    right = graph.node("Div", graph.node("Mul", right, gate), np.float32(6), name="swish")
    x = graph.node("Concat", graph.node("Add", left, x, name="sum"), right, axis=1, name="joined")
    x = graph.node("Reshape", x, np.int64([0, 16, 36]))
    x = graph.node("Transpose", x, perm=[0, 2, 1])
    x = graph.node("MatMul", x, graph.weights(16, 6, spread=0.1), name="project")
    x = graph.node("Add", x, graph.weights(6, spread=1), name="project_bias")
    x = graph.node("Exp", graph.node("Sigmoid", x, name="gate"), name="exp")
    graph.dense(graph.node("Flatten", x), 216, 40, name="scores")
    return graph.save(path)


class Study:
    """A model and its samples, in qscope's working folder."""

    def __init__(self, qscope, model=None, samples=None, optimized=True):
        self.qscope, self.optimized = qscope, optimized
        self.model = model or varied_model(qscope.folder / "model.onnx")
        self.samples = samples or random_samples(SHAPE)
        self.calib = write_samples(qscope.folder / "calib", self.samples)

    def report(self, *options, **more):
        return self.qscope.report(self.model, self.calib, *options, **more)

    def export(self, *options, to="exported.onnx"):
        return self.qscope.export(self.model, self.calib, *options, to=to)

    def refuses(self, *options, to="exported.onnx"):
        return self.qscope.refuses("export", self.model, self.calib, "-o", to, *options)

    def holds(self, report, quantized, within=0.3):
        """The report has the errors that ONNX Runtime measures on the quantized model."""
        claimed = by_name(report["outputs"])
        for name, real in ort_sqnr_db(self.model, quantized, self.samples, self.optimized).items():
            assert claimed[name]["sqnr_db"] == pytest.approx(real, abs=within), name


def initializers(path):
    return {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}


def activation_grids(path):
    """The set of (scale, zero point) that a QDQ model rounds to."""
    stored = initializers(path)
    return {
        (float(stored[node.input[1]]), int(stored[node.input[2]]))
        for node in onnx.load(path).graph.node
        if node.op_type == "QuantizeLinear"
    }


def stored_weights(path):
    """{multiplying node: (codes, scales)} of a QDQ model."""
    graph, stored = onnx.load(path).graph, initializers(path)
    makers = {node.output[0]: node for node in graph.node if node.op_type == "DequantizeLinear"}
    return {
        node.name: tuple(stored[name] for name in makers[node.input[1]].input[:2])
        for node in graph.node
        if node.op_type in ("Conv", "Gemm", "MatMul")
        and node.input[1] in makers
        and makers[node.input[1]].input[0] in stored
    }
