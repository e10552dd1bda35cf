"""The configs for other toolchains. Each is read as its consumer reads it, and held against the
scales in the ONNX export."""

import json
import re
import struct

import numpy as np
import pytest
from export_models import Study, activation_grids, stored_weights
from peers import Reader, zoo_samples
from support import Graph, ort_run, random_samples


@pytest.fixture
def study(qscope):
    return Study(qscope)


def through_ort(study, *options):
    """Runs the lines of Python that the export carries, and compares the result with qscope's."""
    path, theirs = study.export(*options, to="model.ort.json"), study.qscope.folder / "ort.onnx"
    names = {}
    exec("\n".join(json.loads(path.read_text())["python"]), names)
    names["quantize"](str(path), theirs, Reader(study.model, study.samples[:1]))
    ours = study.export(*options)
    assert activation_grids(theirs) == activation_grids(ours)
    np.testing.assert_equal(stored_weights(theirs), stored_weights(ours))
    study.holds(study.report(*options), theirs, within=1)


@pytest.mark.parametrize(
    "options",
    [
        "--target=onnxruntime",
        "--target=tensorrt",
        "--set=*:kind=l2,per_channel=false,weight_symmetric=false",
        "--set=*:equalize=true,bias_correction=true,weight_rounding=compensated,weight_bits=6",
        "--set=pointwise:precision=fp32 --set=side:precision=int16",
    ],
)
def test_ort(study, options):
    through_ort(study, *options.split())


def test_ort_leaves_a_float_layer_between_codes_in_float(qscope):
    graph = Graph()
    x, weights = (
        graph.conv(graph.input("x", (1, 4, 6, 6)), 4, 4, name="first"),
        graph.weights(4, 4, 1, 1),
    )
    weights[0] *= 300  # on one scale, this filter would leave the others nothing
    x = graph.node("Conv", x, weights, name="kept")
    graph.conv(graph.node("Clip", x, np.float32(-3), np.float32(3)), 4, 4)
    study = Study(qscope, graph.save(qscope.folder / "model.onnx"), random_samples((1, 4, 6, 6)))
    through_ort(study, "--set=first:dequantize_output=false", "--set=kept:precision=fp32")


def test_ort_on_a_transposed_convolution_in_groups(qscope):
    graph = Graph()
    x, weights = graph.input("x", (1, 4, 5, 5)), graph.weights(4, 3, 2, 2)
    graph.node("ConvTranspose", x, weights, graph.weights(6, spread=0.1), group=2, name="y")
    model = graph.save(qscope.folder / "model.onnx")
    through_ort(Study(qscope, model, random_samples((1, 4, 5, 5))))


@pytest.mark.parametrize("name", ["iris_mlp", "mnist", "ultraface_rfb", "fastestdet"])
def test_ort_on_real_models(qscope, shared, name):
    folder = shared / "zoo" / name
    through_ort(Study(qscope, folder / "model.onnx", zoo_samples(folder, 6)))


def test_aimet(study):
    """x = scale * (code + offset), with codes from 0."""
    document = json.loads(study.export(to="model.encodings").read_text())
    exported = study.export()
    assert document["version"] == "1.0.0"
    activations, parameters = document["activation_encodings"], document["param_encodings"]
    assert {(entry["dtype"], entry["bw"]) for entry in activations + parameters} == {("INT", 8)}
    grids = {(float(np.float32(entry["scale"][0])), -entry["offset"][0]) for entry in activations}
    assert grids == activation_grids(exported)
    for entry, (_, scales) in zip(parameters, stored_weights(exported).values(), strict=True):
        assert entry["is_sym"] and entry["enc_type"] == "PER_CHANNEL"
        assert entry["offset"] == [-128] * len(scales)
        assert (np.float32(entry["scale"]) == scales).all()


def read_cache(path):
    header, *lines = path.read_text().splitlines()
    assert header.split("-")[::2] == ["TRT", "EntropyCalibration2"]
    pairs = (line.rsplit(": ", 1) for line in lines)
    return {name: struct.unpack("!f", bytes.fromhex(digits))[0] for name, digits in pairs}


def test_tensorrt(qscope):
    graph = Graph()
    hidden = graph.node("Relu", graph.dense(graph.input("in: 0", (4, 8)), 8, 8), name="hidden:0")
    graph.dense(hidden, 8, 3, name="out")
    study = Study(qscope, graph.save(qscope.folder / "model.onnx"), random_samples((4, 8)))
    scales = read_cache(study.export("--target=tensorrt", to="model.cache"))
    tensors = ort_run(graph.model(hidden, "out"), study.samples) | {"in: 0": study.samples}
    assert scales == pytest.approx({name: np.abs(x).max() / 127 for name, x in tensors.items()})
    exported = activation_grids(study.export("--target=tensorrt"))
    assert {(scale, 0) for scale in scales.values()} == exported


