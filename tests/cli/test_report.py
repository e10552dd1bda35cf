"""The figures of a report, against ONNX Runtime, and what its text shows of them."""

import fcntl
import os
import pty
import shlex
import struct
import subprocess
import termios

import numpy as np
import pytest
from reports import SHAPE, chain, field, validate
from support import (
    PROGRAM,
    Graph,
    by_name,
    ort_run,
    ort_sqnr_db,
    random_samples,
    read_samples,
    small_mlp,
    sqnr_db,
    write_samples,
)


def test_output_measures_are_those_of_the_exported_model(qscope, tmp_path):
    model = small_mlp(tmp_path / "mlp.onnx")
    calib = write_samples(tmp_path / "calib", random_samples(SHAPE, 16))
    samples = random_samples(SHAPE, 40, seed=1)
    coarse = ("--set", "*:weight_bits=3")
    reference = np.concatenate(ort_run(model, samples)["scores"])
    actual = np.concatenate(ort_run(qscope.export(model, calib, *coarse), samples)["scores"])
    labels = reference.argmax(1)
    labels[:4] = (labels[:4] + 1) % 4
    (tmp_path / "labels.csv").write_text(
        "".join(f"{i:03d}.npy,{x}\n" for i, x in enumerate(labels))
    )
    options = (
        "--eval",
        write_samples(tmp_path / "val", samples),
        "--labels",
        "labels.csv",
        *coarse,
    )

    report = validate(qscope.report(model, calib, *options))
    (output,) = report["outputs"]
    agreed = int(np.sum(reference.argmax(1) == actual.argmax(1)))
    correct = np.mean(actual.argmax(1) == labels)
    cosine = np.sum(reference * actual) / np.linalg.norm(reference) / np.linalg.norm(actual)
    by_sample = [sqnr_db(*pair) for pair in zip(reference, actual, strict=True)]
    assert agreed < 40
    assert (report["samples"], report["held_out"]) == (40, True)
    assert report["sqnr_db"] == pytest.approx(sqnr_db(reference, actual), abs=0.05)
    assert report["sqnr_db_low"] < report["sqnr_db"] < report["sqnr_db_high"]
    assert output["cosine"] == pytest.approx(cosine, abs=1e-4)
    assert output["max_abs_error"] == pytest.approx(np.abs(reference - actual).max(), rel=0.02)
    assert report["agreement"] == pytest.approx(agreed / 40)
    assert report["accuracy"] == pytest.approx({"fp32": 0.9, "quantized": correct, "labelled": 40})
    assert report["worst_samples"][0]["name"] == f"{np.argmin(by_sample):03d}.npy"

    text = qscope("report", model, calib, *options).stdout
    agreement, verdict, measures = text.splitlines()[:3]
    assert agreement.startswith(f"Agreement with fp32 is {agreed / 40:.1%}")
    assert f"SQNR {report['sqnr_db']:.1f} dB" in verdict
    assert f"{report['sqnr_db_low']:.1f} to {report['sqnr_db_high']:.1f}" in verdict
    assert f"on {agreed} of 40" in measures
    assert f"from 90.0% to {100 * correct:.1f}%" in " ".join(text.split())
    assert f"cosine {cosine:.3f}"[:-1] in field(text, "Output")
    assert "40 held-out" in field(text, "Measured")
    assert field(text, "Worst on").startswith(report["worst_samples"][0]["name"])


def test_figures_on_calibration_data_are_marked(qscope, cnn):
    assert "calibration data" in field(qscope("report", *cnn).stdout, "Measured")
    assert not qscope.report(*cnn)["held_out"]


@pytest.mark.parametrize(("growth", "ready"), [(1.0, True), (1.5, False)])
def test_readiness(qscope, tmp_path, growth, ready):
    samples = [np.tanh(x) * growth**index for index, x in enumerate(random_samples((1024, 8), 64))]
    study = small_mlp(tmp_path / "mlp.onnx"), write_samples(tmp_path / "calib", samples)
    assert qscope.report(*study)["calibration"]["ready"] == ready
    text = qscope("report", *study, "--analysis=errors").stdout
    assert ("too few" not in field(text, "Calibrated")) == ready


def test_the_split_names_the_source_of_the_error(qscope, tmp_path):
    study = (*chain(tmp_path), "--set", "third:weight_bits=3")
    layers = by_name(validate(qscope.report(*study, analysis="full"))["layers"])
    assert layers["third"]["split"]["weight_rounding"] > 0.95
    assert layers["third"]["impact"]["samples"] == 16
    text = qscope("report", *study).stdout
    worst = text.split("Worst layers")[1].splitlines()[2]
    assert worst.split()[1] == "third"
    assert "weight rounding" in worst


def test_overflows_and_stray_are_shown(qscope, tmp_path):
    graph = Graph()
    graph.node("MatMul", graph.input("x", (1, 64)), np.ones((64, 4), np.float32), name="sum")
    calib = write_samples(tmp_path / "calib", [np.full((1, 64), x, np.float32) for x in (0, 1)])
    study = (graph.save(tmp_path / "sum.onnx"), calib, "--set", "sum:accumulator_bits=16")
    layer = by_name(validate(qscope.report(*study))["layers"])["sum"]
    assert layer["overflows"] > 0
    # The weights are narrowed to 64, and each run of 32 products with 255 saturates at 32767.
    assert layer["stray"]["l2"] == pytest.approx(1 - 32767 / (32 * 255 * 64), abs=0.01)
    text = qscope("report", *study, "--analysis=errors").stdout
    assert field(text, "Overflows") == f"{layer['overflows']} in 1 layer, most in sum"
    assert "most in sum" in field(text, "Kernels")


