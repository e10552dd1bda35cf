"""The module runs the built program, in an empty folder and with a temporary folder of its own."""

import tempfile

import pytest
from support import PROGRAM, ROOT


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path, monkeypatch):
    # Longer than a socket's address may be, and awkward to quote.
    scratch, working = tmp_path / ("it's a long name " * 7), tmp_path / "working"
    scratch.mkdir()
    working.mkdir()
    monkeypatch.setenv("QSCOPE", str(PROGRAM))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(working)
    yield
    assert not [*scratch.glob("qscope*"), *working.iterdir()]
