"""Audio, raw tensors, tables and other tools' files give the values that they hold."""

import base64
import io
import json
import wave

import numpy as np
import pytest
from support import Graph, ort_run, small_mlp, write_samples

ROWS = (np.random.default_rng(0).integers(-20000, 20000, (6, 1, 8)) / 32768).astype(np.float32)


def echo(folder, dtype=np.float32, **shapes):
    graph = Graph()
    outputs = [
        graph.node("Identity", graph.input(name, shape, dtype), name=f"{name}_out")
        for name, shape in shapes.items()
    ]
    return graph.save(folder / "echo.onnx", *outputs)


def only_row(name, row, count):
    return [f"--skip={name}[{other}]" for other in range(count) if other != row]


def write_wav(path, frames, rate=16000):
    frames = np.reshape(frames, (len(frames), -1))
    with wave.open(str(path), "wb") as file:
        file.setparams((frames.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(np.rint(frames * 32768).astype("<i2").tobytes())


@pytest.fixture
def mlp(tmp_path):
    return small_mlp(tmp_path / "mlp.onnx", (1, 8))


@pytest.fixture
def same_as_arrays(qscope, tmp_path, mlp):
    def check(given):
        clean = qscope.report(mlp, write_samples(tmp_path / "clean", ROWS), "--db=:memory:")
        report = qscope.report(mlp, given, "--db=:memory:")
        assert (report["samples"], report["sqnr_db"]) == (len(ROWS), clean["sqnr_db"])
        return report

    return check


@pytest.fixture
def labels(mlp):
    """Right for four of the six rows."""
    best = [int(np.argmax(*ort_run(mlp, [row]).values())) for row in ROWS]
    return [(label + (index < 2)) % 4 for index, label in enumerate(best)]


def assert_labelled(report):
    assert report["accuracy"]["fp32"] == pytest.approx(4 / 6)


def test_a_recording_is_cut_into_windows(tmp_path, same_as_arrays):
    write_wav(tmp_path / "talk.wav", np.append(ROWS, [0.5] * 7))
    same_as_arrays("talk.wav")


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((1, "time"), lambda x: x.mean(1)[None]),
        (("time",), lambda x: x.mean(1)),
        ((1, 2, 24), lambda x: x.T[None]),
        (("n", 24, 2), lambda x: x[None]),
        ((1, 1, 30), lambda x: np.pad(x.mean(1), (0, 6))[None, None]),
    ],
)
def test_channels_and_padding(qscope, tmp_path, shape, expected):
    write_wav(tmp_path / "a.wav", frames := ROWS.reshape(24, 2))
    result = qscope.run(echo(tmp_path, x=shape), "a.wav")["x_out"]
    np.testing.assert_array_equal(result, expected(frames))


