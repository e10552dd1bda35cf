"""A target's kernels are those of the runtime, and its exports hold on the CPUs that it names."""

import os

import numpy as np
import onnx
import onnxruntime
import pytest
from export_models import Study
from random_graphs import EDITS, RandomModel
from support import Graph, by_name, random_samples

F = np.float32
IMAGE = (1, 8, 8, 8)
SEEDS = int(os.environ.get("QSCOPE_EXPORT_SEEDS", "30"))
# A dynamic Conv without a bias; a signed constant; signed codes in both factors of attention.
RARE_SEEDS = 92, 124, 148
QUICK = "--db=:memory:", "--threads=1"
KERNELS = {
    "Conv": ["QLinearConv"],
    "MatMul": ["QLinearMatMul", "MatMulIntegerToFloat", "DynamicQuantizeMatMul", "QGemm"],
    **{
        op: [f"QLinear{op}"]
        for op in ("Add", "Mul", "Concat", "AveragePool", "LeakyRelu", "Sigmoid", "Softmax")
    },
}


def study_of(qscope, graph, shape):
    return Study(qscope, graph.save(qscope.folder / "model.onnx"), random_samples(shape, 4))


def checked_report(study, *options):
    """The report, once the optimized export has shown the integer kernels that it promises."""
    session = onnxruntime.SessionOptions()
    session.intra_op_num_threads = 1
    session.log_severity_level = 3
    session.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    session.optimized_model_filepath = str(study.qscope.folder / "fused.onnx")
    onnxruntime.InferenceSession(study.export(*QUICK, *options), session)
    fused = onnx.load(session.optimized_model_filepath).graph.node
    real = {node.name: op for node in fused for op in KERNELS if node.op_type in KERNELS[op]}

    report = study.report(*QUICK, *options)
    promised = {
        layer["name"]: op
        for layer in report["layers"]
        if layer["precision"] in ("int8", "int16") and "fallback" not in layer
        if (op := layer["op"].split("+")[0].replace("Gemm", "MatMul").removeprefix("Dw")) in KERNELS
    }
    assert sorted(promised.values()) == sorted(real.values()), options
    # Most fused nodes keep the layer's name, which shows two errors that cancel in the count.
    named = {name.split("/")[0] for name in real} & by_name(report["layers"]).keys()
    assert named <= promised.keys(), options
    return report


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="these are the rules of x86")
@pytest.mark.parametrize("seed", sorted({*range(SEEDS), *RARE_SEEDS}))
def test_random_models_get_the_promised_kernels(qscope, seed):
    model = RandomModel(seed)
    names = [node.name for node in model.graph.nodes]
    edits = [f"--set=*:{model.pick(*EDITS)}" for _ in range(model.pick(0, 0, 1))]
    edits += [f"--set={model.pick(*names)}:{model.pick(*EDITS)}" for _ in range(model.pick(1, 3))]
    target = f"--target={model.pick('generic', 'onnxruntime', 'x86-vnni')}"
    checked_report(study_of(qscope, model.graph, model.shape), target, *edits)


def test_a_lift_costs_the_layer_before_it_its_kernel(qscope):
    graph = Graph()
    x = graph.input("x", IMAGE)
    for name in "abcd":
        x = graph.conv(x, 8, 8, name=name)
    study = study_of(qscope, graph, IMAGE)
    plain, lifted = checked_report(study), checked_report(study, "--set=c:precision=fp32")
    assert (plain["int8_mac_share"], lifted["int8_mac_share"]) == (1, 0.5)
    assert "unrounded" in by_name(lifted["layers"])["b"]["fallback"]
    assert lifted["estimated_speedup"] < plain["estimated_speedup"]
    assert study.report("--set=c:precision=fp32", "--target=tflite")["int8_mac_share"] == 0.75
    assert study.report("--set=*:precision=fp32")["estimated_speedup"] == 1


