"""Runs the commands of each guide in order, and holds their output to what the guide shows."""

import re
import sys

import guide_models
import numpy as np
import onnx
import pytest
from PIL import Image
from support import ROOT, SAMPLES, ort_run
from test_tutorial import run_in_shell, steps

NUMBER = r"(?<![\w.])-?\d+(?:\.\d+)*"
# Another CPU rounds ties otherwise, and a search may then end on a neighbouring config.
TOLERANCE_DB = 1.5


def words_of(text):
    """Without the bars, and however the lines were wrapped."""
    return " ".join(re.sub(r" #+(?= )", "", text).split())


def check_passage(passage, printed):
    """Words must be equal and decibels close. Counts and times vary, so gates hold those."""
    words = words_of(passage)
    pattern = f"({NUMBER})".join(map(re.escape, re.split(NUMBER, words)))
    found = re.search(pattern, words_of(printed))
    assert found, f"expected\n{passage}\nin\n{printed}"
    for shown, figure in zip(re.finditer(NUMBER, words), found.groups(), strict=True):
        if words.startswith(" dB", shown.end()):
            assert float(figure) == pytest.approx(float(shown[0]), abs=TOLERANCE_DB), printed
        elif words.endswith("exit status ", 0, shown.start()):
            assert figure == shown[0], printed


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.setenv("QSCOPE_PYTHON", sys.executable)

    def run(guide):
        commands = list(steps(f"docs/guides/{guide}.md"))
        assert len(commands) >= 5
        for command, shown in commands:
            printed = run_in_shell(command, tmp_path)
            for line in shown:
                check_passage(line.removesuffix(" ..."), printed)

    return run


def test_the_detector_guide(follow, shared, tmp_path):
    (tmp_path / "faces.onnx").symlink_to(shared / "zoo/ultraface_rfb/model.onnx")
    photos = sorted((shared / "images/photos").glob("*.jpg"))
    for name, chosen in (("calib", photos[:32]), ("eval", photos[32:96])):
        (tmp_path / name).mkdir()
        for photo in chosen:
            (tmp_path / name / photo.name).symlink_to(photo)
    follow("detector")


def test_the_transformer_guide(follow, tmp_path):
    guide_models.encoder(tmp_path)
    follow("transformer")


def test_the_int4_guide(follow, tmp_path):
    guide_models.decoder(tmp_path)
    follow("int4")


def save_damaged_tensors(qscope):
    """One sample, and the codes that a device with a faulty block4.pointwise would save for it."""
    sample = np.asarray(Image.open(SAMPLES / "eval/4_coat/098.png"), np.float32)[None, None] / 255
    np.save(qscope.folder / "coat.npy", sample)
    fix = ("--set=block3.depthwise:equalize=true", "--db=:memory:")
    model = onnx.load(qscope.export("fashion.onnx", "calib", *fix))
    names = [node.output[0] for node in model.graph.node if node.op_type == "QuantizeLinear"]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    saved = ort_run(model, [sample])
    saved["block4.pointwise.relu_q"][0] //= 2
    (qscope.folder / "dump").mkdir()
    for name in names:
        np.save(qscope.folder / "dump" / f"{name}.npy", saved[name][0])


def test_the_guide_to_devices_and_ci(follow, qscope, tmp_path):
    for name in ("fashion.onnx", "calib", "eval"):
        (tmp_path / name).symlink_to(SAMPLES / name)
    script = re.search(r"```python\n(.*?)```", (ROOT / "docs/runtimes.md").read_text(), re.S)[1]
    (tmp_path / "runner").write_text(script.replace("/usr/bin/env python3", sys.executable))
    (tmp_path / "runner").chmod(0o755)
    save_damaged_tensors(qscope)
    follow("device-and-ci")
