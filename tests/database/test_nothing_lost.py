"""After any mishap the database is sound, and the next run gives the cold result."""

import ctypes
import json
import os
import random
import resource
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from stored import DATABASE, assert_sound, count, query
from support import PROGRAM, small_cnn

OTHER = "--set=stem:precision=fp32"


@pytest.fixture
def cold(qscope, cnn):
    return qscope.report(*cnn, "--db=:memory:")


def start(folder, *arguments, **options):
    command = [PROGRAM, "report", *arguments, "--format=json", "--analysis=errors"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=folder, **pipes, **options)


def finish(process):
    """The report and the notes."""
    output, notes = process.communicate(timeout=120)
    assert process.returncode == 0, notes
    return json.loads(output), notes


def await_transaction(process, journal, number):
    for present in [True, False] * number + [True]:
        while journal.exists() != present and process.poll() is None:
            pass


@pytest.mark.parametrize("used", [False, True])
def test_a_kill_at_random_moments(qscope, tmp_path, cnn, cold, used):
    database, moments, killed = tmp_path / DATABASE, random.Random(0), 0
    qscope.report(*cnn, OTHER, "--samples=4")
    earlier = database.read_bytes() if used else b""
    for attempt in range(12):
        database.write_bytes(earlier)
        (journal := tmp_path / f"{DATABASE}-journal").unlink(missing_ok=True)
        with start(tmp_path, *cnn) as process:
            await_transaction(process, journal, attempt % (2 if used else 3))
            time.sleep(moments.expovariate(1000))
            process.kill()
        killed += process.returncode == -signal.SIGKILL
        assert finish(start(tmp_path, *cnn)) == (cold, "")
        assert_sound(database)
        assert count(database, "history") == 1 + used
    assert killed > 0


@pytest.mark.parametrize("used", [False, True])
@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.8, 0.99])
def test_a_full_disk(qscope, tmp_path, cnn, cold, used, share):
    database = tmp_path / DATABASE
    if used:
        qscope.report(*cnn, OTHER, "--samples=4")
    earlier = database.read_bytes() if used else b""
    qscope.report(*cnn)
    room = int(share * database.stat().st_size)
    database.write_bytes(earlier)

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    report, notes = finish(start(tmp_path, *cnn, preexec_fn=fill_disk))
    assert report == cold
    assert DATABASE in notes
    assert finish(start(tmp_path, *cnn)) == (cold, "")
    assert_sound(database)
    assert count(database, "history") == 1 + used


def obey_permissions():
    """Root ignores them unless it gives up that capability."""
    capbset_drop, dac_override = 24, 1
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(capbset_drop, dac_override, 0, 0, 0) == 0


@pytest.mark.parametrize("locked", ["empty folder", "folder", "file"])
def test_read_only_carries_on_in_memory(tmp_path, cnn, cold, locked):
    (folder := tmp_path / "locked").mkdir()
    if locked != "empty folder":
        finish(start(folder, *cnn, OTHER))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    (folder / DATABASE if locked == "file" else folder).chmod(0o555)
    report, notes = finish(start(folder, *cnn, preexec_fn=obey_permissions))
    folder.chmod(0o755)
    assert report == cold
    assert "carrying on in memory" in notes
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_processes_share_a_new_database(qscope, tmp_path, cnn, cold):
    other = qscope.report(*cnn, OTHER, "--db=:memory:")
    for _ in range(4):
        (tmp_path / DATABASE).unlink(missing_ok=True)
        processes = [start(tmp_path, *cnn, *options) for options in [(), (OTHER,)] * 2]
        assert [finish(process) for process in processes] == [(cold, ""), (other, "")] * 2
        assert_sound(tmp_path / DATABASE)
        assert query(tmp_path / DATABASE, "SELECT count(result_id), count(*) FROM history") == [
            (2, 2)
        ]
        assert count(tmp_path / DATABASE, "calibrations") == 1
        assert qscope.report(*cnn) == cold


