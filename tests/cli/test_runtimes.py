"""--runtime: ONNX Runtime, the scripts in the docs, and runtimes that misbehave."""

import contextlib
import json
import os
import re
import select
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from reports import HOSTILE_NAMES, chain, validate
from support import (
    PROGRAM,
    ROOT,
    Graph,
    by_name,
    ort_run,
    random_samples,
    read_samples,
    sqnr_db,
    write_samples,
)

ORT = "--runtime=onnxruntime"


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    """Our Python for the adapters, and a check that no temporary file is left."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("QSCOPE_PYTHON", sys.executable)
    monkeypatch.setenv("PATH", f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}")
    yield
    assert not list((tmp_path / "tmp").glob("qscope-*"))


def executable(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def documented(language):
    page = (ROOT / "docs/runtimes.md").read_text()
    return re.search(rf"```{language}\n(.*?)```", page, re.S)[1]


def mock(folder, code):
    """The docs' runtime, which runs `code` before each answer."""
    script = documented("python").replace('    print("ok"', f'    {code}\n    print("ok"')
    return f"--runtime={executable(folder / 'my runtime', script)}"


def real_sqnr_db(model, exported, calib, output="scores"):
    samples = read_samples(calib)
    actual = ort_run(exported, samples, precise=False)
    return sqnr_db(ort_run(model, samples)[output], actual[output])


def test_onnxruntime_gives_its_own_error_kernels_and_share(qscope, cnn):
    options = ("--set", "stem:precision=fp32")
    deployed = validate(qscope.report(*cnn, ORT, *options))["deployed"]
    expected = real_sqnr_db(cnn[0], qscope.export(*cnn, *options), cnn[1])
    assert deployed["sqnr_db"] == pytest.approx(expected, abs=0.01)
    layers = by_name(deployed["layers"])
    assert "QLinearConv" in layers["pointwise"]["kernel"]
    assert not layers["stem"]["int8"]
    macs = {"stem": 256 * 8 * 27, "depthwise": 256 * 8 * 9, "pointwise": 256 * 64, "scores": 80}
    share = sum(count for name, count in macs.items() if layers[name]["int8"]) / sum(macs.values())
    assert deployed["int8_mac_share"] == pytest.approx(share)
    assert deployed["speedup"] == pytest.approx(deployed["fp32_seconds"] / deployed["seconds"])


def test_onnxruntime_starts_no_telemetry_session(qscope, cnn, tmp_path, monkeypatch):
    """Such a session leaves a file in TMPDIR."""
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    qscope.report(*cnn, "--analysis=errors", ORT)
    assert not list((tmp_path / "tmp").iterdir())


def test_the_scores_ahead_of_an_argmax_are_what_is_judged(qscope, tmp_path):
    graph = Graph()
    graph.node("ArgMax", graph.dense(graph.input("x", (1, 8)), 8, 6, name="scores"), axis=1)
    study = graph.save(tmp_path / "m.onnx"), write_samples(tmp_path / "c", random_samples((1, 8)))
    report = qscope.report(*study, "--runtime=qscope")
    assert report["deployed"]["worst_output"] == "scores"
    assert report["deployed"]["sqnr_db"] == pytest.approx(report["sqnr_db"], abs=0.1)
    assert report["deployed"]["speedup"] is None


def test_names_stay_text(qscope, tmp_path):
    page = qscope("report", *chain(tmp_path, HOSTILE_NAMES), ORT, "--format=html").stdout
    assert "Kernels in onnxruntime" in page
    assert "<img src=x" not in page
    assert "\x1b" not in page


