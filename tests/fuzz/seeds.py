"""The inputs that each fuzz target starts from, and the words that it may splice in."""

import base64
import io
import json
import random
import wave
from pathlib import Path

import numpy as np
import onnx
from model_seeds import models

REGRESSIONS = Path(__file__).parent / "regressions"

# The layers of tests/unit/chain_model.h.
LAYERS = ["input:0", "/stem/Conv", "/stem/Relu", "/head/Div", '/head/"全"', "/head/*"]
TARGETS = "generic onnxruntime x86-avx2 tensorrt tflite one-u8 one-i16 dnnlowp npu-pow2"
SETTINGS = {
    "precision": ["int8", "int16", "fp16", "fp32"],
    "kind": ["min_max", "l2", "l2_approx", "l1", "kl", "percentile", "sample_percentile"],
    "activation_kind": ["kl"],
    "weight_kind": ["l2"],
    "output_kind": ["auto", "l1"],
    "percentile": [99.9],
    "power_of_two": [True],
    "mode": ["static", "dynamic", "weight_only"],
    "activation_bits": [4, 16],
    "weight_bits": [7],
    "activation_type": ["signed", "unsigned"],
    "activation_symmetric": [True],
    "weight_symmetric": [False],
    "per_channel": [False],
    "dequantize_output": ["auto", True],
    "followed_by": ["relu", "sigmoid", "none"],
    "scale": [0.125, 1e-30],
    "zero_point": [3, -128],
    "multiplier_bits": [15],
    "eltwise_bits": [16],
    "accumulator_bits": [16],
    "outlier_bits": [7],
    "quantize_state": [True],
    "bias_correction": [True],
    "equalize": [True],
    "equalize_strength": [0.5],
    "weight_rounding": ["compensated"],
    "locked": [True],
}
ASSIGNMENTS = [(key, value) for key, values in SETTINGS.items() for value in values]


def configs(chance):
    yield b"{}"
    for key, value in ASSIGNMENTS:
        config = {
            "format": 1,
            "target": chance.choice(TARGETS.split()),
            "defaults": dict([chance.choice(ASSIGNMENTS)]),
            "layers": {chance.choice(LAYERS): {key: value}},
        }
        yield json.dumps(config).encode()
    recipe = {"color": "bgr", "resize": "crop", "pixel_scale": 0.5, "mean": [1, 2, 3], "std": 2}
    for preprocess in (recipe, "imagenet"):
        config = {
            "model": {"name": "chain.onnx", "sha256": "00"},
            "preprocess": preprocess,
            "shapes": ["x=1x3x8x8"],
            "skip": ["a.png"],
            "against": "other.onnx",
        }
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            yield json.dumps(config, indent=1).encode(encoding)


def selectors(chance):
    def edit(*assignments):
        selector = chance.choice([*LAYERS, "*", "@Conv", "/hea?/*", "*Relu", "/stem/Cnov"])
        return f"{selector}:" + ",".join(f"{key}={value}".lower() for key, value in assignments)

    for assignment in ASSIGNMENTS:
        yield f"{edit(assignment)}\n{edit(*chance.sample(ASSIGNMENTS, 2))}".encode()


def labels(_):
    for text in (
        "a.png,1\nb/a.png,2\n1,3\n",
        "file;label\r\n1.jpg;3.0\r\n\r\n",
        'A title\nlabel\tfile\n7\t"c d"\n',
        "x.npy[0] 4\r/s/1.jpg 5\r",
        "0\n1\n2\n3\n4\n",
    ):
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            yield text.encode(encoding)


def arrays(chance):
    for dtype in ("<f4", ">f4", "<f2", "<f8", "u1", "i1", ">i2", "<i4", "<i8", "?", "<U3", "i4,f4"):
        for version in ((1, 0), (2, 0), (3, 0)):
            shape = chance.choice([(), (0,), (3,), (2, 3), (1, 2, 1, 2)])
            file = io.BytesIO()
            np.lib.format.write_array(file, np.zeros(shape, dtype, chance.choice("CF")), version)
            yield file.getvalue()


