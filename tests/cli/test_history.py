"""The history command."""

import json
import shutil

import pytest
from reports import chain
from support import by_name


@pytest.fixture
def runs(qscope, tmp_path):
    """The reports of two runs, the second with one layer lifted."""
    study = chain(tmp_path)
    return qscope.report(*study), qscope.report(*study, "--set", "third:precision=fp32")


def history(qscope, *arguments):
    return json.loads(qscope("history", *arguments, "--format=json").stdout)


def test_list_gives_each_run_once(qscope, tmp_path, runs):
    qscope.report(*chain(tmp_path), "--set", "third:precision=fp32")
    listed = history(qscope, "list")["runs"]
    assert [(run["id"], run["edited_layers"]) for run in listed] == [(1, 0), (2, 1)]
    lines = qscope("history", "list").stdout.splitlines()[1:]
    for run, line, report in zip(listed, lines, runs, strict=True):
        assert run["sqnr_db"] == pytest.approx(report["sqnr_db"])
        assert f" {report['sqnr_db']:.1f} " in line


def test_show_gives_the_figures_and_a_config_that_repeats_them(qscope, tmp_path, runs):
    for reference, report in ("1", runs[0]), ("last", runs[1]):
        shown = history(qscope, "show", reference)
        for stored, layer in zip(shown["layers"], report["layers"], strict=True):
            assert stored["total"] == pytest.approx(layer["total"])
        (tmp_path / "config.json").write_text(json.dumps(shown["config"]))
        again = qscope.report(*chain(tmp_path), "--config=config.json", "--db=:memory:")
        assert again["sqnr_db"] == report["sqnr_db"]
    assert "precision=fp32" in qscope("history", "show").stdout


def test_diff_leads_with_the_layer_that_was_changed(qscope, runs):
    difference = history(qscope, "diff", "1", "2")
    assert [layer["name"] for layer in difference["layers"] if layer["settings_differ"]] == [
        "third"
    ]
    assert difference["after"]["sqnr_db"] == pytest.approx(runs[1]["sqnr_db"])
    assert by_name(difference["layers"])["third"]["after"]["precision"] == "fp32"
    first_row = qscope("history", "diff", "1").stdout.split("own before")[1].splitlines()[1]
    assert first_row.startswith("third")
    assert first_row.endswith("defaults -> precision=fp32")


def test_forget_changes_no_later_result(qscope, tmp_path, runs):
    assert "7" in qscope.refuses("history", "forget", "1", "7")
    assert "one of" in qscope.refuses("history", "forget")
    assert len(history(qscope, "forget", "--calibrations")["runs"]) == 2
    assert [run["id"] for run in history(qscope, "forget", "1")["runs"]] == [2]
    assert "empty" in qscope("history", "forget", "--all").stdout
    assert qscope.report(*chain(tmp_path)) == runs[0]


def test_the_database_is_found_or_asked_for(qscope, tmp_path, runs):
    qscope.report(*chain(tmp_path, file="other.onnx"))
    assert "more than one" in qscope.refuses("history", "list")
    assert len(history(qscope, "list", "chain.onnx")["runs"]) == len(runs)
    assert len(history(qscope, "list", "--db=other.qscope.db")["runs"]) == 1
    assert "absent.db" in qscope.refuses("history", "list", "--db=absent.db")
    assert not (tmp_path / "absent.db").exists()


@pytest.mark.parametrize(("what", "left"), [("--all", []), ("last", [1])])
def test_forgetting_a_model_spares_its_namesake(qscope, tmp_path, what, left):
    for folder, spread in ("b", 2), ("b", 3), ("a", 4):
        qscope.report(*chain(tmp_path / folder, spread=spread))
    assert [run["id"] for run in history(qscope, "forget", "b/chain.onnx", what)["runs"]] == left
    assert [run["id"] for run in history(qscope, "list", "a/chain.onnx")["runs"]] == [3]


def test_forgetting_a_copy_or_a_mistyped_path_spares_the_original(qscope, tmp_path):
    model, calib = chain(tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    for path in model, "b/chain.onnx":
        qscope.report(path, calib)
    for path in "b/chain.onnx", "c/chain.onnx":
        assert "nothing was forgotten" in qscope.refuses("history", "forget", "--all", path)
    assert len(history(qscope, "list")["runs"]) == 1
