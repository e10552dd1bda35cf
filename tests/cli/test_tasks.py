"""Each task's measures against a reference implementation, on the export in ONNX Runtime."""

import contextlib
import json
import os
import select
import shlex
import sqlite3
import subprocess
from signal import SIGTERM

import jiwer
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import signal, special
from skimage import metrics
from support import PROGRAM, Graph, ort_run, random_samples, small_mlp, write_samples

SIDE = 32
ROWS = 64


class Case:
    """A model whose outputs are planted in its samples, so that only their rounding differs.

    Each of the turns is a layer that rotates them, and the last layer undoes them all. So the
    layers' errors are independent.
    """

    def __init__(self, qscope, samples, endings=None, turns=0):
        self.qscope = qscope
        graph, outputs = Graph(), []
        for name, array in samples[0].items():
            graph.input(name, array.shape, array.dtype)
            if name.startswith("raw_"):
                outputs.append(name.removeprefix("raw_"))
                back = np.eye(array.shape[-1])
                ending = (endings or {}).get(outputs[-1])
                made = name
                for turn in range(turns):
                    mix = np.linalg.qr(np.random.default_rng(turn).normal(size=back.shape))[0]
                    made, back = graph.node("MatMul", made, floats(mix)), mix.T @ back
                made = graph.node(
                    "MatMul", made, floats(back), name=None if ending else outputs[-1]
                )
                if ending:
                    graph.node(ending, made, name=outputs[-1])
        self.model = graph.save(qscope.folder / "model.onnx", *outputs)
        self.calib = write_samples(qscope.folder / "calib", samples)
        self.names = sorted(path.name for path in self.calib.iterdir())
        self.samples = samples

    def runs(self):
        exported = self.qscope.export(self.model, self.calib)
        return [ort_run(model, self.samples) for model in (self.model, exported)]

    def report(self, *options, **keywords):
        return self.qscope.report(self.model, self.calib, *options, **keywords)

    def refuses(self, *options):
        return self.qscope.refuses("report", self.model, self.calib, "--analysis=errors", *options)


def floats(array):
    return np.asarray(array, np.float32)


@pytest.fixture
def random():
    return np.random.default_rng(1)


def picture(random):
    return floats(random.random((1, 3, SIDE, SIDE)))


def candidates(random, spread, classes=3):
    """Centred boxes in shares of the image, and scores that crowd round the usual thresholds."""
    boxes = np.hstack([random.uniform(0.2, 0.8, (ROWS, 2)), random.uniform(0.03, 0.3, (ROWS, 2))])
    scores = random.uniform(0, 0.01, (ROWS, classes))
    scores[np.arange(24), random.integers(classes, size=24)] = random.choice([0.25, 0.5, 0.9], 24)
    return boxes, scores + random.uniform(-spread, spread, scores.shape) * (scores > 0.2)


def corners(boxes):
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


def overlaps(box, others):
    sized = [[*b[:2], *(b[2:] - b[:2])] for b in (box, *others)]
    return coco_mask.iou(sized[:1], sized[1:], [0] * len(others))[0] if others else np.zeros(0)


def suppress(boxes, scores, least, best_only):
    found = [
        (score, label, boxes[row].astype(float))
        for (row, label), score in np.ndenumerate(scores)
        if score >= least and (not best_only or label == scores[row].argmax())
    ]
    kept = []
    for score, label, box in sorted(found, key=lambda entry: -entry[0]):
        if all(overlaps(box, [b for _, c, b in kept if c == label]) <= 0.45):
            kept.append((score, label, box))
    return kept


def pack_ssd(boxes, scores):
    background = 1 - scores.sum(1, keepdims=True)
    return {"raw_boxes": corners(boxes), "raw_scores": np.hstack([background, scores])}


def pack_v5(boxes, scores):
    best = scores.max(1, keepdims=True)
    return {"raw_rows": np.hstack([boxes * 3, best, scores / best])}


def pack_detr(boxes, scores):
    shares = np.hstack([scores, 1 - scores.sum(1, keepdims=True)])
    return {"raw_logits": np.log(shares) + 3, "raw_pred_boxes": boxes}