def test_native_kernels_are_compared_with_exact_sums(qscope, cnn):
    assert validate(qscope.report(*cnn, "--kernels=native"))["kernels"] == "native"
    text = qscope("report", *cnn, "--kernels=native", "--analysis=errors").stdout
    assert "exact sums" in field(text, "Kernels")
    assert "ran natively" in text and "did not" not in text


def test_layers_without_a_native_kernel_are_not_called_exact(qscope, cnn):
    options = "--kernels=native", "--analysis=errors", "--set=*:weight_symmetric=false"
    kernels = field(qscope("report", *cnn, *options).stdout, "Kernels")
    assert "no layer ran natively" in kernels and "exact" not in kernels


def test_histograms_hold_the_calibration_values(qscope, cnn):
    values = np.stack(read_samples(cnn[1]))
    (tensor,) = by_name(validate(qscope.report(*cnn, "--histograms"))["layers"])["image"]["tensors"]
    assert (tensor["min"], tensor["max"]) == pytest.approx((values.min(), values.max()))
    expected, _ = np.histogram(values, len(tensor["histogram"]))
    assert np.cumsum(tensor["histogram"]) == pytest.approx(
        np.cumsum(expected), abs=values.size / 200
    )
    assert tensor["channels"]["max"] == pytest.approx(values.max((0, 1, 3, 4)))
    assert tensor["max_sample"] == f"{values.max((1, 2, 3, 4)).argmax():03d}.npy"
    assert "histogram" not in qscope.report(*cnn)["layers"][0]["tensors"][0]


def test_a_layer_in_detail_says_what_other_settings_give(qscope, tmp_path):
    study = chain(tmp_path, spread=100)
    detail = validate(qscope.report(*study, "--layer=second"))["detail"]
    (wider,) = [row for row in detail["what_if"] if row["label"] == "int16"]
    applied = qscope.report(*study, *wider["fix"], analysis="errors")
    assert wider["settings"] == {"precision": "int16"}
    assert wider["sqnr_db"] == pytest.approx(applied["sqnr_db"], abs=0.01)
    assert "precision=int16" in qscope("report", *study, "--layer=second").stdout
    assert qscope.report(*study, "--layer=3")["detail"] == detail


def test_the_printed_command_writes_the_model_that_it_promises(qscope, tmp_path):
    model, calib = chain(tmp_path, spread=300)
    text = qscope("report", model, calib).stdout
    assert 0 < text.index("Findings") < text.index("Worst layers")
    (command,) = [line for line in text.splitlines() if line.startswith("   qscope export")]
    qscope(*shlex.split(command)[1:])
    report = validate(qscope.report(model, calib, analysis="quick"))
    measured = ort_sqnr_db(model, tmp_path / "chain.int8.onnx", read_samples(calib))["last"]
    assert measured == pytest.approx(report["findings"][-1]["sqnr_db_after"], abs=0.3)
    assert measured > report["sqnr_db"] + 10
    fixes = [word for finding in report["findings"] for word in finding["fix"]]
    by_hand = qscope.export(model, calib, *fixes)
    assert by_hand.read_bytes() == (tmp_path / "chain.int8.onnx").read_bytes()
    assert "--fixes is 99" in qscope.refuses("export", model, calib, "--fixes=99", "-o", "x.onnx")


def in_terminal(folder, columns, *arguments):
    """The lines that the program prints on a terminal of this width."""
    screen, line = pty.openpty()
    fcntl.ioctl(line, termios.TIOCSWINSZ, struct.pack("4H", 40, columns, 0, 0))
    with subprocess.Popen([PROGRAM, *arguments], cwd=folder, stdout=line) as process:
        os.close(line)
        printed = b""
        try:
            while chunk := os.read(screen, 4096):
                printed += chunk
        except OSError:  # How a terminal says that its other end was closed.
            os.close(screen)
    assert process.returncode == 0
    return printed.decode().splitlines()


@pytest.mark.parametrize("columns", [80, 132])
def test_the_text_fits_one_screen_unless_all_is_given(qscope, tmp_path, columns):
    names = [f"/backbone/stages.{index}/blocks.0/mixer/projection/Gemm" for index in range(40)]
    study = chain(tmp_path, names, spread=300)
    lines = in_terminal(tmp_path, columns, "report", *study)
    assert sum(1 + max(len(line) - 1, 0) // columns for line in lines) < 36
    assert max(len(line) for line in lines if not line.startswith("   ")) <= columns
    everything = qscope("report", *study, "--all").stdout
    assert all(name in everything for name in names)


def test_without_a_terminal_the_bare_command_prints_the_report(qscope, cnn):
    assert qscope(*cnn).stdout == qscope("report", *cnn, "--db=:memory:").stdout
