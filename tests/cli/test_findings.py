"""Each planted fault is named first, and its fixes give what they promise."""

import numpy as np
import planted
import pytest
from onnx import TensorProto, helper
from planted import FAULTS, SHAPES, WIDTH, Net
from support import SAMPLES, Graph, ort_run, random_samples, sqnr_db, write_samples

MESSAGE_COLUMNS = 75
REPAIRED_DB = 25
NOT_IN_ONNX = ("saturating pairs", "16-bit sums")


def analyse(qscope, net, *options):
    files = net.save_with_samples(qscope.folder)
    return files, qscope.report(*files, "--db=:memory:", *options, analysis="quick")


def fixes(findings):
    return [word for finding in findings for word in finding["fix"]]


def under_onnx_runtime(model, exported, samples, joined_axis):
    """The worst of the output and, if it is a Concat's, of the scores in its second half."""
    (reference,), (actual,) = ort_run(model, samples).values(), ort_run(exported, samples).values()
    figure = sqnr_db(reference, actual)
    if joined_axis is None:
        return figure
    halves = [[np.split(x, 2, joined_axis) for x in run] for run in (reference, actual)]
    return min(sqnr_db(*([x[half] for x in run] for run in halves)) for half in (0, 1))


@pytest.mark.parametrize("architecture", SHAPES)
@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault(qscope, name, architecture):
    net = Net(architecture)
    fault = FAULTS[name](net)
    files, report = analyse(qscope, net, *fault.options)
    findings = report["findings"][:3]
    assert findings[0]["cause"] == fault.cause
    assert findings[0]["layer"] in fault.layers
    for finding in report["findings"]:
        assert finding["message"].isascii() and len(finding["message"]) <= MESSAGE_COLUMNS
        assert max(map(len, finding["evidence"].split())) < 20

    promised = findings[-1]["sqnr_db_after"]
    options = ("--db=:memory:", *fault.options, *fixes(findings))
    rerun = qscope.report(*files, *options)
    assert rerun["sqnr_db"] == pytest.approx(promised, abs=0.01)
    assert promised >= REPAIRED_DB
    assert rerun["int8_mac_share"] >= 0.25 or fault.cause == "fp16_overflow"
    if name in NOT_IN_ONNX:
        return
    skipped = [int(word[:3]) for word in fixes(findings) if word.endswith(".npz")]
    samples = [sample for index, sample in enumerate(net.samples) if index not in skipped]
    joined_axis = net.axis if name == "shared_scale" else None
    measured = under_onnx_runtime(files[0], qscope.export(*files, *options), samples, joined_axis)
    if "and a Concat" in name:  # the whole output, which is no worse than its worst part
        assert measured >= promised - 0.3
    else:
        assert measured == pytest.approx(promised, abs=0.3)


@pytest.mark.parametrize("architecture", SHAPES)
def test_a_healthy_model_gets_nothing(qscope, architecture):
    net = Net(architecture)
    planted.healthy(net)
    _, report = analyse(qscope, net)
    assert (report["findings"], report["notes"]) == ([], [])


@pytest.mark.parametrize("architecture", ["conv", "tokens"])
def test_two_faults_are_found_in_turn(qscope, architecture):
    net = Net(architecture)
    x = net.linear(net.stem, "widen", rows=planted.loud(2, 200))
    net.stem = net.linear(x, "narrow", columns=1 / planted.loud(2, 200))
    fault = planted.clipping(net)
    _, report = analyse(qscope, net, *fault.options)
    found = [(finding["cause"], finding["layer"]) for finding in report["findings"]]
    assert found[:2] == [("channel_spread", "narrow"), ("clipping", "clipped")]


def test_samples_beyond_the_calibrated_range(qscope):
    net = Net("dense")
    planted.healthy(net)
    louder = write_samples(qscope.folder / "eval", [3 * x["x"] for x in net.samples])
    _, report = analyse(qscope, net, "--eval", louder)
    assert report["findings"][0]["cause"] == "clipping"
    assert "calibrate on more" in report["findings"][0]["message"]


def test_a_known_fault_is_named_even_in_the_layer_that_does_most_of_the_work(qscope):
    net = Net("tokens")
    for sample in net.samples:
        sample["x"] *= np.float32(10 ** net.random.uniform(-2, 0, (1, 32, 1)))
    power = net.node("Mul", "x", "x")
    bands = net.linear(power, "bank", weights=np.tile(np.eye(WIDTH), (8, 1)))
    logs = net.node("Log", net.node("Add", bands, np.float32(1e-6)))
    net.linear(logs, "head", weights=net.weights(2, 8 * WIDTH))
    _, report = analyse(qscope, net)
    assert report["findings"][0]["cause"] == "small_values"
    assert report["findings"][0]["sqnr_db_after"] > REPAIRED_DB


