"""Arrays reach the model as NumPy reads them, in every form that a set can take."""

import pickle
import struct

import numpy as np
import pytest
from onnx import numpy_helper
from support import Graph, ort_run, random_samples, small_mlp, sqnr_db, write_samples

ARRAY = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4)
ROWS = np.stack(random_samples((8,), count=6))


def echo(folder, shape, dtype=np.float32):
    graph = Graph()
    graph.node("Identity", graph.input("x", shape, dtype), name="y")
    return graph.save(folder / "echo.onnx")


def difference(folder, shape):
    graph = Graph()
    graph.node("Sub", graph.input("a", shape), graph.input("b", shape), name="y")
    return graph.save(folder / "difference.onnx")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f2", ">f4", ">f8", "i1", ">i2", "<i8", "u1", ">u4", "u8", "?"])
def test_any_type_and_order(qscope, tmp_path, dtype, order):
    array = ARRAY.astype(dtype, order=order)
    result = qscope.run(echo(tmp_path, ARRAY.shape), array)["y"]
    np.testing.assert_array_equal(result, array.astype(np.float32), strict=True)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_npy_versions(qscope, tmp_path, version):
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, ARRAY, version)
    np.testing.assert_array_equal(qscope.run(echo(tmp_path, ARRAY.shape), "x.npy")["y"], ARRAY)


@pytest.mark.parametrize(
    ("declared", "given", "taken"),
    [
        ((1, 2, 3, 4), (2, 3, 4), (1, 2, 3, 4)),
        ((1, 2, 3, 4), (1, 1, 2, 3, 4), (1, 2, 3, 4)),
        (("n", 1, 6, 4), (6, 4), (1, 1, 6, 4)),
        (("n", 4), (6, 4), (6, 4)),
        (("n", "t", 4), (6, 4), (1, 6, 4)),
    ],
)
def test_axes_of_length_one_may_be_left_out(qscope, tmp_path, declared, given, taken):
    result = qscope.run(echo(tmp_path, declared), ARRAY.reshape(given))["y"]
    np.testing.assert_array_equal(result, ARRAY.reshape(taken), strict=True)


def test_channels_at_the_wrong_end_are_refused(qscope, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((5, 6, 1), np.float32))
    message = qscope.refuses("run", echo(tmp_path, ("n", 1, "h", "w")), "x.npy", "-o", "y.npz")
    assert "5x6x1" in message
    assert "moveaxis" in message


@pytest.mark.parametrize("number", [0.5, 300, -1, np.nan])
def test_integer_inputs_are_never_rounded_or_wrapped(qscope, tmp_path, number):
    model = echo(tmp_path, (1, 2), np.uint8)
    assert qscope.run(model, np.array([[7.0, 255.0]]))["y"].tolist() == [[7, 255]]
    np.save(tmp_path / "x.npy", np.array([[7.0, number]]))
    assert "takes uint8" in qscope.refuses("run", model, "x.npy", "-o", "y.npz")


def test_several_inputs_by_name_or_order(qscope, tmp_path):
    model = difference(tmp_path, ARRAY.shape)
    np.savez_compressed(tmp_path / "named.npz", b=ARRAY, extra=np.zeros(3), a=3 * ARRAY)
    np.savez(tmp_path / "ordered.npz", 3 * ARRAY, ARRAY)
    (tmp_path / "test_data_set_0").mkdir()
    for index, array in enumerate([3 * ARRAY, ARRAY]):
        proto = numpy_helper.from_array(array).SerializeToString()
        (tmp_path / "test_data_set_0" / f"input_{index}.pb").write_bytes(proto)
    for sample in ("named.npz", "ordered.npz", "test_data_set_0"):
        np.testing.assert_array_equal(qscope.run(model, sample)["y"], 2 * ARRAY)
    np.savez(tmp_path / "other.npz", a=ARRAY, c=ARRAY)
    assert "no array named 'b'" in qscope.refuses("run", model, "other.npz", "-o", "y.npz")


