"""The QDQ export, judged by ONNX's checker and ONNX Runtime."""

import collections
import json
import resource
import signal

import numpy as np
import onnx
import onnxruntime
import pytest
from export_models import SHAPE, Study, initializers, stored_weights
from onnx import helper
from support import Graph, ort_run, random_samples, sqnr_db


@pytest.fixture
def study(qscope):
    return Study(qscope)


@pytest.mark.parametrize(
    "edits",
    [
        "*:locked=false",
        "*:precision=int16",
        "*:precision=fp16",
        "*:mode=dynamic",
        "*:mode=dynamic,activation_bits=6,power_of_two=true,activation_type=signed",
        "*:mode=weight_only,weight_bits=4",
        "*:activation_bits=5,weight_symmetric=false,per_channel=false",
        "*:activation_type=signed,activation_symmetric=true,kind=l2",
        "*:weight_symmetric=false",
        "*:equalize=true",
        "*:bias_correction=true,weight_bits=4",
        "*:weight_rounding=compensated,weight_bits=4",
        "*:equalize=true,bias_correction=true,weight_rounding=compensated",
        "*:equalize=true stem:precision=fp32",
        "pointwise:precision=fp32 side:precision=int16 project:precision=fp16",
    ],
)
def test_the_export_is_what_was_reported(study, edits):
    options = [f"--set={edit}" for edit in edits.split()]
    exported = study.export(*options)
    onnx.checker.check_model(exported, full_check=True)
    study.holds(study.report(*options), exported)


@pytest.mark.parametrize("remedy", ["equalize=true", "weight_rounding=compensated"])
def test_a_remedy_reaches_the_stored_weights(study, remedy):
    plain = stored_weights(study.export())
    changed = stored_weights(study.export(f"--set=*:{remedy}"))
    assert any((plain[name][0] != changed[name][0]).any() for name in plain)


def test_weights_are_integers_and_onnx_runtime_fuses_the_layers(qscope, cnn):
    exported = qscope.export(*cnn)
    assert [codes.dtype for codes, _ in stored_weights(exported).values()] == [np.int8] * 4
    assert all(x.ndim <= 1 for x in initializers(exported).values() if x.dtype == np.float32)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(qscope.folder / "fused.onnx")
    onnxruntime.InferenceSession(exported, options)
    nodes = onnx.load(options.optimized_model_filepath).graph.node
    kernels = collections.Counter(node.op_type for node in nodes)
    assert (kernels["QLinearConv"], kernels["QLinearAdd"], kernels["QGemm"]) == (3, 1, 1)
    assert not kernels.keys() & {"Conv", "Add", "Gemm", "Relu", "GlobalAveragePool"}


def test_names_metadata_and_dynamic_axes_survive(study):
    model = onnx.load(study.model)
    helper.set_model_props(model, {"labels": "ja,nein,größer"})
    model.doc_string, model.model_version, model.domain = "What it does", 7, "org.example"
    onnx.save(model, study.model)
    exported = onnx.load(study.export())
    for field in ("metadata_props", "doc_string", "model_version", "domain"):
        assert getattr(exported, field) == getattr(model, field)
    assert (exported.graph.input, exported.graph.output) == (model.graph.input, model.graph.output)
    assert {"stem", "depthwise", "sum", "joined", "exp"} <= {n.name for n in exported.graph.node}
    (scores,) = ort_run(exported, random_samples((5, *SHAPE[1:]), 1))["scores"]
    assert scores.shape == (5, 40)


def test_a_config_gives_the_same_bytes_however_it_comes(study):
    edit = "--set=*:equalize=true,bias_correction=true,weight_rounding=compensated,kind=l2"
    first = study.export(edit, "--threads=1").read_bytes()
    assert study.export(edit).read_bytes() == first
    config = study.export(edit, to="config.json")
    text = json.dumps(json.loads(config.read_text()), indent=4).replace("\n", "\r\n")
    config.write_bytes(text.encode("utf-8-sig"))
    assert study.export("--config", config, "--db=:memory:", "--threads=3").read_bytes() == first


@pytest.mark.parametrize("setting", ["multiplier_bits=8", "accumulator_bits=16"])
def test_what_onnx_cannot_express_needs_lossy(study, qscope, setting):
    message = study.refuses(f"--set=side:{setting}")
    assert all(part in message for part in ("'side'", setting, "--lossy", "--target"))
    assert not (qscope.folder / "exported.onnx").exists()
    lossy = qscope(
        "export", study.model, study.calib, "-o", "lossy.onnx", f"--set=side:{setting}", "--lossy"
    )
    assert setting in lossy.stderr
    assert (qscope.folder / "lossy.onnx").read_bytes() == study.export().read_bytes()


