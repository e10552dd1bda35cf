"""qscope-prepare: makes samples with a Hugging Face model's own tokenizer or processor."""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ._call import operand
from ._program import Error, Progress
from ._samples import Feed, Input, SampleFolder, inputs_of

AUDIO = {".flac", ".mp3", ".ogg", ".opus", ".wav"}
IMAGES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}

Encoder = Callable[[Any], Mapping[str, Any]]


def fixed_length(inputs: list[Input]) -> int | None:
    """Of a model that takes batches of tokens or of waveforms."""
    shape = inputs[0].shape
    return shape[1] if shape and len(shape) == 2 else None


def sentence_encoder(name: str, inputs: list[Input]) -> Encoder:
    import numpy
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    length = fixed_length(inputs)
    if length and tokenizer.pad_token is None:  # as for GPT-2; the mask hides the padding
        tokenizer.pad_token = tokenizer.eos_token

    def encode(line: str) -> Mapping[str, Any]:
        encoded = tokenizer(
            *line.split("\t", 1),
            truncation=True,
            max_length=length,
            padding="max_length" if length else False,
            return_attention_mask=True,
            return_token_type_ids=any(port.name == "token_type_ids" for port in inputs),
            return_tensors="np",
        )
        positions = numpy.maximum(encoded["attention_mask"].cumsum(-1) - 1, 0)
        return {**encoded, "position_ids": positions}

    return encode


def audio_encoder(name: str, inputs: list[Input]) -> Encoder:
    import soundfile
    import soxr
    from transformers import AutoFeatureExtractor

    extractor = AutoFeatureExtractor.from_pretrained(name, trust_remote_code=False)
    options: dict[str, Any] = {"sampling_rate": extractor.sampling_rate, "return_tensors": "np"}
    if length := fixed_length(inputs):
        options |= {"max_length": length, "padding": "max_length", "truncation": True}
    if any(port.name == "attention_mask" for port in inputs):
        options["return_attention_mask"] = True

    def encode(path: Path) -> Mapping[str, Any]:
        channels, rate = soundfile.read(path, dtype="float32", always_2d=True)
        waveform = soxr.resample(channels.mean(axis=1), rate, extractor.sampling_rate)
        return dict(extractor(waveform, **options))

    return encode


def image_encoder(name: str, inputs: list[Input]) -> Encoder:
    from PIL import Image, ImageOps
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)

    def encode(path: Path) -> Mapping[str, Any]:
        with Image.open(path) as image:
            return dict(processor(ImageOps.exif_transpose(image).convert("RGB")))

    return encode


def read_sentences(path: Path) -> list[str]:
    text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text or "\N{REPLACEMENT CHARACTER}" in text:
        raise Error(f"{path} is not UTF-8 text; save it as UTF-8, with one sentence a line")
    return [line.strip() for line in text.split("\n") if line.strip()]


def read_source(path: Path) -> tuple[list[Any], Callable[[str, list[Input]], Encoder]]:
    """The sentences or files, and what encodes them."""
    if not path.is_dir() and path.suffix.lower() not in AUDIO | IMAGES:
        return read_sentences(path), sentence_encoder
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    files = [f for f in found if not any(p.startswith(".") for p in f.relative_to(path).parts)]
    audio = [file for file in files if file.suffix.lower() in AUDIO]
    images = [file for file in files if file.suffix.lower() in IMAGES]
    if audio and images:
        raise Error(f"{path} holds both audio and images, such as {audio[0]} and {images[0]}")
    return (audio, audio_encoder) if audio else (images, image_encoder)


def select_inputs(encoded: Mapping[str, Any], inputs: list[Input]) -> Feed:
    if len(inputs) == 1 and inputs[0].name not in encoded:  # the main array comes first
        return {inputs[0].name: next(iter(encoded.values()))}
    if missing := [port.name for port in inputs if port.name not in encoded]:
        raise Error(
            f"the model also takes {missing}, but the processor gives only {list(encoded)}; save "
            "what your application feeds it with qscope.record"
        )
    return {port.name: encoded[port.name] for port in inputs}


def prepare(model: str, source: Path, processor: str, output: Path, limit: int | None) -> int:
    """Returns the number of samples. The output folder appears whole, or not at all."""
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise Error(f"{output} already exists; remove it or name another folder")
    inputs = inputs_of(operand(model), "\0")
    items, make_encoder = read_source(source)
    if not items:
        raise Error(f"{source} holds no sentences, audio files or images")
    count = min(limit or len(items), len(items))
    encode = make_encoder(processor, inputs)
    output.parent.mkdir(parents=True, exist_ok=True)
    progress = Progress()
    with tempfile.TemporaryDirectory(prefix=".qscope-", dir=output.parent) as staging:
        folder = SampleFolder(Path(staging, "samples"))
        for index in range(count):
            item = items[index * len(items) // count]
            progress.show(f"preparing {index + 1}/{count}")
            try:
                folder.add(select_inputs(encode(item), inputs))
            except (OSError, RuntimeError, ValueError) as cause:
                raise Error(f"cannot prepare {str(item)!r}: {cause}") from cause
            finally:
                progress.show("")
        output.mkdir(exist_ok=True)
        for file in folder.path.iterdir():
            shutil.move(file, output)
    return count


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="qscope-prepare",
        description="Turn sentences, audio or images into samples for qscope, with a Hugging Face "
        "model's own tokenizer or processor.",
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="the ONNX model that the samples are for")
    add(
        "source",
        metavar="SOURCE",
        type=Path,
        help="a text file with one sentence a line, or a folder of audio files or of images",
    )
    add("--processor", metavar="NAME", required=True, help="a Hugging Face model, or its folder")
    add("-o", "--output", metavar="FOLDER", type=Path, required=True, help="a new or empty folder")
    add("--samples", metavar="N", type=int, help="take N, spread evenly over the source")
    given = parser.parse_args()
    if given.samples is not None and given.samples < 1:
        parser.error("--samples must be 1 or more")
    # Such as that PyTorch is missing, which is not needed here.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    try:
        count = prepare(given.model, given.source, given.processor, given.output, given.samples)
    except ModuleNotFoundError as cause:
        parser.exit(2, f"qscope-prepare: {cause}; install qscope with its [huggingface] extra\n")
    except (Error, ImportError, OSError, ValueError) as cause:
        parser.exit(2, f"qscope-prepare: {cause}\n")
    except KeyboardInterrupt:
        parser.exit(130)
    print(f"wrote {count} sample{'s' * (count != 1)} to {given.output}", file=sys.stderr)


if __name__ == "__main__":
    main()
