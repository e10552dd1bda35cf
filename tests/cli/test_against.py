"""--against: the errors of a model that is already quantized, as ONNX Runtime measures them."""

import numpy as np
import onnx
import pytest
from export_models import Study, activation_grids, stored_weights, varied_model
from model_forms import inspect
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic
from peers import UINT8_PER_CHANNEL, ort_quantize, zoo_samples
from support import Graph, by_name, ort_run, random_samples, small_mlp, sqnr_db

QOPERATOR = {**UINT8_PER_CHANNEL, "quant_format": QuantFormat.QOperator}
ORT_RECIPES = {
    "per channel": UINT8_PER_CHANNEL,
    "nothing folded": {"optimize": False},
    "symmetric": {"extra_options": {"ActivationSymmetric": True}},
    "uint8 weights": {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
    "7 bits": {**UINT8_PER_CHANNEL, "reduce_range": True},
    "16 bits": {"activation_type": QuantType.QUInt16},
    "float weights in pairs": {"extra_options": {"AddQDQPairToWeight": True}},
    "a pair for each reader": {"extra_options": {"DedicatedQDQPair": True}},
    "contrib domain": {"extra_options": {"UseQDQContribOps": True}},
    "only Conv": {"op_types_to_quantize": ["Conv"], "optimize": False, "per_channel": True},
    "operators": {**QOPERATOR, "weight_type": QuantType.QUInt8},
}


@pytest.fixture
def study(qscope):
    return Study(qscope)


def by_ort(study, **options):
    return ort_quantize(study.model, study.samples, study.qscope.folder / "int8.onnx", **options)


def unsigned(path):
    """The same numbers with uint8 weights in the integer operators. Without VNNI, ONNX Runtime's
    kernels for int8 weights saturate, so they are no oracle there."""
    model = onnx.load(path)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type not in ("QLinearConv", "QLinearMatMul", "QGemm"):
            continue
        for tensor in (stored.get(node.input[3]), stored.get(node.input[5])):
            if tensor is not None and tensor.data_type == onnx.TensorProto.INT8:
                codes = numpy_helper.to_array(tensor).astype(np.int16) + 128
                tensor.CopyFrom(numpy_helper.from_array(codes.astype(np.uint8), tensor.name))
    return model


def remarks(report):
    differences = [
        item["message"] for item in report["findings"] if item["cause"] == "model_differs"
    ]
    return differences + [note for note in report["notes"] if "int8.onnx" in note]


@pytest.mark.parametrize("recipe", ORT_RECIPES)
def test_onnx_runtimes_models(study, recipe):
    quantized = by_ort(study, **ORT_RECIPES[recipe])
    report = study.report("--against", quantized)
    study.holds(report, unsigned(quantized))
    assert not remarks(report)
    assert by_name(report["layers"])["side"]["precision"] != "fp32"
    (expected,) = ort_run(unsigned(quantized), study.samples[:1])["scores"]
    assert sqnr_db(expected, study.qscope.run(quantized, study.samples[0])["scores"]) > 40


def test_onnx_runtimes_dynamic_model(study):
    quantized = study.qscope.folder / "int8.onnx"
    quantize_dynamic(study.model, quantized, weight_type=QuantType.QUInt8)
    report = study.report("--against", quantized)
    study.holds(report, quantized)
    assert report["int8_mac_share"] == 1


@pytest.mark.parametrize(
    "name, options",
    [
        ("iris_mlp", QOPERATOR),
        ("mnist", {"optimize": False}),
        ("ultraface_rfb", UINT8_PER_CHANNEL),
        ("fastestdet", UINT8_PER_CHANNEL),
        # Per channel, ONNX Runtime 1.32's own quantizer raises an error on this model.
        ("magika", {"activation_type": QuantType.QUInt8}),
    ],
)
def test_real_models(qscope, shared, name, options):
    folder = shared / "zoo" / name
    # Fused, a Softmax at these models' scale of 1/255 is multiplied by 254.
    study = Study(qscope, folder / "model.onnx", zoo_samples(folder, 6), optimized=False)
    quantized = by_ort(study, **options)
    report = study.report("--against", quantized)
    study.holds(report, unsigned(quantized), within=1)
    assert report["int8_mac_share"] == 1
    assert not [note for note in remarks(report) if "differs" in note or "other" in note]


@pytest.mark.parametrize(
    "edit",
    [
        "*:kind=l2",
        "*:activation_bits=5,weight_bits=4",
        "*:weight_symmetric=false",
        "*:precision=int16",
        "*:precision=fp16",
        "*:mode=dynamic",
        "*:mode=weight_only",
        "*:equalize=true,bias_correction=true,weight_rounding=compensated",
        "pointwise:precision=fp32",
    ],
)
def test_qscopes_own_models(study, edit):
    """One layer is always int8, since a model in fp16 alone does not count as quantized."""
    options = f"--set={edit}", "--set=stem:precision=int8"
    original, quantized = study.report(*options), study.export(*options, to="int8.onnx")
    report = study.report("--against", quantized)
    assert report["sqnr_db"] == pytest.approx(original["sqnr_db"], abs=0.1)
    assert not [note for note in remarks(report) if "differs" in note]
    for name in ("stem", "pointwise", "project", "scores"):
        layers = by_name(report["layers"]), by_name(original["layers"])
        assert layers[0][name]["precision"] == layers[1][name]["precision"]


def test_renamed_nodes_are_matched_by_their_place_and_weights(study):
    quantized = study.export(to="int8.onnx")
    model = onnx.load(quantized)
    names = {}
    for node in model.graph.node:
        node.name = ""
        node.input[:] = [names.get(name, name) for name in node.input]
        if node.output[0] != "scores":
            node.output[0] = names.setdefault(node.output[0], f"t{len(names)}")
    del model.graph.value_info[:]
    onnx.save(model, quantized)
    report = study.report("--against", quantized)
    study.holds(report, quantized)
    assert report["int8_mac_share"] == 1 and not remarks(report)


def pair(graph, x, scales, zero_point=None, **attributes):
    scales = np.float32(scales)
    zeros = np.full(scales.shape, zero_point or 0, np.int8)
    codes = graph.node("QuantizeLinear", x, scales, zeros, **attributes)
    return graph.node("DequantizeLinear", codes, scales, zeros, **attributes)


def test_a_scale_per_input_channel_and_a_batch_norm_left_in_place(qscope):
    def build(name, rounds):
        graph = Graph()
        x, weights = graph.input("x", (1, 4, 8, 8)), graph.weights(8, 1, 3, 3)
        if rounds:
            x = pair(graph, x, [0.03, 0.1, 0.2, 0.05], axis=1)
            weights = pair(graph, weights, np.abs(weights).max((1, 2, 3)) / 128, axis=0)
        x = graph.node("Conv", x, weights, group=4, name="conv")
        gain, offset, mean = (graph.weights(8, spread=1) for _ in range(3))
        graph.node("BatchNormalization", x, gain, offset, mean, gain**2, name="y")
        return graph.save(qscope.folder / name)

    study = Study(qscope, build("model.onnx", False), random_samples((1, 4, 8, 8)))
    report = study.report("--against", quantized := build("int8.onnx", True))
    study.holds(report, quantized, within=0.05)
    assert by_name(report["layers"])["conv"]["precision"] == "int8"


def test_it_is_edited_saved_and_exported_like_any_config(study):
    quantized = by_ort(study, optimize=False)
    before = study.report("--against", quantized)
    same = study.export("--against", quantized)
    assert activation_grids(same) == activation_grids(quantized)

    edited = "--against", quantized, "--set=scores:precision=fp32", "--set=side:per_channel=true"
    report, exported = study.report(*edited), study.export(*edited)
    study.holds(report, exported)
    assert report["sqnr_db"] > before["sqnr_db"]
    ours, theirs = stored_weights(exported), stored_weights(quantized)
    assert "scores" not in ours and ours["side"][1].shape == (8,)
    assert (ours["depthwise"][0] == theirs["depthwise"][0]).all()
    config = study.export(*edited, to="edited.json")
    assert study.export("--config", config, to="again.onnx").read_bytes() == exported.read_bytes()


def test_what_does_not_match_is_listed_and_the_real_error_given(study):
    quantized = by_ort(study, **UINT8_PER_CHANNEL)
    model = onnx.load(quantized)
    next(node for node in model.graph.node if node.name == "exp").op_type = "Softplus"
    onnx.save(model, quantized)
    report = study.report("--against", quantized)
    study.holds(report, quantized)
    compared, layers, tensors = remarks(report)
    assert "no match" in layers and "'exp'" in layers
    assert "leave out" in tensors and "'gate'" in tensors
    assert "just before 'exp'" in compared


def rounded_network(path, fault=None, rounds=True):
    """On signed grids, whose ends cannot stand in for a ReLU."""
    graph = Graph()

    def rounded(x, scale=0.06):
        return pair(graph, x, scale) if rounds else x

    x = rounded(graph.input("x", (1, 4, 8, 8)))
    for name in ("first", "second", "third"):
        planted = fault if name == "second" else None
        weights, bias = graph.weights(4, 4, 3, 3, spread=0.2), graph.weights(4, spread=0.2)
        weights[1, 2, 0, 0] += 0.3 * (planted == "weight")
        bias[2] += planted == "bias"
        pads = [2, 2, 0, 0] if planted == "pads" else [1] * 4
        x = rounded(graph.node("Mul", x, np.float32(0.5))) if planted == "extra Mul" else x
        x = rounded(graph.node("Tanh", x)) if planted == "extra Tanh" else x
        operands = [x, rounded(weights, 0.007)] + [bias] * (planted != "lost bias")
        x = graph.node("Conv", *operands, pads=pads, name=name)
        x = x if planted == "lost Relu" else graph.node("Relu", x, name=f"{name}_relu")
        x = rounded(x)
    x = graph.node(
        "LeakyRelu",
        graph.node("Neg", x, name="neg"),
        name="leaky",
        alpha=0.3 if fault == "alpha" else 0.1,
    )
    x = x if fault == "lost Sin" else graph.node("Sin", x, name="sin")
    x = graph.node("Abs", x, name="abs")
    x = graph.node("Sqrt", x, name="extra") if fault == "extra last" else x
    graph.node("Identity", x, name="y")
    return graph.save(path)


@pytest.mark.parametrize(
    "fault, place",
    [
        (None, None),
        ("lost Relu", "second_relu"),
        ("lost bias", "second"),
        ("lost Sin", "sin"),
        ("weight", "second"),
        ("bias", "second"),
        ("pads", "second"),
        ("alpha", "leaky"),
        ("extra Mul", "second"),
        ("extra Tanh", "second"),
        ("extra last", "abs"),
    ],
)
def test_a_changed_file_gets_its_own_figure_and_the_place_is_named(qscope, fault, place):
    model = rounded_network(qscope.folder / "model.onnx", rounds=False)
    study = Study(qscope, model, random_samples((1, 4, 8, 8)))
    quantized = rounded_network(qscope.folder / "int8.onnx", fault)
    report = study.report("--against", quantized)
    real = sqnr_db(ort_run(model, study.samples)["y"], ort_run(quantized, study.samples)["y"])
    assert report["sqnr_db"] == pytest.approx(real, abs=0.1)
    study.holds(report, quantized, within=0.1)
    said = " ".join(remarks(report))
    assert f"'{place}'" in said if fault else not said
    assert "'first'" not in said and "'third'" not in said


@pytest.mark.parametrize("recipe", ["per channel", "float weights in pairs", "operators"])
def test_inspect_counts_the_weights_of_a_quantized_model(study, qscope, recipe):
    quantized = by_ort(study, **ORT_RECIPES[recipe])
    floats, codes = inspect(qscope, study.model), inspect(qscope, quantized)
    assert floats["weights"] == codes["weights"] == 216 + 72 + 64 + 576 + 96 + 8640
    assert floats["macs"] == codes["macs"]


def test_other_weights_are_named(study):
    other = varied_model(study.qscope.folder / "other.onnx", seed=1)
    quantized = ort_quantize(other, study.samples, study.qscope.folder / "int8.onnx")
    report = study.report("--against", quantized)
    assert any("other weights" in note and "'side'" in note for note in remarks(report))


def test_the_wrong_files_are_explained(study, qscope):
    quantized = study.export(to="int8.onnx")
    message = qscope.refuses("report", quantized, study.calib)
    assert "float model" in message and "--against" in message
    command = "report", study.model, study.calib, "--against"
    assert "not quantized" in qscope.refuses(*command, study.model)
    assert "missing.onnx" in qscope.refuses(*command, "missing.onnx")
    other = small_mlp(qscope.folder / "mlp.onnx")
    foreign = ort_quantize(other, random_samples((1, 8)), qscope.folder / "foreign.onnx")
    assert "quantized from this one" in qscope.refuses(*command, foreign)
    assert "int8.onnx" in study.refuses("--against", quantized, to="int8.onnx")


def test_an_input_that_comes_as_codes(qscope, cnn):
    study = Study(qscope, cnn[0], random_samples((1, 3, 16, 16)))
    quantized = by_ort(study, **QOPERATOR, weight_type=QuantType.QUInt8)
    expected = study.report("--against", quantized)["sqnr_db"]
    model = onnx.load(quantized)
    first = model.graph.node.pop(0)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    port = helper.make_tensor_value_info(first.output[0], onnx.TensorProto.UINT8, (1, 3, 16, 16))
    model.graph.input[0].CopyFrom(port)
    onnx.save(model, quantized)
    report = study.report("--against", quantized)
    assert report["sqnr_db"] == expected and not remarks(report)
    codes = np.uint8(np.rint(study.samples[0] / stored[first.input[1]]) + stored[first.input[2]])
    np.testing.assert_allclose(
        qscope.run(quantized, codes)["scores"],
        ort_run(unsigned(quantized), [codes])["scores"][0],
        atol=1e-6,
    )
