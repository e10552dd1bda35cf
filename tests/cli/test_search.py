"""What tune chooses, judged by ONNX Runtime on samples that it did not see."""

import json

import numpy as np
import pytest
from support import SAMPLES, Graph, by_name, ort_sqnr_db, random_samples, small_cnn, write_samples

SHAPE = (1, 3, 16, 16)


def tune(qscope, *arguments, status=0):
    """The outcome, and the layers of the config."""
    done = qscope("tune", *arguments, "-o", "tuned.json", "--format=json", status=status)
    return json.loads(done.stdout), json.loads((qscope.folder / "tuned.json").read_text())["layers"]


def precisions(qscope, *study):
    rows = qscope.report(*study, "--config=tuned.json")["layers"]
    return {row["name"]: row["precision"] for row in rows}


def unseen_db(qscope, model, calib, shape=SHAPE):
    exported = qscope.export(model, calib, "--config=tuned.json")
    return min(ort_sqnr_db(model, exported, random_samples(shape, 32, seed=9)).values())


@pytest.fixture
def study(tmp_path):
    return small_cnn(tmp_path / "cnn.onnx"), write_samples(
        tmp_path / "calib", random_samples(SHAPE, 32)
    )


@pytest.fixture
def offset_study(tmp_path):
    """Two layers in a row read a signal that rides on a large offset, so each ruins it alone."""
    graph = Graph()
    x = graph.conv(graph.input("image", SHAPE), 3, 16, kernel=7, name="first")  # so int8 pays
    offset = np.float32(1000) * graph.random.choice(np.float32([-1, 1]), (1, 16, 16, 16))
    x = graph.node("Add", x, offset, name="up")
    identity = np.eye(16, dtype=np.float32)[:, :, None, None]
    x = graph.node("Conv", graph.node("Conv", x, identity, name="one"), identity, name="two")
    x = graph.conv(graph.node("Sub", x, offset, name="down"), 16, 32, name="third")
    graph.conv(x, 32, 8, name="last")
    calib = write_samples(tmp_path / "calib", random_samples(SHAPE, 16))
    return graph.save(tmp_path / "offset.onnx"), calib


def test_the_sample_is_repaired_with_every_multiplication_in_int8(qscope):
    sample = (SAMPLES / "fashion.onnx", SAMPLES / "calib")
    tune(qscope, *sample, "--min-int8-share=1")
    report = qscope.report(*sample, "--config=tuned.json", "--eval", SAMPLES / "eval")
    assert report["int8_mac_share"] == 1
    assert report["sqnr_db"] > 35


def test_a_convolution_keeps_its_kernel_when_its_reader_is_lifted(qscope, tmp_path):
    graph = Graph()
    x = graph.conv(graph.input("image", SHAPE), 3, 16, name="first")
    offset = graph.weights(1, 16, 16, 16, spread=100)
    x = graph.node("Sub", graph.node("Add", x, offset, name="up"), offset, name="down")
    graph.conv(x, 16, 16, name="last")
    study = graph.save(tmp_path / "m.onnx"), write_samples(tmp_path / "c", random_samples(SHAPE))
    _, layers = tune(qscope, *study)
    assert layers["up"]["precision"] == "fp32"
    assert layers["first"]["dequantize_output"] is False
    assert qscope.report(*study, "--config=tuned.json")["int8_mac_share"] == 1


def test_a_range_is_clipped_hard_where_quiet_values_count_most(qscope, tmp_path):
    """The values have a long tail, as a spectrum's do, and the model compresses them."""
    graph = Graph()
    x = graph.conv(graph.input("image", SHAPE), 3, 16, kernel=1, name="first")
    graph.node("Softsign", x, name="compress")
    model = graph.save(tmp_path / "m.onnx")
    samples = [np.sign(x) * np.expm1(1.7 * abs(x)) for x in random_samples(SHAPE, 64)]
    calib = write_samples(tmp_path / "c", samples[:32])
    _, layers = tune(qscope, model, calib)
    assert layers["first"]["activation_kind"] == "l1"
    tuned, by_l2 = (
        min(ort_sqnr_db(model, qscope.export(model, calib, *options), samples[32:]).values())
        for options in (["--config=tuned.json"], ["--config=tuned.json", "--set=*:kind=l2"])
    )
    assert tuned > by_l2 + 2


@pytest.mark.parametrize("activation", ["Relu", "HardSwish"])
def test_l2_spends_no_codes_on_what_a_later_activation_drops(qscope, tmp_path, activation):
    graph = Graph()
    x = graph.node("Conv", graph.input("image", SHAPE), graph.weights(4, 3, 1, 1) * 30, name="conv")
    x = graph.node("Reshape", x, np.int64([1, 4, 256]))
    x = graph.node("Add", x, np.float32([[-1], [0], [2], [5]]), name="bias")
    graph.node(activation, x)
    model, samples = graph.save(tmp_path / "m.onnx"), random_samples(SHAPE)
    study = model, write_samples(tmp_path / "c", samples), "--set=*:kind=l2"
    limited, whole = (
        min(ort_sqnr_db(model, qscope.export(*study, *options), samples).values())
        for options in ([], ["--set=conv:followed_by=none"])
    )
    assert limited > whole + 1.5