def test_resampling_keeps_a_tone_and_drops_what_would_alias(qscope, tmp_path):
    def tone(hertz, rate):
        return 0.4 * np.sin(2 * np.pi * hertz * np.arange(rate // 10) / rate)

    write_wav(tmp_path / "a.wav", tone(440, 44100) + tone(12000, 44100), 44100)
    result = qscope.run(echo(tmp_path, x=("time",)), "a.wav", "--sample-rate=16000")["x_out"]
    np.testing.assert_allclose(result[200:-200], tone(440, 16000)[200:-200], atol=1e-3)


def test_mixed_rates_need_the_option(qscope, tmp_path, mlp):
    (folder := tmp_path / "audio").mkdir()
    write_wav(folder / "a.wav", ROWS.ravel())
    write_wav(folder / "b.wav", ROWS.ravel()[::-1], 8000)
    assert "--sample-rate" in qscope.refuses("report", mlp, folder)
    assert "8000 Hz" in qscope.refuses("report", mlp, "audio/a.wav", "--eval=audio/b.wav")
    assert qscope.report(mlp, folder, "--sample-rate=16000")["samples"] == 6 + 12


def test_audio_is_no_spectrogram(qscope, tmp_path):
    write_wav(tmp_path / "a.wav", ROWS.ravel())
    model = echo(tmp_path, x=(1, "time", 8))
    assert "qscope-prepare" in qscope.refuses("run", model, "a.wav", "-o", "y.npz")


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
@pytest.mark.parametrize("as_floats", [False, True])
def test_a_raw_file_has_the_inputs_type_or_float32(qscope, tmp_path, dtype, as_floats):
    np.array([3, 0, 200, 7], np.float32 if as_floats else dtype).tofile(tmp_path / "x.BIN")
    result = qscope.run(echo(tmp_path, dtype, x=("n", 4)), "x.BIN")["x_out"]
    assert result.tolist() == [[3, 0, 200, 7]]


def test_a_raw_file_of_doubles_is_not_two_samples(qscope, tmp_path, mlp):
    ROWS[0].astype(np.float64).tofile(tmp_path / "x.raw")
    assert "64 bytes are not one sample" in qscope.refuses("report", mlp, "x.raw")


@pytest.mark.parametrize("text", ["%out\r\nb:=b/0.npy a:=a/0.raw\r\n", "a/0.raw  b/0.npy", None])
def test_a_file_for_each_input(qscope, tmp_path, text):
    for name in "ab":
        (tmp_path / "set" / name).mkdir(parents=True)
    ROWS[0].tofile(tmp_path / "set/a/0.raw")
    np.save(tmp_path / "set/b/0.npy", ROWS[1])
    if text:
        (tmp_path / "set/list.txt").write_text(text)
    result = qscope.run(echo(tmp_path, a=(1, 8), b=(1, 8)), "set/list.txt" if text else "set")
    np.testing.assert_array_equal([result["a_out"], result["b_out"]], ROWS[:2])


def test_a_file_without_its_partner_is_named(qscope, tmp_path):
    (tmp_path / "set").mkdir()
    write_samples(tmp_path / "set/a", ROWS[:3])
    write_samples(tmp_path / "set/b", ROWS[:2])
    message = qscope.refuses("report", echo(tmp_path, a=(1, 8), b=(1, 8)), "set")
    assert "002.npy: it has 0 files for input 'b'" in message


def test_raw_files_beside_arrays_are_passed_over(tmp_path, same_as_arrays):
    (write_samples(tmp_path / "set", ROWS) / "weights.bin").write_bytes(bytes(32))
    same_as_arrays("set")


def test_safetensors(qscope, tmp_path, mlp, same_as_arrays):
    entry = {"dtype": "F32", "shape": [6, 8], "data_offsets": [0, ROWS.nbytes]}
    header = json.dumps({"__metadata__": {"format": "pt"}, "features": entry}).encode()
    content = len(header).to_bytes(8, "little") + header + ROWS.tobytes()
    (tmp_path / "set.safetensors").write_bytes(content)
    same_as_arrays("set.safetensors")
    (tmp_path / "set.safetensors").write_bytes(content[:-1])
    assert "cut short" in qscope.refuses("report", mlp, "set.safetensors")


def test_polygraphy_inputs(qscope, tmp_path, mlp, same_as_arrays):
    def encoded(row):
        np.save(buffer := io.BytesIO(), row)
        return {"features": {"array": base64.b64encode(buffer.getvalue()).decode()}}

    (tmp_path / "in.json").write_text(json.dumps([encoded(row) for row in ROWS]))
    same_as_arrays("in.json")
    assert qscope.report(mlp, "in.json", *only_row("in.json", 2, 6))["samples"] == 1


def test_a_gray_array_with_its_channel_last(qscope, tmp_path):
    result = qscope.run(echo(tmp_path, x=(1, 1, 6, 8)), ROWS.reshape(6, 8, 1))["x_out"]
    np.testing.assert_array_equal(result, ROWS.reshape(1, 1, 6, 8))


def test_an_archive_of_inputs_and_labels(tmp_path, same_as_arrays, labels):
    np.savez(tmp_path / "set.npz", y=labels, x=ROWS[:, 0])
    assert_labelled(same_as_arrays("set.npz"))
    np.savez(tmp_path / "set.npz", y=np.add(labels, 0.5), x=ROWS[:, 0])
    assert not same_as_arrays("set.npz").get("accuracy")


@pytest.mark.parametrize(("top", "form"), [("", "{} {}"), ("Run 2\nfile,label\n", '"{}","{}"')])
def test_a_list_of_paths_and_classes(tmp_path, same_as_arrays, labels, top, form):
    write_samples(tmp_path / "val", ROWS)
    lines = [form.format(f"{index:03d}.npy", label) for index, label in enumerate(labels)]
    (tmp_path / "val.txt").write_text(top + "\n".join(lines))
    assert_labelled(same_as_arrays("val.txt"))


def test_a_table_with_labels(tmp_path, same_as_arrays, labels):
    lines = ["id,a,b,c,d,e,f,g,h,Label"]
    for index, row in enumerate(ROWS):
        lines.append(",".join(map(str, [index, *row[0].tolist(), labels[index]])))
    (tmp_path / "table.csv").write_text("\n".join(lines))
    assert_labelled(same_as_arrays("table.csv"))


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-1.125,3",
        "\ufeffTrial 3;;\r\n\r\na;b;c\r\nm;m;s\r\n0,5;-1,125;3\r\n;;\r\n",
        '"a\nin m",b,c\r"0,5","\u22121,125",3\r',
        "\ta\tb\tc\n0\t0.5\t-1.125\t3\n",
        "# a b c\n5e-01  -1.125e+00  3\n",
        "0,1,2\n0.5,-1.125,3\n",
        "0,1,2,species\n0.5,-1.125,3,oak\n",
        "Name,400,410,420\nfirst,0.5,-1.125,3\n",
        '"a" "b" "c"\n"1" 0.5 -1.125 3\n',
        "name,u,v,y\nfirst,0.5,-1.125,3\n",
        "x_10,other,X_2,x_1\n3,9,-1.125,0.5\n",
    ],
)
def test_a_table_as_it_is_saved(qscope, tmp_path, text):
    (tmp_path / "table.CSV").write_bytes(text.encode())
    result = qscope.run(echo(tmp_path, x=("n", 3)), "table.CSV")["x_out"]
    assert result.tolist() == [[0.5, -1.125, 3]]