# How to plant a layout, how to read it, its threshold, and whether a row offers one class only.
LAYOUTS = {
    "boxes with scores": (pack_ssd, lambda o: (o["boxes"], o["scores"][:, 1:]), 0.5, False),
    "rows of YOLOv5": (
        pack_v5,
        lambda o: (corners(o["rows"][:, :4]), o["rows"][:, 4:5] * o["rows"][:, 5:]),
        0.25,
        True,
    ),
    "rows of YOLOv8": (
        lambda boxes, scores: {"raw_rows": np.hstack([boxes * 3, scores]).T},
        lambda o: (corners(o["rows"].T[:, :4]), o["rows"].T[:, 4:]),
        0.25,
        True,
    ),
    "DETR's queries": (
        pack_detr,
        lambda o: (corners(o["pred_boxes"]), special.softmax(o["logits"], 1)[:, :-1]),
        0.5,
        True,
    ),
}


def detector(qscope, random, layout, spread=0.002):
    pack, read, _, best_only = LAYOUTS[layout]
    planted = [candidates(random, spread) for _ in range(6)]
    samples = [
        {"image": picture(random), **{k: floats(v[None]) for k, v in pack(*rows).items()}}
        for rows in planted
    ]
    case = Case(qscope, samples)

    def detections(run, least):
        items = [{name: run[name][i][0] for name in run} for i in range(len(samples))]
        return [suppress(*read(item), least, best_only) for item in items]

    return case, planted, detections


@pytest.mark.parametrize("layout", LAYOUTS)
def test_detect_reads_each_layout_unaided(qscope, random, layout):
    case, _, detections = detector(qscope, random, layout)
    wanted, found = (detections(run, LAYOUTS[layout][2]) for run in case.runs())
    before, after = sum(map(len, wanted)), sum(map(len, found))
    for left, boxes in zip(wanted, found, strict=True):
        for _, label, box in boxes:
            shared = overlaps(box, [b for _, _, b in left]) * [c == label for _, c, _ in left]
            if len(shared) and shared.max() >= 0.5:
                del left[shared.argmax()]
    lost = sum(map(len, wanted))
    task = case.report()["task"]
    assert task["name"] == "detect" and task["reading"].startswith(layout)
    assert (task["boxes_lost"], task["boxes_gained"]) == (lost, after - before + lost)
    assert task["agreement"] == pytest.approx(2 * (before - lost) / (before + after))
    assert task["agreement_low"] < task["agreement"] < task["agreement_high"]


def test_detect_reads_rows_after_nms(qscope):
    rows = floats([[[0, 0, 1, 1, 0.9, 2], [1, 1, 2, 2, 0.502, 0], [0, 1, 1, 2, 0.1, 7]]])
    case = Case(qscope, [{"raw_rows": rows}])
    assert case.runs()[1]["rows"][0][0, 1, 4] < 0.5
    report = case.report("--task=detect:layout=nms")
    assert (report["items"], report["task"]["boxes_lost"]) == (2, 1)