def test_the_documented_scripts_reach_a_board(qscope, cnn, tmp_path):
    """The board is a folder, and ssh and scp are stand-ins that work in it."""
    board = tmp_path / "board"
    board.mkdir()
    executable(board / "runner", documented("python"))
    at = shlex.quote(str(board))
    executable(tmp_path / "ssh", f'#!/bin/sh\n[ "$1" != -n ] || shift\nshift\ncd {at}\nexec "$@"\n')
    executable(tmp_path / "scp", f"#!/bin/bash\nshift\ncp ${{@/board:/{at}/}}\n")
    # Each request starts Python anew, so there are few of them.
    executable(tmp_path / "on-board.sh", documented("sh"))
    calib = write_samples(tmp_path / "two", read_samples(cnn[1])[:2])
    deployed = qscope.report(cnn[0], calib, "--runtime=./on-board.sh")["deployed"]
    expected = real_sqnr_db(cnn[0], qscope.export(cnn[0], calib), calib)
    assert deployed["sqnr_db"] == pytest.approx(expected, abs=0.01)
    assert deployed["speedup"] > 0
    assert deployed["int8_mac_share"] is None


def test_gates_judge_the_runtime(qscope, cnn, tmp_path):
    halves = "verb == 'run' and np.save('output0.npy', np.load('output0.npy') / 2)"
    times = "answer = (1 if 'int8' in os.path.basename(path) else 3) if verb == 'time' else ''"
    runtime = mock(tmp_path, f"{halves}; {times}")
    gates = ("--min-sqnr=15", "--min-speedup=3.5", "--min-int8-share=0.5")
    report = qscope.report(*cnn, runtime, *gates, status=1)
    assert report["sqnr_db"] > 15
    assert report["deployed"]["sqnr_db"] == pytest.approx(20 * np.log10(2), abs=0.5)
    accuracy, share, speed = report["gates"]["missed"]
    assert "--min-sqnr" in accuracy
    assert "is not told" in share
    assert "is 3, below --min-speedup 3.5" in speed
    said = qscope("export", *cnn, runtime, "--min-speedup=3", "-o", "a.onnx").stderr
    assert re.search(r"3\.00\stimes", said)
    qscope("export", *cnn, runtime, "--min-speedup=4", "-o", "b.onnx", status=1)
    estimated = qscope("report", *cnn, "--min-speedup=50", "--analysis=errors", status=1)
    assert "estimated speed-up" in estimated.stdout + estimated.stderr


def test_tune_takes_another_point_where_its_choice_fails_in_the_runtime(qscope, cnn, tmp_path):
    slow_first = "if verb == 'time': answer = 1 if re.search('int8-[2-9]', path) else 3"
    runtime = mock(tmp_path, f"import re\n    {slow_first}"), "--min-speedup=2"
    command = ("tune", *cnn, "--format=json", "-o")
    plain = json.loads(qscope(*command, "plain.json").stdout)
    checked = json.loads(qscope(*command, "checked.json", *runtime).stdout)
    assert [p["chosen"] for p in plain["points"]] != [p["chosen"] for p in checked["points"]]
    expected = real_sqnr_db(cnn[0], qscope.export(*cnn, "--config=checked.json"), cnn[1])
    # The point may be the float model, whose error is only the order of its sums.
    assert min(checked["deployed"]["sqnr_db"], 100) == pytest.approx(min(expected, 100), abs=0.01)


# A runtime whose integer kernel for one layer is off by some codes.
FAULTY_KERNEL = """
import onnx
def spoiled(path):
    model = onnx.load(path)
    made = {node.output[0]: node for node in model.graph.node}
    weights = made.get(made["pointwise"].input[1])
    for tensor in model.graph.initializer:
        if weights and tensor.name == weights.input[0]:
            tensor.raw_data = (np.frombuffer(tensor.raw_data, np.int8) // 2).tobytes()
    return model.SerializeToString()
"""


