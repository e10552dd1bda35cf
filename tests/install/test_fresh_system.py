"""The README's commands and the package, each on a minimal Debian 12 made by debootstrap."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT

pytestmark = [
    pytest.mark.large,
    pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot need root"),
]

# How this machine reaches its mirrors.
NETWORK_FILES = ["etc/hosts", "etc/resolv.conf", "etc/pip.conf", "usr/local/share/ca-certificates"]


def debian_mirror():
    command = ["apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.check_output(command, text=True).split()
    if not mirrors:
        pytest.skip("apt knows no Debian mirror here")
    return mirrors[0]


@pytest.fixture
def system(tmp_path):
    root = tmp_path / "root"
    options = ["--variant=minbase", "--include=ca-certificates"]
    subprocess.run(["debootstrap", *options, "bookworm", root, debian_mirror()], check=True)
    for name in NETWORK_FILES:
        source = Path("/", name)
        if source.is_dir():
            shutil.copytree(source, root / name, dirs_exist_ok=True)
        elif source.exists():
            shutil.copy(source, root / name)
    shell(root, "update-ca-certificates")
    yield root
    shutil.rmtree(root)


def shell(root, script):
    """Returns what the script printed. Its mounts last no longer than it does."""
    enter = 'mount --rbind /dev "$1/dev" && mount --rbind /proc "$1/proc" && exec chroot "$@"'
    settings = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("PIP_") or name.lower().endswith("_proxy")
    }
    return subprocess.check_output(
        ["unshare", "--mount", "sh", "-c", enter, "sh", root, "sh", "-ec", script],
        env={**settings, "PATH": "/usr/sbin:/usr/bin", "HOME": "/root"},
        text=True,
    )


def test_the_two_commands_of_the_readme(system):
    subprocess.run(["git", "clone", "--depth=1", ROOT.as_uri(), system / "qscope"], check=True)
    assert "dB" in shell(system, "cd /qscope; ./dev run")
    assert " passed" in shell(
        system, "cd /qscope; ./dev test >log || { cat log >&2; false; }; cat log"
    )


def test_the_package_brings_what_it_needs(system):
    package = subprocess.check_output([ROOT / "dev", "package", "deb"], text=True).strip()
    shutil.copy(package, system / "qscope.deb")
    shell(system, "apt-get update; apt-get install -y --no-install-recommends /qscope.deb")
    samples = "/usr/share/qscope/samples"
    assert "dB" in shell(system, f"cd; qscope {samples}/fashion.onnx {samples}/calib")
