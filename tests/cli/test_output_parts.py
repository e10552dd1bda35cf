"""Damage that an output's pooled error hides must reach the headline and the gates."""

import json

import numpy as np
import pytest
from onnx import TensorProto
from support import Graph, by_name, ort_run, random_samples, sqnr_db, write_samples

F = np.float32
ROWS = 64
PIXELS = F([900, 700, 900, 700, 1, 1])


class Study:
    """A model whose export ONNX Runtime runs beside it."""

    def __init__(self, qscope, graph, shape, *outputs, count=12):
        self.qscope, self.samples = qscope, random_samples(shape, count)
        self.model = graph.save(qscope.folder / "model.onnx", *outputs)
        self.calib = write_samples(qscope.folder / "calib", self.samples)

    def report(self, *options, **keywords):
        return self.qscope.report(self.model, self.calib, "--threads=1", *options, **keywords)

    def runs(self, output, *options):
        exported = self.qscope.export(self.model, self.calib, *options)
        return (ort_run(model, self.samples)[output] for model in (self.model, exported))

    def gate_fails_until(self, repair):
        self.report("--min-sqnr=25", repair)
        return self.report("--min-sqnr=25", status=1)


def parts(report, output):
    return {part["name"]: part["sqnr_db"] for part in by_name(report["outputs"])[output]["parts"]}


def rows(width):
    graph = Graph()
    return graph, graph.dense(graph.input("x", (ROWS, 8)), 8, width, name="head")


def candidates():
    graph, corners = rows(4)
    boxes = graph.node("Mul", graph.node("Sigmoid", corners), F(1000), name="boxes")
    return graph, boxes, graph.node("Sigmoid", graph.dense("x", 8, 1), name="scores")


def pick_by_rank(graph, boxes, scores):
    flat = graph.node("Reshape", scores, np.int64([-1]))
    return graph.node("TopK", flat, np.int64([12]), outputs=2)[1]


def pick_by_threshold(graph, boxes, scores):
    strong = graph.node("Greater", graph.node("Reshape", scores, np.int64([-1])), F(0.7))
    return graph.node("Reshape", graph.node("NonZero", strong), np.int64([-1]))


def pick_by_overlap(graph, boxes, scores):
    boxes = graph.node("Unsqueeze", boxes, np.int64([0]))
    scores = graph.node("Reshape", scores, np.int64([1, 1, -1]))
    kept = graph.node("NonMaxSuppression", boxes, scores, np.int64([30]), F([0.9]), F([0.6]))
    return graph.node("Gather", kept, np.int64(2), axis=1)


@pytest.mark.parametrize("pick", [pick_by_rank, pick_by_threshold, pick_by_overlap])
def test_scores_lost_after_a_selection(qscope, pick):
    graph, boxes, scores = candidates()
    kept = pick(graph, boxes, scores)
    columns = (graph.node("Gather", x, kept) for x in (boxes, scores))
    graph.node("Concat", *columns, axis=1, name="rows")
    study = Study(qscope, graph, (ROWS, 8))
    _, got = study.runs("rows")
    assert not np.vstack(got)[:, 4].any()
    report = study.gate_fails_until("--set=rows:precision=fp32")
    assert (report["worst_output"], report["sqnr_db"]) == ("rows", pytest.approx(0, abs=0.5))
    finding = study.report(analysis="quick")["findings"][0]
    assert (finding["cause"], finding["layer"]) == ("shared_scale", "rows")


def test_a_selection_that_keeps_nothing(qscope):
    graph, boxes, scores = candidates()
    never = graph.node("Greater", graph.node("Reshape", scores, np.int64([-1])), F(2))
    graph.node("Compress", boxes, never, axis=0, name="kept")
    report = Study(qscope, graph, (ROWS, 8)).report("--min-sqnr=25")
    assert parts(report, "kept") == {"rows": 150, "row count": 150}


