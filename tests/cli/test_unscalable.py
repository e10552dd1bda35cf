"""Masks, and tensors that calibration never saw vary, stay float. ONNX Runtime is the judge."""

import numpy as np
import pytest
from planted import MASKS, Net
from support import Graph, by_name, ort_run, sqnr_db, write_samples

F = np.float32
LENGTH, WIDTH = 12, 8
HEALTHY_DB = 25


def shipped_db(qscope, model, calib, samples, *options):
    exported = qscope.export(model, calib, *options)
    (expected,) = ort_run(model, samples).values()
    (actual,) = ort_run(exported, samples).values()
    return sqnr_db(expected, actual)


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_that_calibration_saw(qscope, name):
    net = Net("tokens")
    MASKS[name](net)
    files = net.save_with_samples(qscope.folder)
    report = qscope.report(*files)
    assert "mask" in by_name(report["layers"])["softmax0"]["note"]
    assert report["int8_mac_share"] == 1
    measured = shipped_db(qscope, *files, net.samples)
    assert measured > HEALTHY_DB
    assert measured == pytest.approx(report["sqnr_db"], abs=0.3)


def by_product(graph, scores):
    kept = graph.node("Cast", graph.input("mask", (1, LENGTH), np.int64), to=1)
    hidden = graph.node("Mul", graph.node("Sub", F(1), kept), np.finfo(F).min)
    return graph.node("Add", scores, hidden), lambda kept: np.int64(kept)


def by_difference(graph, scores):
    hidden = graph.node("Mul", graph.node("Sub", F(1), graph.input("mask", (1, LENGTH))), F(1e4))
    return graph.node("Sub", scores, hidden), F


def by_where(graph, scores):
    return graph.node("Where", graph.input("mask", (1, LENGTH), bool), scores, F(-1e9)), np.bool_


def ready_made(graph, scores):
    masked = graph.node("Add", scores, graph.input("mask", (1, LENGTH)))
    return graph.node("Mul", masked, F(0.5)), lambda kept: F(np.where(kept, 0, -1e4))


@pytest.mark.parametrize("mode", ["static", "dynamic"])
@pytest.mark.parametrize(
    ("mask", "ending"),
    [(mask, "Softmax") for mask in (by_product, by_difference, by_where, ready_made)]
    + [(by_product, "ReduceMax")],
)
def test_padding_that_calibration_never_saw(qscope, mask, ending, mode):
    graph = Graph()
    scores = graph.dense(graph.input("x", (WIDTH, WIDTH)), WIDTH, LENGTH, name="scores")
    masked, encode = mask(graph, scores)
    if ending == "Softmax":
        graph.dense(graph.node("Softmax", masked, name="end"), LENGTH, WIDTH)
    else:
        graph.node("ReduceMax", masked, axes=[1], name="end")
    model = graph.save(qscope.folder / "model.onnx")
    rows = F(graph.random.normal(0, 0.5, size=(16, WIDTH, WIDTH)))

    def samples(length, gain=1):
        return [{"x": gain * x, "mask": encode(np.arange(LENGTH)[None] < length)} for x in rows]

    # Louder, so that the range covers the higher probabilities that fewer tokens have.
    calib = write_samples(qscope.folder / "calib", samples(LENGTH, gain=1.5))
    option = f"--set=*:mode={mode}"
    layers = by_name(qscope.report(model, calib, option)["layers"])
    assert (layers["scores"]["precision"], layers["end"]["precision"]) == ("int8", "fp32")
    assert shipped_db(qscope, model, calib, samples(9), option) > HEALTHY_DB


def test_a_state_that_was_zero_in_calibration(qscope):
    graph = Graph()
    x = graph.dense(graph.input("x", (4, WIDTH)), WIDTH, WIDTH, name="fresh")
    state = graph.dense(graph.input("state", (4, WIDTH)), WIDTH, WIDTH, name="recalled")
    joined = graph.node("Tanh", graph.node("Add", x, state, name="joined"))
    graph.dense(joined, WIDTH, WIDTH, name="head")
    model = graph.save(qscope.folder / "model.onnx")
    rows = F(graph.random.normal(size=(16, 4, WIDTH)))
    calib = write_samples(qscope.folder / "calib", [{"x": x, "state": 0 * x} for x in rows])

    layers = by_name(qscope.report(model, calib)["layers"])
    floats = {name for name, layer in layers.items() if layer["precision"] == "fp32"}
    assert floats == {"state", "recalled", "joined"}
    assert all("never varied" in layers[name]["note"] for name in floats)
    later = [{"x": x, "state": x[::-1] / 2} for x in rows]
    assert shipped_db(qscope, model, calib, later) > HEALTHY_DB


def test_large_numbers_are_no_mask(qscope):
    graph = Graph()
    x = graph.node("Mul", graph.input("x", (16, WIDTH)), F(-32768))
    x = graph.node("Add", x, F(-1e4))
    graph.node("Softmax", graph.dense(x, WIDTH, WIDTH))
    calib = write_samples(qscope.folder / "calib", F(graph.random.uniform(-1, 1, (8, 16, WIDTH))))
    report = qscope.report(graph.save(qscope.folder / "model.onnx"), calib)
    assert {layer["precision"] for layer in report["layers"]} == {"int8"}
