"""Models that return their state, against ONNX Runtime run in a loop with the export."""

import json
import sys

import numpy as np
import pytest
from support import Graph, ort_run, random_samples, sqnr_db, write_samples

WIDTH = 16
STEPS = 66


def integrator(path, state="state", returned="state_out"):
    """It forgets slowly, so the rounding of its state builds up."""
    graph = Graph()
    x, kept = graph.input("x", (1, WIDTH)), graph.input(state, (1, WIDTH))
    decayed = graph.node("MatMul", kept, 0.98 * np.eye(WIDTH, dtype=np.float32))
    summed = graph.node("Add", decayed, graph.dense(x, WIDTH, WIDTH, name="gate"), name=returned)
    return graph.save(path, graph.dense(summed, WIDTH, 1, name="y"), summed)


def stream(model, steps, state=None):
    """Each step's feed and outputs. state gives each state input's output and first value."""
    state = state or {"state": ("state_out", np.zeros((1, WIDTH), np.float32))}
    held, feeds, outputs = {name: first for name, (_, first) in state.items()}, [], []
    for step in steps:
        feeds.append({**(step if isinstance(step, dict) else {"x": step}), **held})
        outputs.append({name: runs[0] for name, runs in ort_run(model, feeds[-1:]).items()})
        held = {name: outputs[-1][returned] for name, (returned, _) in state.items()}
    return feeds, outputs


def both_runs(model, exported, sequences, name="y", state=None):
    return [
        [step[name] for steps in sequences for step in stream(path, steps, state)[1]]
        for path in (model, exported)
    ]


@pytest.fixture(autouse=True)
def python_of_the_runtime(monkeypatch):
    monkeypatch.setenv("QSCOPE_PYTHON", sys.executable)


@pytest.fixture
def model(qscope):
    return integrator(qscope.folder / "model.onnx")


@pytest.fixture
def steps():
    return random_samples((1, WIDTH), STEPS)


def test_each_run_feeds_back_its_own_state(qscope, model, steps):
    calib = qscope.folder / "calib"
    calib.mkdir()
    sequences = [steps, random_samples((1, WIDTH), 25, seed=1)]
    for index, sequence in enumerate(sequences):
        np.save(calib / f"{index}.npy", np.stack(sequence))
    exported = qscope.export(model, calib)
    expected, actual = both_runs(model, exported, sequences)
    report = qscope.report(model, calib, "--runtime=onnxruntime")
    assert report["worst_output"] == "y"
    assert [output["in_headline"] for output in report["outputs"]] == [True, False]
    assert report["sqnr_db"] == pytest.approx(sqnr_db(expected, actual), abs=0.3)
    assert report["deployed"]["sqnr_db"] == pytest.approx(sqnr_db(expected, actual), abs=0.3)

    feeds = stream(model, steps)[0]
    single = sqnr_db(ort_run(model, feeds)["y"], ort_run(exported, feeds)["y"])
    assert single > report["sqnr_db"] + 5

    assert report["state"]["sequences"] == 2
    times = np.concatenate([1 + np.arange(len(sequence)) for sequence in sequences])
    assert len(report["state"]["over_time"]) == 10
    for span in report["state"]["over_time"]:
        within = (times >= span["first_step"]) & (times <= span["last_step"])
        figure = sqnr_db(np.array(expected)[within], np.array(actual)[within])
        assert span["sqnr_db"] == pytest.approx(figure, abs=1)
    assert qscope.report(model, calib)["state"] == report["state"]


@pytest.mark.parametrize("form", ["recorded", "unpadded names", "fewer samples"])
def test_other_forms_of_a_sequence(qscope, model, steps, form):
    calib = write_samples(
        qscope.folder / "calib", stream(model, steps)[0] if form == "recorded" else steps
    )
    if form == "unpadded names":
        for path in list(calib.iterdir()):
            path.rename(calib / f"{int(path.stem)}.npy")
    every = 6 if form == "fewer samples" else 1
    # Without VNNI, a step past the range of so few samples can saturate a sum of full-width
    # weights. One changed code sends this integrator on another path.
    options = f"--samples={STEPS // every}", "--set=*:weight_bits=7"
    expected, actual = both_runs(model, qscope.export(model, calib, *options), [steps])
    report = qscope.report(model, calib, *options, "--runtime=onnxruntime")
    figure = pytest.approx(sqnr_db(expected[::every], actual[::every]), abs=0.3)
    assert (report["sqnr_db"], report["deployed"]["sqnr_db"]) == (figure, figure)


