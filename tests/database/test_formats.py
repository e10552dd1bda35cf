"""format_1 holds what release 1.0 wrote, and format_3 what 2.0 did. Every later version must open
them, so they are never made again. Nothing here depends on what a later version would measure."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from stored import assert_sound, count, query

HERE = Path(__file__).parent
DATABASE = "tiny.qscope.db"
TINY = ("tiny.onnx", "calib")


@pytest.fixture(autouse=True, params=["format_1", "format_3"])
def original(request, tmp_path):
    """Fills the working folder, and gives a copy of the database that qscope never opens."""
    shutil.copytree(HERE / request.param, tmp_path, dirs_exist_ok=True)
    shutil.copy(HERE / "format_1" / TINY[0], tmp_path)
    (tmp_path / "calib").mkdir()
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (4, 6, 5, 3))):
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "calib" / f"{index}.png")
    return shutil.copy(tmp_path / DATABASE, tmp_path / "original.db")


def history(qscope, *arguments):
    return json.loads(qscope("history", *arguments, "--format=json").stdout)


def assert_choices_kept(old, new):
    """A later version may add keys, and resolve the same choices to other scales."""
    for key, value in old.items():
        if isinstance(value, dict) and key != "resolved":
            assert_choices_kept(value, new[key])
        elif key not in ("format", "op", "nodes", "resolved"):
            assert new[key] == value, key


def exported_config(qscope, *options):
    return json.loads(qscope.export(*TINY, *options, to="new.json").read_text())


def test_the_config_keeps_every_choice(qscope):
    old = json.loads((qscope.folder / "config.json").read_text())
    assert_choices_kept(old, exported_config(qscope, "--config=config.json"))


def test_every_run_keeps_its_figures(qscope, original):
    text = """SELECT h.id, h.time, change, checkpoint, sqnr_db, result_id, json FROM history h
              JOIN results r ON r.id = result_id JOIN configs c ON c.id = h.config_id ORDER BY 1"""
    rows, runs = query(original, text), history(qscope, "list")["runs"]
    assert len(rows) == 3
    for run, (*entry, sqnr_db, result, config) in zip(runs, rows, strict=True):
        assert [run[key] for key in ("id", "time", "change", "checkpoint")] == entry
        assert run["sqnr_db"] == pytest.approx(sqnr_db)
        shown = history(qscope, "show", run["checkpoint"] or run["id"])
        assert_choices_kept(json.loads(config), shown["config"])
        text = "SELECT layer, own_l2 FROM layer_errors WHERE result_id = ?"
        own = {layer["name"]: layer["own"]["l2"] for layer in shown["layers"]}
        assert own == pytest.approx(dict(query(original, text, result)))
    curve = query(original, "SELECT label FROM tuning_points ORDER BY position")
    points = history(qscope, "show", "last")["tuning"]["points"]
    assert [(point["label"],) for point in points] == curve
    assert "depthwise" in qscope("history", "diff", "1", "by hand").stdout


@pytest.mark.parametrize("original", ["format_3"], indirect=True)
def test_a_run_keeps_what_the_runtime_measured(qscope, original):
    text = "SELECT run_id, runtime, version, sqnr_db, fp32_seconds / seconds FROM deployments"
    [(run, *stored)] = query(original, text)
    [deployed] = history(qscope, "show", run)["deployments"]
    shown = [deployed[key] for key in ("runtime", "version", "sqnr_db", "speedup")]
    assert shown == pytest.approx(stored)


def test_work_resumes_and_is_added(qscope, tmp_path, original):
    text = "SELECT json FROM history JOIN configs c ON c.id = config_id WHERE change = 'tune'"
    [(tuned,)] = query(original, text)
    assert_choices_kept(json.loads(tuned), exported_config(qscope, "--resume"))
    study = (*TINY, "--preprocess=unit")
    assert qscope.report(*study) == qscope.report(*study, "--db=:memory:")
    assert len(history(qscope, "list")["runs"]) == 4
    assert_sound(tmp_path / DATABASE)


def test_forgetting_every_run_leaves_nothing(qscope, tmp_path):
    assert history(qscope, "forget", "1", "by hand", "last")["runs"] == []
    assert_sound(tmp_path / DATABASE)
    for table in ("models", "histograms", "fit_arrays", "layer_errors", "tuning_points"):
        assert count(tmp_path / DATABASE, table) == 0


def test_a_model_is_known_by_its_content(qscope):
    assert len(history(qscope, "list", "tiny.onnx")["runs"]) == 3
    qscope("history", "forget", "--all", "tiny.onnx")
    assert history(qscope, "list")["runs"] == []
