"""Fetches large pretrained models from Hugging Face, and makes a folder of each.

A folder holds model.onnx, about.json, and 32 samples in each of calib/ and eval/. It is made once,
under $QSCOPE_LARGE or else in the user's cache folder.

Usage: large_models.py [NAME...]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import large_samples as supply
import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download, snapshot_download
from numpy.typing import NDArray
from onnxruntime.transformers.optimizer import optimize_model

Sample = dict[str, NDArray[Any]]
# Writes the model of a source into a file, and returns a supply of samples.
Maker = Callable[[str, Path], Iterator[Sample]]

USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
CACHE = Path(os.environ.get("QSCOPE_LARGE", USER_CACHE / "qscope" / "large"))
SAMPLE_COUNT = 32
TEXT_TOKENS = 128
# Speech costs by the second, so what is spoken is kept to this many characters.
SPOKEN_LENGTH = 80


class Outputs(torch.nn.Module):
    """A model called with the inputs named, for the outputs named."""

    def __init__(self, model: Any, inputs: list[str], outputs: list[str], **fixed: Any) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs, self.fixed = model, inputs, outputs, fixed

    def forward(self, *values: Any) -> tuple[Any, ...]:
        result = self.model(**dict(zip(self.inputs, values, strict=True)), **self.fixed)
        return tuple(result[name] for name in self.outputs)


class WithCache(torch.nn.Module):
    """A decoder whose cache is a flat list of tensors, as ONNX needs it."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Any, mask: Any, positions: Any, past: list[Any]) -> tuple[Any, ...]:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def export(
    model: Any, path: Path, sample: Sample, outputs: list[str], dynamo: bool, **options: Any
) -> None:
    torch.onnx.export(
        model.eval(),
        tuple(map(torch.from_numpy, sample.values())),
        path,
        input_names=list(sample),
        output_names=outputs,
        dynamo=dynamo,
        verbose=False,
        **options,
    )


def read_json(source: str, name: str) -> Any:
    return json.loads(Path(hf_hub_download(source, name)).read_text())


def vision(
    kind: str, outputs: list[str], source: str, path: Path, dynamo: bool = False
) -> Iterator[Sample]:
    recipe = read_json(source, "preprocessor_config.json")
    pictures, size = (supply.objects(), 416) if "pred_boxes" in outputs else (supply.scenes(), 224)
    model = getattr(transformers, kind).from_pretrained(source)
    blank = {"image": np.zeros((1, 3, size, size), np.float32)}
    export(Outputs(model, ["pixel_values"], outputs), path, blank, outputs, dynamo)
    crops = supply.photo_crops(pictures, size, recipe["image_mean"], recipe["image_std"])
    return ({"image": crop} for crop in crops)


def sentence_encoder(source: str, path: Path, fused: bool = False) -> Iterator[Sample]:
    published = hf_hub_download(source, "onnx/model.onnx")
    if fused:
        optimize_model(published, "bert", opt_level=0).save_model_to_file(str(path))
    else:
        shutil.copyfile(published, path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    for sentence in supply.sentences():
        tokens = tokenizer(sentence, return_tensors="np", return_token_type_ids=True)
        yield {name: values.astype(np.int64) for name, values in tokens.items()}


def token_ids(source: str) -> Iterator[Sample]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    for passage in supply.passages():
        yield {"input_ids": np.array([tokenizer(passage).input_ids[:TEXT_TOKENS]], np.int64)}


def decoder_from_genai(source: str, path: Path) -> Iterator[Sample]:
    weights = snapshot_download(source, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "fp32", "-e", "cpu"]
    with tempfile.TemporaryDirectory() as scratch:
        places = ["-i", weights, "-o", path.parent, "-c", scratch]
        subprocess.run([*builder, *places, "--extra_options", "hf_token=false"], check=True)
    return token_ids(source)


def decoder_from_torch(source: str, path: Path) -> Iterator[Sample]:
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    ids, mask = torch.ones(1, 5, dtype=torch.int64), torch.ones(1, 8, dtype=torch.int64)
    layers = model(ids[:, :3], use_cache=True).past_key_values.layers
    past = [x.detach().contiguous() for layer in layers for x in (layer.keys, layer.values)]
    parts = [f"{layer}.{part}" for layer in range(len(layers)) for part in ("key", "value")]
    new, total, old = {1: "sequence"}, {1: "total"}, {2: "past"}
    torch.onnx.export(
        WithCache(model).eval(),
        (ids, mask, torch.arange(3, 8)[None], past),
        path,
        input_names=["input_ids", "attention_mask", "position_ids"]
        + [f"past_key_values.{part}" for part in parts],
        output_names=["logits"] + [f"present.{part}" for part in parts],
        dynamic_shapes=(new, total, new, [old] * len(past)),
        verbose=False,
    )
    return token_ids(source)


def spectrogram(extractor: Any, sentence: str) -> NDArray[np.float32]:
    features = extractor(supply.speech(sentence), sampling_rate=supply.SPEECH_HERTZ)
    return np.asarray(features.input_features, np.float32)


def whisper_encoder(source: str, path: Path) -> Iterator[Sample]:
    extractor = transformers.AutoFeatureExtractor.from_pretrained(source)
    encoder = transformers.WhisperModel.from_pretrained(source).encoder
    samples = ({"input_features": spectrogram(extractor, text)} for text in supply.sentences())
    ports = ["input_features"], ["last_hidden_state"]
    export(Outputs(encoder, *ports), path, next(samples), ports[1], dynamo=False)
    return samples


def whisper_decoder(source: str, path: Path) -> Iterator[Sample]:
    """The decoder of the first step, which takes no cache. It is given each sentence's own text."""
    extractor = transformers.AutoFeatureExtractor.from_pretrained(source)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, language="en", task="transcribe")
    model = transformers.WhisperForConditionalGeneration.from_pretrained(source)

    def sample_of(sentence: str) -> Sample:
        heard = model.model.encoder(torch.from_numpy(spectrogram(extractor, sentence)))
        ids = np.array([tokenizer(" " + sentence).input_ids], np.int64)
        return {"input_ids": ids, "encoder_hidden_states": heard[0].detach().numpy()}

    samples = map(sample_of, supply.sentences())
    first = next(samples)
    decoder = transformers.WhisperForCausalLM(model.config)
    decoder.model.decoder, decoder.proj_out = model.model.decoder, model.proj_out
    call = Outputs(decoder, ["input_ids", "encoder_outputs"], ["logits"], use_cache=False)
    call.register_forward_pre_hook(lambda _, values: (values[0], (values[1],)))
    export(call, path, first, ["logits"], dynamo=True, dynamic_shapes=(({1: "sequence"}, {}),))
    return samples


