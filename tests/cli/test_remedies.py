"""Each remedy helps where it should, and the export reproduces it."""

import numpy as np
import onnx
import pytest
from peers import zoo_samples
from support import SHARED, Graph, by_name, ort_sqnr_db, random_samples, small_mlp, write_samples

CHANNELS = 16
ZOO = sorted(path.parent.name for path in SHARED.glob("zoo/*/model.onnx")) or ["none"]


def spread_model(path, between):
    """The first Conv's channels are 300 times apart, and the last one undoes that."""
    graph = Graph()
    spread = np.geomspace(1, 300, CHANNELS).astype(np.float32)
    x = graph.input("x", (1, 3, 12, 12))
    x = graph.node("Conv", x, graph.weights(CHANNELS, 3, 3, 3) * spread[:, None, None, None])
    x = between(graph, x)
    graph.node("Conv", x, graph.weights(8, CHANNELS, 1, 1) / spread[:, None, None], name="last")
    return graph.save(path)


def relu_and_pool(graph, x):
    return graph.node("MaxPool", graph.node("Relu", x), kernel_shape=[2, 2])


def depthwise(graph, x):
    weights = graph.weights(CHANNELS, 1, 3, 3)
    return graph.node("Relu", graph.node("Conv", graph.node("Relu", x), weights, group=CHANNELS))


def magnitude(graph, x):
    return graph.node("Abs", x)


def held_out_db(qscope, model, calib, unseen, *edits):
    """ONNX Runtime's figure for the export, which the report must share."""
    options = [f"--set={edit}" for edit in edits]
    (measured,) = ort_sqnr_db(model, qscope.export(model, calib, *options), unseen).values()
    folder = write_samples(qscope.folder / "unseen", unseen)
    reported = qscope.report(model, calib, "--eval", folder, *options)["outputs"][0]["sqnr_db"]
    assert reported == pytest.approx(measured, abs=0.3)
    return measured


def residual(graph, x):
    branch = graph.node("Conv", x, abs(graph.weights(CHANNELS, 1, 1, 1)), group=CHANNELS)
    return graph.node("Relu", graph.node("Add", x, branch))


def gated(graph, x):
    spread = np.geomspace(1, 300, CHANNELS).astype(np.float32)
    weights = graph.weights(CHANNELS, CHANNELS, 1, 1) / spread[:, None, None]
    gate = graph.node("Conv", graph.node("GlobalAveragePool", x), weights)
    return graph.node("Mul", graph.node("Sigmoid", gate), x)


def two_halves(graph, x):
    picks = np.split(np.eye(CHANNELS, dtype=np.float32)[:, :, None, None], [5])
    return graph.node("Concat", *(graph.node("Conv", x, pick) for pick in picks), axis=1)


def relu6(graph, x):
    shrink = np.full((CHANNELS, 1, 1, 1), 1 / 400, np.float32)
    x = graph.node("Conv", x, shrink, group=CHANNELS)
    return graph.node("Clip", x, np.float32(0), np.float32(6))


FOLDING = [relu_and_pool, depthwise, residual, gated, two_halves, relu6]


@pytest.mark.parametrize("between", FOLDING)
def test_folded_factors_keep_the_function(qscope, tmp_path, between):
    model = spread_model(tmp_path / "spread.onnx", between)
    samples = random_samples((1, 3, 12, 12))
    edit = "--set=*:precision=fp32,equalize=true,equalize_strength=1"
    exported = qscope.export(model, write_samples(tmp_path / "calib", samples[:2]), edit)
    assert min(ort_sqnr_db(model, exported, samples).values()) >= 80


@pytest.mark.parametrize(("between", "muls"), [*((x, 0) for x in FOLDING), (magnitude, 1)])
def test_equalization_folds_where_it_can_and_else_adds_one_mul(qscope, tmp_path, between, muls):
    model = spread_model(tmp_path / "spread.onnx", between)
    samples = random_samples((1, 3, 12, 12), 24)
    calib, unseen = write_samples(tmp_path / "calib", samples[:16]), samples[16:]
    lifted = ["@Abs:precision=fp32"] if muls else []
    before = held_out_db(qscope, model, calib, unseen, *lifted)
    after = held_out_db(qscope, model, calib, unseen, "@Conv:equalize=true", *lifted)
    assert before < 12 < 25 < after
    own, exported = (
        sum(node.op_type == "Mul" for node in onnx.load(path).graph.node)
        for path in (model, tmp_path / "exported.onnx")
    )
    assert exported - own == muls


SPREAD = np.geomspace(1, 60, CHANNELS).astype(np.float32)
SQUARE = (CHANNELS, CHANNELS)


def spreading(graph, x, *addend):
    return graph.node("Gemm", x, graph.weights(*SQUARE) * SPREAD, *addend, name="first")


def gathering(graph, x, *addend):
    return graph.node("Gemm", x, graph.weights(*SQUARE) / SPREAD[:, None], *addend, name="last")


def reader_adds_its_input(graph, x):
    x = spreading(graph, x)
    gathering(graph, x, x)