def save_form(form, folder):
    """Saves ROWS and returns the path to give as the set."""
    if form == "stack":
        np.save(folder / "set.npy", ROWS)
    elif form == "stack of batches":
        np.save(folder / "set.npy", ROWS[:, None])
    elif form == "column-major stack":
        np.save(folder / "set.npy", np.asfortranarray(ROWS))
    elif form == "archive":
        np.savez(folder / "set.npz", features=ROWS)
    elif form == "compressed archive":
        np.savez_compressed(folder / "set.npz", anything=ROWS)
    elif form == "list":
        write_samples(folder / "files", ROWS)
        lines = "".join(f"files\\{index:03d}.npy\r\n\r\n" for index in range(len(ROWS)))
        (folder / "set.txt").write_text(f"# by hand\r\n{lines}", "utf-8-sig")
    elif form == "test data sets":
        for index, row in enumerate(ROWS):
            (case := folder / "set" / f"test_data_set_{index}").mkdir(parents=True)
            for name in ("input_0.pb", "output_0.pb"):
                (case / name).write_bytes(numpy_helper.from_array(row[None]).SerializeToString())
    elif form == "folder of compressed stacks":
        (folder / "set").mkdir()
        for index, rows in enumerate(np.split(ROWS, 3)):
            np.savez_compressed(folder / "set" / f"{index}.npz", rows[:, None])
    else:
        untidy = write_samples(folder / "set", ROWS[:3])
        write_samples(untidy / "żółć 数据", ROWS[3:])
        (untidy / "000.npy").rename(untidy / "000.NPY")
        (untidy / "README.md").write_text("BMW parts")
        (untidy / "._001.npy").write_bytes(b"\0\5")
        (untidy / "loop").symlink_to(".")
    return next(folder.glob("set*"))


@pytest.mark.parametrize("batch", ["batch", 1])
@pytest.mark.parametrize(
    "form",
    [
        *("stack", "stack of batches", "column-major stack", "archive", "compressed archive"),
        *("list", "test data sets", "folder of compressed stacks", "untidy folder"),
    ],
)
def test_every_form_of_set_gives_one_result(qscope, tmp_path, form, batch):
    model = small_mlp(tmp_path / "mlp.onnx", (batch, 8))
    plain = qscope.report(model, write_samples(tmp_path / "plain", ROWS[:, None]), "--db=:memory:")
    report = qscope.report(model, save_form(form, tmp_path), "--db=:memory:")
    assert report["samples"] == len(ROWS)
    assert report["sqnr_db"] == pytest.approx(plain["sqnr_db"], abs=1e-6)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_late_row_of_a_long_archive(qscope, tmp_path, save):
    rows = np.stack(random_samples((3000,), count=3))
    model = echo(tmp_path, (3, 3000))
    save(tmp_path / "x.npz", x=np.concatenate([rows, rows[:1]]))
    np.testing.assert_array_equal(qscope.run(model, "x.npz")["y"], rows)


def test_a_stack_is_split_with_its_vector_of_lengths(qscope, tmp_path):
    graph = Graph()
    lengths = graph.node("Unsqueeze", graph.input("lengths", ("n",)), np.array([1]))
    graph.node("Mul", graph.input("x", ("n", 8)), lengths)
    np.savez(tmp_path / "stack.npz", x=ROWS, lengths=np.arange(1, len(ROWS) + 1))
    assert qscope.report(graph.save(tmp_path / "model.onnx"), "stack.npz")["samples"] == len(ROWS)


def test_single_items_fill_a_fixed_batch(qscope, tmp_path):
    model = small_mlp(tmp_path / "mlp.onnx", (4, 8))
    calib = write_samples(tmp_path / "calib", ROWS)
    assert "left out 2 of 6" in qscope("run", model, calib, "-o", "y.npz").stderr
    expected = ort_run(model, [ROWS[:4], ROWS[[0, 0, 0, 0]]])["scores"]
    assert sqnr_db(expected[0], qscope.run(model, calib)["scores"]) > 100
    assert sqnr_db(expected[1], qscope.run(model, ROWS[0])["scores"]) > 100


def test_samples_are_spread_evenly_after_skipping(qscope, tmp_path):
    model = small_mlp(tmp_path / "mlp.onnx")
    np.save(tmp_path / "stack.npy", ROWS)
    calib = write_samples(tmp_path / "calib", ROWS)
    expected = qscope.report(model, write_samples(tmp_path / "chosen", ROWS[[1, 4]]))["sqnr_db"]
    for path, *skipped in [
        (calib, "000.npy", "calib/002.npy"),
        ("stack.npy", "stack.npy[0]", "./stack.npy[2]"),
    ]:
        options = ("--db=:memory:", "--samples=2", *(f"--skip={name}" for name in skipped))
        assert qscope.report(model, path, *options)["sqnr_db"] == pytest.approx(expected)
    assert "names no sample" in qscope.refuses("report", model, calib, "--skip=009.npy")