def test_the_first_layer_that_departs_is_a_finding_whose_fix_holds(qscope, cnn, tmp_path):
    script = documented("python").replace("Session(path", "Session(spoiled(path)")
    script = script.replace("os.chdir", FAULTY_KERNEL + "os.chdir").replace('"time"', '"untimed"')
    runtime = f"--runtime={executable(tmp_path / 'faulty', script)}"
    portable = "--set=*:weight_bits=7"
    deployed = validate(qscope.report(*cnn, runtime, portable))["deployed"]
    (finding,) = deployed["findings"]
    assert (finding["cause"], finding["layer"]) == ("runtime_departure", "pointwise")
    assert finding["sqnr_db_before"] == deployed["sqnr_db"]
    fixed = qscope.export(*cnn, portable, *finding["fix"])
    assert finding["sqnr_db_after"] == pytest.approx(real_sqnr_db(cnn[0], fixed, cnn[1]), abs=0.01)
    assert finding["sqnr_db_after"] > deployed["sqnr_db"] + 10
    assert not qscope.report(*cnn, runtime, portable, *finding["fix"])["deployed"]["findings"]
    count = len(qscope.report(*cnn, portable, analysis="quick")["findings"]) + 1
    fixes = portable, f"--fixes={count}"
    assert "--fixes is" in qscope.refuses("export", *cnn, *fixes, "-o", "none.onnx")
    made = onnx.load(qscope.export(*cnn, runtime, *fixes)).graph
    weights = next(node.input[1] for node in made.node if node.output[0] == "pointwise")
    assert weights in [tensor.name for tensor in made.initializer]

    baseline = tmp_path / "baseline.json"
    gate = portable, f"--baseline={baseline}", "--max-regression=3"
    baseline.write_text(json.dumps(qscope.report(*cnn, portable)))
    assert qscope.report(*cnn, runtime, *gate)["gates"]["passed"]
    baseline.write_text(json.dumps(qscope.report(*cnn, portable, "--runtime=qscope")))
    assert "in the runtime lost" in qscope("report", *cnn, runtime, *gate, status=1).stderr


def test_tune_searches_again_with_the_fix_for_a_runtime_that_departs(qscope, cnn, tmp_path):
    script = documented("python").replace("Session(path", "Session(spoiled(path)")
    script = script.replace("os.chdir", FAULTY_KERNEL + "os.chdir").replace('"time"', '"untimed"')
    runtime = f"--runtime={executable(tmp_path / 'faulty', script)}"
    done = qscope("tune", *cnn, runtime, "--set=*:weight_bits=7", "--format=json", "-o", "t.json")
    deployed = json.loads(done.stdout)["deployed"]
    assert (
        json.loads((tmp_path / "t.json").read_text())["layers"]["pointwise"]["precision"] == "fp32"
    )
    expected = real_sqnr_db(cnn[0], qscope.export(*cnn, "--config=t.json"), cnn[1])
    assert deployed["sqnr_db"] == pytest.approx(expected, abs=0.01)
    assert not deployed["findings"]


