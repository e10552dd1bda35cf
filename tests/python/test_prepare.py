"""qscope-prepare gives what a Hugging Face model's own tokenizer or processor gives."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from qscope import Error
from qscope.prepare import read_sentences
from support import Graph, Qscope, read_samples

SENTENCES = ["Hello, world!", "Café au lait\tA drink", "word " * 40 + "end"]
BERT = "google-bert/bert-base-uncased"


def model_with(path, dtype=np.float32, **shapes):
    graph = Graph()
    outputs = [graph.node("Cast", graph.input(*port, dtype), to=1) for port in shapes.items()]
    return graph.save(path, *outputs)


def prepare(model, source, processor, status=0):
    output = model.with_suffix("")
    words = [model, source, "--processor", processor, "-o", output]
    done = subprocess.run(
        [sys.executable, "-m", "qscope.prepare", *words], capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    if status:
        assert not output.exists()
        return done.stderr
    samples = read_samples(output)
    Qscope(model.parent)("run", model, next(output.iterdir()), "-o", "outputs.npz")
    return samples


@pytest.fixture
def text(tmp_path):
    (tmp_path / "my text.txt").write_text("\n".join(SENTENCES), "utf-8")
    return tmp_path / "my text.txt"


def test_sentences_given_as_samples_point_to_the_command(tmp_path, cnn, text):
    message = Qscope(tmp_path).refuses("report", cnn[0], text.name)
    assert "the first is 'Hello, world!'" in message
    assert "qscope-prepare MODEL 'my text.txt' --processor" in message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \n\n"])
def test_sentences_read_the_same_however_they_were_saved(text, encoding, end):
    text.write_bytes((end.join(SENTENCES) + end).encode(encoding))
    assert read_sentences(text) == SENTENCES


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_an_encoding_that_would_be_a_guess_is_refused(text, encoding):
    text.write_bytes("\n".join(SENTENCES).encode(encoding))
    with pytest.raises(Error, match="not UTF-8"):
        read_sentences(text)


@pytest.mark.large
def test_sentences_are_tokenized_to_the_models_length(tmp_path, text):
    names = ["input_ids", "attention_mask", "token_type_ids"]
    fixed = model_with(tmp_path / "fixed.onnx", np.int64, **dict.fromkeys(names, (1, 12)))
    hello, pair, long = prepare(fixed, text, BERT)
    tokens = [101, 7592, 1010, 2088, 999, 102]  # in BERT's vocabulary
    assert hello["input_ids"].tolist() == [tokens + [0] * 6]
    assert hello["attention_mask"].tolist() == [[1] * 6 + [0] * 6]
    assert pair["token_type_ids"].sum() == 3
    assert long["input_ids"].shape == (1, 12)
    dynamic = model_with(tmp_path / "dynamic.onnx", np.int64, ids=("batch", "length"))
    assert prepare(dynamic, text, BERT)[0]["ids"].tolist() == [tokens]
    other = model_with(tmp_path / "other.onnx", np.int64, input_ids=(1, 4), past=(1, 4))
    assert "also takes ['past']" in prepare(other, text, BERT, status=2)


@pytest.mark.large
def test_audio_is_mixed_down_resampled_and_normalized(tmp_path):
    import soundfile

    def tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(rate) / rate)

    soundfile.write(tmp_path / "A.FLAC", np.outer(tone(44100), [0.1, 0.3]), 44100)
    model = model_with(tmp_path / "speech.onnx", input_values=("batch", "time"))
    (sample,) = prepare(model, tmp_path, "facebook/wav2vec2-base-960h")
    inner = slice(100, -100)  # a resampler rings at the ends
    assert sample["input_values"][0, inner] == pytest.approx(2**0.5 * tone(16000)[inner], abs=0.01)


@pytest.mark.large
def test_images_get_the_models_size_and_normalization(tmp_path):
    Image.new("RGB", (300, 260), (255, 0, 51)).save(tmp_path / "a.png")
    model = model_with(tmp_path / "vision.onnx", pixel_values=("batch", 3, 224, 224))
    (sample,) = prepare(model, tmp_path, "google/vit-base-patch16-224")
    assert sample["pixel_values"].shape == (1, 3, 224, 224)
    assert sample["pixel_values"][0, :, 9, 9] == pytest.approx([1, -1, -0.6], abs=1e-6)
    (tmp_path / "b.png").write_text("no image")
    assert "b.png" in prepare(model.rename(tmp_path / "b.onnx"), tmp_path, "microsoft/resnet-50", 2)
