"""Fixtures for every test."""

import os
import resource

# Before ONNX Runtime is imported, or it reports each model that it loads to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import pytest
import support


def pytest_addoption(parser):
    parser.addoption("--large", action="store_true", help="also run the tests on large models")


def pytest_runtest_setup(item):
    if item.get_closest_marker("large") and not item.config.getoption("--large"):
        pytest.skip("runs only with --large")


@pytest.fixture
def qscope(tmp_path):
    """The program, with tmp_path as its working folder."""
    return support.Qscope(tmp_path)


@pytest.fixture(scope="session")
def shared():
    """The folder of real models beside the checkout."""
    if not (support.SHARED / "zoo").is_dir():
        pytest.skip(f"needs the models in {support.SHARED}")
    return support.SHARED


@pytest.fixture
def cnn(tmp_path):
    """The paths of a small convolutional model and of its calibration folder."""
    calib = support.write_samples(tmp_path / "calib", support.random_samples((1, 3, 16, 16)))
    return support.small_cnn(tmp_path / "cnn.onnx"), calib


@pytest.fixture(scope="session")
def caps():
    """A preexec_fn that limits a process to 1 GiB and 20 s of CPU."""

    def apply():
        seconds = 120 if support.SANITIZED else 20
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        if not support.SANITIZED:  # a sanitizer reserves terabytes of address space
            resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    return apply
