"""The many ways in which models hold their inputs, weights and outputs."""

import json

import numpy as np
import onnx
import pytest
from model_forms import IMAGE, F, batch_norm, check, inspect, ops, start, study
from onnx import TensorProto, helper
from support import Graph, by_name, ort_sqnr_db, random_samples, write_samples


def test_shared_weights_take_different_batch_norms(qscope):
    graph, x = start(IMAGE)
    weights = graph.constant(graph.weights(4, 4, 1, 1))
    for source in (weights, graph.node("Identity", weights), weights):
        x = batch_norm(graph, graph.node("Conv", x, source), 4)
    graph.node("Conv", x, weights)
    assert ops(check(qscope, graph.model(), IMAGE, 1e-4)) == ["Conv"] * 4


def test_weights_as_constants_inputs_and_behind_other_nodes(qscope):
    graph, x = start((2, 4))
    constant = graph.node("Constant", value=onnx.numpy_helper.from_array(graph.weights(5, 4)))
    x = graph.node("MatMul", x, graph.node("Transpose", constant))
    x = graph.node("MatMul", x, graph.constant(graph.weights(5, 3), graph.input("w", (5, 3))))
    halves = graph.node("Cast", graph.weights(3, 2).astype(np.float16), to=TensorProto.FLOAT)
    x = graph.node("MatMul", graph.node("Dropout", x), halves)
    graph.node("Identity", graph.node("Add", x, graph.node("Constant", value_floats=[1.0, 2.0])))
    layers = check(qscope, graph.model(), (2, 4))
    assert [(layer["op"], layer["weights"]) for layer in layers] == [
        ("MatMul", 20),
        ("MatMul", 15),
        ("MatMul", 6),
    ]


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint16", "uint32", "bool"])
def test_constants_in_each_field(qscope, dtype, raw):
    values = np.array([0, 1, 100]).astype(dtype)
    element = helper.np_dtype_to_tensor_dtype(values.dtype)
    graph, x = start((3,))
    stored = values.tobytes() if raw else values.tolist()
    graph.constants.append(helper.make_tensor("c", element, [3], stored, raw))
    graph.node("Add", x, graph.node("Cast", "c", to=TensorProto.FLOAT))
    assert ops(check(qscope, graph.model(), (3,))) == ["Add"]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 1e-2), (np.float64, 1e-5)])
def test_other_floats_are_widened(qscope, dtype, tolerance):
    graph = Graph()
    x = graph.node("MatMul", graph.input("x", (2, 4), dtype), graph.weights(4, 3).astype(dtype))
    graph.node("Relu", x)
    assert ops(check(qscope, graph.model(), (2, 4), tolerance, dtype)) == ["MatMul+Relu"]
    assert np.dtype(dtype).name in inspect(qscope, "model.onnx")["notes"][0]


def test_sizes_worked_out_in_floats_have_no_row(qscope):
    graph, x = start((1, 4, "height", "width"))
    x = graph.conv(x, 4, 4)
    sizes = graph.node("Cast", graph.node("Shape", x), to=TensorProto.FLOAT)
    sizes = graph.node("Floor", graph.node("Mul", sizes, np.array([1, 1, 1.5, 1.5], F)))
    graph.node("Resize", x, "", "", graph.node("Cast", sizes, to=TensorProto.INT64))
    assert ops(check(qscope, graph.model(), IMAGE)) == ["Conv", "Resize"]


def reported_as_exported(qscope, graph, samples):
    """The names of the layers, given that ONNX Runtime confirms the error at the one output."""
    model = graph.save(qscope.folder / "model.onnx")
    calib = write_samples(qscope.folder / "calib", samples)
    report = qscope.report(model, calib)
    (output,) = report["outputs"]
    real = ort_sqnr_db(model, qscope.export(model, calib), samples)
    assert real == {output["name"]: pytest.approx(output["sqnr_db"], abs=0.5)}
    return list(by_name(report["layers"]))


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_a_length_worked_out_in_floats_from_an_input_is_not_rounded(qscope, dtype):
    graph, x = start((1, "time", 4))
    length = graph.node("Cast", graph.input("length", (1,), dtype), to=TensorProto.FLOAT)
    length = graph.node("Floor", graph.node("Add", graph.node("Mul", length, F(0.5)), F(1)))
    length = graph.node("Cast", length, to=TensorProto.INT64)
    y = graph.node("MatMul", x, graph.weights(4, 4), name="product")
    graph.node("Slice", y, np.array([0]), length, np.array([1]), name="cut")
    samples = [
        {x: graph.weights(1, time, 4), "length": np.array([time], dtype)} for time in (301, 1502)
    ]
    assert set(reported_as_exported(qscope, graph, samples)) - {x, "length"} == {"product", "cut"}


