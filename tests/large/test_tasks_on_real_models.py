"""Every task on a trained model: recognised unaided, and with the agreement of the export."""

import numpy as np
import pytest
import task_oracles
from peers import zoo_samples
from support import ort_run, read_samples, write_samples

pytestmark = pytest.mark.large

# Two int8 runs that differ in one rounding soon differ in many, so the simulation and the runtime
# are two draws of the same noise. Each tolerance is a few of the things that its task counts.
CASES = {
    "squeezenet": ("classify", 4, 0),
    "detr": ("detect", 4, 0.1),
    "segmenter": ("segment", 4, 0.05),
    "dinov2_small": ("embed", 2, 0.02),
    "minilm_l6": ("embed", 4, 0.01),
    "distilgpt2": ("tokens", 2, 0.03),
    "wav2vec2": ("ctc", 2, 0.05),
    "super_resolution": ("image", 2, 0.001),
    "piper": ("audio", 2, 0.05),
}


def find(name, request):
    if name in ("squeezenet", "super_resolution"):
        folder = request.getfixturevalue("shared") / "zoo" / name
        return folder / "model.onnx", zoo_samples(folder, 4)
    import large_models  # only the large tests' environment has PyTorch

    folder = large_models.CACHE / name if name == "segmenter" else large_models.fetch(name)
    if not folder.is_dir():
        pytest.skip(
            f"needs {folder}, with calib/ and a model.onnx that scores classes along axis 1"
        )
    return folder / "model.onnx", read_samples(folder / "calib")


def for_the_runtime(name, sample):
    """What qscope fills in for a decoder that is given only its tokens."""
    if name != "distilgpt2":
        return sample
    empty = np.zeros((1, 12, 0, 64), np.float32)
    return {
        "input_ids": sample,
        "attention_mask": np.ones_like(sample),
        "position_ids": np.arange(sample.size)[None],
        **{f"past_key_values.{i}.{part}": empty for i in range(6) for part in ("key", "value")},
    }


@pytest.mark.parametrize("name", CASES)
def test_the_agreement_is_that_of_the_export(qscope, request, name):
    task, count, tolerance = CASES[name]
    model, samples = find(name, request)
    samples = [for_the_runtime(name, sample) for sample in samples[:count]]
    if name == "piper":  # without its random noise, which no two runtimes draw alike
        samples = [{**sample, "scales": np.float32([0, 1, 0])} for sample in samples]
    study = model, write_samples(qscope.folder / "calib", samples), "--threads=1"
    report, exported = qscope.report(*study), qscope.export(*study)
    real = task_oracles.AGREEMENT[task](ort_run(model, samples), ort_run(exported, samples))
    exported.unlink()
    print(f"{name}: {report['agreement']} reported, {real:.4f} exported; {report['task']}")
    assert (report["task"]["name"], report["task"]["recognised"]) == (task, True)
    assert report["agreement"] == pytest.approx(real, abs=tolerance)


def report_with_labels(qscope, model, samples, *options):
    study = model, write_samples(qscope.folder / "calib", samples), "--threads=1"
    runs = [ort_run(x, samples) for x in (model, qscope.export(*study))]
    return runs, lambda: qscope.report(*study, *options)["accuracy"]


def test_fp32s_own_texts_as_transcripts(qscope, shared):
    folder = shared / "zoo/ppocr_rec"
    options = "--task=ctc:vocab=vocab.txt", "--labels=texts.txt"
    runs, accuracy = report_with_labels(
        qscope, folder / "model.onnx", zoo_samples(folder, 4), *options
    )
    scores = task_oracles.first_output(runs[0])
    signs = [chr(0x4E00 + index) for index in range(scores[0].shape[-1])]
    (qscope.folder / "vocab.txt").write_text("\n".join(signs[1:]))
    texts = ("".join(signs[c] for c in task_oracles.ctc_classes(x)) for x in scores)
    (qscope.folder / "texts.txt").write_text(
        "".join(f"{i:03d}.npy\t{x}\n" for i, x in enumerate(texts))
    )
    found = accuracy()
    assert found["fp32"] == 1
    assert found["quantized"] == pytest.approx(task_oracles.ctc(*runs), abs=0.05)


def test_fp32s_own_boxes_as_yolo_labels(qscope, shared):
    folder = shared / "zoo/ultraface_rfb"
    runs, accuracy = report_with_labels(
        qscope, folder / "model.onnx", zoo_samples(folder, 16), "--labels=boxes"
    )
    (qscope.folder / "boxes").mkdir()
    for index, (boxes, scores) in enumerate(task_oracles.candidates(runs[0])):
        kept = [boxes[row] for row, _ in task_oracles.detections(boxes, scores)]
        rows = [[0, *(box[:2] + box[2:]) / 2, *(box[2:] - box[:2])] for box in kept]
        np.savetxt(qscope.folder / f"boxes/{index:03d}.txt", rows, "%g")
    found = accuracy()
    assert 0.5 < found["quantized"] < found["fp32"] == pytest.approx(1, abs=0.01)