def test_map_is_that_of_pycocotools_from_coco_and_yolo_labels(qscope, random):
    case, planted, detections = detector(qscope, random, "boxes with scores", spread=0.05)
    ids, scale, entries = [3, 7, 8], np.array([200, 100, 200, 100]), []
    yolo = qscope.folder / "yolo"
    yolo.mkdir()
    for image, (boxes, scores) in enumerate(planted):
        truth = boxes[10:30] * random.uniform(0.96, 1.04, (20, 4))
        labels = scores[10:30].argmax(1)
        outlines = [corners(box[None])[0][[0, 1, 2, 1, 2, 3]] for box in truth[:5]]
        shapes = zip(labels, [*outlines, *truth[5:]], strict=True)
        lines = [" ".join(map(str, [c, *shape])) for c, shape in shapes]
        (yolo / case.names[image]).with_suffix(".txt").write_text("\r\n".join(lines) + "\r\n\r\n")
        for label, box in zip(labels, truth, strict=True):
            bbox = ([*(box[:2] - box[2:] / 2), *box[2:]] * scale).tolist()
            entry = {"image_id": image, "category_id": ids[label], "bbox": bbox, "iscrowd": 0}
            entries.append({"id": len(entries) + 1, "area": bbox[2] * bbox[3], **entry})
    images = [
        {"id": i, "file_name": name, "width": 200, "height": 100}
        for i, name in enumerate(case.names)
    ]
    coco = {"info": {}, "images": images, "annotations": entries}
    coco["categories"] = [{"id": number} for number in ids]
    path = qscope.folder / "coco.json"

    def reference(run):
        path.write_text(json.dumps(coco))
        found = [
            {"image_id": i, "category_id": ids[c], "score": float(score)}
            | {"bbox": ([*box[:2], *(box[2:] - box[:2])] * scale).tolist()}
            for i, boxes in enumerate(detections(run, 0.001))
            for score, c, box in boxes[:100]
        ]
        truth = COCO(path)
        evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        return evaluation.stats[0]

    # Boxes of equal score are mixed evenly here, and taken in the images' order there.
    runs = case.runs()
    for labels in (yolo, path):
        expected = [reference(run) for run in runs]
        accuracy = case.report("--labels", labels)["accuracy"]
        assert [accuracy["fp32"], accuracy["quantized"]] == pytest.approx(expected, abs=0.005)
        for entry in entries[::3]:
            entry["iscrowd"] = 1
    coco["categories"].insert(0, {"id": 0})  # a heading, which no box has
    path.write_text(json.dumps(coco))
    assert case.report("--labels", path)["accuracy"]["fp32"] > 0.1
    path.write_text(json.dumps(coco | {"categories": [{"id": 0}], "annotations": []}))
    assert "classes=positions or ids" in case.refuses("--labels", path)
    images[0]["file_name"] = "other.jpg"
    path.write_text(json.dumps(coco))
    assert f"named like sample {case.names[0]}" in case.refuses("--labels", path)


def mean_iou(wanted, found, classes):
    return np.mean(
        [
            ((wanted == c) & (found == c)).sum() / ((wanted == c) | (found == c)).sum()
            for c in range(classes)
        ]
    )


def test_segment_gives_mean_iou_against_fp32_and_masks(qscope, random):
    samples = [
        {"image": picture(random), "raw_logits": floats(random.normal(size=(1, 5, SIDE, SIDE)))}
        for _ in range(3)
    ]
    case = Case(qscope, samples)
    scores = [np.concatenate(run["logits"]) for run in case.runs()]
    wanted, found = (array.argmax(1) for array in scores)
    truth = np.where(
        random.random(wanted.shape) < 0.2, random.choice([1, 255], wanted.shape), wanted
    )
    masks = qscope.folder / "masks"
    masks.mkdir()
    for name, mask in zip(case.names, truth, strict=True):
        image = Image.fromarray(np.kron(mask, np.ones((2, 2))).astype(np.uint8))
        image.putpalette(random.integers(256, size=768).tolist())
        image.save((masks / name).with_suffix(".png"))
    report = case.report("--labels", masks)
    assert report["task"]["name"] == "segment" and len(report["task"]["iou"]) == 5
    assert report["agreement"] == pytest.approx(mean_iou(wanted, found, 5), abs=1e-3)
    known = truth != 255
    for key, labels in (("fp32", wanted), ("quantized", found)):
        expected = mean_iou(truth[known], labels[known], 5)
        assert report["accuracy"][key] == pytest.approx(expected, abs=1e-3)
    a, b = (array > 0.5 for array in scores)
    expected = np.mean((a & b).sum((0, 2, 3)) / (a | b).sum((0, 2, 3)))
    assert case.report("--task=segment:threshold=0.5")["agreement"] == pytest.approx(
        expected, abs=1e-3
    )


def test_white_is_the_second_of_two_classes(qscope, random):
    logits = floats(random.normal(size=(1, 2, SIDE, SIDE)))
    case = Case(qscope, [{"image": picture(random), "raw_logits": logits}])
    truth = random.integers(2, size=(SIDE, SIDE))
    (qscope.folder / "masks").mkdir()
    path = (qscope.folder / "masks" / case.names[0]).with_suffix(".png")
    Image.fromarray(np.uint8(255 * truth)).save(path)
    accuracy = case.report("--task=segment", "--labels=masks")["accuracy"]
    assert accuracy["fp32"] == pytest.approx(mean_iou(truth, logits[0].argmax(0), 2), abs=1e-3)


