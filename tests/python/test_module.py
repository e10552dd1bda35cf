"""The Python module gives what the command gives, from what users have in hand."""

import html
import json
import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
import qscope
from onnxruntime.quantization import CalibrationDataReader
from support import (
    Graph,
    Qscope,
    ort_run,
    ort_sqnr_db,
    random_samples,
    read_samples,
    small_mlp,
    write_samples,
)

QUICK = {"analysis": "errors", "threads": 1}
ROWS = random_samples((1, 8), 12)


@pytest.fixture
def command(tmp_path):
    return Qscope(tmp_path)


@pytest.fixture
def mlp(tmp_path):
    return small_mlp(tmp_path / "mlp.onnx")


@pytest.fixture
def calib(tmp_path):
    return write_samples(tmp_path / "calib", ROWS)


def errors(layers):
    return [(layer["name"], layer["own"], layer["total"]) for layer in layers]


class Tensor:
    """Like PyTorch's when it needs a gradient: it gives its array only once detached."""

    def __init__(self, array, detached=False):
        self.array, self.detached = array, detached
        self.dtype, self.shape = array.dtype, array.shape

    def detach(self):
        return Tensor(self.array, True)

    def cpu(self):
        return self

    def numpy(self):
        assert self.detached
        return self.array


class Loader:
    """Like a DataLoader: lists of a batch and its labels, of which the last is short."""

    batch_size = 5

    def __init__(self, labels=range(12)):
        self.labels = np.array(labels)

    def __iter__(self):
        for at in range(0, 12, 5):
            yield [Tensor(np.concatenate(ROWS[at : at + 5])), Tensor(self.labels[at : at + 5])]


class Reader(CalibrationDataReader):
    def __init__(self):
        self.rows = iter(ROWS)

    def get_next(self):
        row = next(self.rows, None)
        return None if row is None else {"features": row}


class RewindingReader(Reader):
    def rewind(self):
        self.__init__()