def test_an_index_worked_out_in_floats_is_not_rounded(qscope):
    graph, x = start((1, 8))
    best = graph.node("ArgMax", graph.dense(x, 8, 900, name="scores"), axis=1)
    row = graph.node("Mul", graph.node("Cast", best, to=TensorProto.FLOAT), F(1 / 30), name="row")
    graph.node("Cast", row, to=TensorProto.INT64)
    assert ops(check(qscope, graph.model(), (1, 8))) == ["Gemm"]


def test_an_assignment_under_a_mask_does_not_end_the_measurement(qscope):
    graph, x = start(IMAGE)
    x = graph.conv(x, 4, 4)
    places = graph.node("Transpose", graph.node("NonZero", graph.node("Less", x, F(0))))
    damped = graph.node("Mul", graph.node("GatherND", x, places), F(0.1))
    graph.conv(graph.node("ScatterND", x, places, damped), 4, 4)
    reported_as_exported(qscope, graph, random_samples(IMAGE, 2))


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT16, TensorProto.DOUBLE])
def test_an_identity_matrix_of_another_float_type(qscope, dtype):
    graph, x = start((4, 4))
    eye = graph.node("Cast", graph.node("EyeLike", x, dtype=dtype), to=TensorProto.FLOAT)
    graph.node("Add", x, eye)
    model = graph.save(qscope.folder / "model.onnx")
    calib = write_samples(qscope.folder / "calib", random_samples((4, 4), 2))
    onnx.checker.check_model(qscope.export(model, calib), full_check=True)


def measured(qscope, graph, shape, *outputs):
    model = graph.save(qscope.folder / "model.onnx", *outputs)
    calib = write_samples(qscope.folder / "calib", random_samples(shape, 2))
    return list(by_name(qscope.report(model, calib)["outputs"])), inspect(qscope, model)["notes"]


def test_an_output_of_varying_shape_is_also_measured_before_its_selection(qscope):
    graph, x = start((1, 8, 4))
    boxes = graph.node("MatMul", x, graph.weights(4, 4), name="boxes")
    scores = graph.node("Transpose", graph.node("Sigmoid", x), perm=[0, 2, 1], name="scores")
    kept = graph.node("NonMaxSuppression", boxes, scores, np.array([5]), name="nms")
    graph.node("Gather", boxes, graph.node("Gather", kept, np.array(2), axis=1), axis=1, name="y")
    names, (note,) = measured(qscope, graph, (1, 8, 4))
    assert sorted(names) == ["boxes", "scores", "y"]
    assert "'y'" in note
    assert "NonMaxSuppression 'nms'" in note


def test_a_label_alone_is_measured_by_its_scores(qscope):
    graph, x = start((1, 4))
    graph.node("ArgMax", graph.dense(x, 4, 3, name="scores"), axis=1, name="label")
    names, (note,) = measured(qscope, graph, (1, 4))
    assert names == ["label", "scores"]
    assert "ArgMax" in note
    assert measured(qscope, graph, (1, 4), "label", "scores") == (["label", "scores"], [])


def test_a_quantized_model_says_so(qscope):
    graph, x = start((2, 4))
    codes = np.arange(12, dtype=np.int8).reshape(4, 3)
    graph.node("MatMul", x, graph.node("DequantizeLinear", codes, F(0.1)))
    assert inspect(qscope, graph.save(qscope.folder / "model.onnx"))["quantized"]


def test_top_k_is_also_measured_before_its_selection(qscope):
    graph, x = start((1, 8))
    graph.node("TopK", graph.dense(x, 8, 30, name="scores"), np.array([5]), outputs=2, name="top")
    names, (note,) = measured(qscope, graph, (1, 8))
    assert names == ["top", "top_1", "scores"]
    assert "before TopK 'top'" in note


