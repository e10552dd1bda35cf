"""Movers, tables, attention, recurrence, subgraphs and odd tensors in int8."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper
from support import Graph, by_name, ort_sqnr_db, random_samples, write_samples

FP32_NOISE_DB = 100


def shipped(qscope, graph, samples, *options, outputs=()):
    """The report's layers, each with its resolved grids, once ONNX Runtime has agreed with it."""
    model = graph.save(qscope.folder / "model.onnx", *outputs)
    paths = model, write_samples(qscope.folder / "calib", samples)
    report, exported = qscope.report(*paths, *options), qscope.export(*paths, *options)
    onnx.checker.check_model(exported, full_check=True)
    measured = ort_sqnr_db(model, exported, samples)
    for output in report["outputs"]:
        figures = np.minimum([output["sqnr_db"], measured[output["name"]]], FP32_NOISE_DB)
        assert figures[0] == pytest.approx(figures[1], abs=0.2)
    config = json.loads(qscope.export(*paths, *options, to="config.json").read_text())["layers"]
    layers = {row["name"]: row | config[row["name"]] for row in report["layers"]}
    return report, layers


def grid_of(layer, group):
    (grid,) = layer["resolved"][group].values()
    return grid


MOVERS = {
    "Transpose": lambda g, x, rank: g.node("Transpose", x, name="mover", perm=range(rank)[::-1]),
    "Reshape": lambda g, x, _: g.node("Reshape", x, np.int64([2, -1]), name="mover"),
    "Slice": lambda g, x, _: g.node("Slice", x, *np.int64([[1], [5], [1]]), name="mover"),
    "Gather": lambda g, x, _: g.node("Gather", x, np.int64([3, 0]), name="mover", axis=1),
    "Pad": lambda g, x, rank: g.node("Pad", x, np.ones(2 * rank, np.int64), name="mover"),
}


def moved(producer, mover):
    graph, shape = Graph(), (1, 4, 6, 6) if producer == "conv" else (6, 4)
    x = getattr(graph, producer)(graph.input("x", shape), 4, 8, name="producer")
    x = MOVERS[mover](graph, x, len(shape))
    graph.node("LeakyRelu", x, name="reader")
    return graph, random_samples(shape)


@pytest.mark.parametrize("mover", MOVERS)
@pytest.mark.parametrize("producer", ["conv", "dense"])
def test_a_mover_passes_codes_unchanged(qscope, producer, mover):
    for sign, code in ("unsigned", "uint8"), ("signed", "int8"):
        _, layers = shipped(qscope, *moved(producer, mover), f"--set=*:activation_type={sign}")
        grid = grid_of(layers["producer"], "outputs")
        assert grid["type"] == code
        assert grid == grid_of(layers["mover"], "outputs") == grid_of(layers["reader"], "inputs")
        assert layers["mover"]["own"]["l2"] == 0


@pytest.mark.parametrize("neighbour", ["producer", "reader"])
def test_a_mover_is_float_beside_a_float_layer(qscope, neighbour):
    _, layers = shipped(qscope, *moved("conv", "Transpose"), f"--set={neighbour}:precision=fp32")
    assert layers["mover"]["resolved"] == {"precision": "fp32"}


SCHEMES = ["mode=static", "mode=dynamic", "mode=weight_only", "precision=int16", "precision=fp16"]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_embedding_and_attention(qscope, scheme):
    graph = Graph()
    tokens = graph.input("tokens", (1, 6), np.int64)
    x = graph.node("Gather", graph.weights(50, 16, spread=1), tokens, name="table")
    q, k, v = (graph.node("MatMul", x, graph.weights(16, 16, spread=0.15)) for _ in range(3))
    scores = graph.node("MatMul", q, graph.node("Transpose", k, perm=[0, 2, 1]), name="scores")
    graph.node("MatMul", graph.node("Softmax", scores), v, name="mixed")
    samples = list(graph.random.integers(50, size=(8, 1, 6)))
    report, layers = shipped(qscope, graph, samples, f"--set=*:{scheme}")
    assert 25 < report["sqnr_db"] < 100
    if scheme == "mode=static":
        assert report["int8_mac_share"] == 1
        assert grid_of(layers["table"], "weights") == grid_of(layers["table"], "outputs")
        assert len(layers["scores"]["resolved"]["inputs"]) == 2


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(("op", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_recurrent_layers(qscope, op, gates, scheme):
    graph = Graph()
    weights = (graph.weights(2, gates * 8, width, spread=0.3) for width in (5, 8))
    operands = graph.input("x", (7, 1, 5)), *weights, graph.weights(2, gates * 16)
    form = {"hidden_size": 8, "direction": "bidirectional"}
    graph.node(op, *operands, name="cell", outputs=2, **form)
    report, layers = shipped(qscope, graph, random_samples((7, 1, 5)), f"--set=*:{scheme}")
    assert 25 < report["sqnr_db"] < 100
    if scheme != "precision=fp16":
        grids = layers["cell"]["resolved"]["weights"].values()
        assert [len(grid["scale"]) for grid in grids] == [gates * 8] * 2


def test_shared_weights_get_each_layers_scales(qscope):
    graph = Graph()
    shared = graph.constant(graph.weights(8, 8), "shared")
    x = graph.node("MatMul", graph.input("x", (2, 8)), shared, name="columns")
    x = graph.node("Gemm", x, shared, name="rows", transB=1)
    x = graph.node("MatMul", x, shared, name="coarse")
    graph.node("MatMul", x, shared, name="float")
    edits = "--set=coarse:weight_bits=4,per_channel=false", "--set=float:precision=fp32"
    _, layers = shipped(qscope, graph, random_samples((2, 8)), *edits)
    columns, rows, coarse = (grid_of(layers[x], "weights") for x in ("columns", "rows", "coarse"))
    assert (columns["axis"], rows["axis"], coarse["type"]) == (1, 0, "int4")


def branching():
    graph = Graph()
    outer = graph.dense(graph.input("x", (1, 8)), 8, 8, name="outer")
    flag, blocks = graph.input("flag", (), bool), {}
    for name in ("then_branch", "else_branch"):
        graph.dense(outer, 8, 8, name=name)
        port = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, 8))
        blocks[name] = helper.make_graph([graph.nodes.pop()], name, [], [port])
    graph.dense(graph.node("If", flag, **blocks), 8, 4, name="last")
    return graph


