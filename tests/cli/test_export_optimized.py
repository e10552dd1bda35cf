"""Exports give the reported figure after ONNX Runtime's optimizer has rewritten them."""

import collections
import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from export_models import Study
from random_graphs import RandomModel
from support import Graph, ort_sqnr_db, random_samples

F = np.float32
IMAGE, ROWS = (1, 4, 8, 8), (32, 16)
NOISELESS_DB = 80  # above this, the order of float sums decides the figure
SEEDS = int(os.environ.get("QSCOPE_EXPORT_SEEDS", "40"))
HAS_VNNI = "vnni" in Path("/proc/cpuinfo").read_text()


def multiplies_signed_activations(graph):
    """Such a product saturates without VNNI in any session; docs/settings.md gives that limit."""
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    return any(
        node.input[3] not in types and types[node.input[5]] == onnx.TensorProto.INT8
        for node in graph.node
        if node.op_type == "QLinearMatMul"
    )


def deployed(qscope, graph, shape, *options):
    """The operators that ONNX Runtime makes of the export, once it has agreed with the report."""
    study = Study(qscope, graph.save(qscope.folder / "model.onnx"), random_samples(shape, 4))
    options = "--db=:memory:", "--threads=1", *options
    exported = study.export(*options)
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.SessionOptions()
    session.intra_op_num_threads = 1
    session.log_severity_level = 3
    session.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    session.optimized_model_filepath = str(qscope.folder / "fused.onnx")
    onnxruntime.InferenceSession(exported, session)
    fused = onnx.load(session.optimized_model_filepath).graph

    (output,) = study.report(*options)["outputs"]
    optimized = HAS_VNNI or not multiplies_signed_activations(fused)
    (real,) = ort_sqnr_db(study.model, exported, study.samples, optimized).values()
    claimed = min(output["sqnr_db"], NOISELESS_DB)
    assert claimed == pytest.approx(min(real, NOISELESS_DB), abs=0.5), options
    return collections.Counter(node.op_type for node in fused.node)


def chain(length, opset=17):
    """Convolutions named c0, c1 and so on."""
    graph = Graph(opset=opset)
    x = graph.input("x", IMAGE)
    for index in range(length):
        x = graph.conv(x, 4, 4, name=f"c{index}")
    return graph, x


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_models_and_settings(qscope, seed):
    model = RandomModel(seed)
    deployed(qscope, model.graph, model.shape, *model.options())


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_random_models_and_number_formats(qscope, seed):
    model = RandomModel(seed)
    formats = [
        *(f"precision={name}" for name in ("bf16", "fp8", "fp8_e5m2", "fp16", "int8")),
        "precision=fp8,mode=weight_only",
        "block_size=16",
        "block_size=16,weight_bits=4,mode=weight_only,equalize=true",
        "block_size=32,weight_bits=3,weight_symmetric=false,activation_type=signed",
    ]
    layers = ["*", *(model.pick(*model.graph.nodes).name for _ in range(3))]
    edits = [f"--set={layer}:{model.pick(*formats)}" for layer in layers]
    deployed(qscope, model.graph, model.shape, *edits)


@pytest.mark.parametrize(
    "edit", ["per_channel=true", "per_channel=false", "weight_symmetric=false"]
)
def test_dynamic_products_get_integer_kernels_with_their_bias(qscope, edit):
    graph = Graph()
    x = graph.node("MatMul", graph.input("x", (2, 8, 16)), graph.weights(16, 24))
    x = graph.node("Tanh", graph.node("Add", x, graph.weights(24, spread=0.1)))
    x = graph.node("MatMul", x, graph.node("Transpose", x, perm=[0, 2, 1]))
    graph.dense(graph.node("Flatten", x), 64, 10)
    operators = deployed(qscope, graph, (2, 8, 16), f"--set=*:mode=dynamic,{edit}")
    assert operators["DynamicQuantizeMatMul"] + operators["MatMulIntegerToFloat"] == 3
    assert not operators.keys() & {"MatMul", "Gemm", "Add", "Sum"}
    assert operators["DequantizeLinear"] == 1  # of the model's output


