"""What the database holds makes a command faster, never different."""

import os
import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from PIL import Image
from stored import DATABASE, count, query
from support import PROGRAM, ROOT, SAMPLES, Graph, random_samples, small_cnn, write_samples

COLD = "--db=:memory:"
FASHION = (SAMPLES / "fashion.onnx", SAMPLES / "calib", "--samples=16")


@pytest.fixture
def database(tmp_path):
    return tmp_path / DATABASE


def assert_stored_whole(qscope, database, *arguments, analysis):
    """Whatever is computed is also saved, so an unchanged file means that nothing was."""
    arguments = (*arguments, f"--db={database}")
    cold = qscope.report(*arguments, analysis=analysis)
    before = database.read_bytes()
    assert qscope.report(*arguments, "--threads=1", analysis=analysis) == cold
    assert database.read_bytes() == before
    return cold


@pytest.mark.parametrize(
    ("analysis", "option"),
    [
        ("errors", "--kernels=native"),
        ("errors", "--set=stem:precision=fp16"),
        ("errors", "--set=stem:accumulator_bits=16"),
        ("quick", "--set=*:kind=l2"),
        ("full", "--target=tflite"),
    ],
)
def test_a_second_start_computes_nothing(qscope, cnn, database, analysis, option):
    assert_stored_whole(qscope, database, *cnn, option, analysis=analysis)


def test_findings_and_accuracy_are_stored(qscope, database):
    options = ("--eval", SAMPLES / "eval")
    assert assert_stored_whole(qscope, database, *FASHION, *options, analysis="quick")["findings"]


def test_parts_and_infinite_values_are_stored(qscope, tmp_path, database):
    graph = Graph()
    x = graph.dense(graph.input("x", (1, 8)), 8, 8)
    boxes = graph.node("Mul", x, np.float32(500))
    graph.node("Concat", boxes, graph.node("Sigmoid", x), axis=1, name="joined")
    graph.node("Exp", graph.node("Log", graph.node("Relu", x)), name="through_infinity")
    model = graph.save(tmp_path / "parts.onnx", "joined", "through_infinity")
    calib = write_samples(tmp_path / "calib", random_samples((1, 8)))
    assert_stored_whole(qscope, database, model, calib, analysis="full")
    assert count(database, "part_errors") > 0


@pytest.mark.parametrize("kind", ["min_max", "l2", "kl", "percentile", "sample_percentile"])
def test_a_stored_calibration_serves_every_kind(qscope, cnn, database, kind):
    qscope.report(*cnn, "--set=scores:precision=fp32")
    option = f"--set=*:activation_kind={kind}"
    assert qscope.report(*cnn, option) == qscope.report(*cnn, option, COLD)
    assert count(database, "calibrations") == 1


def test_a_stored_search_gives_the_same_config(qscope, tmp_path, cnn, database):
    def tune():
        printed = qscope("tune", *cnn, "--min-sqnr=50", "--format=json", "-o", "tuned.json").stdout
        return printed, (tmp_path / "tuned.json").read_text()

    cold = tune()
    assert query(database, "SELECT change, result_id FROM history") == [("tune", 1)]
    query(database, "UPDATE tunings SET time = 'first'")
    assert tune() == cold
    assert query(database, "SELECT time FROM tunings") == [("first",)]


@pytest.mark.parametrize(
    "change", ["", "UPDATE fit_arrays SET count = 1", "DELETE FROM fit_arrays"]
)
def test_stored_statistics_give_the_same_remedies(qscope, cnn, database, change):
    def exported(*options):
        remedies = "--set=@Conv:equalize=true,bias_correction=true,weight_rounding=compensated"
        return qscope.export(*cnn, remedies, *options).read_bytes()

    qscope.report(*cnn, "--set=stem:weight_rounding=compensated")
    cold = exported(COLD)
    assert exported() == cold
    assert count(database, "fits") == 4
    query(database, change)
    assert exported() == cold
    before = database.read_bytes()
    assert exported() == cold
    assert database.read_bytes() == before
    assert exported("--samples=4") == exported("--samples=4", COLD) != cold


def rewrite(path, write):
    """Changes a file and keeps its size and time, as a copy from an archive can."""
    before = path.stat()
    write(path)
    assert path.stat().st_size == before.st_size
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def assert_noticed(qscope, before, *arguments):
    after = qscope.report(*arguments)
    assert after == qscope.report(*arguments, COLD)
    assert after["outputs"] != before["outputs"]


def test_changed_weights(qscope, cnn):
    before = qscope.report(*cnn)
    rewrite(cnn[0], lambda path: small_cnn(path, seed=1))
    assert_noticed(qscope, before, *cnn)


def test_changed_external_weights(qscope, tmp_path, cnn):
    onnx.save(onnx.load(cnn[0]), cnn[0], save_as_external_data=True, location="w", size_threshold=0)
    before = qscope.report(*cnn)
    rewrite(tmp_path / "w", lambda path: (np.fromfile(path, np.float32) * 1.5).tofile(path))
    assert_noticed(qscope, before, *cnn)


@pytest.mark.parametrize("folder", ["calib", "eval"])
def test_a_changed_or_removed_sample(qscope, tmp_path, cnn, folder):
    write_samples(tmp_path / "eval", random_samples((1, 3, 16, 16), seed=1))
    sample, arguments = tmp_path / folder / "003.npy", (*cnn, "--eval=eval")
    before = qscope.report(*arguments)
    rewrite(sample, lambda path: np.save(path, 3 * np.load(path)))
    assert_noticed(qscope, before, *arguments)
    before = qscope.report(*arguments)
    sample.unlink()
    assert_noticed(qscope, before, *arguments)