def producer_adds_its_input(graph, x):
    gathering(graph, spreading(graph, x, x))


def reader_adds_its_weights(graph, x):
    weights = graph.constant(graph.weights(*SQUARE))
    graph.node("Gemm", spreading(graph, x), weights, weights)


def norm_with_a_gain_per_row(graph, x):
    gathering(graph, graph.node("LayerNormalization", x, SPREAD[:, None], axis=0))


def rms_norm(graph, x):
    mean = graph.node("ReduceMean", graph.node("Mul", x, x), np.array([-1]))
    unit = graph.node("Div", x, graph.node("Sqrt", graph.node("Add", mean, np.float32(1e-5))))
    gathering(graph, graph.node("Mul", unit, SPREAD))


def group_norm(graph, x):
    x = graph.node("Reshape", x, np.array([1, CHANNELS, 4, 4]))
    x = graph.node("GroupNormalization", x, SPREAD, SPREAD / 2, num_groups=4)
    graph.node("Conv", x, graph.weights(8, CHANNELS, 1, 1) / SPREAD[:, None, None])


def square_case(folder, build):
    graph = Graph(opset=21)
    build(graph, graph.input("x", SQUARE))
    samples = random_samples(SQUARE)
    return graph.save(folder / "model.onnx"), write_samples(folder / "calib", samples), samples


@pytest.mark.parametrize(
    "build",
    [
        reader_adds_its_input,
        producer_adds_its_input,
        reader_adds_its_weights,
        norm_with_a_gain_per_row,
        rms_norm,
        group_norm,
    ],
)
def test_equalization_keeps_the_function_of_awkward_layers(qscope, tmp_path, build):
    model, calib, samples = square_case(tmp_path, build)
    edit = "--set=*:precision=fp32,equalize=true,equalize_strength=1"
    exported = qscope.export(model, calib, edit)
    assert min(ort_sqnr_db(model, exported, samples).values()) >= 80
    if build in (rms_norm, group_norm):
        constants = onnx.load(exported).graph.initializer
        assert {x.name.rpartition("_")[2] for x in constants} & {"factors", "adjusted"} == {
            "adjusted"
        }


def test_a_layer_that_the_target_cannot_equalize_says_so(qscope, tmp_path):
    model = spread_model(tmp_path / "spread.onnx", magnitude)
    calib = write_samples(tmp_path / "calib", random_samples((1, 3, 12, 12)))
    report = qscope.report(model, calib, "--target=npu-pow2", "--set=last:equalize=true")
    assert "not equalized" in by_name(report["layers"])["last"]["note"]


def test_an_equalized_pool_keeps_its_inputs_grid_where_the_target_says(qscope, tmp_path):
    def average(graph, x):
        return graph.node("AveragePool", x, kernel_shape=[3, 3])

    model = spread_model(tmp_path / "spread.onnx", average)
    calib = write_samples(tmp_path / "calib", random_samples((1, 3, 12, 12)))
    graph = onnx.load(
        qscope.export(model, calib, "--target=tflite", "--set=last:equalize=true")
    ).graph
    kinds = [node.op_type for node in graph.node]
    assert "Mul" not in kinds
    pool = kinds.index("AveragePool")
    constants = {x.name: onnx.numpy_helper.to_array(x) for x in graph.initializer}
    before, after = ([constants[x] for x in graph.node[pool + i].input[1:]] for i in (-1, 1))
    assert before == after


@pytest.mark.parametrize("strength", [0.1, 1])
@pytest.mark.parametrize("edit", ["first:precision=int16", "last:precision=fp32", "last:kind=l2"])
def test_an_edit_against_an_equalized_model_keeps_the_function(qscope, tmp_path, strength, edit):
    model, calib, _ = square_case(
        tmp_path, lambda graph, x: gathering(graph, graph.node("LeakyRelu", spreading(graph, x)))
    )
    equalize = f"--set=last:equalize=true,equalize_strength={strength}"
    given = qscope.export(model, calib, equalize, to="given.onnx")
    plain = qscope.report(model, calib, f"--set={edit}")
    edited = qscope.report(model, calib, "--against", given, f"--set={edit}")
    assert edited["sqnr_db"] == pytest.approx(plain["sqnr_db"], abs=1)
    assert any("has equalized channels" in note for note in edited["notes"])
    own, expected = (by_name(x["layers"])["last"]["own"]["sqnr_db"] for x in (edited, plain))
    assert own == pytest.approx(expected, abs=1)
    assert "own" not in by_name(qscope.report(model, calib, "--against", given)["layers"])["last"]


@pytest.mark.parametrize("name", ["first", "leaky", "last"])
@pytest.mark.parametrize("edit", ["per_channel=false", "dequantize_output=false"])
def test_impact_is_that_of_the_equalized_layer(qscope, tmp_path, name, edit):
    def chain(graph, x):
        gathering(graph, graph.node("LeakyRelu", spreading(graph, x), name="leaky"))

    model, calib, samples = square_case(tmp_path, chain)
    options = f"--set=*:{edit}", "--set=last:equalize=true,equalize_strength=1"
    layers = by_name(qscope.report(model, calib, *options, analysis="full")["layers"])
    alone = "--set=*:precision=fp32", f"--set={name}:precision=int8"
    (measured,) = ort_sqnr_db(
        model, qscope.export(model, calib, *options, *alone), samples
    ).values()
    assert layers[name]["impact"]["sqnr_db"] == pytest.approx(measured, abs=0.1)


