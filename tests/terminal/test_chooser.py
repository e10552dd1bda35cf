"""The interface asks for an image recipe that nothing states."""

import numpy as np
import pytest
import support
from PIL import Image


@pytest.fixture
def unstated(tmp_path):
    support.small_cnn(tmp_path / "net.onnx")
    (tmp_path / "calib").mkdir()
    for index, pixels in enumerate(
        np.random.default_rng(0).integers(0, 256, (4, 9, 9, 3), np.uint8)
    ):
        Image.fromarray(pixels).save(tmp_path / "calib" / f"{index}.png")
    return "net.onnx", "calib"


def test_the_choice_is_used_and_resumed(terminal, qscope, unstated):
    screen = terminal(*unstated, "--color=bgr", size=(80, 24))
    screen.wait("get many Classes")
    rows = [line for line in screen.text().splitlines() if "--preprocess" in line]
    wanted = next(i for i, row in enumerate(rows) if "--mean 104,117,123" in row)
    screen.press("End", *["Up"] * (len(rows) - 1 - wanted), "Enter")
    screen.wait("  saved")
    screen.quit()
    recipe = qscope.report(*unstated, "--resume")["calibration"]["preprocess"]
    assert (recipe["color"], recipe["mean"]) == ("bgr", [104, 117, 123])
    assert "How are images prepared" not in terminal(*unstated).text()


def test_quitting_prints_the_candidates(terminal, unstated):
    screen = terminal(*unstated, size=(120, 24))
    screen.press("q")
    screen.wait("status 2")
    assert "--preprocess imagenet" in screen.text()