@pytest.mark.parametrize(("steepness", "is_mask"), [(2, False), (40, True)])
def test_a_depth_map_is_not_taken_for_a_mask(qscope, random, steepness, is_mask):
    slope = floats(np.tile(np.linspace(-steepness, steepness, SIDE), (1, 1, SIDE, 1)))
    case = Case(qscope, [{"image": floats(picture(random)), "raw_out": slope}], {"out": "Sigmoid"})
    assert case.report()["task"]["name"] == ("segment" if is_mask else "sqnr")


def test_segment_reads_channels_last_without_a_batch(qscope, random):
    samples = [{"raw_out": floats(random.standard_t(2, (SIDE, SIDE, 4)))} for _ in range(2)]
    case = Case(qscope, samples)
    a, b = (np.stack(run["out"]).argmax(-1) for run in case.runs())
    ious = [np.sum((a == c) & (b == c)) / np.sum((a == c) | (b == c)) for c in range(4)]
    assert case.report("--task=segment")["task"]["iou"] == pytest.approx(ious, abs=1e-3)


def padding(length, total=12):
    return (np.arange(total) < length).astype(np.int64)[None]


def test_embed_pools_under_the_mask_or_at_a_token(qscope, random):
    samples = [
        {
            "attention_mask": padding(4 + i),
            "raw_last_hidden_state": floats(random.standard_t(2, (1, 12, 64))),
        }
        for i in range(8)
    ]
    case = Case(qscope, samples)
    runs = case.runs()
    for options, pool in (([], lambda x: x.mean(0)), (["--task=embed:token=-1"], lambda x: x[-1])):
        a, b = (
            np.array([pool(x[0, : 4 + i]) for i, x in enumerate(run["last_hidden_state"])], float)
            for run in runs
        )
        a, b = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (a, b))
        task = case.report(*options)["task"]
        assert task["name"] == "embed"
        assert 1 - task["agreement"] == pytest.approx(1 - (a * b).sum(1).mean(), rel=0.01)
        near, other = ((x @ x.T - 9 * np.eye(8)).argmax(1) for x in (a, b))
        assert task["neighbours_kept"] == pytest.approx(np.mean(near == other))


def test_tokens_leaves_padding_out(qscope, random):
    samples = [
        {
            "input_ids": random.integers(100, size=(1, 12)),
            "attention_mask": padding(6 + i),
            "raw_logits": floats(random.normal(size=(1, 12, 100)) - 40 * np.eye(100)[0]),
        }
        for i in range(6)
    ]
    case = Case(qscope, samples)
    real = np.concatenate([sample["attention_mask"] for sample in samples]) == 1
    ids = np.concatenate([sample["input_ids"] for sample in samples])
    a, b = (
        special.log_softmax(np.concatenate(run["logits"]).astype(float), -1) for run in case.runs()
    )
    report = case.report()
    task = report["task"]
    assert (task["name"], report["items"]) == ("tokens", real.sum())
    assert 1 > task["agreement"] == pytest.approx(np.mean((a.argmax(-1) == b.argmax(-1))[real]))
    assert task["kl"] == pytest.approx(
        special.rel_entr(np.exp(a), np.exp(b)).sum(-1)[real].mean(), rel=0.01
    )
    for key, logs in (("fp32_perplexity", a), ("perplexity", b)):
        chosen = np.take_along_axis(logs[:, :-1], ids[:, 1:, None], -1)[..., 0]
        assert task[key] == pytest.approx(np.exp(-chosen[real[:, 1:]].mean()), rel=1e-3)


