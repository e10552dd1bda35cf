"""An image recipe is stated or shown by evidence, and never guessed."""

import json
import re
import shlex

import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps
from support import SAMPLES, SHARED, Graph, random_samples, small_cnn, write_samples

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]
PROCESSOR = {"do_normalize": True, "image_mean": MEAN, "image_std": STD}
TIMM = {"architecture": "net", "pretrained_cfg": {"mean": MEAN, "std": STD}}
ULTRALYTICS = {"author": "Ultralytics", "names": "{0: 'cat'}", "imgsz": "[6, 4]"}
NORMALIZED = (PIXELS / 255 - MEAN) / STD


@pytest.fixture
def echo(tmp_path):
    """Saves a model that gives back its input, with this metadata, and a picture for it."""

    def save(metadata=None, shape=(1, 3, 8, 8), name="echo.onnx"):
        graph = Graph()
        graph.node("Relu", graph.input("x", shape), name="positive")
        graph.node("Identity", "x", name="y")
        model = graph.model("y", "positive")
        onnx.helper.set_model_props(model, metadata or {})
        onnx.save(model, tmp_path / name)
        Image.fromarray(PIXELS).save(tmp_path / "picture.png")
        return name

    return save


def fed(qscope, model, *options):
    return qscope.run(model, "picture.png", *options)["y"][0].transpose(1, 2, 0)


def recipe_of(qscope, *arguments):
    return qscope.report(*arguments)["calibration"]["preprocess"]


def candidates_in(message):
    return re.findall(r"^qscope:   .*?(--preprocess .*)$", message, re.M)


@pytest.mark.parametrize(
    ("pixel_format", "pixel_range", "expected"),
    [
        ("Bgr8", "NominalRange_0_255", PIXELS[..., ::-1]),
        ("rgb8", "normalized_0_1", PIXELS / 255),
        ("Rgb8", "Normalized_1_1", PIXELS / 127.5 - 1),
        ("Rgb8", "NominalRange_16_235", 16 + PIXELS / 255 * 219),
    ],
)
def test_onnx_metadata(qscope, echo, pixel_format, pixel_range, expected):
    model = echo({"Image.BitmapPixelFormat": pixel_format, "image.nominalpixelrange": pixel_range})
    np.testing.assert_allclose(fed(qscope, model), expected, atol=1e-4)


def test_half_a_statement_narrows_the_candidates(qscope, echo):
    message = qscope.refuses(
        "report", echo({"Image.NominalPixelRange": "Normalized_0_1"}), "picture.png"
    )
    assert candidates_in(message) == ["--preprocess unit", "--preprocess unit --color bgr"]
    message = qscope.refuses("report", echo({"Image.BitmapPixelFormat": "Bgr8"}), "picture.png")
    assert {"--color bgr" in line for line in candidates_in(message)} == {True}