def test_saved_tensors_show_the_first_layer_that_departs(qscope, cnn, tmp_path):
    model = onnx.load(qscope.export(*cnn))
    codes = [node.output[0] for node in model.graph.node if node.op_type == "QuantizeLinear"]
    names = [name for name in codes if name != "pointwise_q"] + ["pointwise_dq"]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    saved = {name: runs[0] for name, runs in ort_run(model, read_samples(cnn[1])[:1]).items()}
    dump = tmp_path / "dump"
    dump.mkdir()
    assert "holds no .npy or .raw" in qscope.refuses("report", *cnn, "--tensors", dump)

    def findings(gain):
        np.moveaxis(gain * saved["pointwise_dq"], 1, -1).tofile(dump / "pointwise-dq.RAW")
        return validate(qscope.report(*cnn, "--tensors", dump))["tensors"]["findings"]

    for name in names[:-1]:
        np.save(dump / name, saved[name])
    assert not findings(1)
    np.save(dump / "residual_q", saved["residual_q"] // 2)
    assert [finding["layer"] for finding in findings(1)] == ["residual"]
    assert [finding["layer"] for finding in findings(0.9)] == ["pointwise"]
    np.save(dump / "residual_q", np.zeros(5))
    assert "residual_q.npy: it holds 5" in qscope.refuses("report", *cnn, "--tensors", dump)


@pytest.mark.parametrize("command", ["report", "tune", "export"])
def test_the_figures_are_stored_with_the_run_in_a_database_of_format_1(
    qscope, cnn, tmp_path, command
):
    (released,) = (ROOT / "tests/database/format_1").glob("*.db")
    shutil.copy(released, tmp_path / "old.db")

    def history(*words):
        return json.loads(qscope("history", *words, "--db=old.db", "--format=json").stdout)

    def count(table):
        with contextlib.closing(sqlite3.connect(tmp_path / "old.db")) as database:
            return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

    runs = count("history")
    output = "out.onnx" if command == "export" else "out.json"
    qscope(command, *cnn, ORT, "--db=old.db", "-o", output)
    assert count("history") == runs + 1
    (stored,) = history("show", "last")["deployments"]
    exported = qscope.export(*cnn, *["--config=out.json"] * (command == "tune"))
    assert stored["sqnr_db"] == pytest.approx(real_sqnr_db(cnn[0], exported, cnn[1]), abs=0.01)
    assert "onnxruntime" in qscope("history", "show", "last", "--db=old.db").stdout
    assert count("deployed_layers") > 0
    qscope("history", "forget", "last", "--db=old.db")
    assert count("deployments") == count("deployed_layers") == 0


ANSWERS = "echo ok; read line; read line;"
FAULTS = {
    "exit 3": "ended with status 3",
    "echo out of memory >&2; kill -SEGV $$": "crashed (Segmentation fault), after printing: out of",
    "sleep 600": "in 0.5 s (--runtime-timeout) it gave no answer",
    "yes >&2": "gave no answer",
    "yes": "it printed 'y'",
    "cat /dev/zero": "asked 'version'",
    "printf '\\033[2J\\377\\n'": "it printed '\\x1b[2J\\xff'",
    f"{ANSWERS} echo error no such device": "asked 'run': no such device",
    f"{ANSWERS} echo ok": "output0.npy cannot be read",
    f'{ANSWERS} echo some plain text > "$1/output0.npy"; echo ok': "not a NumPy array",
}


@pytest.mark.parametrize("script", FAULTS)
def test_a_faulty_runtime_is_named_and_the_report_is_kept(qscope, cnn, tmp_path, script):
    runtime = executable(tmp_path / "faulty", f"#!/bin/sh\n{script}\n")
    timeout = 0.5 if "no answer" in FAULTS[script] else 60
    options = ("--analysis=errors", "--min-sqnr=1", f"--runtime-timeout={timeout}", "-o", "r.json")
    assert FAULTS[script] in qscope.refuses("report", *cnn, "--runtime", runtime, *options)
    report = validate(json.loads((tmp_path / "r.json").read_text()))
    assert "deployed" not in report
    assert not report["gates"]["passed"]


def test_a_flattened_output_is_refused(qscope, cnn, tmp_path):
    runtime = mock(tmp_path, "verb == 'run' and np.save('output0.npy', output.ravel())")
    message = qscope.refuses("report", *cnn, "--analysis=errors", runtime)
    assert "has the shape 10, but the model's 'scores' has 1x10" in message


def test_ctrl_c_ends_a_hanging_runtime_with_its_children(cnn, tmp_path):
    """The child holds a pipe open for as long as it lives."""
    os.mkfifo(tmp_path / "alive")
    runtime = executable(tmp_path / "hangs", "#!/bin/sh\nsleep 600 > alive &\nwait\n")
    command = [PROGRAM, "report", *cnn, "--analysis=errors", "--runtime", runtime, "-o", "r.json"]
    with subprocess.Popen(command, cwd=tmp_path) as process, open(tmp_path / "alive") as alive:
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
        assert select.select([alive], [], [], 60)[0]
    assert validate(json.loads((tmp_path / "r.json").read_text()))


def test_a_missing_runtime_loses_no_file(qscope, cnn, tmp_path, monkeypatch):
    message = qscope.refuses("tune", *cnn, "--runtime=onnxrt", "-o", "tuned.json")
    assert "it is not onnxruntime, openvino or a command" in message
    export = ("export", *cnn, "--config=tuned.json", "-o", "int8.onnx")
    assert "there is no provider abacus" in qscope.refuses(*export, f"{ORT}:abacus")
    assert (tmp_path / "int8.onnx").exists()
    bare = executable(tmp_path / "bare", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -S "$@"\n')
    monkeypatch.setenv("QSCOPE_PYTHON", str(bare))
    message = qscope.refuses(*export, ORT)
    assert "No module named 'onnxruntime'" in message
    assert "QSCOPE_PYTHON" in message
