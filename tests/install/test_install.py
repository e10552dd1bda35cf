"""What is installed is complete, and does the main job away from the checkout."""

import json
import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PROGRAM, ROOT

BUILD = PROGRAM.parent
MAIN_JOB = "qscope {0}/share/qscope/samples/fashion.onnx {0}/share/qscope/samples/calib --samples=8"

on_debian = pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs Debian's tools")


def run(*command, **options):
    command = list(map(str, command))
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout


def assert_complete_and_working(prefix, folder):
    for pattern in (
        "man/man1/qscope.1*",
        "bash-completion/completions/qscope*",
        "zsh/*/_qscope",
        "doc/qscope/README.md",
        "doc/qscope/docs/limits.md",
        "qscope/schemas/*config*.json",
        "qscope/schemas/*report*.json",
        "qscope/samples/README.md",
    ):
        assert any(file.stat().st_size for file in (prefix / "share").glob(pattern)), pattern
    command = shlex.split(MAIN_JOB.format(prefix))
    installed = run(*command, cwd=folder, env={"PATH": str(prefix / "bin")})
    assert "dB" in installed
    assert installed == run(PROGRAM, *command[1:], "--db=:memory:", cwd=folder)
    assert (folder / "fashion.qscope.db").exists()


def installed_prefix(build, destination):
    run("meson", "install", "-C", build, "--no-rebuild", "--destdir", destination)
    return next(destination.rglob("bin/qscope")).parents[1]


def test_meson_install(tmp_path):
    assert_complete_and_working(installed_prefix(BUILD, tmp_path / "root"), tmp_path)


@on_debian
@pytest.mark.skipif(BUILD != ROOT / "build", reason="only the plain build is packaged")
def test_the_package_holds_everything_and_depends_on_each_library(tmp_path):
    package = run(ROOT / "dev", "package", "deb").strip()
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    assert_complete_and_working(tmp_path / "root/usr", tmp_path)
    depends = run("dpkg-deb", "--field", package, "Depends")
    headers = run("objdump", "--private-headers", PROGRAM).splitlines()
    libraries = [line.split()[1] for line in headers if "NEEDED" in line]
    assert any("dnnl" in library for library in libraries)
    for library in libraries:
        owners = run("dpkg-query", "--search", f"*/{library}").splitlines()
        assert any(owner.split(":")[0] in depends.split() for owner in owners), library


@pytest.mark.large
def test_meson_install_from_a_clone(tmp_path):
    clone = tmp_path / "clone"
    run("git", "clone", "--depth=1", ROOT.as_uri(), clone)
    run("meson", "setup", "build", f"--prefix={tmp_path / 'prefix'}", cwd=clone)
    run("meson", "install", "-C", "build", cwd=clone)
    shutil.rmtree(clone)
    assert_complete_and_working(tmp_path / "prefix", tmp_path)


@pytest.mark.large
def test_every_file_compiles_for_aarch64():
    def compile_file(entry):
        words = shlex.split(entry["command"])
        flags = [word for word in words if word.startswith(("-I", "-D", "-W", "-f", "-std"))]
        # The libraries' headers are this machine's, which differ in nothing that we use.
        flags += ["-idirafter/usr/include", f"-idirafter/usr/include/{multiarch}", "-Werror"]
        run("aarch64-linux-gnu-gcc", *flags, "-c", entry["file"], "-o", os.devnull, cwd=BUILD)

    multiarch = run("gcc", "-print-multiarch").strip()
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assert list(pool.map(compile_file, entries))