FORMS = {
    "arrays": lambda: ROWS,
    "rows without a batch axis": lambda: (row[0] for row in ROWS),
    "nested lists": lambda: [row.tolist() for row in ROWS],
    "one stack": lambda: np.concatenate(ROWS),
    "a dict of stacks": lambda: {"features": Tensor(np.concatenate(ROWS))},
    "tuples": lambda: [(Tensor(row), "a caption") for row in ROWS],
    "dicts": lambda: [{"features": row, "path": "a.png"} for row in ROWS],
    "a dict and a label": lambda: [({"features": row}, 1) for row in ROWS],
    "a loader": Loader,
    "a reader": Reader,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_samples_gives_the_commands_figures(command, mlp, calib, form):
    expected = command.report(mlp, calib)
    report = qscope.report(onnx.load(mlp), FORMS[form](), **QUICK)
    assert (report.samples, report.sqnr_db) == (12, expected["sqnr_db"])
    assert errors(report.layers) == errors(expected["layers"])


def test_a_report_is_the_commands_json_and_html(command, mlp, calib):
    report = qscope.report(mlp, calib)
    assert report.json == command.report(mlp, calib, analysis="quick")
    assert report.findings == report.json["findings"]
    assert report.html == command("report", mlp, calib, "--format=html").stdout
    assert html.escape(report.html) in report._repr_html_()
    assert pickle.loads(pickle.dumps(report)).sqnr_db == report.sqnr_db
    assert not hasattr(report, "accuracy")


def test_a_second_report_overwrites_neither_the_first_nor_the_config(command, mlp, calib):
    config = command.export(mlp, calib, to="config.json")
    for option in ("-o", "--config"):
        message = command.refuses("report", mlp, calib, option, config, "--report", config)
        assert "will not overwrite" in message


def test_a_tuple_feeds_the_inputs_in_order(tmp_path, command):
    graph = Graph()
    first, second = graph.input("file", (1, 8)), graph.input("b", (1, 8))
    graph.dense(graph.node("Sub", first, graph.node("Relu", second)), 8, 4)
    model = graph.save(tmp_path / "two.onnx")
    pairs = [(row, 3 * row[:, ::-1]) for row in ROWS]
    for index, pair in enumerate(pairs):
        np.savez(write_samples(tmp_path / "pairs", []) / f"{index:02d}", *pair)
    expected = command.report(model, "pairs")["layers"]
    report = qscope.report(model, [(*pair, 0) for pair in pairs], **QUICK)
    assert errors(report.layers) == errors(expected)
    with pytest.raises(qscope.Error, match=r"1 of the model's inputs \['file', 'b'\]"):
        qscope.report(model, ROWS)


@pytest.mark.parametrize("as_batches", [False, True])
def test_labels_come_from_the_loader_that_is_measured(mlp, as_batches):
    labels = np.concatenate(ort_run(mlp, ROWS)["scores"]).argmax(1)
    labels[:3] = (labels[:3] + 1) % 4
    loader = list(Loader(labels)) if as_batches else Loader(labels)
    report = qscope.report(mlp, random_samples((1, 8), seed=1), eval=loader, labels=True, **QUICK)
    assert report.held_out
    assert report.accuracy["fp32"] == pytest.approx(9 / 12)


def test_keywords_are_the_commands_options(command, mlp, calib):
    edits = ["hidden:precision=int16", "scores:precision=fp16"]
    report = qscope.report(
        mlp, calib, set=edits, mean=(1, 2, 3), histograms=True, all=False, layer=None, **QUICK
    )
    words = [f"--set={edit}" for edit in edits]
    assert report.json == command.report(mlp, calib, *words, "--mean=1,2,3", "--histograms")
    assert qscope.report(mlp, Loader(), samples=5, baseline=report, **QUICK).samples == 5


def test_a_tuned_config_exports_a_model_that_meets_the_goal(tmp_path, command, mlp):
    reader = RewindingReader()
    config = qscope.tune(mlp, reader, min_sqnr=55, threads=1)
    qscope.export(mlp, reader, config, tmp_path / "int8.onnx")
    assert ort_sqnr_db(mlp, tmp_path / "int8.onnx", ROWS)["scores"] >= 55
    assert config.tuning["missed"] == []
    config.save(tmp_path / "tuned.json")
    assert json.loads((tmp_path / "tuned.json").read_text()) == config
    assert qscope.report(mlp, ROWS, config=tmp_path / "tuned.json", **QUICK).sqnr_db >= 55


def test_a_missed_gate_or_goal_raises_with_the_result(mlp):
    with pytest.raises(qscope.GoalNotMet, match="140") as gate:
        qscope.report(mlp, ROWS, min_sqnr=140, **QUICK)
    assert gate.value.result.sqnr_db < 140
    with pytest.raises(qscope.GoalNotMet, match="140") as goal:
        qscope.tune(mlp, ROWS, min_sqnr=140, precisions=["int8", "int16"], threads=1)
    assert "hidden" in goal.value.result["layers"]


def test_a_weight_only_export_needs_no_samples(tmp_path, mlp):
    qscope.export(mlp, None, None, tmp_path / "weights.onnx", set="*:mode=weight_only")
    assert 30 < ort_sqnr_db(mlp, tmp_path / "weights.onnx", ROWS)["scores"] < 70


def test_an_export_is_gated_in_the_runtime_of_this_python(tmp_path, mlp, monkeypatch):
    monkeypatch.delenv("QSCOPE_PYTHON", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(qscope.GoalNotMet, match="140"):
        qscope.export(mlp, ROWS, None, tmp_path / "int8.onnx", runtime="onnxruntime", min_sqnr=140)
    assert (tmp_path / "int8.onnx").exists()


def test_an_error_is_the_programs_own_message(command, mlp, calib, capfd):
    with pytest.raises(qscope.Error) as raised:
        qscope.report(mlp, calib, min_sqrn=3)
    assert f"qscope: {raised.value}\n" == command.refuses("report", mlp, calib, "--min-sqrn=3")
    with pytest.raises(qscope.Error, match=r"^sample calib/0+\.npz: its shape is 1x5"):
        qscope.report(mlp, [np.zeros((1, 5))])
    assert capfd.readouterr() == ("", "")


def test_samples_that_cannot_be_used_are_explained(mlp):
    reader = Reader()
    qscope.report(mlp, reader, **QUICK)
    for samples, message in [
        (reader, "read only once"),
        (["a sentence"], "qscope-prepare"),
        ([{"x": ROWS[0], "y": 1}], r"keys \['x', 'y'\].*\['features'\]"),
    ]:
        with pytest.raises(qscope.Error, match=message):
            qscope.report(mlp, samples)


def test_open_prints_the_report_where_there_is_no_terminal(command, mlp, calib, capsys):
    qscope.open(mlp, calib)
    assert capsys.readouterr().out == command(mlp, calib, "--db=:memory:").stdout


def test_record_keeps_a_spread_of_what_a_session_is_fed(tmp_path, mlp):
    plain = onnxruntime.InferenceSession(mlp)
    session = qscope.record(plain, tmp_path / "recorded", samples=20)
    buffer = np.empty((1, 8), np.float32)  # applications reuse theirs
    for step in range(400):
        buffer[:] = step
        feed = {session.get_inputs()[0].name: buffer}
        assert np.array_equal(session.run(None, feed), plain.run(None, feed))
    with pytest.raises(Exception, match="features"):
        session.run(None, {"features": np.zeros((1, 3), np.float32)})
    steps = [int(sample["features"][0, 0]) for sample in read_samples(tmp_path / "recorded")]
    assert len(steps) == 20
    assert steps == sorted(set(steps))
    assert {step // 100 for step in steps} == {step % 4 for step in steps} == {0, 1, 2, 3}
    assert qscope.report(mlp, tmp_path / "recorded", **QUICK).samples == 20
    with pytest.raises(qscope.Error, match="already holds files"):
        qscope.record(plain, tmp_path / "recorded")


def test_a_metric_function_gets_both_runs_outputs(mlp, calib, command):
    seen = []

    def metric(fp32, quantized):
        seen.append([[sample["scores"] for sample in run] for run in (fp32, quantized)])
        return 0.625

    assert qscope.report(mlp, calib, metric=metric, **QUICK).agreement == 0.625
    models = (mlp, command.export(mlp, calib))
    expected = [ort_run(model, ROWS)["scores"] for model in models]
    np.testing.assert_allclose(seen, [expected], atol=1e-4)