def test_another_build_measures_again(qscope, tmp_path, cnn, database):
    qscope.report(*cnn)
    other = shutil.copy(PROGRAM, tmp_path / "rebuilt")
    command = [other, "report", *cnn, "--analysis=errors"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert count(database, "calibrations") == count(database, "results") == 2


def test_renamed_samples(qscope, cnn):
    qscope.report(*cnn, analysis="quick")
    for index, path in enumerate(sorted(cnn[1].iterdir())):
        path.rename(path.with_name(f"new{9 - index}.npy"))
    assert qscope.report(*cnn, analysis="quick") == qscope.report(*cnn, COLD, analysis="quick")


def test_changed_labels(qscope, tmp_path, cnn):
    guess = int(qscope.run(cnn[0], cnn[1] / "000.npy")["scores"].argmax())

    def write_labels(label):
        (tmp_path / "labels.csv").write_text("".join(f"{n:03d},{label}\n" for n in range(8)))

    write_labels(guess)
    before = qscope.report(*cnn, "--labels=labels.csv")
    write_labels((guess + 1) % 10)
    assert_noticed(qscope, before, *cnn, "--labels=labels.csv")


def test_a_changed_quantized_model(qscope, cnn):
    arguments = (*cnn, "--against", qscope.export(*cnn))
    before = qscope.report(*arguments)
    qscope.export(*cnn, "--samples=1")
    assert_noticed(qscope, before, *arguments)


def test_changed_pixels_or_preprocessing(qscope, tmp_path, cnn):
    (images := tmp_path / "images").mkdir()
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (4, 20, 30, 3))):
        Image.fromarray(pixels.astype(np.uint8)).save(images / f"{index}.bmp")
    study = (cnn[0], images, "--preprocess=unit")
    before = qscope.report(*study)
    for option in ("--color=bgr", "--resize=crop", "--mean=0.5", "--std=0.3", "--pixel-scale=1"):
        assert_noticed(qscope, before, *study, option)
    rewrite(images / "0.bmp", lambda path: Image.new("RGB", (30, 20)).save(path))
    assert_noticed(qscope, before, *study)


@pytest.mark.parametrize("kind", ["min_max", "l2", "sample_percentile"])
def test_added_samples_give_the_cold_result(qscope, cnn, kind):
    option = f"--set=*:activation_kind={kind}"
    qscope.report(*cnn, option)
    for name, sample in zip(("0", "004a", "z"), random_samples((1, 3, 16, 16), 3, 1), strict=True):
        np.save(cnn[1] / f"{name}.npy", 4 * sample)
    assert qscope.report(*cnn, option) == qscope.report(*cnn, option, COLD)


@pytest.mark.parametrize("forget", ["--calibrations", "--all", "last"])
def test_added_samples_extend_the_calibration_until_it_is_forgotten(qscope, cnn, database, forget):
    """An outlier is stored under another sample's digest, so it shows while that is not rerun."""

    def largest_input():
        text = "SELECT max FROM histograms WHERE tensor = 'image' ORDER BY calibration_id DESC"
        return query(database, text)[0][0]

    qscope.report(*cnn, "--samples=1", "--db=other.db")
    [(digest,)] = query(database.with_name("other.db"), "SELECT digest FROM samples")
    first = np.load(cnn[1] / "000.npy")
    np.save(cnn[1] / "000.npy", np.full_like(first, 1000))
    qscope.report(*cnn)
    query(database, "UPDATE samples SET digest = ? WHERE name = '000.npy'", digest)
    np.save(cnn[1] / "000.npy", first)
    np.save(cnn[1] / "added.npy", first / 2)
    qscope.report(*cnn)
    assert largest_input() == 1000

    for _ in range(count(database, "history") if forget == "last" else 1):
        qscope("history", "forget", forget)
    assert count(database, "calibrations") == count(database, "histograms") == 0
    qscope.report(*cnn)
    assert largest_input() == max(np.load(path).max() for path in cnn[1].iterdir())


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE results SET sqnr_db = 99",
        "UPDATE layer_errors SET own_noise = 2 * own_noise",
        "DELETE FROM layer_errors WHERE position = 0",
        "DELETE FROM worst_samples",
        "UPDATE histograms SET max = 2 * max",
        "UPDATE histograms SET bins = zeroblob(length(bins))",
        "UPDATE calibrations SET macs = zeroblob(length(macs))",
    ],
)
def test_changed_rows_are_made_again(qscope, cnn, database, change):
    cold = qscope("report", *cnn, "--format=json").stdout
    query(database, change)
    for noticed in (True, False):
        again = qscope("report", *cnn, "--format=json")
        assert again.stdout == cold
        assert ("changed" in again.stderr) == noticed


def test_the_documented_tables_and_queries(qscope, database):
    report = qscope.report(*FASHION, f"--db={database}", analysis="full")
    qscope.report(*FASHION, f"--db={database}", "--set=*:precision=int16")
    page = (ROOT / "docs" / "database.md").read_text()
    tables = query(database, "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
    assert [name for (name,) in tables if f"`{name}`" not in page] == ["sqlite_sequence"]

    worst, runs, bins = (query(database, text) for text in re.findall("(?s)```sql(.*?)```", page))
    ranked = sorted(report["layers"], key=lambda layer: -(layer.get("impact") or {"l2": 0})["l2"])
    assert [row[0] for row in worst] == [layer["name"] for layer in ranked[:5]]
    assert [row[-1] for row in runs] == [1, 0]
    assert runs[0][-2] == pytest.approx(report["sqnr_db"], abs=0.06)
    assert (bins[0][0], bins[-1][1], sum(row[2] for row in bins)) == (0, 1, 16 * 28 * 28)