@pytest.mark.parametrize("target", ["generic", "x86-vnni"])
@pytest.mark.parametrize(("passes", "edit"), [(1, "per_channel=false"), (2, "per_channel=true")])
def test_a_dynamic_lstm_gets_its_kernel(qscope, target, passes, edit):
    graph = Graph()
    weights = graph.weights(passes, 64, 8, spread=0.3), graph.weights(passes, 64, 16, spread=0.5)
    form = {"hidden_size": 16, "direction": "forward" if passes == 1 else "bidirectional"}
    x = graph.node(
        "LSTM", graph.input("x", (40, 2, 8)), *weights, graph.weights(passes, 128), **form
    )
    graph.node("Neg", x)
    # Weights of 7 bits cannot saturate on the CPU that runs this test.
    edits = f"--set=*:mode=dynamic,{edit},weight_bits={8 if target == 'generic' else 7}"
    assert deployed(qscope, graph, (40, 2, 8), f"--target={target}", edits)["DynamicQuantizeLSTM"]


def test_layers_may_have_the_same_weights_and_zero_points(qscope):
    graph, x = chain(2)
    tied = graph.constant(graph.weights(4, 4, 1, 1))
    graph.node("Conv", graph.node("Conv", x, tied), tied)
    assert deployed(qscope, graph, IMAGE)["QLinearConv"] == 4


def test_a_bias_too_large_for_int32_survives(qscope):
    graph, x = chain(1)
    graph.node("Conv", x, graph.weights(4, 4, 1, 1), F([30, -30, 5, 0]))
    deployed(qscope, graph, IMAGE, "--set=*:precision=int16")


@pytest.mark.parametrize("moved", [False, True])
def test_a_float_layer_between_codes_stays_float(qscope, moved):
    graph, x = chain(1)
    x = graph.node("Transpose", x, perm=[0, 1, 3, 2]) if moved else x
    graph.conv(graph.conv(x, 4, 4, name="kept"), 4, 4)
    edits = "--set=c0:dequantize_output=false", "--set=kept:precision=fp32"
    assert deployed(qscope, graph, IMAGE, *edits)["QLinearConv"] == 2


@pytest.mark.parametrize("per_channel", ["true", "false"])
@pytest.mark.parametrize("op", ["MatMul", "Gemm"])
def test_weights_alone_leave_the_input_unrounded(qscope, op, per_channel):
    graph = Graph()
    graph.node(op, graph.input("x", ROWS), graph.weights(16, 8))
    edit = f"--set=*:mode=weight_only,per_channel={per_channel}"
    assert "MatMulNBits" not in deployed(qscope, graph, ROWS, edit)


@pytest.mark.parametrize("opset", [11, 19])
@pytest.mark.parametrize(("padding", "fused"), [(0, 1), (1, 0)])
def test_an_average_does_not_count_what_ceil_mode_adds(qscope, opset, padding, fused):
    graph, x = chain(1, opset)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [padding] * 4}
    graph.node("AveragePool", x, ceil_mode=1, count_include_pad=1, **window)
    assert deployed(qscope, graph, IMAGE)["QLinearAveragePool"] == fused


@pytest.mark.parametrize(
    ("option", "fused"),
    [("--target=generic", 1), ("--target=onnxruntime", 1), ("--set=odds:scale=0.00393", 0)],
)
def test_a_softmax_over_close_classes(qscope, option, fused):
    graph = Graph()
    x = graph.node("MatMul", graph.input("x", ROWS), graph.weights(16, 2, spread=0.02))
    graph.node("Softmax", x, name="odds")
    assert deployed(qscope, graph, ROWS, option)["QLinearSoftmax"] == fused


def test_signed_codes_may_be_reshaped_for_a_float_reader(qscope):
    graph, x = chain(2, opset=21)
    graph.node("Reshape", x, np.int64([1, -1]))
    options = "--target=tflite", "--set=c1:dequantize_output=false"
    assert deployed(qscope, graph, IMAGE, *options)["QLinearConv"] == 2


def test_signed_tokens_may_go_through_a_product_with_a_bias(qscope):
    graph, tokens = Graph(opset=21), (2, 5, 16)
    x = graph.node("MatMul", graph.input("x", tokens), graph.weights(16, 8))
    graph.node("Add", x, graph.weights(8, spread=1))
    assert deployed(qscope, graph, tokens, "--target=tflite")["MatMulIntegerToFloat"] == 1


@pytest.mark.parametrize("opset", [11, 19])
def test_aligned_corners_at_a_scale_that_gives_no_whole_length(qscope, opset):
    graph, x = chain(1, opset)
    how = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    graph.node("Resize", x, F([]), F([1, 1, 1.7, 1.7]), **how)
    deployed(qscope, graph, IMAGE, "--set=c0:activation_bits=16")
