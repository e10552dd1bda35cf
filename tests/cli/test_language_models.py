"""Decoders that are given token ids alone, against ONNX Runtime driven by a plain loop."""

import sys

import decoders
import numpy as np
import onnx
import pytest
from decoders import Application, decoder, divergence, texts
from reports import validate
from support import by_name, sqnr_db, write_samples

INT4 = "--set=@MatMul:mode=weight_only,weight_bits=4,block_size=32"
FLOAT = "--set=*:precision=fp32"
DECODED = 8  # tokens of each of four texts


@pytest.fixture(autouse=True)
def python_of_the_runtime(monkeypatch):
    monkeypatch.setenv("QSCOPE_PYTHON", sys.executable)


@pytest.fixture
def calib(qscope):
    np.save(qscope.folder / "ids.npy", texts())
    return qscope.folder / "ids.npy"


def both(model, exported, rows, decoded=0):
    runs = Application(model), Application(exported)
    return [[run.logits(row, decoded) for row in rows] for run in runs]


def decoded_db(model, exported, rows, decoded=DECODED):
    runs = both(model, exported, rows[::2], decoded)
    return sqnr_db(*([logits[-decoded:] for logits in run] for run in runs))


def check_figures(report, model, exported, within):
    validate(report)
    expected, actual = both(model, exported, texts())
    for figures in (report, report["deployed"]):
        assert figures["sqnr_db"] == pytest.approx(sqnr_db(expected, actual), abs=within)
        assert figures["task"]["kl"] == pytest.approx(divergence(expected, actual), rel=within / 2)
        assert figures["decoding"]["steps"] == 4 * DECODED
        decoding = decoded_db(model, exported, texts())
        assert figures["decoding"]["sqnr_db"] == pytest.approx(decoding, abs=2 * within)


@pytest.mark.parametrize(
    ("form", "settings"),
    [("torch", []), ("genai", []), ("lengths", [f"{INT4},block_activations=true"])],
)
def test_ids_are_enough(qscope, calib, form, settings):
    model = decoder(qscope.folder / "model.onnx", form)
    report = qscope.report(model, calib, *settings, "--runtime=onnxruntime")
    assert (report["samples"], report["items"]) == (8, 8 * 20)
    check_figures(report, model, qscope.export(model, calib, *settings), within=0.3)


def test_the_report_says_what_was_supplied(qscope, calib):
    text = qscope(
        "report", decoder(qscope.folder / "model.onnx"), calib, "--analysis=errors"
    ).stdout
    text = " ".join(text.split())
    assert "supplies 'attention_mask', 'position_ids' and an empty cache" in text
    assert "Decoding SQNR" in text


@pytest.mark.parametrize(("form", "decoded"), [("merged", 4), ("one_token", 19)])
def test_steps_are_samples_where_a_prompt_would_miss_layers(qscope, calib, form, decoded):
    model = decoder(qscope.folder / "model.onnx", form)
    report = qscope.report(model, calib)
    assert report["samples"] == 8 * (1 + decoded)
    heads = [layer for layer in report["layers"] if layer["name"].endswith(("_head", "logits"))]
    assert {layer["precision"] for layer in heads if layer["op"] == "MatMul"} == {"int8"}
    runs = both(model, qscope.export(model, calib), texts(), decoded)
    assert report["sqnr_db"] == pytest.approx(sqnr_db(*runs), abs=0.3)


def test_texts_of_any_length_beside_other_inputs(qscope):
    model = decoder(qscope.folder / "model.onnx", "encoder")
    heard = np.random.default_rng(0).normal(size=(4, 1, 3, decoders.WIDTH)).astype(np.float32)
    rows = [row[:length] for row, length in zip(texts(4), (1, 5, 20, 13), strict=True)]
    samples = [
        {"input_ids": x, "encoder_hidden_states": y} for x, y in zip(rows, heard, strict=True)
    ]
    calib = write_samples(qscope.folder / "calib", samples)
    report = qscope.report(model, calib, INT4)
    runs = [
        [run.logits(x, encoder_hidden_states=y) for x, y in zip(rows, heard, strict=True)]
        for run in (Application(model), Application(qscope.export(model, calib, INT4)))
    ]
    assert report["sqnr_db"] == pytest.approx(sqnr_db(*runs), abs=0.1)
    assert report["decoding"]["steps"] == 0 + 2 + 8 + 6