@pytest.mark.parametrize(
    ("ids", "source_mask", "own_mask"),
    [
        ("input_ids", "encoder_attention_mask", None),
        ("decoder_input_ids", "attention_mask", None),
        ("decoder_input_ids", "attention_mask", "decoder_attention_mask"),
    ],
)
def test_tokens_of_a_translator_ignore_its_source(qscope, random, ids, source_mask, own_mask):
    sample = {"input_ids": random.integers(100, size=(1, 12)), source_mask: padding(3)}
    sample[ids] = random.integers(100, size=(1, 12))
    sample |= {own_mask: padding(9)} if own_mask else {}
    sample["raw_logits"] = floats(random.normal(size=(1, 12, 100)))
    count = 9 if own_mask else 12
    logs = special.log_softmax(sample["raw_logits"][0], -1)
    surprise = -logs[np.arange(count - 1), sample[ids][0, 1:count]].mean()
    report = Case(qscope, [sample]).report()
    assert report["items"] == count
    assert report["task"]["fp32_perplexity"] == pytest.approx(np.exp(surprise), rel=1e-3)


@pytest.mark.parametrize("is_causal", [False, True])
def test_only_a_causal_model_has_a_perplexity(qscope, random, is_causal):
    """Inputs do not tell: RoBERTa takes no token types, and GPT-2 may."""
    ids = random.permutation(100)[None, :12]
    sample = {"input_ids": ids} | ({"token_type_ids": 0 * ids} if is_causal else {})
    sample["raw_logits"] = floats(9 * np.eye(100)[np.roll(ids, -is_causal)])
    task = Case(qscope, [sample]).report()["task"]
    assert task["name"] == "tokens"
    assert (task.get("perplexity") is not None) == is_causal


def test_a_cache_that_no_input_takes_is_not_the_headline(qscope, random):
    sample = {
        "input_ids": random.integers(100, size=(1, 12)),
        "raw_logits": floats(random.uniform(-1, 1, (1, 12, 100))),
        "raw_present.0.key": floats(random.standard_t(2, (1, 4, 12, 64))),
    }
    case = Case(qscope, [sample])
    report = case.report()
    logits, cache = report["outputs"]
    assert cache["sqnr_db"] < logits["sqnr_db"] == report["sqnr_db"]
    assert (logits["in_headline"], cache["in_headline"]) == (True, False)
    assert case.report("--judge=present.0.key")["sqnr_db"] == cache["sqnr_db"]


def test_ctc_gives_the_error_rates_of_jiwer(qscope, random):
    letters = "_abcdefghijé"
    frames = random.normal(size=(6, 1, 40, 12)) * 0.2 + 20 * np.eye(12)[0] * (
        random.random((6, 1, 40, 1)) < 0.5
    )
    case = Case(qscope, [{"raw_logits": floats(x)} for x in frames])

    def text(scores):
        best = scores[0].argmax(-1)
        return "".join(letters[c] for i, c in enumerate(best) if c and (i == 0 or c != best[i - 1]))

    wanted, found = ([text(x) for x in run["logits"]] for run in case.runs())
    report = case.report()
    assert report["task"]["name"] == "ctc"
    assert 1 > report["agreement"] == pytest.approx(1 - jiwer.cer(wanted, found))
    truth = [line[2:] + ", a" for line in wanted]
    lines = [f"{name}\t{line}\r\n" for name, line in zip(case.names, truth, strict=True)]
    (qscope.folder / "texts.txt").write_text("".join(lines), encoding="utf-8-sig")
    (qscope.folder / "letters.txt").write_text("\n".join(letters[1:]) + "\n", encoding="utf-8")
    task = case.report("--task=ctc:vocab=letters.txt", "--labels=texts.txt")["task"]
    assert task["fp32_error_rate"] == pytest.approx(jiwer.cer(truth, wanted))
    assert task["error_rate"] == pytest.approx(jiwer.cer(truth, found))
    assert "vocab=FILE" in case.refuses("--task=ctc", "--labels=texts.txt")
    assert "the vocabulary" in case.refuses("--task=ctc:vocab=letters.txt", "-o", "letters.txt")