def speech_recognizer(source: str, path: Path) -> Iterator[Sample]:
    model = transformers.AutoModelForCTC.from_pretrained(source)
    shutil.copyfile(hf_hub_download(source, "vocab.json"), path.with_name("vocab.json"))
    sounds = map(supply.speech, supply.sentences(SPOKEN_LENGTH))
    samples = ({"input_values": ((x - x.mean()) / x.std())[None]} for x in sounds)
    call, axes = Outputs(model, ["input_values"], ["logits"]), {"input_values": {1: "time"}}
    export(call, path, next(samples), ["logits"], dynamo=False, dynamic_axes=axes)
    return samples


def piper(source: str, path: Path) -> Iterator[Sample]:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    shutil.copyfile(hf_hub_download(source, voice), path)
    settings = read_json(source, f"{voice}.json")
    table = settings["phoneme_id_map"]
    scales = [settings["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")]
    for sentence in supply.sentences(SPOKEN_LENGTH):
        # Piper wants a pad after each phoneme, between its start and end marks.
        ids = [table[sign][0] for sign in "_".join(f"^{supply.phonemes(sentence)}$")]
        yield {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(scales, np.float32),
        }


def kokoro(source: str, path: Path) -> Iterator[Sample]:
    """Its voices are separate files, so the style is a small random one."""
    shutil.copyfile(hf_hub_download(source, "onnx/model.onnx"), path)
    table = read_json(source, "tokenizer.json")["model"]["vocab"]
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    for sentence in supply.sentences(SPOKEN_LENGTH):
        ids = [0, *(table[sign] for sign in supply.phonemes(sentence) if sign in table), 0]
        speed = np.ones(1, np.float32)
        yield {"input_ids": np.array([ids], np.int64), "style": style, "speed": speed}


classifier = partial(vision, "AutoModelForImageClassification", ["logits"])
MODELS: dict[str, tuple[str, Maker]] = {
    "resnet50_script": ("microsoft/resnet-50", classifier),
    "resnet50_dynamo": ("microsoft/resnet-50", partial(classifier, dynamo=True)),
    "vit_b16_script": ("google/vit-base-patch16-224", classifier),
    "vit_b16_dynamo": ("google/vit-base-patch16-224", partial(classifier, dynamo=True)),
    "dinov2_small": (
        "facebook/dinov2-small",
        partial(vision, "AutoModel", ["last_hidden_state"], dynamo=True),
    ),
    "detr": (
        "facebook/detr-resnet-50",
        partial(vision, "AutoModelForObjectDetection", ["logits", "pred_boxes"]),
    ),
    "minilm_l6": ("Xenova/all-MiniLM-L6-v2", sentence_encoder),
    "minilm_fused": ("Xenova/all-MiniLM-L6-v2", partial(sentence_encoder, fused=True)),
    "distilgpt2": ("distilbert/distilgpt2", decoder_from_torch),
    "smollm2_torch": ("HuggingFaceTB/SmolLM2-135M", decoder_from_torch),
    "smollm2_genai": ("HuggingFaceTB/SmolLM2-135M", decoder_from_genai),
    "whisper_encoder": ("openai/whisper-tiny", whisper_encoder),
    "whisper_decoder": ("openai/whisper-tiny", whisper_decoder),
    "wav2vec2": ("facebook/wav2vec2-base-960h", speech_recognizer),
    "piper": ("rhasspy/piper-voices", piper),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", kokoro),
}


def write_split(folder: Path, samples: Iterator[Sample]) -> None:
    folder.mkdir()
    for index, sample in enumerate(islice(samples, SAMPLE_COUNT)):
        if len(sample) == 1:
            np.save(folder / f"{index:02d}.npy", next(iter(sample.values())))
        else:
            np.savez(folder / f"{index:02d}.npz", allow_pickle=False, **sample)


def fetch(name: str) -> Path:
    """The folder of one of MODELS. It appears only when it is complete."""
    folder = CACHE / name
    if not folder.is_dir():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE, prefix=".") as scratch:
            draft = Path(scratch) / name
            draft.mkdir()
            source, make = MODELS[name]
            samples = make(source, draft / "model.onnx")
            write_split(draft / "calib", samples)
            write_split(draft / "eval", samples)
            (draft / "about.json").write_text(json.dumps({"source": source, "peers": {}}))
            draft.rename(folder)
    return folder


if __name__ == "__main__":
    for chosen in sys.argv[1:] or MODELS:
        print(fetch(chosen), flush=True)
