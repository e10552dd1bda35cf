"""Copies, near-copies and samples that calibration saw add no evidence."""

import json
import re

import numpy as np
import pytest
from PIL import Image
from support import (
    Graph,
    ort_run,
    ort_sqnr_db,
    random_samples,
    small_cnn,
    small_mlp,
    write_samples,
)

SHAPE = (1, 3, 16, 16)


def frames(scenes, each, noise=0.003):
    """Each scene so many times in a row, under fresh noise."""
    random = np.random.default_rng(5)
    return [
        scene + random.normal(0, noise, scene.shape).astype(np.float32)
        for scene in scenes
        for _ in range(each)
    ]


def distinct(report):
    counts = [re.search(r"count as (\d+)", note) for note in report["notes"]]
    return next((int(found[1]) for found in counts if found), report["samples"])


def tune(qscope, *arguments, status=0):
    done = qscope("tune", *arguments, "-o", "tuned.json", "--format=json", status=status)
    return json.loads(done.stdout)


@pytest.fixture
def model(tmp_path):
    return small_cnn(tmp_path / "cnn.onnx")


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("scenes", [1, 4])
def test_copies_are_not_ready(qscope, tmp_path, model, scenes, noise):
    samples = frames(random_samples(SHAPE, scenes), 16, noise)
    report = qscope.report(model, write_samples(tmp_path / "calib", samples))
    assert distinct(report) == scenes
    assert not report["calibration"]["ready"]


def test_copies_change_neither_the_interval_nor_readiness(qscope, tmp_path, model):
    scenes = random_samples(SHAPE, 10)
    once, often = (
        qscope.report(model, write_samples(tmp_path / name, samples))
        for name, samples in [("once", scenes), ("often", frames(scenes, 6, noise=0))]
    )
    for key in "sqnr_db_low", "sqnr_db_high":
        assert often[key] == pytest.approx(once[key], abs=1e-3)
    for key in "ready", "range_growth", "held_out_clipped_share":
        assert often["calibration"][key] == once["calibration"][key]


def test_a_moving_camera_makes_one_scene_and_a_shared_background_does_not(qscope, tmp_path):
    shape = (1, 3, 64, 64)
    model = small_cnn(tmp_path / "cnn.onnx", shape)
    random = np.random.default_rng(0)

    def view(waves, shift):
        y, x = np.mgrid[:64, :64] / 16
        planes = [np.sin(a * (x + shift / 16) + b * y + 9 * c) for a, b, c in waves]
        return np.float32([planes])

    places = random.uniform(-2, 2, (3, 3, 3))
    pans = [view(waves, shift) for shift in range(6) for waves in places]
    assert distinct(qscope.report(model, write_samples(tmp_path / "pans", pans))) == 3
    staged = frames([view(places[0], 0)], 12, noise=0.1)
    assert distinct(qscope.report(model, write_samples(tmp_path / "staged", staged))) == 12


def test_rows_in_mixed_units_are_distinct(qscope, tmp_path):
    units = np.float32([1e4, 1e4, 1, 1, 1, 1, 1, 1])
    rows = [x + units for x in random_samples((1, 8), 40)]
    study = small_mlp(tmp_path / "mlp.onnx"), write_samples(tmp_path / "calib", rows + rows[:5])
    assert distinct(qscope.report(*study)) == 40


def test_texts_with_near_token_numbers_are_distinct(qscope, tmp_path):
    graph = Graph()
    tokens = graph.input("tokens", (1, 256), np.int64)
    x = graph.node("Gather", graph.weights(1000, 4), tokens)
    graph.node("MatMul", x, graph.weights(4, 4))
    texts = np.zeros((12, 1, 256), np.int64)
    texts[..., :20] = np.random.default_rng(0).integers(990, 1000, (12, 1, 20))
    study = graph.save(tmp_path / "text.onnx"), write_samples(tmp_path / "calib", texts)
    assert distinct(qscope.report(*study)) == 12


def test_eval_samples_that_calibration_saw_are_left_out(qscope, tmp_path, model):
    seen, unseen = random_samples(SHAPE, 8), random_samples(SHAPE, 5, seed=1)
    calib = write_samples(tmp_path / "calib", seen)
    mixed = write_samples(tmp_path / "mixed", [seen[7], *unseen, *frames(seen[:2], 1)])
    report = qscope.report(model, calib, "--eval", mixed)
    assert (report["held_out"], report["samples"]) == (True, 5)
    expected = ort_sqnr_db(model, qscope.export(model, calib), unseen)["scores"]
    assert report["sqnr_db"] == pytest.approx(expected, abs=0.3)
    assert any("left out 3 of the 8" in note for note in report["notes"])