@pytest.mark.parametrize("reader", ["Exp", "Transpose"])
def test_a_convolution_keeps_its_kernel_before_what_is_always_float(qscope, reader):
    graph = Graph()
    graph.node(reader, graph.conv(graph.input("x", IMAGE), 8, 8))
    assert checked_report(study_of(qscope, graph, IMAGE))["int8_mac_share"] == 1


def test_no_loss_of_speed_is_foretold_over_a_file_that_lists_its_weights(qscope):
    graph = Graph()
    graph.conv(graph.input("x", IMAGE), 8, 8, group=8)
    study = study_of(qscope, graph, IMAGE)
    path = qscope.folder / "model.onnx"

    def says_it_may_not_pay():
        return "int8 may not pay" in qscope("report", path, study.calib, *QUICK).stdout

    assert study.report(*QUICK)["estimated_speedup"] < 1
    assert says_it_may_not_pay()
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        declared = onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        model.graph.input.append(declared)
    onnx.save(model, path)
    assert not says_it_may_not_pay()


def test_only_4_bit_blocks_on_a_single_row_are_estimated_to_be_faster(qscope):
    def speedup(rows, bits):
        graph = Graph()
        graph.node("MatMul", graph.input("x", (rows, 512)), graph.weights(512, 1024))
        edit = f"--set=*:mode=weight_only,weight_bits={bits},block_size=32"
        report = study_of(qscope, graph, (rows, 512)).report(*QUICK, "--analysis=errors", edit)
        return report["estimated_speedup"]

    assert speedup(1, 4) > 1 > speedup(8, 4) > speedup(8, 8)


