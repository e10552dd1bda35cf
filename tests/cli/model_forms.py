"""Takes a model through the commands, with ONNX Runtime as the judge."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support import Graph, by_name, ort_run, ort_sqnr_db, random_samples, write_samples

F = np.float32
IMAGE = (1, 4, 6, 6)


def inspect(qscope, model):
    return json.loads(qscope("inspect", model, "--format=json").stdout)


def agree(qscope, model, samples, *options):
    """Holds a report equal to what ONNX Runtime measures on the export, and returns both."""
    calib = write_samples(qscope.folder / "calib", samples)
    study = model, calib, "--db=:memory:", *options
    report, exported = qscope.report(*study), qscope.export(*study)
    onnx.checker.check_model(exported, full_check=True)
    claimed = by_name(report["outputs"])
    for name, real in ort_sqnr_db(qscope.folder / model, exported, samples).items():
        assert claimed[name]["sqnr_db"] == pytest.approx(real, abs=0.5)
    return report, onnx.load(exported)


def study(qscope, model, samples, *options, tolerance=2e-5):
    """Takes a model through run, report and export."""
    onnx.save(model, qscope.folder / "model.onnx")
    outputs = qscope.run("model.onnx", samples[0])
    for name, (expected,) in ort_run(model, samples[:1]).items():
        assert (outputs[name].shape, outputs[name].dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(outputs[name], expected, rtol=tolerance, atol=tolerance)
    return agree(qscope, "model.onnx", samples, *options)


def check(qscope, model, shape, tolerance=2e-5, dtype=F):
    """Studies a model on random samples, and returns its layers after the input."""
    samples = [(2 * sample).astype(dtype) for sample in random_samples(shape, 4)]
    report, _ = study(qscope, model, samples, tolerance=tolerance)
    assert 10 < report["sqnr_db"] < 80
    return inspect(qscope, "model.onnx")["layers"][1:]


def ops(layers):
    return [layer["op"] for layer in layers]


def start(shape, opset=17):
    graph = Graph(opset=opset)
    return graph, graph.input("x", shape)


def batch_norm(graph, x, channels, **options):
    gain, offset, mean, spread = (graph.weights(channels, spread=1) for _ in range(4))
    return graph.node("BatchNormalization", x, gain, offset, mean, spread**2 + 0.5, **options)


def port(name, element=TensorProto.FLOAT, shape=None):
    return helper.make_tensor_value_info(name, element, shape)