def test_samples_of_different_sizes_and_shapes_computed_at_run_time(qscope):
    graph, x = start(("batch", 4, "height", "width"))
    x = graph.node("Relu", graph.conv(x, 4, 8))
    batch = graph.node("Slice", graph.node("Shape", x), np.array([0]), np.array([1]))
    x = graph.node("Reshape", x, graph.node("Concat", batch, np.array([8, -1]), axis=0))
    graph.node("MatMul", graph.node("Transpose", x, perm=[0, 2, 1]), graph.weights(8, 3))
    sizes = [(1, 4, 5, 9), (2, 4, 8, 3), (1, 4, 1, 1), (3, 4, 12, 12)]
    report, _ = study(qscope, graph.model(), [random_samples(size, 1)[0] for size in sizes])
    assert report["int8_mac_share"] == 1


def test_integer_boolean_and_scalar_inputs(qscope):
    graph, x = start((3, 8))
    x = graph.node(
        "Mul", graph.dense(x, 8, 8, name="dense"), graph.input("gain", ()), name="scaled"
    )
    x = graph.node("Where", graph.input("keep", (3, 1), bool), x, F(0), name="masked")
    steps = graph.node("Add", graph.input("step", (), np.int32), np.int32(1))
    graph.node("Div", x, graph.node("Cast", steps, to=TensorProto.FLOAT, name="cast"), name="y")
    samples = [
        {"x": x, "gain": np.array(i + 1, F), "keep": x[:, :1] < 1, "step": np.array(i, np.int32)}
        for i, x in enumerate(random_samples((3, 8)))
    ]
    report, _ = study(qscope, graph.model(), samples)
    assert set(by_name(report["layers"])) == {"x", "gain", "dense", "scaled", "masked", "cast", "y"}


def test_channels_last_bytes(qscope):
    graph = Graph(opset=11)
    x = graph.node("Cast", graph.input("x", (1, 6, 6, 3), np.uint8), to=TensorProto.FLOAT)
    x = graph.node("Transpose", graph.node("Mul", x, F(1 / 255)), perm=[0, 3, 1, 2])
    graph.node("Transpose", graph.conv(x, 3, 4), perm=[0, 2, 3, 1])
    samples = list(graph.random.integers(0, 256, (4, 1, 6, 6, 3), np.uint8))
    assert study(qscope, graph.model(), samples)[0]["int8_mac_share"] == 1


def dequantized_constants(model):
    """The codes and the scale of each stored tensor that a DequantizeLinear reads."""
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    nodes = (node for node in model.graph.node if node.op_type == "DequantizeLinear")
    return [(stored[n.input[0]], stored[n.input[1]]) for n in nodes if n.input[0] in stored]


def test_one_matrix_as_a_table_and_as_weights_along_both_axes(qscope):
    graph = Graph()
    table = graph.constant(graph.weights(20, 8))
    x = graph.node("Gather", table, graph.input("ids", (5,), np.int64))
    x = graph.node("MatMul", graph.node("Gemm", x, table, transB=1), table)
    graph.node("Gemm", x, table, transB=1, name="coarse")
    samples = list(graph.random.integers(0, 20, (4, 5)))
    _, exported = study(qscope, graph.model(), samples, "--set=coarse:weight_bits=4")
    forms = {(scale.size, codes.max() > 7) for codes, scale in dequantized_constants(exported)}
    stored = {tensor.name: tensor.data_type for tensor in exported.graph.initializer}
    (gather,) = (node for node in exported.graph.node if node.op_type == "Gather")
    assert stored[gather.input[0]] in (TensorProto.INT8, TensorProto.UINT8)
    assert forms == {(8, True), (20, True), (20, False)}


def test_both_products_of_attention_are_int8(qscope):
    graph, x = start((1, "tokens", 8))
    query, key, value = (graph.node("MatMul", x, graph.weights(8, 8) / 2) for _ in range(3))
    scores = graph.node("MatMul", query, graph.node("Transpose", key, perm=[0, 2, 1]))
    graph.node("MatMul", graph.node("Softmax", graph.node("Div", scores, F(8**0.5))), value)
    samples = [random_samples((1, tokens, 8), 1)[0] for tokens in (3, 9, 20)]
    report, exported = study(qscope, graph.model(), samples)
    producers = {node.output[0]: node.op_type for node in exported.graph.node}
    products = [node for node in exported.graph.node if node.op_type == "MatMul"]
    assert [producers[name] for node in products for name in node.input] == [
        "DequantizeLinear"
    ] * 10
    assert report["int8_mac_share"] == 1


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_weights_are_int8(qscope, op, gates):
    graph, x = start(("steps", 1, 5))
    weights = graph.weights(2, gates * 6, 5), graph.weights(2, gates * 6, 6)
    graph.node(
        op, x, *weights, graph.weights(2, gates * 12), hidden_size=6, direction="bidirectional"
    )
    samples = [random_samples((steps, 1, 5), 1)[0] for steps in (1, 4, 11)]
    _, exported = study(qscope, graph.model(), samples)
    stored = [(t.data_type, tuple(t.dims)) for t in exported.graph.initializer if len(t.dims) == 3]
    assert stored == [(TensorProto.INT8, matrix.shape) for matrix in weights]