def test_tensorrt_has_scales_for_copies(qscope):
    graph = Graph()
    hidden = graph.dense(graph.input("x", (4, 8)), 8, 8, name="hidden")
    copy = graph.node("Identity", graph.node("Dropout", hidden, name="dropped"), name="copy")
    graph.node("Identity", graph.dense(copy, 8, 3, name="last"), name="out")
    study = Study(qscope, graph.save(qscope.folder / "model.onnx"), random_samples((4, 8)))
    scales = read_cache(study.export("--target=tensorrt", to="model.cache"))
    tensors = ort_run(graph.model("hidden", "dropped", "copy", "last", "out"), study.samples)
    tensors["x"] = study.samples
    assert scales == pytest.approx({name: np.abs(x).max() / 127 for name, x in tensors.items()})


def test_one(qscope, cnn):
    options = "--target=one-u8", "--set=stem:precision=int16", "--set=scores:per_channel=false"
    document = json.loads(qscope.export(*cnn, *options, to="model.qconf.json").read_text())
    layers = {row["name"]: (row["dtype"], row["granularity"]) for row in document["layers"]}
    assert layers.pop("stem") == ("int16", "channel")
    assert layers.pop("scores") == ("uint8", "layer")
    assert layers == dict.fromkeys(
        ("depthwise", "pointwise", "residual", "pool"), ("uint8", "channel")
    )


def test_dnnlowp(qscope, cnn):
    edits = "*:kind=l2", "stem:accumulator_bits=16,outlier_bits=6", "pool:precision=fp32"
    options = "--target=dnnlowp", *(f"--set={edit}" for edit in edits)
    document = json.loads(qscope.export(*cnn, *options, to="model.dnnlowp.json").read_text())
    operators = {row["name"]: row for row in document["operators"]}
    engines = [operators[name]["engine"] for name in ("stem", "depthwise", "pool")]
    assert engines == ["DNNLOWP_ACC16", "DNNLOWP", ""]
    stem = operators["stem"]["arg"]
    assert (stem["nbits_in_non_outlier"], stem["weight_quantization_kind"]) == (6, "L2")
    assert operators["residual"]["arg"]["dequantize_output"] == 1
    grids = activation_grids(qscope.export(*cnn, *options, "--lossy"))
    grid = float(np.float32(stem["Y_scale"])), stem["Y_zero_point"]
    assert grid in grids and operators["stem"]["output"] == ["Relu_1"]


@pytest.mark.parametrize(
    "form, edit, target",
    [
        ("ort", "side:activation_bits=5", "onnxruntime"),
        ("aimet", "side:mode=dynamic", "generic"),
        ("tensorrt", "side:equalize=true", "tensorrt"),
        ("one", "side:power_of_two=true", "one-u8"),
        ("dnnlowp", "side:precision=fp16", "dnnlowp"),
    ],
)
def test_losses_are_listed_by_layer(study, qscope, form, edit, target):
    options = f"--format={form}", f"--set={edit}"
    message = study.refuses(*options, to="out")
    assert f"layer 'side': {edit.split(':')[1]}" in message
    assert f"--target {target}" in message and "--lossy" in message
    assert not list(qscope.folder.glob("out*"))
    assert study.export(*options, "--lossy", to="out").stat().st_size > 0


@pytest.mark.parametrize("form", ["ort", "aimet", "tensorrt", "one", "dnnlowp"])
def test_the_target_that_a_refusal_names_is_enough(qscope, cnn, form):
    command = "export", *cnn, "-o", "out", f"--format={form}"
    message = qscope.refuses(*command, "--set=*:multiplier_bits=8,activation_type=signed")
    assert "layer 'stem'" in message and "layer 'scores'" in message
    qscope(*command, "--target", re.search(r"--target ([\w-]+)", message)[1])
    assert (qscope.folder / "out").stat().st_size > 0


def test_a_target_that_is_not_enough_is_not_promised(study):
    message = study.refuses("--format=one", to="out")
    assert "layer 'exp'" in message and "on top of --target one-u8" in message
    study.export("--format=one", "--target=one-u8", "--set=exp:precision=int8", to="out")