@pytest.mark.parametrize(
    ("more", "resize"),
    [
        ({"task": "detect"}, "letterbox"),
        ({"task": "classify"}, "crop"),
        ({"task": "detect", "description": "Ultralytics rtdetr-l model"}, "stretch"),
    ],
)
def test_ultralytics_metadata(qscope, echo, more, resize):
    model = echo(ULTRALYTICS | more, (1, 3, "h", "w"))
    expected = fed(qscope, model, "--preprocess=unit", f"--resize={resize}", "--shape=x=1x3x6x4")
    np.testing.assert_array_equal(fed(qscope, model), expected)
    assert "Ultralytics" in recipe_of(qscope, model, "picture.png")["origin"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (PROCESSOR, NORMALIZED),
        (PROCESSOR | {"do_normalize": False}, PIXELS / 255),
        (PROCESSOR | {"do_rescale": False}, (PIXELS - np.array(MEAN)) / STD),
        (PROCESSOR | {"do_flip_channel_order": True}, NORMALIZED[..., ::-1]),
        ({"do_resize": True, "do_flip_channels": True}, PIXELS[..., ::-1] / 255),
        (PROCESSOR | {"include_top": True}, NORMALIZED / STD),
        (
            PROCESSOR | {"rescale_factor": 1 / 127.5, "rescale_offset": True},
            (PIXELS / 127.5 - 1 - MEAN) / STD,
        ),
    ],
)
def test_a_processors_file(qscope, tmp_path, echo, content, expected):
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(content))
    np.testing.assert_allclose(fed(qscope, echo()), expected, atol=1e-3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "config.json",
            {**TIMM, "pretrained_cfg": {"mean": MEAN, "std": STD, "input_size": [3, 8, 4]}},
        ),
        (
            "preprocessor_config.json",
            PROCESSOR | {"do_center_crop": True, "crop_size": {"height": "8", "width": 4}},
        ),
    ],
)
def test_a_file_above_the_onnx_folder_gives_the_size(
    qscope, tmp_path, echo, name, content, encoding
):
    (tmp_path / "onnx").mkdir()
    (tmp_path / name).write_text(json.dumps(content, indent=1), encoding, newline="\r\n")
    model = echo(shape=("n", "c", "h", "w"), name="onnx/model.onnx")
    np.testing.assert_allclose(fed(qscope, model), NORMALIZED[:, 2:6], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("preprocessor_config.json", '{"image_mean": [0.5', "cut short"),
        ("preprocessor_config.json", '{"image_mean": 0.5}', "no image_std"),
        ("preprocessor_config.json", json.dumps(PROCESSOR | {"do_rescale": "no"}), "true or false"),
        ("config.json", json.dumps(TIMM)[:-1], "cut short"),
    ],
)
def test_a_broken_file_is_named_and_can_be_passed_over(qscope, tmp_path, echo, name, text, cause):
    (tmp_path / name).write_text(text)
    message = qscope.refuses("report", echo(), "picture.png")
    assert name in message and cause in message
    np.testing.assert_array_equal(fed(qscope, echo(), "--preprocess=raw"), PIXELS)


def test_files_about_other_things_state_nothing(qscope, tmp_path, echo):
    (tmp_path / "preprocessor_config.json").write_text('{"do_normalize": true, "feature_size": 1}')
    (tmp_path / "config.json").write_text("// another program's")
    assert len(candidates_in(qscope.refuses("report", echo(), "picture.png"))) == 10


def test_the_order_of_the_sources(qscope, tmp_path, echo):
    def origin(*options, metadata=None):
        return recipe_of(qscope, echo(metadata), "picture.png", *options)["origin"]

    (tmp_path / "config.json").write_text(json.dumps(TIMM))
    assert origin() == "./config.json"
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(PROCESSOR))
    assert origin() == "./preprocessor_config.json"
    assert "from ./preprocessor_config.json" in qscope("report", echo(), "picture.png").stdout
    np.testing.assert_allclose(
        fed(qscope, echo(), "--color=bgr"), (PIXELS[..., ::-1] / 255 - MEAN) / STD, atol=1e-4
    )
    assert "Ultralytics" in origin(metadata=ULTRALYTICS)
    (tmp_path / "mine.json").write_text('{"preprocess": "unit"}')
    assert origin("--config=mine.json", metadata=ULTRALYTICS) == "the config"
    assert origin("--config=mine.json", "--preprocess=raw") == "the options"


@pytest.mark.parametrize(
    "command",
    [
        ("report",),
        ("tune", "-o", "out.json"),
        ("export", "-o", "out.onnx"),
        ("run", "-o", "out.npz"),
    ],
)
def test_no_command_guesses(qscope, tmp_path, echo, command):
    message = qscope.refuses(*command, echo(), "picture.png", "--resize=crop")
    assert "--preprocess imagenet" in candidates_in(message)
    assert not list(tmp_path.glob("out.*"))


def test_the_candidates_can_be_pasted(qscope, echo):
    lines = candidates_in(qscope.refuses("report", echo(), "picture.png"))
    results = [fed(qscope, echo(), *shlex.split(line)) for line in lines]
    assert len({result.tobytes() for result in results}) == 10
    for expected in (PIXELS / 127.5 - 1, PIXELS[..., ::-1] - np.array([104, 117, 123])):
        assert any(np.allclose(result, expected, atol=1e-4) for result in results)