@pytest.mark.parametrize(
    ("name", "vocabulary", "header", "line"),
    [
        ("v.txt", "_\na\nb\nc\n \n", "", "{}|ab. a|ab a"),
        ("v.txt", "a\r\nb\r\nc\r\n\r\n\r\n", "file,size,Transcript\n", '{},80,"ab a"'),
        ("v.txt", "<blk> 0\na 1\nb 2\nc 3\n▁ 4\n", "path\ttext\tage\n", "{}\tab a\t40"),
        ("v.json", '{"<pad>": 0, "a": 1, "b": 2}', "", "{} ab a"),
    ],
)
def test_vocabularies_and_transcripts_as_they_are_published(qscope, name, vocabulary, header, line):
    frames = 9 * np.eye(5)[[1, 0, 2, 2, 4, 0, 1, *[0] * 13]][None]
    case = Case(qscope, [{"raw_logits": floats(frames)}])
    (qscope.folder / name).write_bytes(vocabulary.encode())
    (qscope.folder / "texts.txt").write_text(header + line.format(case.names[0]))
    task = case.report(f"--task=ctc:blank=0,vocab={name}", "--labels=texts.txt")["task"]
    assert task["fp32_error_rate"] == 0


@pytest.mark.parametrize("axis", [1, 3])
def test_image_gives_the_ssim_and_psnr_of_scikit_image(qscope, random, axis):
    pictures = [np.moveaxis(picture(random) * 0.02 + i / 3, 1, axis).copy() for i in range(3)]
    case = Case(qscope, [{"raw_out": floats(x)} for x in pictures])
    a, b = (np.concatenate(run["out"]).astype(float) for run in case.runs())
    similarities = [
        metrics.structural_similarity(x, y, data_range=1, channel_axis=axis - 1)
        for x, y in zip(a, b, strict=True)
    ]
    task = case.report()["task"]
    assert task["name"] == "image"
    assert 1 - task["agreement"] == pytest.approx(1 - np.mean(similarities), rel=0.01)
    assert task["psnr_db"] == pytest.approx(
        metrics.peak_signal_noise_ratio(a, b, data_range=1), abs=0.05
    )


@pytest.mark.parametrize("axis", [0, 2])
def test_an_image_may_lack_the_axis_of_the_batch(qscope, random, axis):
    image = floats(picture(random) * 0.02 + 0.5)
    case = Case(qscope, [{"image": image, "raw_out": np.moveaxis(image[0], 0, axis).copy()}])
    a, b = (run["out"][0].astype(float) for run in case.runs())
    similarity = metrics.structural_similarity(a, b, data_range=1, channel_axis=axis)
    task = case.report()["task"]
    assert task["name"] == "image"
    assert 1 - task["agreement"] == pytest.approx(1 - similarity, rel=0.01)


def test_audio_compares_spectrograms(qscope, random):
    waves = [
        np.sin(np.arange(4096) * 0.05 * (i + 1)) * 0.1**i + 0.002 * random.normal(size=4096)
        for i in range(3)
    ]
    case = Case(qscope, [{"raw_out": floats(wave[None, :, None])} for wave in waves])
    a, b = (np.concatenate(run["out"])[..., 0].astype(float) for run in case.runs())
    x, y = (abs(signal.stft(wave, nperseg=512)[2]) for wave in (a, b))
    distance = np.linalg.norm(x - y, axis=(1, 2)) / np.linalg.norm(x, axis=(1, 2))
    task = case.report()["task"]
    assert task["name"] == "audio"
    assert 1 - task["agreement"] == pytest.approx(distance.mean(), rel=0.01)
    correlations = np.array([np.corrcoef(*pair)[0, 1] for pair in zip(a, b, strict=True)]) ** 2
    assert task["si_sdr_db"] == pytest.approx(
        np.mean(10 * np.log10(correlations / (1 - correlations))), abs=0.05
    )


@pytest.fixture
def scores(qscope, random):
    return Case(
        qscope,
        [{"raw_out": floats(random.normal(size=(1, 20)) - 60 * np.eye(20)[0])} for _ in range(24)],
    )


def test_classify_gives_top_5_and_kl(scores):
    a, b = (np.concatenate(run["out"]).astype(float) for run in scores.runs())
    task = scores.report()["task"]
    assert task["name"] == "classify"
    assert 1 > task["agreement"] == pytest.approx(np.mean(a.argmax(1) == b.argmax(1)))
    best = np.argsort(-b, kind="stable")[:, :5]
    assert task["top5"] == pytest.approx(np.mean((best == a.argmax(1)[:, None]).any(1)))
    expected = special.rel_entr(special.softmax(a, 1), special.softmax(b, 1)).sum(1).mean()
    assert task["kl"] == pytest.approx(expected, rel=0.01)


