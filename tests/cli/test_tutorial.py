"""Runs the commands of docs/tutorial.md in order, and holds their output to what it shows."""

import os
import re
import subprocess

import pytest
from support import PROGRAM, ROOT, SAMPLES

NUMBER = r"(?<![\w.])-?\d+\.\d+"


def steps(path):
    """Each command, with the lines that are shown under it."""
    page = (ROOT / path).read_text()
    for block in re.findall(r"```console\n(.*?)```", page, re.DOTALL):
        for step in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            yield command, [line for line in shown if line.strip() not in ("", "...")]


def words_and_figures(line):
    """Figures may differ a little between CPUs, and bars and padding with them."""
    words = re.sub(NUMBER, "N", re.sub(r" #+(?= )", "", line)).split()
    return words, [float(figure) for figure in re.findall(NUMBER, line)]


def run_in_shell(command, folder):
    """What a command prints on either stream. It must succeed."""
    done = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env={**os.environ, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return done.stdout + done.stderr


def test_the_tutorial(tmp_path):
    for name in ("fashion.onnx", "calib", "eval"):
        (tmp_path / name).symlink_to(SAMPLES / name)
    commands = list(steps("docs/tutorial.md"))
    assert len(commands) >= 8
    for command, shown in commands:
        output = run_in_shell(command, tmp_path)
        printed = [words_and_figures(line) for line in output.splitlines()]
        for line in shown:
            words, figures = words_and_figures(line)
            # One in the last digit, which in floats can be a hair over 0.1.
            expected = (words, pytest.approx(figures, rel=0.05, abs=0.101))
            assert expected in printed, f"{command} does not print\n{line}\nbut\n{output}"