def test_a_set_that_calibration_saw_whole_is_not_held_out(qscope, tmp_path, model):
    seen = random_samples(SHAPE, 16)
    study = model, write_samples(tmp_path / "calib", seen)
    study += ("--eval", write_samples(tmp_path / "again", seen[:3:-1]))
    report = qscope.report(*study)
    assert (report["held_out"], report["samples"]) == (False, 12)
    outcome = tune(qscope, *study, "--min-sqnr=10")
    assert (outcome["judged_samples"], outcome["fitted_samples"]) == (12, 6)


def test_an_image_saved_in_another_format_was_seen(qscope, tmp_path, model):
    for folder in "calib", "val":
        (tmp_path / folder).mkdir()
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (4, 16, 16, 3))):
        image = Image.fromarray(pixels.astype(np.uint8))
        image.save(tmp_path / "calib" / f"{index}.png")
        image.save(tmp_path / "val" / f"other{index}.bmp")
    assert not qscope.report(model, "calib", "--eval=val", "--preprocess=imagenet")["held_out"]


def test_frames_stay_on_one_side_of_the_split(qscope, tmp_path, model):
    """One scene is far louder, so a fit that has not seen it clips it."""
    scenes = random_samples(SHAPE, 8)
    scenes[3] = 6 * scenes[3]
    once, often = (
        tune(qscope, model, write_samples(tmp_path / name, samples))["points"][0]
        for name, samples in [("once", scenes), ("often", frames(scenes, 4))]
    )
    assert often["sqnr_db"] == pytest.approx(once["sqnr_db"], abs=0.5)
    assert often["sqnr_db"] < often["fitted_sqnr_db"] - 10


def test_frames_of_two_scenes_meet_no_goal(qscope, tmp_path, model):
    calib = write_samples(tmp_path / "calib", frames(random_samples(SHAPE, 2), 8))
    (sentence,) = tune(qscope, model, calib, "--min-sqnr=10", status=1)["missed"]
    assert "8 distinct" in sentence


def test_a_goal_inside_the_interval_is_not_met(qscope, tmp_path):
    model = small_mlp(tmp_path / "mlp.onnx")
    study = model, write_samples(tmp_path / "calib", random_samples((64, 8), 8))
    study += ("--eval", write_samples(tmp_path / "val", random_samples((1, 8), 12, seed=1)))
    report = qscope.report(*study)
    goal = (report["sqnr_db_low"] + report["sqnr_db"]) / 2
    outcome = tune(qscope, *study, f"--min-sqnr={goal}")
    assert qscope.report(*study, "--config=tuned.json")["sqnr_db_low"] >= goal
    assert not outcome["points"][0]["chosen"]


@pytest.mark.parametrize("command", [("report",), ("tune", "-o", "tuned.json")])
@pytest.mark.parametrize("right", [0, 5])
def test_an_accuracy_gate_needs_fp32_above_chance(qscope, tmp_path, command, right):
    model, samples = small_mlp(tmp_path / "mlp.onnx"), random_samples((1, 8), 20)
    labels = np.concatenate(ort_run(model, samples)["scores"]).argmax(1)
    labels[right:] = (labels[right:] + 1) % 4
    (tmp_path / "labels.csv").write_text(
        "".join(f"{i:03d}.npy,{x}\n" for i, x in enumerate(labels))
    )
    study = model, write_samples(tmp_path / "calib", samples), "--labels=labels.csv"
    message = qscope.refuses(*command, *study, "--max-accuracy-drop=1")
    assert f"right on {right} of 20" in message
    assert "labels or the preprocessing" in message


def test_a_skip_in_a_config_spares_the_eval_sample_of_that_name(qscope, tmp_path, model):
    samples = random_samples(SHAPE, 11)
    calib = write_samples(tmp_path / "calib", samples[:5])
    write_samples(tmp_path / "val", samples[5:])
    qscope.export(model, calib, "--skip=004.npy", to="config.json")
    options = ("--config=config.json", "--eval=val")
    assert qscope.report(model, calib, *options)["samples"] == 6
    (calib / "004.npy").unlink()
    assert qscope.report(model, calib, *options)["samples"] == 6
