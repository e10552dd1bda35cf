"""SmolLM2-135M from token ids to a file that ONNX Runtime decodes with, from both its exporters."""

import shutil
import sys

import numpy as np
import pytest
from decoders import Application, divergence
from support import read_samples, sqnr_db

pytestmark = pytest.mark.large

HEAD, DECODED, TEXTS = 64, 8, 4
INT4 = "--set=@MatMul:mode=weight_only,weight_bits=4,block_size=32,weight_rounding=compensated"


@pytest.fixture(params=["smollm2_genai", "smollm2_torch"])
def study(request, qscope, monkeypatch):
    """The model and the arguments that name it with its samples."""
    import large_models

    monkeypatch.setenv("QSCOPE_PYTHON", sys.executable)
    folder = large_models.fetch(request.param)
    (qscope.folder / "eval").mkdir()
    for path in sorted((folder / "eval").iterdir())[:TEXTS]:
        shutil.copy(path, qscope.folder / "eval")
    return folder / "model.onnx", folder / "calib", "--samples=8", "--eval=eval"


def both_runs(qscope, model, exported, decoded=0):
    texts = [np.ravel(ids) for ids in read_samples(qscope.folder / "eval")]
    runs = (Application(path, HEAD) for path in (model, exported))
    return [[run.logits(ids, decoded)[-decoded:] for ids in texts] for run in runs]


def test_int4_with_a_quantized_cache_is_deployed_as_reported(qscope, study):
    settings = INT4, "--set=past*:cache_bits=8"
    report = qscope.report(*study, *settings, "--runtime=onnxruntime")
    exported = qscope.export(*study, *settings)
    prompts = both_runs(qscope, study[0], exported)
    steps = both_runs(qscope, study[0], exported, DECODED)
    print(f"KL {report['task']['kl']:.3f} reported, {divergence(*prompts):.3f} exported")
    for figures in (report, report["deployed"]):
        assert figures["task"]["kl"] == pytest.approx(divergence(*prompts), rel=0.1)
        assert figures["sqnr_db"] == pytest.approx(sqnr_db(*prompts), abs=1)
        assert figures["decoding"]["sqnr_db"] == pytest.approx(sqnr_db(*steps), abs=1)
    assert 4 * report["state"]["bytes_per_token"] == report["state"]["float_bytes_per_token"]
    assert exported.stat().st_size < 210e6


def test_tune_improves_on_plain_int8(qscope, study):
    plain = qscope.report(*study)
    qscope("tune", *study, "--time=120", "-o", "tuned.json")
    tuned = qscope.report(*study, "--config=tuned.json")
    exported = qscope.export(*study, "--config=tuned.json")
    deployed = divergence(*both_runs(qscope, study[0], exported))
    print("KL plain, tuned and exported:", plain["task"]["kl"], tuned["task"]["kl"], deployed)
    assert deployed == pytest.approx(tuned["task"]["kl"], rel=0.15)
    assert deployed < plain["task"]["kl"]