def loud_product(qscope, form):
    """Large weights of one sign meet inputs that are loud in every channel."""
    graph = Graph()
    channels = {"odd": 3, "grouped": 12}.get(form, 8)
    shape = (16, channels) if form in ("MatMul", "Gemm") else (1, channels, 8, 8)
    x = graph.input("x", shape)
    if form in ("MatMul", "Gemm"):
        weights = np.abs(graph.weights(8, 8))
        graph.node(form, x, weights, name="layer", **({"transB": 1} if form == "Gemm" else {}))
    else:
        groups = {"grouped": 4, "depthwise": 8}.get(form, 1)
        weights = np.abs(graph.weights(8, channels // groups, 3, 3))
        graph.node("Conv", x, weights, group=groups, pads=[1] * 4, name="layer")
    samples = [np.tanh(3 * sample) for sample in random_samples(shape, 4)]
    return Study(qscope, graph.save(qscope.folder / "model.onnx"), samples)


def on_avx2(study, *options):
    """The layer's figures when the export is judged as another tool's model, without VNNI."""
    exported = study.export(*QUICK, *options)
    report = study.report(*QUICK, "--against", exported, "--target=x86-avx2")
    return report["sqnr_db"], by_name(report["layers"])["layer"]["overflows"]


@pytest.mark.parametrize("form", ["plain", "odd", "grouped", "MatMul", "Gemm"])
@pytest.mark.parametrize(
    "edit",
    [
        "per_channel=true",
        "per_channel=false",
        "activation_type=signed",
        "weight_rounding=compensated",
    ],
)
def test_the_default_export_does_not_saturate(qscope, form, edit):
    study, edit = loud_product(qscope, form), f"--set=*:{edit}"
    assert on_avx2(study, edit, "--target=x86-vnni")[1] > 0
    claimed = study.report(*QUICK, edit)
    assert on_avx2(study, edit)[0] == pytest.approx(claimed["sqnr_db"], abs=0.1)
    assert by_name(claimed["layers"])["layer"]["narrowed_channels"] > 0


@pytest.mark.parametrize("shape", [(8,), (1, 8, 8), (2, 8, 8)])
def test_weights_that_are_no_matrix_do_not_saturate(qscope, shape):
    graph = Graph()
    weights = graph.random.uniform(0.5, 1, shape).astype(F)
    graph.node("MatMul", graph.input("x", (2, 16, 8)), weights, name="layer")
    samples = [np.tanh(3 * sample) for sample in random_samples((2, 16, 8), 4)]
    study = Study(qscope, graph.save(qscope.folder / "model.onnx"), samples)
    assert on_avx2(study, "--target=x86-vnni")[1] > 0
    assert on_avx2(study) == (pytest.approx(study.report(*QUICK)["sqnr_db"], abs=0.1), 0)


@pytest.mark.parametrize("edit", ["equalize=true", "equalize=true,weight_rounding=compensated"])
def test_remedies_do_not_bring_saturation_back(qscope, edit):
    """The quiet channels are mostly near their top, which the loud ones' histogram hides."""
    graph, shape = Graph(), (512, 8)
    weights = np.abs(graph.weights(8, 8)) * F([1] * 4 + [4] * 4)[:, None]
    graph.node("MatMul", graph.input("x", shape), weights, name="layer")
    samples = [
        np.hstack([np.tanh(x[:, :4]) ** 2, np.tanh(3 * x[:, 4:]) ** 2 / 16])
        for x in random_samples(shape, 4)
    ]
    study = Study(qscope, graph.save(qscope.folder / "model.onnx"), samples)
    edit = f"--set=*:{edit}"
    claimed = study.report(*QUICK, edit)["sqnr_db"]
    assert on_avx2(study, edit, "--target=x86-vnni")[0] < claimed - 3
    assert on_avx2(study, edit)[0] == pytest.approx(claimed, abs=0.1)


def test_a_peak_too_rare_to_matter_costs_no_width(qscope):
    graph, shape = Graph(), (1 << 15, 64)
    weights = np.full((64, 2), 0.25, F)
    weights[:2] = [[1, 1], [0.125, 1]]  # at the peak, one sum passes int16 a little and one by far
    graph.node("MatMul", graph.input("x", shape), weights, name="layer")
    sample = graph.random.uniform(0, 0.4, shape).astype(F)
    sample[0, :2] = 1
    study = Study(qscope, graph.save(qscope.folder / "model.onnx"), [sample])
    claimed = study.report(*QUICK, "--analysis=errors")
    assert by_name(claimed["layers"])["layer"]["narrowed_channels"] == 1
    sqnr_db, overflows = on_avx2(study)
    assert overflows > 0
    assert sqnr_db == pytest.approx(claimed["sqnr_db"], abs=0.1)


def test_only_the_channels_that_would_saturate_are_narrowed_and_no_further(qscope):
    graph = Graph()
    # Neighbours in a column are paired. The third and fourth inputs are a quarter as loud.
    weights = F([[1, 1, 1, 0], [1, 0.5, -1, 0], [0, 0, 0, 1], [0, 0, 0, 1]])
    graph.node("MatMul", graph.input("x", (2, 4)), weights, name="layer")
    samples = [F([[0, 0, 0, 0], [1, 1, 0.25, 0.25]]) * F(gain) for gain in (0.5, 1)]
    study = Study(qscope, graph.save(qscope.folder / "model.onnx"), samples)

    def largest_codes(*options):
        tensors = onnx.load(study.export(*options)).graph.initializer
        (codes,) = (onnx.numpy_helper.to_array(t) for t in tensors if t.dims == [4, 4])
        return np.abs(codes).max(0).tolist()

    assert largest_codes() == largest_codes("--target=onnxruntime") == [64, 85, 127, 127]
    assert largest_codes("--target=x86-vnni") == largest_codes("--target=arm64") == [127] * 4


@pytest.mark.parametrize(
    ("form", "edit"),
    [
        ("depthwise", "per_channel=true"),
        ("plain", "mode=weight_only"),
        ("plain", "activation_bits=7"),
        ("MatMul", "weight_symmetric=false"),
    ],
)
def test_what_cannot_saturate_keeps_its_width(qscope, form, edit):
    study, edit = loud_product(qscope, form), f"--set=*:{edit}"
    full = study.report(*QUICK, edit, "--target=x86-vnni")["sqnr_db"]
    assert study.report(*QUICK, edit)["sqnr_db"] == pytest.approx(full, abs=0.01)
    assert on_avx2(study, edit)[1] == 0