def test_layers_that_only_help_together_are_lifted_and_no_others(qscope, offset_study):
    tune(qscope, *offset_study, "--min-sqnr=28", "--precisions=int8,fp32")
    lifted = {name for name, x in precisions(qscope, *offset_study).items() if x == "fp32"}
    assert {"one", "two", "down"} <= lifted <= {"up", "one", "two", "down"}
    assert unseen_db(qscope, *offset_study) >= 28


@pytest.mark.parametrize("allowed", ["int8,int16", "int8,fp16", "int8,fp32"])
def test_a_goal_is_met_within_the_precisions_allowed(qscope, study, allowed):
    tune(qscope, *study, "--min-sqnr=55", f"--precisions={allowed}")
    assert allowed.split(",")[1] in precisions(qscope, *study).values()
    rows = qscope.report(*study, "--config=tuned.json", "--min-sqnr=55")["layers"]
    computing = [row for row in rows if row["op"] != "Flatten"]
    assert {row["precision"] for row in computing} <= set(allowed.split(","))
    assert unseen_db(qscope, *study) >= 54


def test_a_start_in_another_precision_is_not_chosen(qscope, study):
    tune(qscope, *study, "--min-sqnr=15", "--precisions=int16")
    assert set(precisions(qscope, *study).values()) == {"int16"}


def test_a_goal_that_the_start_meets_changes_nothing(qscope, study):
    tune(qscope, *study, "--min-sqnr=15")
    start = qscope.export(*study, to="start.json")
    assert (qscope.folder / "tuned.json").read_text() == start.read_text()


@pytest.mark.parametrize("pin", ["locked=true", "precision=fp16", "scale=0.05"])
def test_a_pinned_layer_is_left_as_it_is(qscope, study, pin):
    tune(qscope, *study, f"--set=pointwise:{pin}", "--min-sqnr=100", status=1)
    before = by_name(qscope.report(*study, f"--set=pointwise:{pin}")["layers"])
    after = by_name(qscope.report(*study, "--config=tuned.json")["layers"])
    assert after["pointwise"]["settings"] == before["pointwise"]["settings"]
    assert after["stem"]["settings"] != before["stem"]["settings"]


def test_a_key_that_the_user_set_is_kept(qscope, study):
    tune(qscope, *study, "--set=stem:activation_kind=kl,weight_bits=6")
    settings = by_name(qscope.report(*study, "--config=tuned.json")["layers"])["stem"]["settings"]
    assert {"activation_kind": "kl", "weight_bits": 6}.items() < settings.items()


@pytest.mark.parametrize("target", ["tensorrt", "tflite", "npu-pow2", "x86-avx2", "one-i16"])
def test_the_search_stays_within_the_target(qscope, study, target):
    outcome, _ = tune(qscope, *study, f"--target={target}")
    start = qscope.report(*study, f"--target={target}")["sqnr_db"]
    assert qscope.report(*study, "--config=tuned.json")["sqnr_db"] >= start - 0.5
    assert not outcome["missed"]


def test_without_a_goal_weights_alone_stay_quantized(qscope, study):
    tune(qscope, *study, "--set=*:mode=weight_only")
    before = qscope.report(*study, "--set=*:mode=weight_only")["weight_bytes"]
    assert qscope.report(*study, "--config=tuned.json")["weight_bytes"] == before


def text_study(folder):
    """A table with one loud row, which most of the file and of the error come from."""
    graph = Graph()
    table = graph.weights(4000, 128, spread=1)
    table[-1] *= 20
    x = graph.node("Gather", table, graph.input("ids", (1, 32), np.int64), name="table")
    for name in "abc":
        x = graph.node("MatMul", x, graph.weights(128, 128), name=name)
        x = graph.node("Add", x, graph.weights(128, spread=0.1))
        x = graph.node("LayerNormalization", x, np.ones(128, np.float32))
    samples = [graph.random.integers(3999, size=(1, 32)) for _ in range(8)]
    return graph.save(folder / "text.onnx"), write_samples(folder / "ids", samples)


@pytest.mark.parametrize("goals", [[], ["--min-int8-share=1"]])
def test_a_file_does_not_grow_unasked(qscope, tmp_path, goals):
    study = text_study(tmp_path)
    tune(qscope, *study, *goals)
    tuned = qscope.export(*study, "--config=tuned.json", to="tuned.onnx").stat().st_size
    assert tuned <= 1.05 * qscope.export(*study).stat().st_size


def test_products_become_dynamic_where_ranges_vary(qscope, tmp_path):
    graph, shape = Graph(), (1, 32, 128)
    x = graph.input("x", shape)
    for _ in range(3):
        x = graph.node("MatMul", x, graph.weights(128, 128))
        x = graph.node("Elu", graph.node("Add", x, graph.weights(128, spread=0.1)))
    model = graph.save(tmp_path / "model.onnx")
    *seen, loudest = (x * 1.5**i for i, x in enumerate(random_samples(shape, 9)))
    calib = write_samples(tmp_path / "calib", seen)
    outcome, _ = tune(qscope, model, calib)
    assert outcome["int8_mac_share"] == 1
    exported = qscope.export(model, calib, "--config=tuned.json")
    assert min(ort_sqnr_db(model, exported, [10 * loudest]).values()) > 25


