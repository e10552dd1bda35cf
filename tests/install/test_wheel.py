"""pip installs a command and a module that work in a new environment, away from the checkout."""

import json
import os
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image
from support import ROOT, SAMPLES, ort_sqnr_db, read_samples, write_samples
from test_install import run

pytestmark = pytest.mark.large

# What manylinux and Python itself take from the system.
SYSTEM_LIBRARY = r"(ld-linux.*|lib(c|m|dl|pthread|rt|mvec|resolv|gcc_s|stdc\+\+|z))\.so.*"


def environment_with(folder, requirement):
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", requirement, cwd=folder)
    return folder / "venv"


def assert_the_manuals_example_works(venv, folder):
    images = [np.asarray(Image.open(path)) for path in sorted(SAMPLES.glob("calib/*"))[:32]]
    calib = write_samples(folder / "calib", [np.float32(x[None, None] / 255) for x in images])
    (folder / "model.onnx").write_bytes((SAMPLES / "fashion.onnx").read_bytes())
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1]
    loader = "import glob, numpy\nloader = [numpy.load(x) for x in sorted(glob.glob('calib/*'))]\n"
    bare = {"cwd": folder, "env": {"PATH": os.devnull}}
    before = set(folder.iterdir())
    printed = run(venv / "bin/python", "-c", loader + example, **bare)
    assert set(folder.iterdir()) - before == {folder / "model.int8.onnx"}
    figures = ort_sqnr_db(folder / "model.onnx", folder / "model.int8.onnx", read_samples(calib))
    assert min(figures.values()) > float(printed.split()[0]) + 10  # the planted fault is mended
    assert "dB" in run(venv / "bin/qscope", "model.onnx", "calib", **bare)
    assert "--processor" in run(venv / "bin/qscope-prepare", "--help", **bare)


def test_the_wheel_carries_its_libraries(tmp_path):
    wheel = run(ROOT / "dev", "package", "wheel").strip()
    assert "-py3-none-manylinux" in wheel
    names = zipfile.ZipFile(wheel).namelist()
    assert "qscope/py.typed" in names
    for licence in ("bundled/libglib", "bundled/libdnnl", "bundled/libsndfile", "/LGPL-2.1"):
        assert any(licence in name for name in names)
    venv = environment_with(tmp_path, wheel)
    loaded = subprocess.check_output(["ldd", *venv.rglob("qscope/bin/qscope")], text=True)
    libraries = dict(re.findall(r"(\S+) => (.*)", loaded))
    assert any("dnnl" in name for name in libraries)
    for name, place in libraries.items():
        assert place.startswith(str(venv)) or re.fullmatch(SYSTEM_LIBRARY, name), loaded
    assert_the_manuals_example_works(venv, tmp_path)


def test_pip_installs_from_a_git_url_with_an_extra(tmp_path):
    # A repository of its own, since the checkout may be shallow: on such a one, pip's partial clone
    # makes git 2.39 start processes without end.
    copy = tmp_path / "repository"
    run("git", "init", copy)
    run("git", "checkout-index", "--all", f"--prefix={copy}/", cwd=ROOT)
    run("git", "add", "--all", "--force", cwd=copy)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Copy", cwd=copy)
    venv = environment_with(tmp_path, f"qscope[onnxruntime] @ git+file://localhost{copy}")
    assert_the_manuals_example_works(venv, tmp_path)
    words = ["report", "model.onnx", "calib", "--runtime=onnxruntime", "--format=json"]
    printed = run(venv / "bin/qscope", *words, cwd=tmp_path, env={"PATH": os.devnull})
    assert "deployed" in json.loads(printed)