@pytest.mark.parametrize("flags", [[True, False], [True]])
def test_branches_are_quantized_where_a_sample_reached_them(qscope, flags):
    samples = [
        {"x": x, "flag": np.array(flags[index % len(flags)])}
        for index, x in enumerate(random_samples((1, 8)))
    ]
    report, layers = shipped(qscope, branching(), samples)
    assert grid_of(layers["then_branch"], "inputs") == grid_of(layers["outer"], "outputs")
    reached = False in flags
    assert layers["else_branch"]["resolved"]["precision"] == ("int8" if reached else "fp32")
    assert any("else_branch" in note for note in report["notes"]) != reached


def test_a_loop_body_is_quantized(qscope):
    graph, port, types = Graph(), helper.make_tensor_value_info, onnx.TensorProto
    graph.node("Tanh", graph.dense("state", 8, 8, name="step"), name="next")
    graph.node("Identity", "go", name="again")
    inputs = [port("trip", types.INT64, ()), port("go", types.BOOL, ())]
    outputs = [port("again", types.BOOL, ()), port("next", types.FLOAT, (1, 8))]
    body = helper.make_graph(graph.nodes, "body", [*inputs, port("state", 1, (1, 8))], outputs)
    graph.nodes = []
    x = graph.node("Loop", np.int64(3), np.True_, graph.input("x", (1, 8)), body=body)
    graph.dense(graph.node("Reshape", x, np.int64([1, 8])), 8, 4, name="last")
    report, layers = shipped(qscope, graph, random_samples((1, 8)))
    assert layers["step"]["resolved"]["precision"] == "int8"
    assert report["int8_mac_share"] == 1


@pytest.mark.parametrize("scheme", ["mode=static", "mode=dynamic", "kind=l2,power_of_two=true"])
@pytest.mark.parametrize("zero", ["input", "weights"])
@pytest.mark.parametrize("size", [0.01, 1000])
def test_a_layer_that_multiplies_zeros_keeps_its_bias(qscope, zero, size, scheme):
    graph = Graph()
    x, weights = graph.input("x", (1, 8)), graph.weights(8, 8, spread=5)
    if zero == "input":
        x = graph.node("Relu", graph.node("Add", x, np.float32(-100)))
    graph.node("Gemm", x, weights * (zero == "input"), graph.weights(8, spread=size))
    options = f"--set=*:{scheme}", "--set=@Gemm:dequantize_output=true"
    report, _ = shipped(qscope, graph, random_samples((1, 8)), *options)
    assert report["sqnr_db"] > 80


def test_an_input_that_nobody_rounds_has_no_impact(qscope, tmp_path):
    graph = Graph()
    graph.dense(graph.node("Exp", graph.input("x", (1, 8)), name="exp"), 8, 4)
    paths = graph.save(tmp_path / "m.onnx"), write_samples(tmp_path / "c", random_samples((1, 8)))

    def impact(*options):
        return by_name(qscope.report(*paths, *options, analysis="full")["layers"])["x"]["impact"]

    assert impact()["l2"] == 0
    assert impact("--set=exp:precision=int8")["l2"] > 0


@pytest.mark.parametrize("scheme", ["mode=static", "mode=dynamic", "kind=l2"])
def test_an_infinite_mask_leaves_the_ranges_finite(qscope, scheme):
    graph = Graph()
    x = graph.dense(graph.input("x", (4, 8)), 8, 4, name="scores")
    mask = np.triu(np.full((4, 4), -np.inf, np.float32), 1)
    graph.node("Softmax", graph.node("Add", x, mask, name="masked"))
    report, _ = shipped(qscope, graph, random_samples((4, 8)), f"--set=*:{scheme}")
    assert any("masked" in note and "infinity" in note for note in report["notes"])


def test_nan_in_one_sample_is_named_and_left_out(qscope, tmp_path):
    graph = Graph()
    graph.dense(graph.node("Sqrt", graph.input("x", (4, 8)), name="root"), 8, 4, name="last")
    samples = [abs(sample) for sample in random_samples((4, 8))]
    samples[5][0, 0] = -0.01
    calib = write_samples(tmp_path / "calib", samples)
    report = qscope.report(graph.save(tmp_path / "model.onnx"), calib)
    assert any("root" in note and "005.npy" in note for note in report["notes"])
    assert by_name(report["layers"])["last"]["own"]["sqnr_db"] > 35
