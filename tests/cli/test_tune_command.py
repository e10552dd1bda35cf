"""What tune prints and writes, and its exit status."""

import json
import shlex

import pytest
from reports import chain, validate
from support import ort_sqnr_db, read_samples


def test_it_prints_the_curve_and_a_command_that_writes_the_chosen_model(qscope, tmp_path):
    model, calib = chain(tmp_path, spread=300)
    command = ("tune", model, calib, "--min-sqnr=50", "-o", "tuned.json")
    outcome = json.loads(qscope(*command, "--format=json").stdout)
    (chosen,) = [point for point in outcome["points"] if point["chosen"]]
    assert (outcome["missed"], outcome["interrupted"]) == ([], False)
    assert outcome["points"][0]["sqnr_db"] < 30 < 50 <= chosen["sqnr_db"] == outcome["sqnr_db"]

    lines = qscope(*command).stdout.splitlines()
    before, after = (qscope.report(model, calib, *more) for more in ((), ("--config=tuned.json",)))
    assert lines[0].endswith(f"-> {chosen['agreement']:.0%} on held-out samples.")
    assert f"{chosen['sqnr_db']:.1f} dB on held-out samples" in lines[1]
    assert f"{before['sqnr_db']:.1f} -> {after['sqnr_db']:.1f} dB on the calibration" in lines[1]
    assert lines[2].endswith("Every goal is met.")
    (row,) = [line for line in lines if line.startswith("chosen")]
    assert f" {chosen['sqnr_db']:.1f} " in row
    qscope(*shlex.split(lines[-1])[1:])
    measured = ort_sqnr_db(model, tmp_path / "chain.int8.onnx", read_samples(calib))["last"]
    assert measured == pytest.approx(chosen["sqnr_db"], abs=3)


def test_an_unreachable_goal_writes_the_best_config_and_exits_1(qscope, tmp_path):
    study = chain(tmp_path, spread=300)
    done = qscope(
        "tune", *study, "--min-sqnr=120", "--precisions=int8", "-o", "best.json", status=1
    )
    assert "NOT MET: SQNR is" in done.stdout
    kept = json.loads(qscope("history", "show", "--format=json").stdout)
    best = qscope.report(*study, "--config=best.json")
    assert best["int8_mac_share"] == 1
    assert kept["sqnr_db"] == pytest.approx(best["sqnr_db"])
    assert best["sqnr_db"] > qscope.report(*study)["sqnr_db"] + 10


def test_the_search_reaches_the_history_and_the_report(qscope, tmp_path):
    study = chain(tmp_path, spread=300)
    done = qscope("tune", *study, "-o", "tuned.json", "--format=json", "--report=report.json")
    outcome = json.loads(done.stdout)
    report = validate(json.loads((tmp_path / "report.json").read_text()))
    assert {**report["tuning"], "format": 1} == outcome
    kept = json.loads(qscope("history", "show", "--format=json").stdout)
    assert kept["tuning"] == report["tuning"]
    assert qscope.report(*study, "--resume")["sqnr_db"] == report["sqnr_db"]

    config = qscope("tune", *study, "-o", "-", "--report=report.html").stdout
    assert config == (tmp_path / "tuned.json").read_text()
    assert "SQNR against cost" in (tmp_path / "report.html").read_text()


def test_its_command_names_the_samples_and_spares_the_given_model(qscope, tmp_path):
    model, calib = chain(tmp_path, spread=300)
    qscope.export(model, calib, to="chain.int8.onnx")
    options = ("--against=chain.int8.onnx", "--eval", calib)
    command = qscope("tune", model, calib, *options, "-o", "tuned.json").stdout.splitlines()[-1]
    assert "--eval" in command
    qscope(*shlex.split(command)[1:])
    tuned = qscope.report(model, calib, "--config=tuned.json", "--eval", calib)
    assert qscope.report(model, calib, "--config=tuned.json", *options) == tuned