def test_skipping_with_two_sets(qscope, tmp_path):
    model = small_mlp(tmp_path / "mlp.onnx")
    write_samples(tmp_path / "calib", [-row for row in ROWS[:3]])
    write_samples(tmp_path / "eval", ROWS)
    for name, measured in [("001.npy", 6), ("005.npy", 5), ("eval/001.npy", 5)]:
        assert qscope.report(model, "calib", "--eval=eval", "--skip", name)["samples"] == measured
    assert "--skip 9.npy names no sample in calib or eval" in qscope.refuses(
        "report", model, "calib", "--eval=eval", "--skip=9.npy"
    )
    (tmp_path / "eval" / "001.npy").write_bytes(b"")
    assert "--skip 'eval/001.npy'" in qscope.refuses("report", model, "calib", "--eval=eval")


def test_a_name_skipped_by_a_config_may_be_absent(qscope, tmp_path):
    model, calib = small_mlp(tmp_path / "mlp.onnx"), write_samples(tmp_path / "calib", ROWS)
    config = qscope.export(model, calib, "--skip=001.npy", to="config.json")
    assert qscope.report(model, calib, "--config", config)["samples"] == len(ROWS) - 1
    (calib / "001.npy").unlink()
    assert qscope.report(model, calib, "--config", config)["samples"] == len(ROWS) - 1


def write_flipped(path):
    np.savez(path, features=np.full(8, 1.5, np.float32))
    path.write_bytes(path.read_bytes().replace(struct.pack("f", 1.5), struct.pack("f", 2.5), 1))


def write_cut(path):
    np.save(path, ROWS[0])
    path.write_bytes(path.read_bytes()[:-1])


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("bad.npy", lambda path: path.write_bytes(b""), "empty"),
        ("bad.npy", write_cut, "cut short"),
        ("bad.npy", lambda path: np.save(path, np.zeros(7)), "is 7 where input 'features' takes"),
        ("bad.npy", lambda path: np.save(path, {"x": 1}), "numpy.savez"),
        ("bad.npy", lambda path: path.write_bytes(pickle.dumps(ROWS)), "pickle"),
        ("bad.npy", lambda path: np.save(path, np.zeros(8, complex)), "c16"),
        ("bad.npz", lambda path: path.write_bytes(b"PK\3\4 and no more"), "damaged"),
        ("bad.npz", write_flipped, "damaged"),
        ("bad.webp", lambda path: path.write_bytes(b"RIFF"), "not a .npy"),
    ],
)
def test_a_bad_sample_is_named_and_can_be_skipped(qscope, tmp_path, name, write, cause):
    model, calib = small_mlp(tmp_path / "mlp.onnx"), write_samples(tmp_path / "calib", ROWS)
    write(calib / name)
    message = qscope.refuses("report", model, calib)
    assert cause in message
    assert f"--skip '{name}'" in message
    assert qscope.report(model, calib, "--skip", name)["samples"] == len(ROWS)


def test_a_set_without_samples(qscope, tmp_path):
    model = small_mlp(tmp_path / "mlp.onnx")
    assert "No such file" in qscope.refuses("report", model, "calib")
    assert "holds no samples" in qscope.refuses("report", model, write_samples(tmp_path / "c", []))


@pytest.mark.parametrize("given", ["set", "set/rows.pkl"])
def test_pickles_are_refused_with_the_way_to_save(qscope, tmp_path, given):
    (write_samples(tmp_path / "set", []) / "rows.pkl").write_bytes(pickle.dumps(ROWS))
    assert "numpy.save" in qscope.refuses("report", small_mlp(tmp_path / "mlp.onnx"), given)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [("x=1x3", "does not fit"), ("z=1x4", "'x'"), ("x=1xa", "must look like"), ("x=2x4", "2x4")],
)
def test_a_wrong_shape_option(qscope, tmp_path, shape, cause):
    np.save(tmp_path / "x.npy", np.zeros((3, 5)))
    model = echo(tmp_path, ("n", 4))
    assert cause in qscope.refuses("run", model, "x.npy", "-o", "y.npz", f"--shape={shape}")
