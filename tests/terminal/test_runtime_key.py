"""D runs the export in a runtime, and T switches the target."""

import re
import sys

# Its integer kernel for body.1.depthwise halves the weights.
FAULTY_RUNTIME = """
import os, sys
import numpy as np, onnx, onnxruntime
os.chdir(sys.argv[1])
for line in sys.stdin:
    verb, _, path = line.strip().partition(" ")
    if verb == "run":
        model = onnx.load(path)
        made = {node.output[0]: node for node in model.graph.node}
        weights = made.get(made["body.1.depthwise"].input[1])
        for tensor in model.graph.initializer:
            if weights and tensor.name == weights.input[0]:
                tensor.raw_data = (np.frombuffer(tensor.raw_data, np.int8) // 2).tobytes()
        session = onnxruntime.InferenceSession(model.SerializeToString())
        for i, output in enumerate(session.run(None, {"image": np.load("input0.npy")})):
            np.save(f"output{i}.npy", output)
    print("ok", flush=True)
"""


def test_the_header_and_the_table_show_what_the_runtime_did(terminal, faulty, qscope, monkeypatch):
    monkeypatch.setenv("QSCOPE_PYTHON", sys.executable)
    expected = qscope.report(*faulty, "--runtime=onnxruntime")["deployed"]["sqnr_db"]
    screen = terminal(*faulty, QSCOPE_PYTHON=sys.executable)
    screen.press("D")
    shown = screen.wait(rf"deployed SQNR {expected:.1f} dB  agreement \S+  speed-up \d").string
    assert re.search(r"stem .* \d\.\d{3}", shown)
    assert re.search(r"kernel +ms", shown)
    screen.press("G", "Space")
    screen.wait("deployed SQNR ~")


def test_f_applies_the_fix_that_the_runtime_needs(terminal, faulty, qscope, tmp_path):
    (tmp_path / "runtime.py").write_text(FAULTY_RUNTIME)
    runtime = f"--runtime={sys.executable} {tmp_path / 'runtime.py'}"
    options = *faulty, runtime, "--samples=4", "--set=body.0.*:precision=fp32"
    (finding,) = qscope.report(*options)["deployed"]["findings"]
    assert finding["sqnr_db_after"] > finding["sqnr_db_before"] + 10
    screen = terminal(*options)
    screen.press("D")
    screen.wait(rf"deployed SQNR {finding['sqnr_db_before']:.1f} dB")
    screen.type("/depthwise")
    screen.press("Enter", "f")
    screen.wait("fix .*body.1.depthwise:precision=fp32")
    screen.press("D")
    screen.wait(rf"deployed SQNR {finding['sqnr_db_after']:.1f} dB")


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