@pytest.mark.parametrize("name", ["model.onnx", "calib/../model.onnx", "soft.onnx", "hard.onnx"])
def test_the_input_is_never_overwritten(study, qscope, name):
    before = study.model.read_bytes()
    (qscope.folder / "soft.onnx").symlink_to(study.model)
    (qscope.folder / "hard.onnx").hardlink_to(study.model)
    assert name in study.refuses(to=name)
    assert "model.onnx" in study.refuses("--format=ort", to="model")
    assert study.model.read_bytes() == before


def test_a_failed_write_leaves_the_old_file(study, qscope):
    def allow_small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    (qscope.folder / "old.onnx").write_text("old")
    before = sorted(qscope.folder.iterdir())
    command = "export", study.model, study.calib, "-o", "old.onnx", "--db=:memory:"
    assert "old.onnx" in qscope(*command, status=2, preexec_fn=allow_small_files).stderr
    assert (qscope.folder / "old.onnx").read_text() == "old"
    assert sorted(qscope.folder.iterdir()) == before


def test_a_branch_may_read_what_a_mover_made_of_codes(qscope):
    graph = Graph()
    x = graph.node("Transpose", graph.conv(graph.input("x", (1, 4, 6, 6)), 4, 4), name="moved")
    port = helper.make_tensor_value_info("made", onnx.TensorProto.FLOAT, None)
    branches = {
        name: helper.make_graph([helper.make_node(op, [x], ["made"])], name, [], [port])
        for name, op in (("then_branch", "Neg"), ("else_branch", "Abs"))
    }
    chosen = graph.node("Greater", graph.node("ReduceMean", "x", keepdims=0), np.float32(0))
    graph.node("If", chosen, **branches)
    study = Study(qscope, graph.save(qscope.folder / "if.onnx"), random_samples((1, 4, 6, 6)))
    exported = study.export(edit := "--set=*:dequantize_output=false")
    study.holds(study.report(edit), exported)


def test_a_dilated_average_pool_survives_the_optimizer(qscope):
    graph = Graph(opset=19)
    x = graph.conv(graph.input("x", (1, 4, 6, 6)), 4, 4)
    graph.conv(graph.node("AveragePool", x, kernel_shape=[2, 2], dilations=[2, 2]), 4, 4)
    study = Study(qscope, graph.save(qscope.folder / "pool.onnx"), random_samples((1, 4, 6, 6)))
    exported = study.export()
    study.holds(study.report(), exported)


SCALES = np.float32([1, 1, 2, 1.5])
EMPTY = np.float32([])
OLD_NODES = {
    "clip": (9, "Clip", (), {"min": -0.5, "max": 0.25}),
    "pad": (9, "Pad", (), {"pads": [0, 0, 1, 2, 0, 0, 0, 1], "value": 1.5}),
    "slice": (9, "Slice", (), {"starts": [1], "ends": [-1], "axes": [2]}),
    "softmax": (11, "Softmax", (), {"axis": 1}),
    "split": (11, "Split", (), {"axis": 1, "split": [1, 3], "outputs": 2}),
    "even split": (13, "Split", (), {"axis": 1, "outputs": 2}),
    "unsqueeze": (11, "Unsqueeze", (), {"axes": [0, 3]}),
    "sum": (11, "ReduceSum", (), {"axes": [1]}),
    "mean": (13, "ReduceMean", (), {"axes": [2, 3]}),
    "upsample": (7, "Upsample", (), {"scales": [1.0, 1.0, 2.0, 2.0]}),
    "linear upsample": (9, "Upsample", (SCALES,), {"mode": "linear"}),
    "resize": (10, "Resize", (np.float32([1, 1, 0.6, 2]),), {}),
    "tf resize": (
        11,
        "Resize",
        (EMPTY, SCALES),
        {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"},
    ),
    "pool": (
        11,
        "AveragePool",
        (),
        {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1},
    ),
}


@pytest.mark.parametrize("precision", ["fp32", "int16"])
@pytest.mark.parametrize("case", OLD_NODES)
def test_an_old_operator_keeps_its_meaning(qscope, case, precision):
    """The export has at least opset 13, and with int16 opset 21."""
    opset, op, inputs, attributes = OLD_NODES[case]
    graph = Graph(opset=opset)
    graph.node(op, graph.conv(graph.input("x", (1, 4, 6, 8)), 4, 4), *inputs, **attributes)
    study = Study(qscope, graph.save(qscope.folder / "old.onnx"), random_samples((1, 4, 6, 8), 2))
    exported = study.export(f"--set=*:precision={precision}", "--db=:memory:")
    onnx.checker.check_model(exported, full_check=True)
    assert b"tf_half_pixel" not in exported.read_bytes()
    actual = ort_run(exported, study.samples)
    for name, expected in ort_run(study.model, study.samples).items():
        assert sqnr_db(expected, actual[name]) > 60