def test_dead_and_all_zero_tensors(qscope):
    graph, x = start(IMAGE)
    dead = graph.node("Conv", x, graph.weights(4, 4, 1, 1), np.full(4, -99, F))
    after_dead = graph.conv(graph.node("Relu", dead), 4, 4)
    weightless = graph.node("Conv", x, np.zeros((4, 4, 1, 1), F))
    graph.node("Sum", after_dead, weightless, graph.conv(x, 4, 4))
    report, exported = study(qscope, graph.model(), [np.zeros(IMAGE, F), *random_samples(IMAGE, 3)])
    assert report["sqnr_db"] > 25
    assert all((scale > 0).all() for _, scale in dequantized_constants(exported))


def test_an_infinite_mask(qscope):
    graph, x = start((6, 6))
    mask = np.triu(np.full((6, 6), -np.inf, F), 1)
    x = graph.node("Add", graph.node("Tanh", graph.dense(x, 6, 6)), mask)
    graph.dense(graph.node("Softmax", x), 6, 6)
    study(qscope, graph.model(), random_samples((6, 6)))


def test_a_nan_that_the_model_clears(qscope):
    graph, x = start((6, 6))
    roots = graph.node("Mul", graph.node("Sqrt", x), x, name="roots")
    graph.dense(graph.node("Where", graph.node("IsNaN", roots), F(1), roots), 6, 6)
    study(qscope, graph.model(), random_samples((6, 6)))


def test_an_output_that_is_not_finite_is_named(qscope):
    graph, x = start((6, 6))
    graph.node("Log", graph.dense(x, 6, 6), name="y")
    calib = write_samples(qscope.folder / "calib", random_samples((6, 6)))
    report = qscope.report(graph.save(qscope.folder / "model.onnx"), calib, analysis="quick")
    json.dumps(report, allow_nan=False)
    assert any(note.startswith("y: NaN") for note in report["notes"])


def test_outputs_that_are_inputs_constants_or_equal(qscope):
    graph, x = start((2, 4))
    y = graph.dense(x, 4, 4)
    copies = [graph.node("Identity", source) for source in (x, y, y, graph.weights(3))]
    graph.input("unused", (2,))
    samples = [{"x": x, "unused": x[0, :2]} for x in random_samples((2, 4))]
    study(qscope, graph.model(y, *copies, graph.node("Shape", y)), samples)


def test_an_empty_tensor_on_the_way(qscope):
    graph, x = start((1, "tokens", 8))
    past = graph.node("MatMul", graph.input("past", (1, "past", 8)), graph.weights(8, 8))
    graph.node("MatMul", graph.node("Concat", past, x, axis=1), graph.weights(8, 8))
    samples = [{"x": x, "past": x[:, :0]} for x in random_samples((1, 5, 8))]
    study(qscope, graph.model(), samples)


@pytest.mark.parametrize("of_weights", [True, False])
def test_a_batch_norm_in_training_mode(qscope, of_weights):
    graph, x = start(IMAGE)
    source = graph.weights(1, 4, 36) if of_weights else x
    normed = batch_norm(graph, source, 4, training_mode=1)
    graph.nodes[-1].output.extend(["running_mean", "running_variance"])
    if of_weights:
        y = graph.node("Conv", x, graph.node("Reshape", normed, np.array([4, 4, 3, 3])))
    else:
        y = graph.conv(graph.node("Relu", normed), 4, 4)
    layers = check(qscope, graph.model(y), IMAGE, tolerance=1e-4)
    assert ops(layers) == (["Conv"] if of_weights else ["BatchNormalization", "Relu", "Conv"])