def test_a_promise_rests_on_every_sample(qscope):
    files = SAMPLES / "fashion.onnx", SAMPLES / "calib", "--eval", SAMPLES / "eval"
    findings = qscope.report(*files, analysis="quick")["findings"]
    assert [finding["layer"] for finding in findings].count("block3.depthwise") == 1
    rerun = qscope.report(*files, "--db=:memory:", *fixes(findings))
    assert rerun["sqnr_db"] == pytest.approx(findings[-1]["sqnr_db_after"], abs=0.01)


def test_a_long_fix_is_spelled_by_operator(qscope):
    net = Net("tokens")
    _, report = analyse(qscope, net, *planted.pinned_mask(net, blocks=5).options)
    edits = ["--set", "@Add:precision=fp32", "--set", "@Softmax:precision=fp32"]
    assert report["findings"][0]["fix"] == edits


def widened(net):
    net.head(net.linear(net.stem, "pruned", rows=planted.loud(3, 1e-9), bias=1))
    return "pruned: weight scales were widened so that the bias fits int32"


def dead(net):
    net.node("Add", net.node("Relu", net.linear(net.stem, "off", bias=-99), name="off_"), net.stem)
    return "one value on every calibration sample, so kept in float"


def not_finite(net):
    for sample in net.samples:
        sample["x"] = np.abs(sample["x"])
    net.samples[5]["x"].flat[0] = 0
    net.node("Add", net.node("Tanh", net.node("Log", "x", name="log")), net.stem)
    return "log: NaN or infinity in fp32, which ranges and errors leave out; first on sample 005"


def unreached(net):
    def branch(op):
        output = helper.make_tensor_value_info(op, TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(op, [net.stem], [op], op)], op, [], [output])

    never = net.node("Greater", net.node("ReduceMax", "x", keepdims=0), np.float32(99))
    net.head(net.node("If", never, then_branch=branch("Sigmoid"), else_branch=branch("Tanh")))
    return "Sigmoid: reached by no calibration sample"


def spread_thin(net):
    x = net.stem
    for index in range(60):
        x = net.linear(x, f"layer{index}")
    return "spread thin: the worst 5 of"


@pytest.mark.parametrize("architecture", ["conv", "dense"])
@pytest.mark.parametrize("plant", [widened, dead, not_finite, unreached, spread_thin])
def test_a_note(qscope, plant, architecture):
    net = Net(architecture)
    expected = plant(net)
    _, report = analyse(qscope, net)
    assert any(expected in note for note in report["notes"]), report["notes"]
    assert plant is not widened or report["sqnr_db"] > 30


@pytest.mark.parametrize("architecture", ["conv", "dense"])
def test_fp16_underflow_is_traced_to_the_first_infinity(qscope, architecture):
    net = Net(architecture)
    quiet = net.linear(net.stem, "quiet", rows=0.01)
    power = net.node("Add", net.node("Mul", quiet, quiet), np.float32(1e-10))
    net.head(net.node("Log", power, name="log"))
    _, report = analyse(qscope, net, "--set", "*:precision=fp16")
    note = "log and 2 later layers: NaN or infinity in the quantized run, where fp32 has none"
    assert note in report["notes"]
    assert report["findings"][0]["cause"] == "small_values"
    assert report["findings"][0]["sqnr_db_after"] > REPAIRED_DB


def divides_pixels(graph, x):
    return graph.conv(graph.node("Div", x, np.float32(255)), 3, 8)


def clips_at_six(graph, x):
    return graph.node("Clip", graph.conv(x, 3, 8), np.float32(0), np.float32(6))


@pytest.mark.parametrize(
    ("first", "right", "wrong"), [(divides_pixels, 255, 1), (clips_at_six, 1, 255)]
)
def test_wrong_preprocessing(qscope, first, right, wrong):
    graph, shape = Graph(), (1, 3, WIDTH, WIDTH)
    graph.conv(first(graph, graph.input("image", shape)), 8, 8)
    model = graph.save(qscope.folder / "model.onnx")
    for top in (right, wrong):
        samples = [top * (x % 1) for x in random_samples(shape)]
        report = qscope.report(model, write_samples(qscope.folder / str(top), samples))
        assert any("preprocessing" in note for note in report["notes"]) == (top == wrong)
