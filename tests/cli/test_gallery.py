"""The worst samples in the HTML report."""

import base64
import html
import io
import re

import numpy as np
from PIL import Image
from support import Graph, ort_run, write_samples


def planted(qscope, samples):
    """A model that only rounds `raw`, and its samples."""
    graph = Graph()
    for name, array in samples[0].items():
        graph.input(name, array.shape)
    graph.node("MatMul", "raw", np.eye(samples[0]["raw"].shape[-1], dtype=np.float32), name="out")
    return graph.save(qscope.folder / "model.onnx"), write_samples(qscope.folder / "calib", samples)


def worst(qscope, case, task):
    """The heading, and each run's figure."""
    page = qscope("report", *case, "--format=html", "--analysis=errors", "--task", task).stdout
    first = re.search("<details open>(.*?)</details>", page, re.DOTALL)[1]
    return first.split("<figure>")


def pixels(figure):
    data = base64.b64decode(re.search('base64,([^"]*)', figure)[1])
    return np.asarray(Image.open(io.BytesIO(data))).astype(int)


def test_a_lost_box_is_marked_on_the_picture(qscope):
    image = np.zeros((1, 3, 16, 32), np.float32)
    image[0, 2, :, 16:] = 1
    rows = [
        [[[0, 0, 0.5, 0.5, 0.9, 2], [0.5, 0.5, 1, 1, s, 0], [0, 0, 1, 1, 0.1, 7]]]
        for s in (0.8, 0.502)
    ]
    case = planted(qscope, [{"image": image, "raw": np.float32(row)} for row in rows])
    heading, expected, actual = worst(qscope, case, "detect:layout=nms")
    assert "001.npz" in heading and "1 kept, 1 lost, 0 gained" in heading
    assert '<rect class="box differs" x="280.0" y="140.0" width="280.0" height="140.0">' in expected
    assert (expected.count("<rect"), actual.count("<rect"), actual.count("differs")) == (2, 1, 0)
    assert np.abs(pixels(expected)[100, [100, 400]] - [[0, 0, 0], [0, 0, 255]]).max() < 8


def test_pixels_that_changed_class_are_red(qscope):
    scores = np.zeros((1, 2, 16, 16), np.float32)
    scores[0, 0, :8], scores[0, 1, 8:, :8], scores[0, 1, 8:, 8:] = 10, 10, 0.001
    case = planted(qscope, [{"image": np.zeros((1, 3, 16, 16), np.float32), "raw": scores}])
    heading, expected, actual = worst(qscope, case, "segment")
    assert "64 of 256" in heading
    assert np.abs(pixels(actual)[420, 420] - [255, 0, 0]).max() < 8
    assert np.abs(pixels(expected)[420, 420] - pixels(actual)[420, 140]).max() < 8


def test_texts_differ_where_marked_and_stay_text(qscope):
    letters = ["_", "<b>", "&", "é", *"abcdefgh"]
    (qscope.folder / "vocab.txt").write_text("\n".join(letters), encoding="utf-8")
    frames = np.float32(np.random.default_rng(1).normal(size=(1, 40, 12)) * 0.2)
    frames[0, 1::2, 0] = 20
    case = planted(qscope, [{"raw": frames}])
    figures = worst(qscope, case, "ctc:vocab=vocab.txt")[1:]
    common = []
    for model, figure in zip((case[0], qscope.export(*case)), figures, strict=True):
        text = "".join(letters[c] for c in ort_run(model, [frames])["out"][0][0].argmax(-1) if c)
        spans = re.findall("<(span|del|ins)>(.*?)</", figure)
        assert "".join(html.unescape(span) for _, span in spans) == text
        assert "<b>" in text and "<b>" not in figure
        common.append("".join(span for tag, span in spans if tag == "span"))
    assert common[0] == common[1] != ""
    assert "<del>" in figures[0]