def test_tune_mends_what_follows_a_selection(qscope):
    graph, boxes, scores = candidates()
    kept = pick_by_rank(graph, boxes, scores)
    columns = (graph.node("Gather", x, kept) for x in (boxes, scores))
    graph.node("Concat", *columns, axis=1, name="rows")
    study = Study(qscope, graph, (ROWS, 8), count=24)
    qscope("tune", study.model, study.calib, "--min-sqnr=25", "--threads=1", "-o", "tuned.json")
    runs = study.runs("rows", "--config=tuned.json")
    assert sqnr_db(*([x[:, 4] for x in run] for run in runs)) > 25


def test_a_baseline_guards_selected_rows(qscope):
    graph, boxes, scores = candidates()
    graph.node("Gather", boxes, pick_by_rank(graph, boxes, scores), name="rows")
    study = Study(qscope, graph, (ROWS, 8))
    before = study.report()
    by_name(before["outputs"])["rows"]["parts"][0]["sqnr_db"] += 10
    (qscope.folder / "before.json").write_text(json.dumps(before))
    study.report("--baseline=before.json", "--max-regression=3", status=1)


def test_rows_that_are_dropped(qscope):
    graph, x = rows(1)
    near = graph.node("Add", graph.node("Sigmoid", x), F(400), name="near")
    strong = graph.node("Greater", graph.node("Reshape", near, np.int64([-1])), F(400.2))
    graph.node("Compress", "x", strong, axis=0, name="kept")
    study = Study(qscope, graph, (ROWS, 8))
    ruin = "--set=head:activation_bits=2"
    counts = np.array([[len(x) for x in run] for run in study.runs("kept", ruin)])
    excess = np.maximum(np.ptp(counts, axis=0) - np.ceil(counts.min(0) / 10), 0)
    assert excess.sum() > 0
    expected = -20 * np.log10(excess.sum() / counts.max(0).sum())
    assert parts(study.report(ruin), "kept")["row count"] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("to", [TensorProto.INT32, TensorProto.FLOAT])
def test_labels_beside_a_healthy_output(qscope, to):
    graph, healthy = rows(4)
    logits = graph.node("Gemm", "x", graph.weights(8, 5), np.full(5, 300, F), name="logits")
    shifted = graph.node("Add", logits, graph.dense("x", 8, 5), name="shifted")
    graph.node("Cast", graph.node("ArgMax", shifted, axis=1), to=to, name="label")
    study = Study(qscope, graph, (ROWS, 8), healthy, "label")
    wanted, got = map(np.stack, study.runs("label"))
    report = study.gate_fails_until("--set=shifted:precision=fp32")
    expected = -20 * np.log10(np.mean(wanted != got))
    assert parts(report, "label") == {"labels": pytest.approx(expected, abs=0.2)}


def test_indices_count_in_any_order(qscope):
    graph, x = rows(1)
    loud = graph.node("Gemm", "x", graph.weights(8, 1), F([5000]))
    flat = graph.node("Reshape", graph.node("Add", x, loud, name="sum"), np.int64([-1]))
    graph.node("TopK", flat, np.int64([20]), outputs=2, name="top")
    study = Study(qscope, graph, (ROWS, 8), "top_1")
    repair = "--set=sum:precision=fp32"
    assert not np.array_equal(*study.runs("top_1", repair))
    assert parts(study.report(repair), "top_1") == {"picks": 150}
    missing = [max(len(set(a) - set(b)) - 7, 0) for a, b in zip(*study.runs("top_1"), strict=True)]
    expected = -20 * np.log10(np.mean(missing) / 20)
    assert parts(study.report(), "top_1") == {"picks": pytest.approx(expected, abs=0.2)}


def by_mul(graph, x):
    return graph.node("Mul", graph.node("Sigmoid", x), PIXELS, name="y"), 1


def by_mul_with_fields_first(graph, x):
    x = graph.node("Transpose", graph.node("Reshape", x, np.int64([1, ROWS, 6])), perm=[0, 2, 1])
    return graph.node("Mul", graph.node("Sigmoid", x), PIXELS[:, None], name="y"), 1


