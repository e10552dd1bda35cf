"""Progress on a terminal, and Ctrl-C."""

import json
import os
import pty
import signal
import subprocess

import pytest
from support import PROGRAM, Graph, random_samples, write_samples


@pytest.fixture
def slow(tmp_path):
    """A study that takes many seconds to analyse in full or to tune."""
    graph = Graph()
    shape = (1, 16, 48, 48)
    x = graph.input("x", shape)
    for _ in range(60):
        x = graph.node("Relu", graph.conv(x, 16, 16))
    calib = write_samples(tmp_path / "calib", random_samples(shape, 64))
    return graph.save(tmp_path / "deep.onnx"), calib


def interrupt(folder, stage, *arguments):
    """Sends Ctrl-C once the progress bar shows the stage. Gives the status and standard output."""
    screen, line = pty.openpty()
    with subprocess.Popen(
        [PROGRAM, *arguments, "--threads=1"],
        cwd=folder,
        env={**os.environ, "TERM": "xterm"},
        stdout=subprocess.PIPE,
        stderr=line,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(line)
        shown = b""
        while stage not in shown.lower():
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        printed, _ = process.communicate(timeout=120)
    os.close(screen)
    return process.returncode, printed


def test_a_report_dies_of_the_signal_and_writes_nothing(tmp_path, slow):
    status, _ = interrupt(tmp_path, b"[#", "report", *slow, "--analysis=full", "-o", "report.json")
    assert status == -signal.SIGINT
    assert not list(tmp_path.glob("*report*"))


def test_an_interrupted_report_prints_what_it_has_and_passes_no_gate(qscope, tmp_path, slow):
    arguments = ("report", *slow, "--samples=16", "--analysis=full", "--min-sqnr=1")
    status, printed = interrupt(tmp_path, b"measuring impact", *arguments)
    assert status == -signal.SIGINT
    text = printed.decode()
    assert text.startswith("PARTIAL REPORT") and "16 of 16 samples" in text
    assert "Passed" not in text and "No findings" not in text
    whole = qscope.report(*slow, "--samples=16")
    assert f"SQNR {whole['sqnr_db']:.1f} dB" in " ".join(text.split())


def test_a_partial_report_is_never_json(tmp_path, slow):
    arguments = ("report", *slow, "--samples=16", "--analysis=full", "--format=json")
    assert interrupt(tmp_path, b"measuring impact", *arguments) == (-signal.SIGINT, b"")


def test_tune_writes_its_best_so_far(qscope, tmp_path, slow):
    arguments = (
        "tune",
        *slow,
        "--min-sqnr=140",
        "--precisions=int8",
        "--format=json",
        "-o",
        "best.json",
    )
    status, printed = interrupt(tmp_path, b"trying remedies", *arguments)
    assert status == 1
    assert json.loads(printed)["interrupted"]
    qscope.report(*slow, "--config=best.json", "--samples=2")
