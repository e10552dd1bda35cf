"""A small --memory evicts copies of the weights and maps the rest from scratch files."""

import pytest
from support import Graph, random_samples, write_samples

WIDTH = 512  # so that the weights, and even their codes, are large enough to be evicted
TIGHT = ("--memory=1M", "--threads=3", "--db=:memory:")


@pytest.fixture
def heavy(tmp_path):
    graph = Graph()
    x = graph.input("x", (4, WIDTH))
    for _ in range(4):
        x = graph.node("Tanh", graph.dense(x, WIDTH, WIDTH))
    calib = write_samples(tmp_path / "calib", random_samples((4, WIDTH), 6))
    return graph.save(tmp_path / "heavy.onnx"), calib


def figures(report):
    return report["sqnr_db"], report["layers"], report["findings"]


def test_a_small_budget_changes_no_figure_and_leaves_no_file(qscope, heavy, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    tight = qscope.report(*heavy, *TIGHT, analysis="quick")
    assert figures(tight) == figures(qscope.report(*heavy, analysis="quick"))
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    "setting", ["precision=int8", "weight_rounding=compensated,equalize=true", "precision=fp16"]
)
def test_a_small_budget_changes_no_export(qscope, heavy, tmp_path, setting):
    heavy = *heavy, f"--set=*:{setting}"
    qscope("export", *heavy, "-o", tmp_path / "roomy.onnx")
    qscope("export", *heavy, *TIGHT, "-o", tmp_path / "tight.onnx")
    assert (tmp_path / "tight.onnx").read_bytes() == (tmp_path / "roomy.onnx").read_bytes()


def test_without_a_scratch_folder_the_weights_stay_in_memory(qscope, heavy, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    assert "the weights stay in memory" in qscope("report", *heavy, *TIGHT).stderr
    assert "the weights stay in memory" not in qscope("report", *heavy).stderr