def test_the_mean_of_two_heads_is_a_classifier(qscope, random):
    graph = Graph()
    x = graph.input("x", (1, 16))
    heads = graph.node("Add", graph.dense(x, 16, 10), graph.dense(x, 16, 10))
    graph.node("Div", heads, floats(2))
    calib = write_samples(qscope.folder / "calib", floats(random.normal(size=(8, 1, 16))))
    report = qscope.report(graph.save(qscope.folder / "model.onnx"), calib)
    assert report["task"]["name"] == "classify"


def test_a_slice_and_a_postprocessor_make_the_headline(qscope, scores):
    a, b = (np.concatenate(run["out"]).astype(float) for run in scores.runs())
    graph = Graph()
    graph.input("out", (1, 20))
    graph.node("Relu", "out", name="kept")
    graph.save(qscope.folder / "post.onnx")
    for option, part, change in (
        ("--judge=out[...,-6:]", "out[...,-6:]", lambda x: x[:, -6:]),
        ("--postprocess=post.onnx", "kept", lambda x: np.maximum(x, 0)),
    ):
        x, y = change(a), change(b)
        report = scores.report(option)
        assert report["worst_part"] == part
        assert report["sqnr_db"] == pytest.approx(
            10 * np.log10((x**2).sum() / ((x - y) ** 2).sum()), abs=0.05
        )
        assert report["agreement"] == pytest.approx(np.mean(x.argmax(1) == y.argmax(1)))


def test_the_task_is_kept_in_the_config_and_the_database(qscope, scores):
    options = ("--task=embed", "--judge=out[:,1:]")
    first = scores.report(*options)
    assert scores.report(*options)["task"] == first["task"]
    config = qscope.export(scores.model, scores.calib, *options, "--format=config", to="c.json")
    assert scores.report("--config", config)["task"] == first["task"]
    assert scores.report("--config", config, "--task=sqnr")["task"] == {"name": "sqnr"}


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--task=boxes", "the tasks are auto, detect"),
        ("--task=detect:iou=1", "it takes score, layout"),
        ("--task=detect:score=2", "from 0.001 to 1"),
        ("--task=detect", "needs decoded boxes"),
        ("--judge=our", "did you mean 'out'"),
        ("--judge=out[a]", "a slice is"),
        ("--judge=out[:,30:]", "selects nothing"),
        ("--postprocess=none.onnx", "none.onnx"),
        ("--labels=calib", "but the task is classify"),
        ("--metric=sh -c 'echo broken >&2; exit 3'", "broken"),
        ("--metric=sh -c 'echo 7'", "its last line is '7'"),
    ],
)
def test_what_does_not_fit_is_refused_with_its_cause(scores, option, words):
    assert words in scores.refuses(option)


def test_a_command_gives_the_agreement_for_gates_and_goals(qscope):
    model = small_mlp(qscope.folder / "model.onnx")
    samples = random_samples((1, 8), 16)
    calib = write_samples(qscope.folder / "calib", samples)
    # An exact copy of a sample's outputs counts, so only floats can meet the goal.
    script = (
        'n=0; for f in "$0"/*.npz; do cmp -s "$f" "$1/${f##*/}" && n=1; done; echo chatter; echo $n'
    )
    metric = "--metric=" + shlex.join(["sh", "-c", script])
    assert qscope.report(model, calib, metric, "--min-agreement=1", status=1)["agreement"] == 0
    assert qscope.report(model, calib, metric, "--set=*:precision=fp32")["agreement"] == 1
    qscope("tune", model, calib, metric, "--min-agreement=1", "-o", "tuned.json")
    assert qscope.report(model, calib, metric, "--config=tuned.json")["agreement"] == 1


def test_a_command_that_babbles_is_stopped_with_qscope_and_leaves_nothing(qscope, cnn, caps):
    """The command holds a pipe open for as long as it lives."""
    os.mkfifo(qscope.folder / "alive")
    (qscope.folder / "tmp").mkdir()
    metric = "--metric=sh -c 'head -c 2G /dev/zero; yes 3> alive'"
    command = [PROGRAM, "report", *cnn, "--analysis=errors", "--threads=1", metric]
    where = {"cwd": qscope.folder, "env": os.environ | {"TMPDIR": "tmp"}, "preexec_fn": caps}
    with subprocess.Popen(command, **where) as process, open(qscope.folder / "alive") as alive:
        process.terminate()
        assert process.wait(60) == -SIGTERM
        assert select.select([alive], [], [], 60)[0]
    assert not list((qscope.folder / "tmp").iterdir())


