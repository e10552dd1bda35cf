"""Weights in blocks, fp8 and bf16, judged by ml_dtypes and by ONNX Runtime's default session."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from export_models import Study, initializers
from support import SQNR_CAP_DB, Graph, by_name, ort_run, ort_sqnr_db, random_samples, sqnr_db

BLOCKS = "*:mode=weight_only,weight_bits=4,block_size=32"
FLOAT_TYPES = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8": ml_dtypes.float8_e4m3fn,
    "fp8_e5m2": ml_dtypes.float8_e5m2,
}


def text_study(qscope):
    """A table, then products whose lengths leave a short block, on data with loud channels."""
    graph = Graph()
    table = graph.weights(50, 80, spread=1)
    table[:, ::16] *= 12
    x = graph.node("Gather", table, graph.input("ids", (1, 24), np.int64), name="table")
    x = graph.node("MatMul", x, graph.weights(80, 72, spread=0.03), name="up")
    x = graph.node("Relu", graph.node("Add", x, graph.weights(72, spread=0.3)))
    graph.dense(graph.node("Reshape", x, np.int64([24, 72])), 72, 33, name="down")
    samples = [graph.random.integers(0, 50, (1, 24)) for _ in range(8)]
    return Study(qscope, graph.save(qscope.folder / "model.onnx"), samples)


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def check_export(study, edits, *options):
    options = [*(f"--set={edit}" for edit in edits.split()), *options]
    exported = study.export(*options)
    onnx.checker.check_model(exported, full_check=True)
    study.holds(study.report(*options), exported)
    return exported


@pytest.mark.parametrize(
    "edits",
    [
        BLOCKS,
        "*:block_size=16,weight_bits=6,weight_symmetric=false",
        "*:block_size=16,weight_bits=4,mode=dynamic,weight_kind=l2",
        f"{BLOCKS},equalize=true,bias_correction=true,weight_rounding=compensated",
        "*:precision=bf16",
        "*:precision=fp8",
        "*:precision=fp8_e5m2,per_channel=false,power_of_two=true,activation_kind=percentile",
        "*:precision=fp8,mode=weight_only,weight_rounding=compensated,bias_correction=true",
        "stem:precision=bf16 side:precision=fp16 pointwise:precision=fp8 scores:block_size=64",
    ],
)
def test_the_export_of_a_convolutional_model_is_what_was_reported(qscope, edits):
    check_export(Study(qscope), edits)


@pytest.mark.parametrize("symmetric", ["true", "false"])
@pytest.mark.parametrize("bits", [2, 3, 4, 8])
def test_blocks_are_packed_for_onnx_runtimes_operators(qscope, bits, symmetric):
    study, edits = text_study(qscope), f"{BLOCKS},weight_bits={bits},weight_symmetric={symmetric}"
    exported = check_export(study, edits)
    assert operators(exported).count("MatMulNBits") == 2
    assert operators(exported).count("GatherBlockQuantized") == 1
    stored = initializers(exported)
    up = next(node for node in onnx.load(exported).graph.node if node.name == "up")
    assert stored[up.input[1]].shape == (72, 3, 32 * {2: 2, 3: 4, 4: 4, 8: 8}[bits] // 8)
    assert len(up.input) == (3 if symmetric == "true" else 4)


@pytest.mark.parametrize("edits", ["*:precision=fp8", "*:precision=bf16", "*:block_size=32"])
def test_the_export_of_a_text_model_is_what_was_reported(qscope, edits):
    check_export(text_study(qscope), edits)


@pytest.mark.parametrize("shape", [(40, 6), (2, 40, 6)])
def test_other_products_get_standard_operators(qscope, shape):
    graph = Graph()
    x, weights = graph.input("x", (*shape[:-2], 40, 40)), graph.weights(*shape)
    if len(shape) == 2:
        graph.node("Gemm", x, weights, transA=1)
    else:
        graph.node("MatMul", x, weights)
    samples = random_samples((*shape[:-2], 40, 40))
    study = Study(qscope, graph.save(qscope.folder / "model.onnx"), samples)
    model = onnx.load(check_export(study, f"{BLOCKS},weight_bits=8"))
    assert [opset.domain for opset in model.opset_import] == [""]
    model = onnx.load(check_export(study, BLOCKS))
    assert sum(x.data_type == onnx.TensorProto.UINT4 for x in model.graph.initializer) == 2


def test_symmetric_blocks_give_their_largest_weight_the_extra_level(qscope):
    graph = Graph()
    weights = graph.weights(64, 5)
    graph.node("MatMul", graph.input("x", (64, 64)), weights)
    identity = np.eye(64, dtype=np.float32)
    study = Study(qscope, graph.save(qscope.folder / "model.onnx"), [identity])
    ([rounded],) = ort_run(study.export(f"--set={BLOCKS}"), [identity]).values()
    blocks = weights.reshape(2, 32, 5)
    scales = np.take_along_axis(blocks, np.abs(blocks).argmax(1, keepdims=True), 1) / -8
    expected = np.clip(np.rint(blocks / scales), -8, 7) * scales
    np.testing.assert_allclose(rounded, expected.reshape(64, 5), atol=1e-6)


@pytest.mark.parametrize(
    ("remedy", "gain_db"),
    [("equalize=true", 3), ("weight_rounding=compensated", 3), ("weight_kind=l2", 0.1)],
)
def test_a_remedy_lowers_the_error_of_blocks(qscope, remedy, gain_db):
    study = text_study(qscope)

    def measured(edit):
        exported = study.export("--set=*:precision=fp32", f"--set=up:precision=int8,{edit}")
        return ort_sqnr_db(study.model, exported, study.samples)["down"]

    plain = BLOCKS.removeprefix("*:")
    assert measured(f"{plain},{remedy}") > measured(plain) + gain_db


def values_and_ties(dtype):
    """Every finite value of the type, the points halfway between, and the floats beside those."""
    codes = np.arange(256 ** np.dtype(dtype).itemsize).astype(f"u{np.dtype(dtype).itemsize}")
    with np.errstate(invalid="ignore"):
        values = codes.view(dtype).astype(np.float32)
    values = np.unique(values[np.isfinite(values)])
    ties = values[:-1] / 2 + values[1:] / 2
    beside = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
    return np.concatenate([values, ties, *beside])


@pytest.mark.parametrize("precision", FLOAT_TYPES)
def test_activations_round_as_ml_dtypes_does(qscope, precision):
    """The output is 1 where a value is either unrounded or rounded right, and else 2."""
    x = values_and_ties(FLOAT_TYPES[precision])
    expected = x.astype(FLOAT_TYPES[precision]).astype(np.float32)
    graph = Graph()
    rounded = graph.node("Neg", graph.input("x", x.shape), name="rounder")
    misses = [graph.node("Sign", graph.node("Add", rounded, right)) for right in (x, expected)]
    graph.node("Add", graph.node("Abs", graph.node("Mul", *misses)), np.float32(1), name="marks")
    study = Study(qscope, graph.save(qscope.folder / "model.onnx"), [x])
    report = study.report("--set=*:precision=fp32", f"--set=rounder:precision={precision}")
    assert by_name(report["outputs"])["marks"]["sqnr_db"] == SQNR_CAP_DB
    own = by_name(report["layers"])["rounder"]["own"]["sqnr_db"]
    assert own == pytest.approx(sqnr_db(x, expected), abs=0.01)


@pytest.mark.parametrize("precision", ["fp8", "fp8_e5m2"])
def test_fp8_weights_have_the_codes_of_ml_dtypes(qscope, precision):
    weights = values_and_ties(FLOAT_TYPES[precision]).reshape(1, -1)
    graph = Graph()
    graph.node("MatMul", graph.input("x", (1, 1)), graph.constant(weights, "w"))
    study = Study(qscope, graph.save(qscope.folder / "model.onnx"), random_samples((1, 1)))
    edit = f"--set=*:precision={precision},mode=weight_only,per_channel=false"
    stored = initializers(study.export(edit))
    assert stored["w_scale"] == 1
    assert stored["w_q"].tobytes() == weights.astype(FLOAT_TYPES[precision]).tobytes()


def test_a_finding_names_the_range_that_clips_an_fp8_layer(qscope):
    edits = ["--set=*:precision=fp32", "--set=up:precision=fp8,kind=percentile,percentile=90"]
    report = text_study(qscope).report(*edits, "--set=up:weight_kind=min_max", analysis="full")
    assert "clipping" in json.dumps(report["findings"][0])


@pytest.mark.parametrize("edit", [BLOCKS, "*:mode=dynamic", "*:precision=bf16"])
def test_an_export_that_needs_no_statistics_needs_no_samples(qscope, edit):
    study = text_study(qscope)
    qscope("export", study.model, f"--set={edit}", "-o", "bare.onnx")
    assert (qscope.folder / "bare.onnx").read_bytes() == study.export(f"--set={edit}").read_bytes()


def test_without_samples_what_may_be_a_mask_stays_in_float(qscope):
    graph = Graph()
    scores = graph.node("MatMul", graph.input("x", (4, 8)), graph.weights(8, 16))
    graph.node("Softmax", graph.node("Add", scores, graph.input("mask", (4, 16))), name="shares")
    model = graph.save(qscope.folder / "model.onnx")
    qscope("export", model, "--set=*:mode=dynamic", "-o", "bare.onnx")
    mask = np.float32([[0] * 12 + [-10000] * 4] * 4)
    samples = [{"x": x, "mask": mask} for x in random_samples((4, 8))]
    assert ort_sqnr_db(model, qscope.folder / "bare.onnx", samples)["shares"] > 25


@pytest.mark.parametrize(
    ("edit", "words"),
    [("*:mode=static", "mode=static"), (f"{BLOCKS},weight_rounding=compensated", "compensated")],
)
def test_an_export_that_needs_samples_says_so(qscope, edit, words):
    message = qscope.refuses("export", text_study(qscope).model, f"--set={edit}", "-o", "x.onnx")
    assert words in message and "CALIB" in message


@pytest.mark.parametrize(
    ("edit", "to", "words"),
    [
        ("*:block_size=48", "x.onnx", "16, 32, 64, 128 or 256"),
        ("*:precision=fp8,mode=dynamic", "x.onnx", "static or weight_only"),
        ("*:block_size=32", "x.encodings", "it has no blocks"),
        ("*:precision=bf16", "x.encodings", "it has no such type"),
    ],
)
def test_what_cannot_be_is_refused(qscope, edit, to, words):
    assert words in " ".join(text_study(qscope).refuses(f"--set={edit}", to=to).split())