def by_add_after_concat(graph, x):
    large, small = graph.node(
        "Split", graph.node("Sigmoid", x), np.int64([4, 2]), axis=1, outputs=2
    )
    joined = graph.node("Concat", graph.node("Mul", large, F(900)), small, axis=1)
    return graph.node("Add", joined, F([8, 8, 0, 0, 0, 0]), name="y"), 1


def by_scatter(graph, x):
    x = graph.node("Transpose", graph.node("Sigmoid", x))
    large = graph.node("Mul", graph.node("Slice", x, np.int64([0]), np.int64([4])), F(900))
    x = graph.node("ScatterND", x, np.arange(4)[:, None], large)
    return graph.node("Mul", graph.node("Transpose", x), F(1.5), name="y"), 1


def by_weights(graph, x):
    return graph.node("MatMul", x, graph.weights(6, 6) * PIXELS, name="y"), 1


@pytest.mark.parametrize(
    "make", [by_mul, by_mul_with_fields_first, by_add_after_concat, by_scatter, by_weights]
)
def test_small_columns_are_found_however_they_were_made(qscope, make):
    graph, x = rows(6)
    output, axis = make(graph, x)
    study = Study(qscope, graph, (ROWS, 8))
    wanted, got = study.runs(output)
    report = study.report("--min-sqnr=25", status=1, analysis="quick")
    assert report["outputs"][0]["sqnr_db"] == pytest.approx(sqnr_db(wanted, got), abs=0.2)
    assert parts(report, output) == {
        f"channel {i}": pytest.approx(
            sqnr_db(*([x.take(i, axis) for x in run] for run in (wanted, got))), abs=0.2
        )
        for i in (4, 5)
    }
    assert report["findings"][-1]["sqnr_db_after"] > 25
    assert report["task"]["name"] == "sqnr"


def test_objectness_is_not_pooled_with_classes(qscope):
    graph, offsets = rows(4)
    objectness = graph.node("Sigmoid", graph.dense("x", 8, 1), name="objectness")
    classes = graph.node("Softmax", graph.dense("x", 8, 20), name="classes")
    graph.node("Concat", objectness, graph.node("Mul", offsets, F(2)), classes, axis=1, name="y")
    study = Study(qscope, graph, (ROWS, 8))
    expected = sqnr_db(*([x[:, 0] for x in run] for run in study.runs("y")))
    report = study.report(analysis="quick")
    assert parts(report, "y")["objectness"] == pytest.approx(expected, abs=0.3)
    assert (report["findings"][0]["cause"], report["findings"][0]["layer"]) == ("shared_scale", "y")


@pytest.mark.parametrize("levels", [[250] * 4, [-250] * 4, [150, -300, 450, 600]])
def test_an_offset_is_not_signal(qscope, levels):
    graph = Graph()
    graph.node("Gemm", graph.input("x", (ROWS, 8)), graph.weights(8, 4), F(levels), name="y")
    study = Study(qscope, graph, (ROWS, 8))
    wanted, got = map(np.vstack, study.runs("y"))
    report = study.gate_fails_until("--set=y:dequantize_output=true")
    assert report["outputs"][0]["sqnr_db"] > 45
    level = wanted.mean(0)
    assert report["sqnr_db"] == pytest.approx(sqnr_db(wanted - level, got - level), abs=1)


@pytest.mark.parametrize(
    ("classes", "bias", "end"),
    [(5, -9, "Softmax"), (5, -9, "Sigmoid"), (5, -9, None), (40, 0, None), (40, 0.001, "Relu")],
)
def test_classes_that_never_fire_are_no_parts(qscope, classes, bias, end):
    graph = Graph()
    weights, biases = graph.weights(8, classes, spread=0.5), np.zeros(classes, F)
    weights[:, 1:3] /= 500
    biases[1:3] = bias
    x = graph.node("Gemm", graph.input("x", (ROWS, 8)), weights, biases)
    if end:
        graph.node(end, x)
    report = Study(qscope, graph, (ROWS, 8)).report()
    assert report["outputs"][0]["parts"] == []
    assert report["sqnr_db"] == report["outputs"][0]["sqnr_db"]
