"""D runs the export in a runtime, and T switches the target."""

import re
import sys


def test_the_header_and_the_table_show_what_the_runtime_did(terminal, faulty, qscope, monkeypatch):
    monkeypatch.setenv("QSCOPE_PYTHON", sys.executable)
    expected = qscope.report(*faulty, "--runtime=onnxruntime")["deployed"]["sqnr_db"]
    screen = terminal(*faulty, QSCOPE_PYTHON=sys.executable)
    screen.press("D")
    shown = screen.wait(rf"deployed SQNR {expected:.1f} dB  speed-up \d").string
    assert re.search(r"stem .* \d\.\d{3}", shown)
    assert re.search(r"kernel +ms", shown)
    screen.press("G", "Space")
    screen.wait("deployed SQNR ~")


def test_a_runtime_that_fails_leaves_the_interface_working(terminal, faulty):
    screen = terminal(*faulty, "--runtime=false")
    screen.press("D")
    screen.wait("it ended with status 1")
    screen.press("G", "Space")
    screen.settle("scores: precision=fp32")
    screen.quit()


def test_another_target_gives_the_figure_of_its_option(terminal, faulty, qscope):
    edit = "--set=scores:precision=fp32"
    plain, other = (
        qscope.report(*faulty, edit, *more)["sqnr_db"] for more in ([], ["--target=tensorrt"])
    )
    assert round(plain, 1) != round(other, 1)
    screen = terminal(*faulty, edit)
    screen.press("T", *"tensorrt", "Enter")
    screen.wait(rf"SQNR {other:.1f} dB[\s\S]*target tensorrt")
    screen.press("T", "x", "Enter")
    screen.wait("generic")
    screen.press("u")
    screen.wait(rf"SQNR {plain:.1f} dB[\s\S]*target generic")