@pytest.mark.parametrize(("op", "constant"), [("Div", 255), ("Mul", 1 / 255), ("Sub", 127.5)])
def test_a_model_that_scales_pixels_itself_is_offered_only_pixels(qscope, echo, op, constant):
    graph = Graph()
    graph.node(op, graph.input("x", (1, 3, 8, 8)), np.float32(constant))
    graph.save(qscope.folder / echo())
    lines = candidates_in(qscope.refuses("report", "echo.onnx", "picture.png"))
    assert [line.startswith("--preprocess raw") for line in lines] == [True] * 4


def test_arrays_need_no_recipe_and_save_none(qscope, tmp_path):
    model = small_cnn(tmp_path / "net.onnx")
    calib = write_samples(tmp_path / "calib", random_samples((1, 3, 16, 16), 2))
    Image.fromarray(PIXELS).save(tmp_path / "picture.png")
    qscope.export(model, calib, "--format=config", to="mine.json")
    assert candidates_in(qscope.refuses("report", model, "picture.png", "--config=mine.json"))
    assert candidates_in(qscope.refuses("report", model, calib, "--eval=picture.png"))


def bare_sample_model(path, mean=0.0, std=1.0):
    """The sample model without its metadata, changed to take (pixel / 255 - mean) / std."""
    model = onnx.load(SAMPLES / "fashion.onnx")
    del model.metadata_props[:]
    graph = Graph()
    graph.node("Add", graph.node("Mul", "image", np.float32(std)), np.float32(mean), name="unit")
    model.graph.node[0].input[0] = "unit"
    for node in reversed(graph.nodes):
        model.graph.node.insert(0, node)
    model.graph.initializer.extend(graph.constants)
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(("mean", "std"), [(0, 1), (0.5, 0.5), (0, 1 / 255), (0.1307, 0.3081)])
def test_batch_norms_decide_on_samples_like_the_training_set(qscope, tmp_path, mean, std):
    model = bare_sample_model(tmp_path / "bare.onnx", mean, std)
    recipe = recipe_of(qscope, model, SAMPLES / "calib", "--samples=2")
    assert ("own scaling" if std == 1 / 255 else "batch-norm") in recipe["origin"]
    assert recipe["mean"][0] == mean
    assert recipe["pixel_scale"] / recipe["std"][0] == pytest.approx(1 / 255 / std)


@pytest.mark.parametrize(
    ("mean", "std", "count", "change"),
    [
        pytest.param(0.286, 0.353, 16, lambda image: image, id="an unusual recipe"),
        pytest.param(0, 1, 4, lambda image: image, id="few samples"),
        pytest.param(0, 1, 16, ImageOps.invert, id="inverted"),
        pytest.param(0, 1, 16, lambda image: image.point(lambda x: x // 3), id="dark"),
        pytest.param(0, 1, 16, lambda image: image.point(lambda x: x // 2 + 64), id="pale"),
    ],
)
def test_weak_evidence_decides_nothing(qscope, tmp_path, mean, std, count, change):
    (tmp_path / "calib").mkdir()
    for path in sorted((SAMPLES / "calib").iterdir())[:count]:
        change(Image.open(path)).save(tmp_path / "calib" / path.name)
    model = bare_sample_model(tmp_path / "bare.onnx", mean, std)
    assert "batch-norm mismatch" in qscope.refuses("report", model, "calib")


@pytest.mark.skipif(not (SHARED / "zoo").exists(), reason="needs ../shared")
def test_the_most_confident_recipe_is_not_taken(qscope):
    """SqueezeNet is surer of raw RGB pixels than of the right ones, BGR less Caffe's means."""
    study = (SHARED / "zoo/squeezenet/model.onnx", SHARED / "images/photos")
    message = qscope.refuses("report", *study)
    assert re.search(r"confidence.*--color bgr --mean 104,117,123", message)


def test_a_list_may_come_through_a_pipe(qscope, tmp_path):
    paths = "\n".join(map(str, sorted((SAMPLES / "calib").iterdir())[:16]))
    model = bare_sample_model(tmp_path / "bare.onnx")
    done = qscope("report", model, "/dev/stdin", "--analysis=errors", "--format=json", input=paths)
    assert json.loads(done.stdout)["calibration"]["samples"] == 16
