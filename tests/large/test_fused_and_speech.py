"""Fused and speech models through report, tune and export, with ONNX Runtime as the judge."""

import numpy as np
import onnx
import pytest
from support import by_name, ort_run, ort_sqnr_db, read_samples, sqnr_db, write_samples
from test_large_models import fetch

pytestmark = pytest.mark.large

SAMPLE_COUNT = 4
PHONEMES = 16  # under a second of speech
TUNE = "tune", "--time=60", "-o", "tuned.json"


def as_published(folder, scratch):
    return folder / "model.onnx", read_samples(folder / "calib")[:SAMPLE_COUNT]


def piper_without_noise(folder, scratch):
    """Its input `scales` holds the noise of the voice, the pace and the noise of the durations."""
    model, samples = as_published(folder, scratch)
    for sample in samples:
        sample["input"] = sample["input"][:, :PHONEMES]
        sample["input_lengths"] = np.array([PHONEMES], np.int64)
        sample["scales"] = np.float32([0, 1, 0])
    return model, samples


def kokoro_without_phase(folder, scratch):
    """It takes the phase of bins that hold only rounding noise, so ONNX Runtime's own waveform
    changes with its optimization level. Here the magnitudes stand in for the phases."""
    path, samples = as_published(folder, scratch)
    model = onnx.load(path)
    (join,) = (x for x in model.graph.node if x.name.endswith("/generator/Concat_3"))
    join.input[1] = join.input[0]
    onnx.save(model, scratch / "model.onnx")
    for sample in samples:
        sample["input_ids"] = sample["input_ids"][:, :PHONEMES]
    return scratch / "model.onnx", samples


@pytest.mark.parametrize("name", ["minilm_fused", "whisper_encoder", "whisper_decoder"])
def test_a_tuned_export_gives_the_reported_figure(qscope, name):
    model, samples = as_published(fetch(name), qscope.folder)
    for output, (expected,) in ort_run(model, samples[:1]).items():
        assert sqnr_db(expected, qscope.run(model, samples[0])[output]) > 70
    study = model, write_samples(qscope.folder / "calib", samples)
    start = qscope.report(*study)
    qscope(*TUNE, *study)
    tuned = qscope.report(*study, "--config=tuned.json")
    exported = qscope.export(*study, "--config=tuned.json")
    claimed = by_name(tuned["outputs"])
    for output, real in ort_sqnr_db(model, exported, samples).items():
        print(f"{output}: {claimed[output]['sqnr_db']:.2f} dB reported, {real:.2f} dB exported")
        assert claimed[output]["sqnr_db"] == pytest.approx(real, abs=1)
    assert tuned["sqnr_db"] >= start["sqnr_db"] - 1


def loudness_db(waveform):
    return 10 * np.log10(np.mean(np.square(waveform)))


@pytest.mark.parametrize(
    ("name", "prepare"), [("piper", piper_without_noise), ("kokoro", kokoro_without_phase)]
)
def test_a_tuned_voice_still_speaks(qscope, name, prepare):
    """Rounding changes the durations, so the waveforms cannot be compared sample by sample."""
    model, samples = prepare(fetch(name), qscope.folder)
    ((output, (expected,)),) = ort_run(model, samples[:1]).items()
    assert sqnr_db(expected, qscope.run(model, samples[0])[output]) > 30
    study = model, write_samples(qscope.folder / "calib", samples)
    assert qscope.report(*study)["int8_mac_share"] > 0.5
    qscope(*TUNE, *study)
    (spoken,) = ort_run(qscope.export(*study, "--config=tuned.json"), samples[:1])[output]
    assert spoken.size == pytest.approx(expected.size, rel=0.25)
    assert loudness_db(spoken) == pytest.approx(loudness_db(expected), abs=6)
