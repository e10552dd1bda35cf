"""Exports in OpenVINO and on QNN's emulator, and against TensorRT's written rules."""

import importlib.util
import sys

import numpy as np
import onnx
import pytest
from support import Graph, by_name, random_samples, write_samples

# Narrow weights do not saturate on a CPU without VNNI.
OPENVINO = "--runtime=openvino", "--set=*:weight_bits=7"


def needs(package):
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"needs {package}")


@pytest.fixture(autouse=True)
def our_python(monkeypatch):
    monkeypatch.setenv("QSCOPE_PYTHON", sys.executable)


def saved(qscope, graph, samples):
    return graph.save(qscope.folder / "model.onnx"), write_samples(qscope.folder / "calib", samples)


def recurrent(qscope):
    graph = Graph()
    x = graph.input("x", (5, 1, 8))
    for op, gates in (("LSTM", 4), ("GRU", 3)):
        weights = [graph.weights(1, gates * 8, 8, spread=0.4) for _ in range(2)]
        x = graph.node("Squeeze", graph.node(op, x, *weights, hidden_size=8), np.int64([1]))
    return saved(qscope, graph, random_samples((5, 1, 8)))


@needs("openvino")
def test_openvino_runs_convolutions_in_int8(qscope, cnn):
    report = qscope.report(*cnn, *OPENVINO)
    assert report["deployed"]["sqnr_db"] == pytest.approx(report["sqnr_db"], abs=1.5)
    assert by_name(report["deployed"]["layers"])["pointwise"]["int8"]


@needs("openvino")
def test_openvino_runs_recurrent_layers(qscope):
    report = qscope.report(*recurrent(qscope), *OPENVINO, "--set=@GRU:weight_symmetric=false")
    assert report["deployed"]["sqnr_db"] == pytest.approx(report["sqnr_db"], abs=1)


@needs("openvino")
def test_openvino_pads_one_tensor_in_several_ways(qscope):
    graph = Graph()
    x = graph.conv(graph.input("x", (1, 3, 8, 8)), 3, 4)
    parts = []
    for shift in (1, 3):
        cut = graph.node("Slice", x, np.int64([shift]), np.int64([8]), np.int64([3]))
        parts.append(graph.node("Pad", cut, np.int64([0] * 7 + [shift])))
    graph.conv(graph.node("Concat", x, *parts, axis=1), 12, 4)
    report = qscope.report(*saved(qscope, graph, random_samples((1, 3, 8, 8))), *OPENVINO)
    assert report["deployed"]["sqnr_db"] == pytest.approx(report["sqnr_db"], abs=1.5)


@pytest.mark.parametrize("symmetric", ["true", "false"])
def test_recurrent_weights_are_read_back_as_codes(qscope, symmetric):
    study, edit = recurrent(qscope), f"--set=*:weight_bits=5,weight_symmetric={symmetric}"
    own = qscope.report(*study, edit)
    report = qscope.report(*study, "--against", qscope.export(*study, edit))
    assert report["sqnr_db"] == pytest.approx(own["sqnr_db"], abs=0.1)
    assert report["weight_bytes"] < report["fp32_weight_bytes"] / 2


@needs("onnxruntime_qnn")
@pytest.mark.parametrize("precision", ["int8", "int16"])
def test_the_htp_emulator_is_as_good_as_simulated(qscope, cnn, precision):
    """At 16 bits its own arithmetic shows, and can cancel some of the weights' error."""
    options = "--target=qnn", f"--set=*:precision={precision}", "--runtime=onnxruntime:qnn"
    report = qscope.report(*cnn, *options)
    assert -1 < report["deployed"]["sqnr_db"] - report["sqnr_db"] < 3


def test_tensorrt_gets_int8_constants_only_ahead_of_dequantization(qscope):
    graph = Graph()
    ids = graph.input("ids", (5, 1), np.int64)
    weights = [graph.weights(1, 24, 8) for _ in range(2)]
    graph.node("GRU", graph.node("Gather", graph.weights(20, 8), ids), *weights, hidden_size=8)
    samples = list(np.random.default_rng(0).integers(0, 20, (8, 5, 1)))
    exported = onnx.load(qscope.export(*saved(qscope, graph, samples), "--target=tensorrt")).graph
    codes = {
        tensor.name
        for tensor in exported.initializer
        if tensor.data_type == onnx.TensorProto.INT8 and len(tensor.dims) > 1
    }
    readers = [node.op_type for node in exported.node if codes & set(node.input)]
    assert readers == ["DequantizeLinear"] * 3


def test_tflite_says_that_it_is_only_simulated(qscope, cnn):
    assert any("only simulated" in note for note in qscope.report(*cnn, "--target=tflite")["notes"])
    assert "only simulated" in qscope("export", *cnn, "--target=tflite", "-o", "int8.onnx").stderr
