"""Images reach the model as Pillow would prepare them."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import Graph

BILINEAR = Image.Resampling.BILINEAR
PIXELS = np.random.default_rng(0).integers(0, 256, (30, 45, 3), np.uint8)
PICTURE = Image.fromarray(PIXELS)


@pytest.fixture
def echo(tmp_path):
    def save(shape=(1, "h", "w", 3), dtype=np.float32):
        graph = Graph()
        graph.node("Identity", graph.input("x", shape, dtype), name="y")
        return graph.save(tmp_path / "echo.onnx")

    return save


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *(("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        ("PNG", "P", {"transparency": 3}),
        *(("JPEG", mode, {}) for mode in ("L", "RGB", "CMYK")),
        ("JPEG", "RGB", {"progressive": True}),
        *(("WEBP", mode, {"lossless": True}) for mode in ("RGB", "RGBA")),
        ("WEBP", "RGB", {}),
        *(("TIFF", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")),
        ("TIFF", "RGB", {"compression": "tiff_lzw"}),
        *(("GIF", mode, {}) for mode in ("L", "P")),
        *(("PPM", mode, {}) for mode in ("L", "RGB")),
        *(("BMP", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA")),
    ],
)
def test_formats_are_told_by_content(qscope, tmp_path, echo, kind, mode, options):
    picture = PICTURE.convert(mode)
    if mode.endswith("A"):
        picture.putalpha(100)
    picture.save(tmp_path / "picture.dat", kind, **options)
    expected = np.asarray(Image.open(tmp_path / "picture.dat").convert("RGB"))
    result = qscope.run(echo(), "picture.dat", "--preprocess=raw")["y"]
    np.testing.assert_allclose(result[0], expected, atol=3 if kind == "JPEG" else 0)


def test_a_pgm_is_scaled_by_its_maximum(qscope, tmp_path, echo):
    (tmp_path / "a.pgm").write_bytes(b"P5\n# a camera\n3 2 15\n" + bytes([0, 5, 15, 10, 1, 2]))
    result = qscope.run(echo((2, 3, 1)), "a.pgm", "--preprocess=raw")["y"]
    assert result.ravel().tolist() == [0, 85, 255, 170, 17, 34]


@pytest.mark.parametrize("name", ["deep.png", "deep.tiff", "deep.pgm"])
def test_sixteen_bits_keep_their_precision(qscope, tmp_path, echo, name):
    pixels = np.random.default_rng(0).integers(0, 65536, (5, 7), np.uint16)
    Image.fromarray(pixels).save(tmp_path / name)
    result = qscope.run(echo((1, 1, 5, 7)), name, "--preprocess=unit")["y"]
    np.testing.assert_allclose(result[0, 0], pixels / 65535, atol=1e-6)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["turned.jpg", "turned.png", "turned.webp", "turned.tiff"])
def test_exif_orientation(qscope, tmp_path, echo, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    PICTURE.save(tmp_path / name, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / name)))
    np.testing.assert_allclose(
        qscope.run(echo(), name, "--preprocess=raw")["y"][0], expected, atol=3
    )


@pytest.mark.parametrize("size", [(12, 20), (30, 10), (90, 70), (45, 12), (1, 2)])
@pytest.mark.parametrize("resize", ["stretch", "crop", "letterbox"])
def test_resizing(qscope, tmp_path, echo, resize, size):
    PICTURE.save(tmp_path / "picture.png")
    if resize == "letterbox":
        inner = ImageOps.contain(PICTURE, size, BILINEAR)
        expected = Image.new("RGB", size, (114, 114, 114))
        expected.paste(inner, ((size[0] - inner.width) // 2, (size[1] - inner.height) // 2))
    elif resize == "crop":
        expected = ImageOps.fit(PICTURE, size, BILINEAR)
    else:
        expected = PICTURE.resize(size, BILINEAR)
    options = ("--preprocess=raw", f"--resize={resize}", f"--shape=x=1x{size[1]}x{size[0]}x3")
    result = qscope.run(echo(), "picture.png", *options)["y"]
    np.testing.assert_array_equal(result[0], np.asarray(expected))


def test_one_dynamic_side_keeps_the_proportions(qscope, tmp_path, echo):
    PICTURE.save(tmp_path / "picture.png")
    result = qscope.run(echo(("n", 3, 10, "w")), "picture.png", "--preprocess=raw")["y"]
    assert result.shape == (1, 3, 10, 15)


def test_mean_and_std_follow_the_channel_order(qscope, tmp_path, echo):
    PICTURE.save(tmp_path / "picture.png")
    options = ("--color=bgr", "--pixel-scale=1/2", "--mean=1,20,30", "--std=2,3,4")
    expected = (PIXELS[..., ::-1] / 2 - [1, 20, 30]) / [2, 3, 4]
    result = qscope.run(echo((1, 3, 30, 45)), "picture.png", *options)["y"]
    np.testing.assert_allclose(result[0], expected.transpose(2, 0, 1), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((1, 1, 30, 45), "NCHW"),
        (("n", 30, 45, 1), "NHWC"),
        (("n", 30, 45), "NHW"),
        ((30, 45), "HW"),
    ],
)
def test_the_layout_is_inferred_and_shown(qscope, tmp_path, echo, shape, layout):
    PICTURE.save(tmp_path / "picture.png")
    done = qscope("run", echo(shape), "picture.png", "-o", "y.npz", "--preprocess=unit")
    assert f"as {layout} " in done.stderr
    result = np.load(tmp_path / "y.npz")["y"].squeeze()
    np.testing.assert_allclose(result, np.asarray(PICTURE.convert("L")) / 255, atol=1e-6)


def test_an_integer_input_takes_raw_pixels(qscope, tmp_path, echo):
    PICTURE.save(tmp_path / "picture.png")
    result = qscope.run(echo(dtype=np.uint8), "picture.png", "--color=rgb")["y"]
    np.testing.assert_array_equal(result[0], PIXELS, strict=True)


@pytest.mark.parametrize(
    "name", [f"cut.{kind}" for kind in ("png", "jpg", "bmp", "webp", "tiff", "gif", "ppm")]
)
def test_a_cut_file_is_refused(qscope, tmp_path, echo, name):
    PICTURE.save(tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-200])
    assert name in qscope.refuses("run", echo(), name, "-o", "y.npz", "--preprocess=raw")


@pytest.mark.parametrize(
    ("shape", "option", "cause"),
    [
        (("n", 784), "--color=gray", "save the samples as .npy"),
        ((1, 1, 8, 8), "--color=rgb", "--color gray"),
        ((1, 3, 8, 8), "--std=0", "above 0"),
        ((1, 3, 8, 8), "--mean=1,2", "one number, or three"),
    ],
)
def test_options_that_cannot_apply(qscope, tmp_path, echo, shape, option, cause):
    PICTURE.save(tmp_path / "picture.png")
    assert cause in qscope.refuses("run", echo(shape), "picture.png", "-o", "y.npz", option)
