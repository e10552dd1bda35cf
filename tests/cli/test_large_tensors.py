"""Large tensors are run in bands, which must change no figure."""

import numpy as np
import pytest
from support import Graph, by_name, ort_sqnr_db, write_samples

STRIPS = 48  # one is too small for bands, and all together make several in every layer


def positions_apart(path):
    graph = Graph()
    x = graph.input("x", [1, 16, "height", 32])
    first = graph.node("Relu", graph.conv(x, 16, 32, kernel=1, name="first"))
    second = graph.conv(first, 32, 32, kernel=1, name="second")
    gate = graph.node("Sigmoid", graph.conv(first, 32, 1, kernel=1, name="gate"))
    x = graph.node("Add", graph.node("Mul", second, gate), first)
    x = graph.node("Concat", x, first, graph.node("Tanh", second), axis=1)
    x = graph.node("Transpose", x, perm=[0, 2, 3, 1])
    x = graph.node("LayerNormalization", x, graph.weights(96, spread=1))
    x = graph.node("MatMul", x, graph.weights(96, 24, spread=0.1))
    graph.node("Softmax", x, name="y")
    return graph.save(path)


@pytest.mark.parametrize("setting", ["precision=int8", "equalize=true", "precision=fp16"])
def test_one_tall_sample_measures_as_its_strips_do(qscope, setting):
    model = positions_apart(qscope.folder / "model.onnx")
    tall = np.random.default_rng(0).normal(size=(1, 16, 8 * STRIPS, 32)).astype(np.float32)
    tall *= np.geomspace(0.2, 5, 16, dtype=np.float32).reshape(16, 1, 1)
    strips = write_samples(qscope.folder / "strips", np.split(tall, STRIPS, axis=2))
    whole = write_samples(qscope.folder / "whole", [tall])
    options = f"--set=*:{setting}", "--task=sqnr"
    apart, together = (qscope.report(model, strips, *options, "--eval", x) for x in (strips, whole))
    for name, row in by_name(together["layers"]).items():
        for figure in ("own", "total"):
            expected = by_name(apart["layers"])[name][figure]["sqnr_db"]
            assert row[figure]["sqnr_db"] == pytest.approx(expected, abs=0.01), name
    if setting != "precision=fp16":  # which ONNX Runtime computes in fp32
        measured = ort_sqnr_db(model, qscope.export(model, strips, options[0]), [tall])["y"]
        assert together["sqnr_db"] == pytest.approx(measured, abs=0.1)
