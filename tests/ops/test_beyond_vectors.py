"""Operators that ONNX's vectors cannot judge, or judge only through ports that qscope refuses."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from trials import Trials


def sequences(t):
    x = t.array([4, 6])
    for split, form in [("", {"keepdims": 0}), (t.constant(np.int64(4)), {}), ([1, 0, 5], {})]:
        pieces = t.inner("SplitToSequence", x, split, axis=1, **form)
        t.add("SequenceLength", pieces)
        t.add("SequenceAt", pieces, np.int64(-1))
        t.add("ConcatFromSequence", t.inner("SequenceErase", pieces, np.int64(0)), axis=-1)
    pair = t.inner("SequenceConstruct", x, t.array([4, 6]))
    longer = t.inner("SequenceInsert", pair, t.array([4, 6]), np.int64(1))
    t.add("ConcatFromSequence", longer, axis=-1, new_axis=1)
    optional = t.inner("Optional", x)
    t.add("OptionalHasElement", optional)
    t.add("OptionalGetElement", optional)

    body = [
        helper.make_node("Gather", [t.value(x), "trip"], ["row"]),
        helper.make_node("MatMul", ["row", t.weights(6, 40)], ["product"]),
        helper.make_node("SequenceInsert", ["rows", "product"], ["more"]),
        helper.make_node("Identity", ["go"], ["again"]),
    ]
    scalar, rows = helper.make_tensor_value_info, helper.make_tensor_sequence_value_info
    inputs = [scalar("trip", TensorProto.INT64, []), scalar("go", TensorProto.BOOL, [])]
    inputs.append(rows("rows", TensorProto.FLOAT, None))
    outputs = [scalar("again", TensorProto.BOOL, []), rows("more", TensorProto.FLOAT, None)]
    graph = helper.make_graph(body, "body", inputs, outputs)
    gathered = t.inner("Loop", np.int64(4), np.bool_(True), t.inner("SequenceEmpty"), body=graph)
    t.add("ConcatFromSequence", gathered, axis=0)


def scan(t):
    body = [
        helper.make_node("MatMul", ["slice", t.weights(30, 30)], ["product"]),
        helper.make_node("Add", ["state", "product"], ["next"]),
        helper.make_node("Tanh", ["next"], ["shown"]),
    ]
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, 30]) for name in names]
        for names in (("state", "slice"), ("next", "shown"))
    )
    form = {"body": helper.make_graph(body, "body", inputs, outputs), "num_scan_inputs": 1}
    order = {"scan_input_axes": [1], "scan_input_directions": [1], "scan_output_axes": [-1]}
    t.add("Scan", t.array([2, 30]), t.array([2, 4, 30]), outputs=2, **form, **order)


def seeded_draws(t):
    x = t.array([3, 7])
    t.add("RandomNormalLike", x, seed=3.0, mean=1.0, scale=2.0)
    t.add("RandomUniformLike", x, seed=0.0, low=-1.0)
    t.add("Add", x, t.inner("RandomNormal", shape=[3, 7], seed=5.0))
    t.add("Add", x, t.inner("RandomUniform", shape=[3, 7], seed=6.0))


def spectra(t):
    t.add("STFT", t.array([2, 90]), np.int64(5), t.array([20]), np.int64(20))
    t.add("DFT", t.array([2, 21, 3, 2]), np.int64(30))
    t.add("DFT", t.array([2, 3, 13, 1]), axis=2, onesided=1)


FAMILIES = [sequences, scan, seeded_draws, spectra]


@pytest.mark.parametrize("family", FAMILIES)
def test_results_and_exports_agree_with_onnx_runtime(qscope, family):
    t = Trials(18, qscope)
    family(t)
    t.check(1e-3)
    t.check_export()


def test_both_runs_get_the_same_unseeded_draws(qscope):
    t = Trials(18, qscope)
    x = t.array([50, 40])
    t.add("Add", t.inner("Relu", x), t.inner("RandomNormalLike", x))
    t.save()
    np.savez(qscope.folder / "sample.npz", **t.feeds)
    (output,) = qscope.report("model.onnx", "sample.npz", "--db=:memory:")["outputs"]
    assert output["sqnr_db"] > 25  # other draws would give about -2


def test_classes_and_coins_follow_their_odds(qscope):
    t = Trials(18, qscope)
    odds = np.array([[0.1, 0.6, 0.3]], np.float32)
    classes = t.add("Multinomial", np.log(odds) + 4, sample_size=4000)
    coins = t.add("Bernoulli", np.tile(odds, (4000, 1)))
    t.save()
    drawn = qscope.run("model.onnx", t.feeds)
    np.testing.assert_allclose(np.bincount(drawn[classes][0]) / 4000, odds[0], atol=0.03)
    np.testing.assert_allclose(drawn[coins].mean(0), odds[0], atol=0.03)
