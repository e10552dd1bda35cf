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
def test_openvino_gets_fixed_shapes_where_it_needs_them(qscope, shared):
    chunks = np.random.default_rng(0).normal(0, 0.1, (4, 1, 576)).astype(np.float32)
    np.savez(qscope.folder / "steps.npz", input=chunks, sr=16000)
    model = next((shared / "zoo" / "silero_vad").glob("*.onnx"))
    options = "--runtime=openvino", "--set=*:precision=fp32", "--shape=state=2x1x128"
    assert qscope.report(model, "steps.npz", *options)["deployed"]["sqnr_db"] > 60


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


def split_into_heads(qscope, op):
    """The keys' shape is read as well, so they are rounded only after they were moved."""
    graph = Graph()
    x = graph.conv(graph.input("x", (1, 3, 5, 16)), 3, 3)
    x = graph.node("Reshape", graph.node(op, x, graph.weights(16)), np.int64([0, -1, 4, 4]))
    keys = graph.node("Transpose", x, perm=[0, 2, 3, 1])
    y = graph.node("MatMul", keys, graph.weights(15, 6))
    unread = graph.node("Transpose", x, perm=[0, 2, 1, 3])
    width = graph.node("Gather", graph.node("Shape", unread), np.int64([3]))
    graph.node("Div", y, graph.node("Cast", width, to=onnx.TensorProto.FLOAT))
    return saved(qscope, graph, random_samples((1, 3, 5, 16)))


@pytest.mark.parametrize("op", ["Add", "Sub"])
@pytest.mark.parametrize(
    "runtime", ["onnxruntime", pytest.param("openvino", marks=needs("openvino"))]
)
def test_an_unrounded_sum_with_a_constant_can_be_reshaped(qscope, op, runtime):
    study, edit = split_into_heads(qscope, op), "--set=*:weight_bits=7"
    report = qscope.report(*study, edit, f"--runtime={runtime}")
    assert report["deployed"]["sqnr_db"] == pytest.approx(report["sqnr_db"], abs=1)
    again = qscope.report(*study, "--against", qscope.export(*study, edit))
    assert again["sqnr_db"] == pytest.approx(report["sqnr_db"], abs=0.1)


@needs("openvino")
def test_the_rounding_that_openvino_skips_is_named(qscope):
    """The branch all but cancels the shortcut, and its rounding undoes that of its input."""
    graph = Graph()
    x = graph.conv(graph.input("x", (1, 3, 8, 8)), 3, 16)
    signs = np.vstack([np.eye(16), -np.eye(16)]).astype(np.float32)
    parts = graph.node("Relu", graph.node("Conv", x, signs[..., None, None]))
    branch = graph.node("Conv", parts, -0.9 * signs.T[..., None, None], name="branch")
    graph.conv(graph.node("Add", x, branch, name="join"), 16, 4)
    report = qscope.report(*saved(qscope, graph, random_samples((1, 3, 8, 8))), *OPENVINO)
    assert report["deployed"]["sqnr_db"] < report["sqnr_db"] - 1
    assert any("fuses branch into join, and skips" in note for note in report["deployed"]["notes"])


@pytest.mark.parametrize("symmetric", ["true", "false"])
def test_recurrent_weights_are_read_back_as_codes(qscope, symmetric):
    study, edit = recurrent(qscope), f"--set=*:weight_bits=5,weight_symmetric={symmetric}"
    own = qscope.report(*study, edit)
    report = qscope.report(*study, "--against", qscope.export(*study, edit))
    assert report["sqnr_db"] == pytest.approx(own["sqnr_db"], abs=0.1)
    assert report["weight_bytes"] < report["fp32_weight_bytes"] / 2


@needs("onnxruntime_qnn")
@pytest.mark.parametrize("precision", ["int8", "int16"])
def test_the_htp_emulator_gives_the_simulated_figure(qscope, precision):
    """Without an average pool, HTP's own error is 13 dB below the weights' and adds 0.2 dB."""
    graph = Graph()
    x = graph.node("Relu", graph.conv(graph.input("x", (1, 3, 16, 16)), 3, 8))
    graph.conv(graph.node("Add", graph.conv(x, 8, 8), x), 8, 8, kernel=1)
    options = "--target=qnn", f"--set=*:precision={precision}", "--runtime=onnxruntime:qnn"
    report = qscope.report(*saved(qscope, graph, random_samples((1, 3, 16, 16))), *options)
    assert report["deployed"]["sqnr_db"] == pytest.approx(report["sqnr_db"], abs=0.5)


def test_tensorrt_gets_products_of_fp16_tensors(qscope, cnn):
    options = "--target=tensorrt", "--set=*:precision=fp16", "--set=depthwise:precision=int8"
    model = onnx.load(qscope.export(*cnn, *options))
    graph = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    products = [node for node in graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    halves = [types[node.output[0]] == onnx.TensorProto.FLOAT16 for node in products]
    assert halves == [True, False, True, True]
    report = qscope.report(*cnn, *options, "--runtime=onnxruntime")
    assert report["deployed"]["sqnr_db"] == pytest.approx(report["sqnr_db"], abs=0.5)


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
