"""Gates, and the comparison with a baseline."""

import json

import pytest
from reports import chain, validate
from support import ort_run, read_samples


def test_each_gate_turns_at_the_measured_figure(qscope, tmp_path):
    study = chain(tmp_path, spread=300)
    scores = ort_run(study[0], read_samples(study[1]))["last"]
    rows = (f"{i:03d}.npy,{x.argmax()}\n" for i, x in enumerate(scores))
    (tmp_path / "labels.csv").write_text("".join(rows))
    study += ("--labels", "labels.csv", "--set", "last:precision=fp32")
    report = qscope.report(*study)
    drop = 100 * (report["accuracy"]["fp32"] - report["accuracy"]["quantized"])
    assert report["int8_mac_share"] == 0.75
    assert "gates" not in report
    for gate, figure, step in [
        ("--min-sqnr", report["sqnr_db"], 0.01),
        ("--min-agreement", report["agreement"], 0.01),
        ("--max-accuracy-drop", drop, -0.01),
        ("--min-int8-share", 0.75, 0.01),
    ]:
        assert qscope.report(*study, f"{gate}={figure}")["gates"] == {"passed": True, "missed": []}
        failed = validate(qscope.report(*study, f"{gate}={figure + step}", status=1))
        (sentence,) = failed["gates"]["missed"]
        assert gate in sentence


def test_a_missed_gate_still_writes_the_report_and_says_why(qscope, cnn, tmp_path):
    done = qscope("report", *cnn, "--min-sqnr=140", "-o", "report.md", status=1)
    assert "gate not met: SQNR is" in done.stderr
    assert "FAILED: SQNR is" in (tmp_path / "report.md").read_text()


def test_a_gate_that_cannot_be_judged_is_an_error(qscope, cnn):
    assert "--labels" in qscope.refuses("report", *cnn, "--max-accuracy-drop=1")


@pytest.mark.parametrize("analysis", ["errors", "quick"])
def test_a_baseline_names_the_layers_that_got_worse(qscope, tmp_path, analysis):
    before = chain(tmp_path)
    after = chain(tmp_path, spread=100, file="retrained.onnx")
    qscope("report", *before, "--analysis", analysis, "-o", "old.json")
    old = json.loads((tmp_path / "old.json").read_text())
    gate = ("--baseline", "old.json", "--max-regression")
    assert qscope.report(*before, *gate, 0)["baseline"]["worse_layers"] == []

    report = validate(qscope.report(*after, *gate, 1, analysis=analysis, status=1))
    assert {layer["name"] for layer in report["baseline"]["worse_layers"]} <= {"first", "second"}
    assert report["baseline"]["worse_layers"][0]["name"] == "second"
    loss = old["sqnr_db"] - report["sqnr_db"]
    qscope.report(*after, *gate, loss + 0.01)
    text = qscope("report", *after, *gate, loss - 0.01, status=1).stdout
    assert f"lost {loss:.2f} dB" in text
    assert "\nsecond " in text.split("Against the baseline")[1].split("\n\n")[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_that_windows_saved_is_read(qscope, cnn, tmp_path, encoding):
    text = json.dumps(qscope.report(*cnn), indent=1)
    (tmp_path / "old.json").write_text(text, encoding, newline="\r\n")
    assert qscope.report(*cnn, "--baseline=old.json", "--max-regression=0")["gates"]["passed"]


def test_a_wrong_baseline_is_refused(qscope, cnn, tmp_path):
    qscope.export(*cnn, to="config.json")
    qscope("report", *chain(tmp_path / "other"), "--analysis=errors", "-o", "other.json")
    assert "not a JSON report" in qscope.refuses("report", *cnn, "--baseline=config.json")
    (tmp_path / "appended.json").write_text(2 * json.dumps(qscope.report(*cnn)))
    assert "not a JSON report" in qscope.refuses("report", *cnn, "--baseline=appended.json")
    assert "another model" in qscope.refuses("report", *cnn, "--baseline=other.json")
    assert "needs --baseline" in qscope.refuses("report", *cnn, "--max-regression=1")


def test_only_a_report_that_passes_replaces_its_baseline(qscope, cnn, tmp_path):
    baseline = tmp_path / "old.json"
    qscope("report", *cnn, "--analysis=errors", "-o", baseline)
    before = baseline.read_bytes()
    command = ("report", *cnn, "--analysis=errors", "--baseline=./old.json", "-o", baseline)
    for gate in "--max-regression=1", "--min-sqnr=140":
        assert "left as it is" in qscope(*command, gate, "--set=*:weight_bits=2", status=1).stderr
    qscope(*command[:-2], "--report", baseline, "--min-sqnr=140", status=1)
    assert "must stay JSON" in qscope.refuses(*command, "--format=text")
    assert baseline.read_bytes() == before
    qscope(*command, "--max-regression=1", "--set=*:precision=int16")
    assert json.loads(baseline.read_text())["sqnr_db"] > json.loads(before)["sqnr_db"]


def test_a_missing_baseline_is_named(qscope, cnn):
    assert "baseline absent.json" in qscope.refuses("report", *cnn, "--baseline=absent.json")


def test_a_report_spares_the_model_that_its_config_names(qscope, cnn):
    quantized = qscope.export(*cnn)
    qscope.export(*cnn, "--against", quantized, to="config.json")
    assert "input model" in qscope.refuses("report", *cnn, "--config=config.json", "-o", quantized)
