"""Models of real size, with ONNX Runtime as the judge."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from support import (
    PROGRAM,
    Graph,
    by_name,
    ort_run,
    ort_sqnr_db,
    random_samples,
    read_samples,
    sqnr_db,
    write_samples,
)

pytestmark = pytest.mark.large

NAMES = ["resnet50_script", "resnet50_dynamo", "vit_b16_script", "vit_b16_dynamo", "minilm_l6"]
GIB = 1 << 30


def fetch(name):
    """Imported late, since only the large tests' environment has PyTorch."""
    import large_models

    return large_models.fetch(name)


def check_agreement(qscope, model, samples, *options):
    """Returns the report and the exported model's path."""
    study = model, write_samples(qscope.folder / "calib", samples), *options
    report, exported = qscope.report(*study), qscope.export(*study)
    onnx.checker.check_model(exported, full_check=True)
    claimed = by_name(report["outputs"])
    for name, real in ort_sqnr_db(model, exported, samples).items():
        print(f"{name}: {claimed[name]['sqnr_db']:.2f} dB reported, {real:.2f} dB exported")
        assert claimed[name]["sqnr_db"] == pytest.approx(real, abs=1)
    return report, exported


def check_run(qscope, model, sample):
    outputs = qscope.run(model, sample)
    for name, (expected,) in ort_run(model, [sample]).items():
        assert sqnr_db(expected, outputs[name]) > 70


@pytest.mark.parametrize("name", NAMES)
def test_fp32_outputs(qscope, name):
    folder = fetch(name)
    check_run(qscope, folder / "model.onnx", read_samples(folder / "calib")[0])


@pytest.mark.parametrize("name", NAMES)
def test_the_reported_error_is_the_exported_one(qscope, name):
    folder = fetch(name)
    samples = read_samples(folder / "calib")[:8]
    report, exported = check_agreement(qscope, folder / "model.onnx", samples)
    ort_run(exported, samples[:1])
    assert report["int8_mac_share"] > 0.99


def test_a_report_on_vit_b_stays_under_two_and_a_half_gibibytes(tmp_path):
    """GNU time reads the peak, because a child of this process would inherit its size."""
    folder, peak = fetch("vit_b16_script"), tmp_path / "peak"
    report = [PROGRAM, "report", folder / "model.onnx", folder / "calib", "--format=json"]
    command = ["time", "--format=%M", f"--output={peak}", *report, "--threads=2"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    gibibytes = int(peak.read_text()) * 1024 / GIB
    print(f"{gibibytes:.2f} GiB")
    assert json.loads(done.stdout)["samples"] == 32
    assert gibibytes < 2.5


def test_weights_past_two_gigabytes_are_read_and_written(qscope):
    width, depth = 4096, 35
    graph = Graph()
    x = graph.input("x", (1, width))
    for index in range(depth):
        x = graph.node("MatMul", x, f"w{index}", name=f"layer{index}")
    model = graph.model()
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    with (qscope.folder / "weights.bin").open("wb") as data:
        for index in range(depth):
            weights = (graph.random.random((width, width), np.float32) - 0.5) * (12 / width) ** 0.5
            tensor = model.graph.initializer.add(name=f"w{index}", dims=weights.shape)
            tensor.data_type, tensor.data_location = tensor.FLOAT, tensor.EXTERNAL
            place = {"location": "weights.bin", "offset": data.tell(), "length": weights.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            weights.tofile(data)
    path = qscope.folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    samples = random_samples((1, width), 2)
    try:
        check_run(qscope, path, samples[0])
        only_the_last = "--set=*:precision=fp32", f"--set=layer{depth - 1}:precision=int8"
        check_agreement(qscope, path, samples, *only_the_last)
        assert sum(file.stat().st_size for file in qscope.folder.glob("exported*")) > 2 * GIB
    finally:
        for file in (*qscope.folder.glob("exported*"), qscope.folder / "weights.bin"):
            file.unlink()
