"""Samples past a stated limit are refused before they cost memory or time."""

import io
import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image
from support import Graph


def encoded(kind, **options):
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def huge_png(path):
    png = encoded("PNG")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + png[24:29]
    path.write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


def huge_jpeg(path):
    jpeg = encoded("JPEG", progressive=True)
    size_at = jpeg.index(b"\xff\xc2") + 5
    path.write_bytes(jpeg[:size_at] + struct.pack(">HH", 20_000, 20_000) + jpeg[size_at + 4 :])


def huge_bmp(path):
    bmp = encoded("BMP")
    path.write_bytes(bmp[:18] + struct.pack("<ii", 20_000, 20_000) + bmp[26:])


def many_scans(path):
    jpeg = encoded("JPEG", progressive=True)
    last_scan = jpeg[jpeg.rindex(b"\xff\xda") : -2]
    path.write_bytes(jpeg[:-2] + last_scan * 1000 + jpeg[-2:])


def npy_header(*shape):
    header = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


def expanding_archive(path):
    """No member is past the limit alone."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("x.npy", "y.npy"):
            archive.writestr(name, npy_header(1, 3, 1 << 15, 1 << 15) + bytes(1 << 17))
            archive.getinfo(name).file_size = (3 << 30) + 128


def sparse(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(len(start) + size)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.png", huge_png, "20000x20000"),
        ("a.jpg", huge_jpeg, "20000x20000"),
        ("a.bmp", huge_bmp, "20000x20000"),
        ("a.bmp", lambda path: Image.new("1", (1_000_001, 1)).save(path), "1000000 pixels"),
        ("a.jpg", many_scans, "500 scans"),
        ("a.npz", expanding_archive, "limit of 4 GiB"),
        ("a.npy", lambda path: path.write_bytes(npy_header(1, 3, 1 << 40, 1 << 40)), "cut short"),
        ("a.npy", lambda path: sparse(path, npy_header(1 << 24, 1, 3, 1, 1), 3 << 24), "10000000"),
        ("a.txt", lambda path: sparse(path, b"a.png\n", 2 << 30), "256 MiB"),
    ],
)
def test_past_a_limit(qscope, caps, tmp_path, name, write, cause):
    graph = Graph()
    graph.node("Relu", graph.input("x", (1, 3, "h", "w")))
    write(tmp_path / name)
    shape = ["--shape=x=1x3x8x8"] if cause.endswith("pixels") else []
    model = graph.save(tmp_path / "m.onnx")
    done = qscope("report", model, name, *shape, "--preprocess=unit", status=2, preexec_fn=caps)
    assert name in done.stderr
    assert cause in done.stderr