def test_coarse_compensated_weights_are_not_taken_for_equalized(qscope, tmp_path):
    model, calib, _ = square_case(tmp_path, lambda graph, x: gathering(graph, spreading(graph, x)))
    coarse = "--set=*:weight_bits=4,weight_kind=l2,weight_rounding=compensated"
    report = qscope.report(model, calib, "--against", qscope.export(model, calib, coarse))
    assert not any("has equalized channels" in note for note in report["notes"])


@pytest.mark.parametrize(
    ("edit", "size"), [("precision=int8", 1), ("precision=fp32", 5), ("equalize=true", 2)]
)
def test_shared_weights_count_once_for_each_form(qscope, tmp_path, edit, size):
    def tied(graph, x):
        weights = graph.constant(graph.weights(*SQUARE) * SPREAD)
        graph.node("MatMul", graph.node("MatMul", x, weights), weights, name="last")

    model, calib, _ = square_case(tmp_path, tied)
    # The default target narrows each layer's weights to suit its own input.
    options = "--target=x86-vnni", f"--set=last:{edit},equalize_strength=1"
    report = qscope.report(model, calib, *options)
    assert report["weight_bytes"] == size * CHANNELS**2


def dense_model(path, width=64):
    graph = Graph()
    graph.dense(graph.input("x", (32, width)), width, 16, name="dense")
    return graph.save(path)


def test_bias_correction_cancels_the_shift_of_each_channel(qscope, tmp_path):
    model = dense_model(tmp_path / "dense.onnx")
    samples = [4 + x / 4 for x in random_samples((32, 64), 16)]
    calib, unseen = write_samples(tmp_path / "calib", samples[:8]), samples[8:]
    coarse = "dense:weight_bits=4,dequantize_output=true"
    before = held_out_db(qscope, model, calib, unseen, coarse)
    assert held_out_db(qscope, model, calib, unseen, coarse + ",bias_correction=true") > before + 15


def test_compensated_rounding_uses_the_inputs_correlation(qscope, tmp_path):
    model = dense_model(tmp_path / "dense.onnx")
    (mixing,) = random_samples((6, 64), 1, seed=1)
    samples = [x @ mixing for x in random_samples((32, 6), 40)]
    calib, unseen = write_samples(tmp_path / "calib", samples[:32]), samples[32:]
    coarse = "dense:weight_bits=4,dequantize_output=true"
    before = held_out_db(qscope, model, calib, unseen, coarse)
    after = held_out_db(qscope, model, calib, unseen, coarse + ",weight_rounding=compensated")
    assert after > before + 8


@pytest.mark.parametrize("remedy", ["weight_rounding=compensated", "equalize=true"])
def test_a_feature_that_calibration_barely_saw_does_no_harm(qscope, tmp_path, remedy):
    model = dense_model(tmp_path / "dense.onnx")
    samples = [np.abs(x) for x in random_samples((32, 64), 12)]
    seen, unseen = samples[:4], samples[4:]
    for x in seen:
        x[1:, :8] = 0
        x[0, :8] *= 0.1
    calib = write_samples(tmp_path / "calib", seen)
    plain = "dense:dequantize_output=true"
    before = held_out_db(qscope, model, calib, unseen, plain)
    assert held_out_db(qscope, model, calib, unseen, f"{plain},{remedy}") > before - 6


@pytest.mark.parametrize("name", ZOO)
def test_equalization_alone_leaves_the_function_unchanged(qscope, shared, tmp_path, name):
    model, samples = shared / "zoo" / name / "model.onnx", zoo_samples(shared / "zoo" / name, 2)
    calib = write_samples(tmp_path / "calib", samples)
    plain = qscope.export(model, calib, "--set=*:precision=fp32", to="plain.onnx")
    equalized = qscope.export(
        model, calib, "--set=*:precision=fp32,equalize=true,equalize_strength=1"
    )
    assert equalized.read_bytes() != plain.read_bytes()
    assert min(ort_sqnr_db(model, equalized, samples).values()) >= 80


@pytest.mark.parametrize("reader", ["hidden", "scores"])
def test_headroom_spares_values_past_the_calibrated_range(qscope, tmp_path, reader):
    model = small_mlp(tmp_path / "mlp.onnx")
    samples = random_samples((1, 8), 24)
    calib, louder = write_samples(tmp_path / "calib", samples), [2 * x for x in samples]
    alone = ("*:precision=fp32", f"{reader}:precision=int16")
    clipped = held_out_db(qscope, model, calib, louder, *alone)
    assert clipped < 25 < 60 < held_out_db(qscope, model, calib, louder, *alone, "*:headroom=4")
