"""Options that each work alone must not hide damage, or get lost, when they are combined."""

import json
import sys
import wave

import numpy as np
import onnx
import pytest
from support import Graph, ort_sqnr_db, random_samples, read_samples, sqnr_db, write_samples
from test_state import STEPS, WIDTH, both_runs, integrator


@pytest.fixture
def two_heads(qscope):
    graph = Graph()
    x = graph.input("x", (4, 8))
    hidden = graph.node("Tanh", graph.dense(x, 8, 8, name="first"), name="squash")
    heads = graph.dense(hidden, 8, 8, name="y"), graph.dense(x, 8, 8, name="aux")
    model = graph.save(qscope.folder / "model.onnx", *heads)
    return model, write_samples(qscope.folder / "calib", random_samples((4, 8), 12))


def test_a_runtime_does_not_excuse_a_damaged_file(qscope, two_heads, monkeypatch):
    monkeypatch.setenv("QSCOPE_PYTHON", sys.executable)
    path = qscope.export(*two_heads)
    options = "--against", path, "--min-sqnr=20", "--runtime=onnxruntime"
    qscope("report", *two_heads, *options)
    damaged = onnx.load(path)
    next(node for node in damaged.graph.node if node.op_type == "Tanh").op_type = "Sigmoid"
    onnx.save(damaged, path)
    report = qscope.report(*two_heads, *options, status=1)
    real = ort_sqnr_db(two_heads[0], path, read_samples(two_heads[1]))
    assert report["deployed"]["sqnr_db"] == pytest.approx(min(real.values()), abs=0.1)
    edited = qscope.report(*two_heads, *options, "--set=aux:precision=fp32")
    assert "not that file itself" in " ".join(edited["deployed"]["notes"])


def test_another_tools_model_feeds_back_its_state(qscope):
    model = integrator(qscope.folder / "model.onnx")
    steps = random_samples((1, WIDTH), STEPS)
    calib = write_samples(qscope.folder / "calib", steps)
    exported = qscope.export(model, calib)
    report = qscope.report(model, calib, "--against", exported)
    assert report["sqnr_db"] == pytest.approx(sqnr_db(*both_runs(model, exported, [steps])), abs=1)


def test_a_baseline_guards_only_what_is_judged(qscope, two_heads):
    baseline = qscope.folder / "baseline.json"
    baseline.write_text(json.dumps(qscope.report(*two_heads, "--judge=y")))
    gate = "--judge=y", "--baseline", baseline, "--max-regression=1"
    qscope("report", *two_heads, *gate, "--set=aux:weight_bits=3")
    qscope("report", *two_heads, *gate, "--set=y:weight_bits=3", status=1)


def test_export_refuses_a_speed_gate_that_it_would_not_check(qscope, two_heads):
    assert "--runtime" in qscope.refuses("export", *two_heads, "--min-speedup=9", "-o", "q.onnx")


def test_a_config_keeps_the_sample_rate(qscope):
    graph = Graph()
    graph.dense(graph.input("x", (1, 400)), 400, 4, name="y")
    model = graph.save(qscope.folder / "model.onnx")
    with wave.open(str(qscope.folder / "noise.wav"), "wb") as file:
        file.setparams((1, 2, 48000, 0, "NONE", ""))
        file.writeframes(np.random.default_rng(0).integers(-9000, 9000, 14400, np.int16).tobytes())
    qscope("tune", model, "noise.wav", "--sample-rate=16000", "-o", "tuned.json")
    assert qscope.report(model, "noise.wav", "--config=tuned.json")["samples"] == 14400 / 3 / 400
