"""Samples on which a gate would pass, or an export be written, for no good reason."""

import sys

import numpy as np
import pytest
from support import Graph, ort_sqnr_db, random_samples, small_mlp, write_samples


@pytest.fixture
def mlp(tmp_path):
    write_samples(tmp_path / "good", random_samples((1, 8)))
    return small_mlp(tmp_path / "mlp.onnx", (1, 8))


def test_a_feature_that_is_always_missing(qscope, tmp_path, mlp):
    graph = Graph()
    graph.dense(graph.input("x", (1, 8)), 8, 4)
    model, gap = graph.save(tmp_path / "dense.onnx"), np.float32([np.nan, *[0] * 7])
    write_samples(tmp_path / "gaps", [x + gap for x in random_samples((1, 8), seed=1)])
    assert "nothing but NaN" in qscope.refuses("export", model, "gaps", "-o", "int8.onnx")
    assert "gaps: in fp32" in qscope.refuses("report", model, "good", "--eval=gaps", "--min-sqnr=9")


def test_samples_that_never_vary(qscope, tmp_path, mlp):
    write_samples(tmp_path / "zeros", [np.zeros((1, 8), np.float32)] * 4)
    assert "one and the same value" in qscope.refuses("report", mlp, "zeros", "--eval=good")


def test_one_stray_array_does_not_displace_the_samples(qscope, tmp_path, mlp):
    folder = write_samples(tmp_path / "set", random_samples((1, 8), 1))
    for index, sample in enumerate(random_samples((1, 8), 3, seed=1)):
        sample.tofile(folder / f"{index}.raw")
    assert "3 files like 0.raw and 1 like" in qscope.refuses("report", mlp, folder)


def test_an_export_gives_the_notes_on_the_samples(qscope, tmp_path, mlp):
    (tmp_path / "good" / "weights.bin").write_bytes(bytes(32))
    assert "weights.bin" in qscope("export", mlp, "good", "-o", "int8.onnx").stderr


def test_a_copy_with_one_loud_element_is_held_out(qscope, tmp_path):
    graph = Graph()
    graph.conv(graph.input("x", (1, 1, 64, 64)), 1, 2)
    samples = graph.random.random((6, 1, 1, 64, 64), np.float32)
    write_samples(tmp_path / "calib", samples[:4])
    samples[:4, ..., 9, 9] = 4
    unseen = write_samples(tmp_path / "eval", samples)
    report = qscope.report(graph.save(tmp_path / "conv.onnx"), "calib", "--eval", unseen)
    assert report["samples"] == 6


@pytest.mark.parametrize("gain", [2, 5])
def test_a_value_for_an_input_that_has_a_default(qscope, tmp_path, gain):
    graph = Graph()
    graph.constant(np.float32([2]), graph.input("gain", (1,)))
    graph.node("Mul", graph.input("x", (1, 8)), "gain", name="y")
    model = graph.save(tmp_path / "gain.onnx")
    np.savez(tmp_path / "sample.npz", x=np.ones((1, 8), np.float32), gain=np.float32([gain]))
    if gain == 2:
        assert (qscope.run(model, "sample.npz")["y"] == 2).all()
    else:
        assert "gives 'gain' a value" in qscope.refuses("run", model, "sample.npz", "-o", "y.npz")


def test_tables_with_their_columns_in_another_order(qscope, tmp_path, mlp):
    for seed, (name, titles) in enumerate({"a.csv": "abcdefgh", "b.csv": "Bacdefgh"}.items()):
        rows = np.concatenate(random_samples((1, 8), seed=seed))
        np.savetxt(tmp_path / name, rows, delimiter=",", header=",".join(titles), comments="")
    assert "another order" in qscope.refuses("report", mlp, "a.csv", "--eval=b.csv")


def test_a_baseline_from_other_samples_passes_no_gate(qscope, tmp_path, mlp):
    write_samples(tmp_path / "loud", [9 * x for x in random_samples((1, 8), seed=1)])
    qscope("report", mlp, "good", "--eval=loud", "-o", "old.json")
    gate = "--baseline=old.json", "--max-regression=1"
    assert qscope.report(mlp, "good", "--eval=loud", *gate)["gates"]["passed"]
    assert "other samples" in str(qscope.report(mlp, "good", *gate, status=1)["gates"])


def test_ranges_hold_the_noise_of_other_runs(qscope, tmp_path, monkeypatch):
    graph = Graph()
    quiet = graph.node("Mul", graph.input("x", (1, 4)), np.float32(0.01))
    graph.dense(graph.node("Add", quiet, graph.node("RandomNormal", shape=[1, 4], seed=3.0)), 4, 4)
    model, samples = graph.save(tmp_path / "noisy.onnx"), random_samples((1, 4), 64)
    exported = qscope.export(model, write_samples(tmp_path / "calib", samples))
    assert min(ort_sqnr_db(model, exported, samples[:16]).values()) > 25
    monkeypatch.setenv("QSCOPE_PYTHON", sys.executable)
    deployed = qscope.report(model, "calib", "--runtime=onnxruntime")["deployed"]
    assert "draws other" in str(deployed["notes"]) and not deployed["findings"]