def test_a_closed_pipe_keeps_the_result(qscope, tmp_path, cnn, cold):
    with start(tmp_path, *cnn) as process:
        process.stdout.close()
    assert_sound(tmp_path / DATABASE)
    assert count(tmp_path / DATABASE, "history") == 1
    assert qscope.report(*cnn) == cold


@pytest.mark.parametrize("name", ["link/../kept.db", "file:kept.db?mode=memory"])
def test_the_database_is_the_file_that_was_named(qscope, tmp_path, cnn, name):
    (tmp_path / "far/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to("far/inner")
    qscope.report(*cnn, f"--db={name}")
    assert not (tmp_path / "kept.db").exists()
    assert count(tmp_path / name, "history") == 1


def overwrite(path, offset, content):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)


def make_foreign(path, journal):
    path.unlink()
    query(path, f"PRAGMA journal_mode = {journal}")
    query(path, "CREATE TABLE recipes (name)")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_text("my notes"), "not an SQLite file"),
        (lambda path: overwrite(path, 0, bytes(100)), "not an SQLite file"),
        (lambda path: overwrite(path, 100, b"\xff" * 200), "damaged"),
        (lambda path: overwrite(path, path.stat().st_size // 4, b"\xff" * 40000), "damaged"),
        (lambda path: os.truncate(path, path.stat().st_size // 2), "damaged"),
        (lambda path: make_foreign(path, "DELETE"), "another program"),
        (lambda path: make_foreign(path, "WAL"), "another program"),
        (lambda path: query(path, "PRAGMA user_version = 1000"), "newer qscope"),
    ],
)
def test_an_unusable_database_is_refused_and_untouched(qscope, tmp_path, cnn, spoil, cause):
    qscope.report(*cnn)
    spoil(database := tmp_path / DATABASE)
    before = (database.read_bytes(), sorted(tmp_path.iterdir()))
    for command in (("report", *cnn), ("history", "list"), ("history", "forget", "--all")):
        message = qscope.refuses(*command)
        assert DATABASE in message
        assert cause in message
    assert (database.read_bytes(), sorted(tmp_path.iterdir())) == before


def test_a_changed_byte_never_changes_a_figure(qscope, tmp_path, cnn, cold):
    qscope.report(*cnn)
    database, choices = tmp_path / DATABASE, random.Random(0)
    whole = database.read_bytes()
    for offset in choices.sample([offset for offset, byte in enumerate(whole) if byte], 40):
        database.write_bytes(whole)
        overwrite(database, offset, bytes([whole[offset] ^ 1 << choices.randrange(8)]))
        done = qscope("report", *cnn, "--format=json", "--analysis=errors", status=None)
        assert done.returncode == 2 or json.loads(done.stdout) == cold


def test_a_lock_that_is_never_released_loses_no_figure(qscope, cnn, tmp_path):
    expected = qscope.report(*cnn, OTHER, "--db=:memory:")
    for lock in "exclusive", "immediate":
        qscope.report(*cnn, f"--db={lock}.db")
    with (
        closing(sqlite3.connect(tmp_path / "exclusive.db")) as first,
        closing(sqlite3.connect(tmp_path / "immediate.db")) as second,
    ):
        first.execute("BEGIN EXCLUSIVE")
        second.execute("BEGIN IMMEDIATE")
        running = [start(tmp_path, *cnn, OTHER, f"--db={x}.db") for x in ("exclusive", "immediate")]
        for process in running:
            printed, notes = process.communicate()
            assert json.loads(printed) == expected
            assert "locked" in notes


def test_retraining_keeps_the_history_and_bounds_the_rest(qscope, cnn, tmp_path):
    model, calib = cnn
    for seed in range(10):
        qscope.report(small_cnn(model, seed=seed), calib, "--set=*:weight_rounding=compensated")
    database = tmp_path / DATABASE
    assert query(database, "SELECT count(result_id) FROM history") == [(10,)]
    assert count(database, "calibrations") == 8
    assert query(database, "SELECT DISTINCT model_id FROM fits ORDER BY 1") == [(9,), (10,)]
    assert_sound(database)