def test_samples_that_are_not_consecutive_stay_single_steps(qscope, model, steps):
    feeds = stream(model, steps)[0][::3]
    calib = write_samples(qscope.folder / "calib", feeds)
    report, exported = qscope.report(model, calib), qscope.export(model, calib)
    figure = sqnr_db(ort_run(model, feeds)["y"], ort_run(exported, feeds)["y"])
    assert report["outputs"][0]["sqnr_db"] == pytest.approx(figure, abs=0.1)
    assert [output["in_headline"] for output in report["outputs"]] == [True, True]
    assert report["state"]["over_time"] == []
    assert any("single steps" in note for note in report["notes"])


def test_a_layer_that_only_feeds_the_state_has_impact(qscope, steps):
    graph = Graph()
    x, kept = graph.input("x", (1, WIDTH)), graph.input("state", (1, WIDTH))
    graph.dense(graph.node("Tanh", x), WIDTH, WIDTH, name="state_out")
    model = graph.save(
        qscope.folder / "model.onnx", graph.dense(kept, WIDTH, 1, name="y"), "state_out"
    )
    report = qscope.report(model, write_samples(qscope.folder / "calib", steps), analysis="full")
    assert all(
        layer["impact"]["l2"] > 0 for layer in report["layers"] if layer["name"] == "state_out"
    )


def test_a_cache_that_grows(qscope):
    graph = Graph()
    x, past = (
        graph.input("x", (1, 1, WIDTH)),
        graph.input("past_key_values.0.key", (1, "past", WIDTH)),
    )
    key = graph.node("MatMul", x, graph.weights(WIDTH, WIDTH))
    present = graph.node("Concat", past, key, axis=1, name="present.0.key")
    mean = graph.node("ReduceMean", present, axes=[1], keepdims=0)
    model = graph.save(qscope.folder / "model.onnx", graph.dense(mean, WIDTH, 1, name="y"), present)
    steps = random_samples((1, 1, WIDTH), 20)
    calib = write_samples(qscope.folder / "calib", steps)
    state = {past: (present, np.zeros((1, 0, WIDTH), np.float32))}
    expected, actual = both_runs(model, qscope.export(model, calib), [steps], state=state)
    assert qscope.report(model, calib)["sqnr_db"] == pytest.approx(
        sqnr_db(expected, actual), abs=0.3
    )
    single = qscope.report(
        model, write_samples(qscope.folder / "single", [{x: step, past: step} for step in steps])
    )
    assert [output["in_headline"] for output in single["outputs"]] == [True, False]


@pytest.mark.parametrize(
    ("state", "returned", "is_state"),
    [
        ("state", "stateN", True),
        ("h0", "hn", True),
        ("c_in", "c_out", True),
        ("cached_key_1", "new_cached_key_1", True),
        ("cached_key_1", "new_cached_key_2", False),
        ("audio_in", "audio_out", False),
        ("hidden_states", "output_hidden_states", False),
    ],
)
def test_pairs_are_recognised(qscope, steps, state, returned, is_state):
    model = integrator(qscope.folder / "model.onnx", state, returned)
    calib = write_samples(qscope.folder / "calib", [{"x": x, state: x} for x in steps[:2]])
    pairs = qscope.report(model, calib).get("state", {}).get("pairs", [])
    assert pairs == [{"output": returned, "input": state}] * is_state


def test_named_pairs_are_kept_in_the_config(qscope, steps):
    model = integrator(qscope.folder / "model.onnx", "a", "b")
    calib = write_samples(qscope.folder / "calib", steps[:8])
    config = qscope.export(model, calib, "--state=b=a", to="config.json")
    assert json.loads(config.read_text())["state"] == ["b=a"]
    assert qscope.report(model, calib, "--config", config)["state"]["sequences"] == 1
    for option, cause in {"y=a": "1x1", "b=c": "no such input", "b": "OUTPUT=INPUT"}.items():
        assert cause in qscope.refuses("report", model, calib, "--state", option)


def test_a_misshapen_state_is_not_passed_over(qscope, model, steps):
    calib = write_samples(qscope.folder / "calib", [{"x": x, "state": x[:, :3]} for x in steps[:2]])
    assert "input 'state' takes" in qscope.refuses("report", model, calib)