def test_more_bytes_buy_more_accuracy_and_the_real_file_fits(qscope, tmp_path):
    model, calib = text_study(tmp_path)
    unseen = [np.random.default_rng(1).integers(3999, size=(1, 32))]
    figures = []
    for size in (320_000, 400_000, 620_000, 1_200_000):
        outcome, _ = tune(qscope, model, calib, f"--max-size={size // 1000}kB")
        exported = qscope.export(model, calib, "--config=tuned.json")
        assert outcome["file_bytes"] == exported.stat().st_size <= size
        figures += ort_sqnr_db(model, exported, unseen).values()
    assert figures == sorted(set(figures))
    outcome, _ = tune(qscope, model, calib, "--max-size=100kB", status=1)
    assert "more than --max-size 100000" in outcome["missed"][0]
    assert outcome["file_bytes"] < 320_000


def test_size_and_accuracy_are_met_together(qscope, tmp_path):
    study = text_study(tmp_path)
    outcome, _ = tune(qscope, *study, "--max-size=500kB", "--min-sqnr=17")
    assert outcome["file_bytes"] <= 500_000
    assert outcome["sqnr_db"] >= 17


def test_the_size_gate_is_exact(qscope, study):
    size = qscope.export(*study).stat().st_size
    assert qscope.report(*study, f"--max-size={size}")["file_bytes"] == size
    assert f"{size} bytes" in qscope("report", *study, f"--max-size={size - 1}", status=1).stderr


def test_a_share_is_kept_and_the_rest_is_spent(qscope, study):
    study = *study, "--target=tflite"  # where a lift leaves its neighbours their kernels
    whole, _ = tune(qscope, *study, "--min-int8-share=1")
    part, _ = tune(qscope, *study, "--min-int8-share=0.5")
    assert 0.5 <= qscope.report(*study, "--config=tuned.json")["int8_mac_share"] < 1
    assert part["sqnr_db"] > whole["sqnr_db"]


@pytest.mark.parametrize("cost", ["macs", "size", "latency"])
def test_the_curve_rises_up_to_the_float_model(qscope, study, cost):
    outcome, _ = tune(qscope, *study, f"--cost={cost}", "--precisions=int8,fp32")
    curve = [point for point in outcome["points"][1:] if not point["chosen"]]
    if cost == "size":  # So small a model is faster in float, so its time falls along the curve.
        assert [x["cost"] for x in curve] == sorted(x["cost"] for x in curve)
    assert [x["sqnr_db"] for x in curve] == sorted(x["sqnr_db"] for x in curve)
    assert curve[-1]["sqnr_db"] > 100
    assert curve[-1]["cost"] == pytest.approx(1, abs=0.05)


def test_the_result_depends_on_neither_threads_nor_memory_nor_an_interruption(qscope, study):
    goal = (*study, "--min-sqnr=50")
    cold = tune(qscope, *goal, "--db=:memory:", "--threads=1")
    assert tune(qscope, *goal, "--db=:memory:", "--threads=3", "--memory=1K") == cold
    cut, _ = tune(qscope, *goal, "--time=0.001", status=1)
    assert cut["interrupted"]
    assert tune(qscope, *goal) == cold


@pytest.mark.parametrize("count", [1, 3, 5])
def test_a_few_samples_give_a_config_but_meet_no_goal(qscope, tmp_path, study, count):
    few = write_samples(tmp_path / "few", random_samples(SHAPE, count))
    outcome, _ = tune(qscope, study[0], few, "--min-sqnr=60", status=1)
    assert "8 distinct" in outcome["missed"][-1]
    assert outcome["judged_samples"] == (count if count > 3 else 0)
    assert qscope.report(study[0], few, "--config=tuned.json")["sqnr_db"] >= 60


def test_a_few_samples_cannot_show_a_high_agreement(qscope, cnn):
    def run(goal, status):
        return qscope(
            "tune", *cnn, f"--min-agreement={goal}", "-o", "tuned.json", status=status
        ).stdout

    assert "vouch only for 0.6" in " ".join(run("99%", status=1).split())
    run("100%", status=0)
    text = run("80%", status=0)
    assert text.startswith("Agreement with fp32 ") and "int8 MACs  agreement" in text
    assert run("80%", status=0) == text


def test_task_goals_are_judged_on_held_out_samples(qscope):
    sample = (SAMPLES / "fashion.onnx", SAMPLES / "calib", "--eval", SAMPLES / "eval")
    goals = ("--min-agreement=0.98", "--max-accuracy-drop=0.5")
    qscope("report", *sample, *goals, "--analysis=errors", status=1)
    outcome, _ = tune(qscope, *sample, *goals)
    report = qscope.report(*sample, *goals, "--config=tuned.json")
    assert report["sqnr_db"] == pytest.approx(outcome["sqnr_db"])