def test_a_tokenizers_mask_is_kept(qscope):
    model, rows = decoder(qscope.folder / "model.onnx"), texts()
    mask = np.broadcast_to(np.arange(20) < 17, rows.shape).astype(np.int64)
    np.savez(qscope.folder / "padded.npz", input_ids=rows * mask, attention_mask=mask)
    report = qscope.report(model, "padded.npz", INT4)
    exported = qscope.export(model, "padded.npz", INT4)
    assert report["items"] == 8 * 17
    runs = both(model, exported, rows[:, :17])
    assert report["task"]["kl"] == pytest.approx(divergence(*runs), rel=0.03)
    decoding = decoded_db(model, exported, rows[:, :17])
    assert report["decoding"]["sqnr_db"] == pytest.approx(decoding, abs=0.1)

    np.savez(qscope.folder / "misspelt.npz", input_ids=rows, atention_mask=mask)
    assert "no array named 'attention_mask'" in qscope.refuses("report", model, "misspelt.npz")


@pytest.mark.parametrize("form", ["torch", "genai"])
def test_run_takes_ids(qscope, form):
    model, row = decoder(qscope.folder / "model.onnx", form), texts()[0]
    assert sqnr_db(Application(model).logits(row), qscope.run(model, row)["logits"][0]) > 90


@pytest.mark.parametrize("form", ["torch", "genai"])
def test_a_quantized_cache(qscope, calib, form):
    model = decoder(qscope.folder / "model.onnx", form)
    settings = [FLOAT, "--set=*:cache_bits=8"]
    report = qscope.report(model, calib, *settings, "--runtime=onnxruntime")
    exported = qscope.export(model, calib, *settings)
    assert 30 < report["sqnr_db"] < 55
    check_figures(report, model, exported, within=0.1)
    graph = onnx.load(exported).graph
    assert {x.name for x in graph.initializer} <= {x for node in graph.node for x in node.input}
    kinds = [node.op_type for node in graph.node]
    assert ("GroupQueryAttention" in kinds, "DequantizeLinear" in kinds) == (
        form == "genai",
        form == "torch",
    )
    run = Application(exported)
    held = sum(part.nbytes for part in run.step(texts()[0], 0, run.empty, {})[1].values())
    assert report["state"]["bytes_per_token"] == held / 20
    assert report["state"]["float_bytes_per_token"] == 4 * held / 20


def test_a_narrower_cache_is_measured_but_not_exported(qscope, calib):
    model = decoder(qscope.folder / "model.onnx")
    settings = [FLOAT, "--set=past*.key:cache_bits=4"]
    report = qscope.report(model, calib, *settings, analysis="full")
    assert report["state"]["bytes_per_token"] == 2 * decoders.WIDTH * (0.5 + 4)
    assert by_name(report["layers"])["present.0.key"]["impact"]["l2"] > 0.01
    assert "cache_bits=4" in qscope.refuses("export", model, calib, *settings, "-o", "out.onnx")
    lossy = qscope.export(model, calib, *settings, "--lossy")
    assert report["sqnr_db"] == pytest.approx(sqnr_db(*both(model, lossy, texts())), abs=0.1)
    assert "needs samples" in qscope.refuses("export", model, *settings, "-o", "out.onnx")


@pytest.mark.parametrize("rounds", [True, False])
def test_blocks_leave_the_rest_in_float(qscope, calib, rounds):
    model = decoder(qscope.folder / "model.onnx", "genai")
    settings = f"{INT4},block_activations={rounds}"
    nodes = onnx.load(qscope.export(model, calib, settings)).graph.node
    kinds = [node.op_type for node in nodes]
    assert (kinds.count("GroupQueryAttention"), kinds.count("MatMulNBits")) == (2, 9)
    assert "QuantizeLinear" not in kinds
    levels = {a.i for node in nodes for a in node.attribute if a.name == "accuracy_level"}
    assert levels == ({4} if rounds else set())
    text = qscope("report", model, calib, settings, "--analysis=errors").stdout
    assert ("int4 " if rounds else "int4*") in text


def test_massive_activations_are_named(qscope, calib):
    model = decoder(qscope.folder / "model.onnx", massive=400)
    report = qscope.report(model, calib, analysis="quick")
    finding = report["findings"][0]
    assert finding["cause"] == "outlier_tokens"
    assert f"channel {decoders.MASSIVE_CHANNEL} of 64" in finding["evidence"]
    assert "token 0 of 20" in finding["evidence"]
    fixed = sqnr_db(*both(model, qscope.export(model, calib, *finding["fix"]), texts()))
    assert finding["sqnr_db_after"] == pytest.approx(fixed, abs=0.5)
    assert fixed > report["sqnr_db"] + 6


def test_tune_takes_ids(qscope, calib):
    model = decoder(qscope.folder / "model.onnx", "genai", blocks=1)
    qscope("tune", model, calib, "--min-sqnr=30", "-o", "tuned.json")
    tuned = qscope.export(model, calib, "--config=tuned.json")
    assert sqnr_db(*both(model, tuned, texts(seed=1), DECODED)) > 28
