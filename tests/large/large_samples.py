"""Endless, seeded supplies of pictures, text and speech, from what Python and its packages hold."""

import io
import pydoc_data.topics
import re
import subprocess
from collections.abc import Iterator

import numpy as np
import skimage.data
import soundfile
import soxr
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_sample_images

SPEECH_HERTZ = 16000


def scenes() -> list[NDArray[np.uint8]]:
    return list(load_sample_images().images)


def objects() -> list[NDArray[np.uint8]]:
    """A person, a cat and a cup, which are among COCO's classes."""
    return [skimage.data.astronaut(), skimage.data.chelsea(), skimage.data.coffee()]


def photo_crops(
    pictures: list[NDArray[np.uint8]], size: int, mean: list[float], std: list[float]
) -> Iterator[NDArray[np.float32]]:
    """Random squares, as normalized batches of one."""
    photos = [Image.fromarray(pixels) for pixels in pictures]
    random = np.random.default_rng(0)
    while True:
        for photo in photos:
            side = int(random.integers(size // 2, min(photo.size)))
            left, top = (int(random.integers(length - side)) for length in photo.size)
            box = (left, top, left + side, top + side)
            crop = photo.resize((size, size), Image.Resampling.BILINEAR, box)
            pixels = (np.asarray(crop) / 255 - mean) / std
            yield np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def manual() -> str:
    """Python's built-in manual, on one line."""
    return " ".join(" ".join(pydoc_data.topics.topics.values()).split())


def sentences(longest: int = 300) -> Iterator[str]:
    found = sorted(set(re.findall(rf"(?<=\. )[A-Z][a-z ,]{{40,{longest}}}\.", manual())))
    for index in np.random.default_rng(0).permutation(len(found)):
        yield found[index]


def passages() -> Iterator[str]:
    """Stretches of the manual that do not overlap. The manual repeats itself, so copies go."""
    text = " ".join(dict.fromkeys(re.split(r"(?<=\.) ", manual())))
    found = re.findall(r"(?<=\. )[A-Z].{1000}", text)
    for index in np.random.default_rng(0).permutation(len(found)):
        yield found[index]


def espeak(*arguments: str) -> bytes:
    command = ["espeak-ng", "-v", "en-us", *arguments]
    return subprocess.run(command, capture_output=True, check=True).stdout


def phonemes(text: str) -> str:
    return " ".join(espeak("-q", "--ipa", text).decode().split())


def speech(text: str) -> NDArray[np.float32]:
    sound, hertz = soundfile.read(io.BytesIO(espeak("-s", "140", "--stdout", text)))
    return np.asarray(soxr.resample(sound, hertz, SPEECH_HERTZ), np.float32)