def test_columns_meet_inputs_by_name(qscope, tmp_path):
    (tmp_path / "table.csv").write_text("height,note,age\n1.5,tall,40\n")
    result = qscope.run(echo(tmp_path, age=("n", 1), height=("n",)), "table.csv")
    assert (result["age_out"].tolist(), result["height_out"].tolist()) == ([[40]], [1.5])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a;b\n1.234;2\n", "row 2: '1.234' may be a fraction or thousands"),
        (b'a,b\n"1,234",2.5\n', "row 2: '1,234' may be a fraction or thousands"),
        (b"0,5;1\n0.5;1\n", "row 2 has a decimal point and row 1 a decimal comma"),
        (b"a,b\n1,2\n\n3,\n", "row 4, column 'b': '' is not a plain number"),
        (b"a,b\nNA,2\n3,4\n", "row 2, column 'a': 'NA'"),
        (b"a,b\n,2\n3,4\n", "row 2, column 'a': ''"),
        (b"a,b\nNA,NA\n3,4\n", "row 2, column 'a': 'NA'"),
        (b"id,a,b\n0,1,2\nTotal,1,2\n", "row 3 is called 'total'"),
        (b"1,2,3\n", "3 columns of plain numbers, but the model takes 2"),
        (b"a,label\n1,2\n", "1 columns of plain numbers"),
        (b"text\nA sentence.\n", "qscope-prepare"),
        ("é,b\n1,2\n".encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_a_doubtful_table_is_refused(qscope, tmp_path, content, cause):
    (tmp_path / "table.csv").write_bytes(content)
    assert cause in qscope.refuses("run", echo(tmp_path, x=(1, 2)), "table.csv", "-o", "y.npz")