def planted_boxes(pack):
    def sample(random):
        rows = pack(*candidates(random, 0.05))
        return {"image": picture(random), **{k: floats(v[None]) for k, v in rows.items()}}

    return sample


def planted_logits(*shape, **others):
    return lambda random: {**others, "raw_logits": floats(random.normal(0, 2, shape))}


SHAPED = {
    "ssd": (planted_boxes(pack_ssd), ["--task=detect:layout=ssd"]),
    "yolov5": (planted_boxes(pack_v5), ["--task=detect:layout=yolov5"]),
    "detr": (planted_boxes(pack_detr), ["--task=detect:layout=detr"]),
    "classify": (planted_logits(8, 20), ["--task=classify"]),
    "slice": (planted_logits(8, 20), ["--task=classify", "--judge=logits[2:,3:9]"]),
    "softmax": (planted_logits(8, 20), ["--task=classify", "--postprocess=post.onnx"]),
    "ctc": (planted_logits(1, 16, 12), ["--task=ctc"]),
    "tokens": (planted_logits(1, 12, 70, attention_mask=padding(3)), ["--task=tokens"]),
    "embed": (planted_logits(1, 12, 64, attention_mask=padding(3)), ["--task=embed"]),
    "classes": (planted_logits(1, 4, 16, 16), ["--task=segment"]),
    "masks": (planted_logits(1, 4, 16, 16), ["--task=segment:threshold=1"]),
}


@pytest.mark.parametrize("name", SHAPED)
def test_gradients_estimate_the_loss_that_trials_measure(qscope, random, name):
    make, options = SHAPED[name]
    # Copies, so that the few samples of the estimate stand for all.
    case = Case(qscope, [make(random)] * 8, turns=200)
    graph = Graph()
    graph.input("logits", (8, 20))
    graph.node("Softmax", "logits", name="shares")
    graph.save(qscope.folder / "post.onnx")
    quick, full = (
        [row["impact"] for row in case.report(*options, "--db=:memory:", analysis=x)["layers"]]
        for x in ("quick", "full")
    )
    pairs = [(a, b) for a, b in zip(quick, full, strict=True) if a["estimate"]]
    assert len(pairs) > 30
    estimated, measured = (sum(pair[i]["task_loss"] for pair in pairs) for i in (0, 1))
    # The layers are alike, so those that trials did not replace are the ones estimated too low.
    assert -1.5 < 10 * np.log10(estimated / measured) < 0.5


def test_a_detector_is_diagnosed_by_its_boxes_though_its_sqnr_is_high(qscope, shared):
    recipe = "--color=rgb", "--resize=stretch", "--pixel-scale=1", "--mean=127", "--std=128"
    files = (
        shared / "zoo/ultraface_rfb/model.onnx",
        shared / "images/photos",
        "--samples=32",
        *recipe,
    )
    report = qscope.report(*files, analysis="quick")
    first, last = report["findings"][0], report["findings"][-1]
    assert report["sqnr_db"] > 30
    assert report["agreement"] == first["agreement_before"] < last["agreement_after"]
    fixes = [word for finding in report["findings"] for word in finding["fix"]]
    assert qscope.report(*files, *fixes)["agreement"] == last["agreement_after"]
    assert qscope.report(*files, analysis="quick")["findings"] == report["findings"]


def test_a_repeated_report_recognises_the_task_from_the_database(qscope, random):
    case, _, _ = detector(qscope, random, "boxes with scores")
    case.report()
    with contextlib.closing(sqlite3.connect(qscope.folder / "model.qscope.db")) as database:
        assert database.execute("SELECT count(*) FROM trials").fetchone() == (1,)
    other = "--set=*:per_channel=false"
    assert case.report(other)["task"] == case.report(other, "--db=:memory:")["task"]
