"""The worst samples, opened from the Outputs screen."""

import numpy as np
import pytest
import support


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_lost_box_is_drawn_and_written_out(terminal, tmp_path, no_color):
    graph = support.Graph()
    graph.input("image", (1, 3, 16, 32))
    graph.node("MatMul", graph.input("raw", (1, 3, 6)), np.eye(6, dtype=np.float32))
    graph.save(tmp_path / "net.onnx")
    image = support.random_samples((1, 3, 16, 32))[0]
    rows = [
        [[[0, 0, 0.5, 0.5, 0.9, 2], [0.5, 0.5, 1, 1, s, 0], [0, 0, 1, 1, 0.1, 7]]]
        for s in (0.8, 0.502)
    ]
    support.write_samples(
        tmp_path / "calib", [{"image": image, "raw": np.float32(r)} for r in rows]
    )
    arguments = ("net.onnx", "calib", "--task=detect:layout=nms")
    screen = terminal(*arguments, TERM="screen-256color", NO_COLOR=no_color)
    screen.press("5", "Enter")
    screen.wait(r"lost +class 0, score 0.50, across 50-100%, down 50-100%")
    assert ("▀" in screen.text(), "5;196m" in screen.text("-e")) == (not no_color, not no_color)
    screen.press("Right")
    screen.wait("2 kept, 0 lost")