def lists(_):
    yield from (b"a.png\n# b\n", b"file,label\na.jpg 3\n", b"%out\na:=0.raw b:=1.raw\n", b"1,2\n")


def pnms(_):
    yield from (b"P5 2 1 255\nab", b"P6\n# c\n1 1\n1023\n\0a\0b\0c", b"P2 1 1 9 3")


def polygraphy_files(chance):
    for array in arrays(chance):
        yield json.dumps([{"x": {"array": base64.b64encode(array).decode()}}]).encode()


def safetensors_files(_):
    for dtype, shape in (("F32", [1, 2]), ("I64", []), ("BF16", [4]), ("U8", [0])):
        entry = {"dtype": dtype, "shape": shape, "data_offsets": [0, 8]}
        header = json.dumps({"__metadata__": {}, "x": entry}).encode()
        yield len(header).to_bytes(8, "little") + header + bytes(8)


def tables(_):
    yield b"Title\r\na;b;y\r\n0,5;1,234;1\r\n;;\r\n"
    yield b',x_1,x_0,n,"la\nbel"\n0,1e3,"2.5",TRUE,cat\n'
    yield b"# a b\n1.5  -2\n"
    yield b"0\t1\t2\n3\t4\t5\n"


def annotations(_):
    coco = {
        "images": [{"id": 1, "file_name": "a.pgm", "width": 2, "height": 1}],
        "annotations": [{"image_id": 1, "category_id": 3, "bbox": [0.5, 0, 1, 1], "iscrowd": 0}],
        "categories": [{"id": 3}, {"id": 7}],
    }
    yield from (json.dumps(coco).encode(), b'{"<pad>": 0, "|": 1, "E": 2}')
    yield from (b"1 0.5 0.5 0.25 1\r\n\r\n0 .5 .1 1 1e-1", b"a.pgm\tsome words\n", b"a\n \nb\n")


def recordings(_):
    for channels, width in ((1, 2), (2, 1), (2, 3)):
        file = io.BytesIO()
        with wave.open(file, "wb") as sound:
            sound.setparams((channels, width, 120, 0, "NONE", ""))
            sound.writeframes(bytes(range(240)))
        yield file.getvalue()


def recipes(_):
    numbers = {"image_mean": [0.5, 0.4, 0.3], "image_std": 0.25, "rescale_factor": 0.004}
    steps = {"do_normalize": True, "do_center_crop": True, "rescale_offset": True}
    for size in (224, {"height": 8, "width": 6}, {"shortest_edge": 9}):
        kind = {"image_processor_type": "EfficientNetImageProcessor", "include_top": True}
        yield json.dumps({**kind, **numbers, **steps, "size": size, "crop_size": size}).encode()
    timm = {"input_size": [3, 8, 8], "mean": [0, 0, 0], "std": [1, 2, 3], "crop_mode": "squash"}
    yield json.dumps({"pretrained_cfg": timm}).encode()


MAKERS = {
    "annotations": annotations,
    "audio": recordings,
    "config": configs,
    "labels": labels,
    "list": lists,
    "model": models,
    "npy": arrays,
    "pnm": pnms,
    "polygraphy": polygraphy_files,
    "recipe": recipes,
    "safetensors": safetensors_files,
    "selector": selectors,
    "table": tables,
}


def words(target):
    if target == "model":
        schemas = onnx.defs.get_all_schemas()
        return sorted({word for schema in schemas for word in (schema.name, *schema.attributes)})
    return [*SETTINGS, *TARGETS.split()] if target in ("config", "selector") else []


def write_seeds(target, folder, seed):
    """Fills the folder, also with the inputs that once found a fault. Returns the paths."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, content in enumerate(MAKERS[target](random.Random(seed))):
        (folder / f"seed-{index}").write_bytes(content)
    for path in REGRESSIONS.glob(f"{target}/*"):
        (folder / path.name).write_bytes(path.read_bytes())
    return sorted(folder.iterdir())
