"""Impact is the output's error with one layer quantized, and `quick` ranks as `full` does."""

import numpy as np
import onnx
import planted
import pytest
from onnx import helper, numpy_helper
from support import ort_sqnr_db, random_samples, read_samples, small_cnn, write_samples

LEADERS = 5


def cnn(folder):
    samples = write_samples(folder / "calib", random_samples((1, 3, 16, 16)))
    return small_cnn(folder / "model.onnx"), samples


def attention(folder):
    net = planted.Net("tokens")
    planted.mask_sentinel(net, how="causal", sentinel=-20)
    return net.save_with_samples(folder)


@pytest.mark.parametrize("make", [cnn, attention])
def test_full_impact_is_each_layer_alone_from_cold(qscope, make):
    model, calib = make(qscope.folder)
    rows = qscope.report(model, calib, analysis="full")["layers"]
    rows = [row for row in rows if row["impact"]["l2"] > 0 and row["op"] != "Input"]
    assert len(rows) >= 5
    for row in rows:
        alone = "--db=:memory:", "--set=*:precision=fp32", f"--set={row['name']}:precision=int8"
        impact = row["impact"]["sqnr_db"]
        assert qscope.report(model, calib, *alone)["sqnr_db"] == pytest.approx(impact, abs=0.01)
        exported = qscope.export(model, calib, *alone)
        measured = min(ort_sqnr_db(model, exported, read_samples(calib)).values())
        assert measured == pytest.approx(impact, abs=0.1)


def leaders(report):
    return sorted(report["layers"], key=lambda row: -row["impact"]["l2"])[:LEADERS]


@pytest.mark.parametrize("name", ["silero_vad", "magika"])
def test_quick_finds_the_leaders_of_full(qscope, shared, name):
    files = shared / "zoo" / name / "model.onnx", shared / "zoo" / name / "calib"
    full, quick = (qscope.report(*files, "--db=:memory:", analysis=x) for x in ("full", "quick"))
    energy = {row["name"]: row["impact"]["l2"] ** 2 for row in full["layers"]}
    held, most = (sum(energy[row["name"]] for row in leaders(x)) for x in (quick, full))
    assert held >= 0.9 * most


def deep_with_heads(folder, heads):
    """Too many layers to try each, with outputs of unlike sizes."""
    rng, width, depth = np.random.default_rng(0), 32, 40
    nodes, weights = [], []

    def dense(source, target, gain):
        values = rng.normal(0, gain / width**0.5, (width, width)).astype(np.float32)
        weights.append(numpy_helper.from_array(values, f"{target}_w"))
        nodes.append(helper.make_node("MatMul", [source, f"{target}_w"], [target], target))

    for i in range(depth):
        dense(f"h{i}", f"d{i}", rng.uniform(0.05, 0.5))
        nodes.append(helper.make_node("Tanh", [f"d{i}"], [f"t{i}"], f"t{i}"))
        nodes.append(helper.make_node("Add", [f"h{i}", f"t{i}"], [f"h{i + 1}"], f"add{i}"))
        if i == 3:
            nodes[-1].output[0] = "early"
            nodes.append(helper.make_node("Asinh", ["early"], [f"h{i + 1}"], "no_gradient"))
    for i in range(heads):
        dense(f"h{depth}", f"y{i}", 10.0**i)
    ports = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [16, width])
        for name in ["h0", *(f"y{i}" for i in range(heads))]
    ]
    graph = helper.make_graph(nodes, "deep", ports[:1], ports[1:], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx", write_samples(folder / "calib", random_samples((16, width)))


@pytest.mark.parametrize("heads", [1, 4])
def test_estimates_are_marked_and_close_to_trials(qscope, heads):
    files = *deep_with_heads(qscope.folder, heads), "--task=sqnr"
    full = qscope.report(*files, "--db=:memory:", analysis="full")
    quick = qscope.report(*files, "--threads=1", analysis="quick")
    assert not any(row["impact"]["estimate"] for row in full["layers"] + leaders(quick))
    estimated = {row["name"] for row in quick["layers"] if row["impact"]["estimate"]}
    assert len(estimated) > 80
    assert not estimated & {"d0", "add3"}
    gaps = [
        row["impact"]["sqnr_db"] - exact["impact"]["sqnr_db"]
        for row, exact in zip(quick["layers"], full["layers"], strict=True)
        if row["name"] in estimated
    ]
    assert abs(np.median(gaps)) < 1
    assert np.std(gaps) < 2.5
    for options in (["--db=:memory:", "--threads=3", "--memory=1M"], ["--threads=1"]):
        assert qscope.report(*files, *options, analysis="quick")["layers"] == quick["layers"]
