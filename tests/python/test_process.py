"""Between the module and the program: progress, Ctrl-C, the terminal and a metric function."""

import os
import pty
import select
import signal
import subprocess
import sys

import numpy as np
import pytest
import qscope
from support import Graph, Qscope, random_samples, write_samples

# Does with --metric what the program does, and gives the answers as the outcome of its search.
STAND_IN = """
import json, os, shlex, signal, subprocess, sys, tempfile, numpy
options = dict(word[2:].split("=", 1) for word in sys.argv[4:])
interruptions, answers = [], []
signal.signal(signal.SIGINT, lambda *_: interruptions.append(1))
for shift in (1, 2) if "metric" in options else ():
    with tempfile.TemporaryDirectory() as fp32, tempfile.TemporaryDirectory() as quantized:
        for index in range(3):
            numpy.savez(f"{fp32}/{index:06d}.npz", **{"a/b": [index]})
            numpy.savez(f"{quantized}/{index:06d}.npz", **{"a/b": [index + shift]})
        printed = subprocess.check_output([*shlex.split(options["metric"]), fp32, quantized])
        answers.append(float(printed.splitlines()[-1]))
open(options["output"], "w").write("{}")
print(json.dumps({"answers": answers, "interruptions": len(interruptions), "options": options,
                  "python": os.environ["QSCOPE_PYTHON"]}))
"""


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    (tmp_path / "stand_in").write_text(f"#!{sys.executable}{STAND_IN}")
    (tmp_path / "stand_in").chmod(0o755)
    monkeypatch.setenv("QSCOPE", str(tmp_path / "stand_in"))
    monkeypatch.delenv("QSCOPE_PYTHON", raising=False)


@pytest.mark.usefixtures("stand_in")
class TestWithAStandIn:
    def test_any_option_reaches_the_program_and_so_does_this_python(self):
        outcome = qscope.tune("m.onnx", "calib", not_yet_invented=1.5).tuning
        assert outcome["options"]["not-yet-invented"] == "1.5"
        assert outcome["python"] == sys.executable

    def test_a_closure_gets_both_runs_and_its_number_goes_back(self):
        seen = []

        def metric(fp32, quantized):
            seen.append([[int(row["a/b"][0]) for row in run] for run in (fp32, quantized)])
            return np.float32(len(seen) / 4)

        assert qscope.tune("m.onnx", "calib", metric=metric).tuning["answers"] == [0.25, 0.5]
        assert seen == [[[0, 1, 2], [1, 2, 3]], [[0, 1, 2], [2, 3, 4]]]

    def test_what_the_function_raises_reaches_the_caller(self):
        with pytest.raises(KeyError, match="scores"):
            qscope.tune("m.onnx", "calib", metric=lambda fp32, _: fp32[0]["scores"])

    def test_ctrl_c_inside_the_function_lets_the_search_finish(self):
        calls = []

        def metric(*_):
            calls.append(1)
            if len(calls) == 1:
                raise KeyboardInterrupt
            return 1

        outcome = qscope.tune("m.onnx", "calib", metric=metric).tuning
        assert (outcome["interruptions"], outcome["answers"]) == (1, [1, 1])


@pytest.fixture
def slow(tmp_path):
    """A study that takes many seconds to analyse in full or to tune."""
    graph = Graph()
    x = graph.input("x", (1, 16, 32, 32))
    for _ in range(60):
        x = graph.node("Relu", graph.conv(x, 16, 16))
    calib = write_samples(tmp_path / "calib", random_samples((1, 16, 32, 32), 64))
    return graph.save(tmp_path / "deep.onnx"), calib


class Terminal:
    """Runs a script in another Python, in the foreground of a terminal."""

    def __init__(self, script, *arguments):
        self.screen, line = pty.openpty()
        self.shown = b""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", sys.executable, "-c", f"import qscope, sys\n{script}", *arguments],
            env={**os.environ, "TERM": "xterm", "LINES": "30", "COLUMNS": "100"},
            stdin=line,
            stdout=line,
            stderr=line,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        os.close(line)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.screen)
        self.process.wait(120)

    def wait_for(self, text):
        while text not in self.shown.lower():
            assert select.select([self.screen], [], [], 120)[0], self.shown
            self.shown += os.read(self.screen, 4096)

    def type(self, keys):
        os.write(self.screen, keys)


def test_a_report_shows_progress_and_ctrl_c_interrupts_it(slow):
    script = "qscope.report(*sys.argv[1:], analysis='full', threads=1)"
    with Terminal(script, *slow) as terminal:
        terminal.wait_for(b"[#")
        terminal.type(b"\x03")
        terminal.wait_for(b"keyboardinterrupt")
        assert terminal.process.wait(120) == -signal.SIGINT


def test_ctrl_c_gives_the_best_config_so_far(slow):
    script = "print('stopped', qscope.tune(*sys.argv[1:], threads=1).tuning['interrupted'])"
    with Terminal(script, *slow) as terminal:
        terminal.wait_for(b"trying remedies")
        terminal.type(b"\x03")
        terminal.wait_for(b"stopped true")
        assert terminal.process.wait(120) == 0


def test_open_takes_the_terminal_and_gives_it_back(cnn):
    samples = "numpy.random.default_rng(0).normal(size=(4, 3, 16, 16))"
    script = f"import numpy; qscope.open(sys.argv[1], {samples}); print('back')"
    with Terminal(script, cnn[0]) as terminal:
        terminal.wait_for(b"depthwise")
        assert b"\033[?1049h" in terminal.shown
        terminal.type(b"q")
        terminal.wait_for(b"back\r\n")
        assert terminal.process.wait(120) == 0


def test_the_command_is_the_program(tmp_path, cnn):
    words = ["inspect", cnn[0]]
    printed = subprocess.check_output([sys.executable, "-m", "qscope", *words], text=True)
    assert printed == Qscope(tmp_path)(*words).stdout
