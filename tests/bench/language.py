"""A language model in int4 blocks of 32 against ONNX Runtime's quantizers, and a report's cost.

Every file runs in ONNX Runtime on one thread, on texts that calibration did not see. Times are the
processor's. MODEL is a decoder whose samples are token ids, such as smollm2_genai.
"""

import logging
import time

import numpy as np
import onnx
from onnxruntime.quantization import matmul_nbits_quantizer as nbits
from subjects import Table, cost_of, each_subject, subject_parser, support

# isort: split
from decoders import Application, divergence

BLOCK, TEXTS, HEAD = 32, 16, 64
OURS = "@MatMul:mode=weight_only,weight_bits=4,block_size=32,weight_rounding=compensated"
NEAREST = "round to nearest"
PEERS = {
    NEAREST: lambda: nbits.DefaultWeightOnlyQuantConfig(BLOCK),
    "the same, symmetric": lambda: nbits.DefaultWeightOnlyQuantConfig(BLOCK, is_symmetric=True),
    "the same, accuracy_level=4": lambda: nbits.DefaultWeightOnlyQuantConfig(
        BLOCK, is_symmetric=True, accuracy_level=4
    ),
    "k_quant": nbits.KQuantWeightOnlyQuantConfig,
    "HQQ": lambda: nbits.HQQWeightOnlyQuantConfig(BLOCK),
}


def quantize_by_peer(model, name, path):
    logging.disable(logging.WARNING)
    quantizer = nbits.MatMulNBitsQuantizer(
        onnx.load(model), block_size=BLOCK, algo_config=PEERS[name]()
    )
    quantizer.process()
    onnx.save(getattr(quantizer.model, "model", quantizer.model), path)


def least_ms(function, rounds):
    times = []
    for _ in range(rounds):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return 1e3 * min(times)


def deploy(path, texts, head):
    """The logits of each text, and the milliseconds of a prompt and of one more token."""
    run, text = Application(path, head), texts[0]
    cache = run.step(text[:-1], 0, run.empty, {})[1]
    return (
        [run.logits(ids) for ids in texts],
        least_ms(lambda: run.logits(text), 3),
        least_ms(lambda: run.step(text[-1:], len(text) - 1, cache, {}), 10),
    )


def compare_files(subject, head):
    texts = [np.ravel(x) for x in support.read_samples(subject.model.parent / "eval")[:TEXTS]]
    table = Table(subject.name, "KL", "of nearest", "MB", "prompt ms", "token ms")
    expected, *times = deploy(subject.model, texts, head)
    table.row("fp32", "", "", "", *times)
    path, nearest = subject.scratch / "int4.onnx", None
    ours = {"qscope": OURS, "the same, block_activations": f"{OURS},block_activations=true"}
    for name in [*PEERS, *ours]:
        if name in PEERS:
            quantize_by_peer(subject.model, name, path)
        else:
            study = subject.model, subject.calib, "--db", subject.scratch / "export.db"
            cost_of(support.PROGRAM, "export", *study, "--set", ours[name], "-o", path)
        actual, *times = deploy(path, texts, head)
        kl = divergence(expected, actual)
        nearest = nearest or kl
        table.row(name, f"{kl:.3f}", kl / nearest, path.stat().st_size / 1e6, *times)
        path.unlink()


def compare_reports(subject):
    table = Table(f"report on {TEXTS} texts", "CPU s", "of errors", "peak MiB")
    for label, settings in {"int8": [], "int4": ["--set", OURS]}.items():
        options = f"--samples={TEXTS}", "--threads=1", "--memory=1G", *settings
        errors, whole = subject.report("--analysis=errors", *options), subject.report(*options)
        for name, cost in {"errors": errors, "whole": whole}.items():
            share = cost.cpu_seconds / errors.cpu_seconds
            table.row(f"{label}, {name}", cost.cpu_seconds, share, cost.peak_mib)


def main():
    parser = subject_parser(__doc__)
    parser.set_defaults(models=["smollm2_genai"])
    parser.add_argument("--head", type=int, default=HEAD, help="the size of an attention head")
    parser.add_argument("--only", choices=["files", "reports"])
    options = parser.parse_args()
    for subject in each_subject(options):
        if options.only != "reports":
            compare_files(subject, options.head)
        if options.only != "files":
            compare_reports(subject)


if __name__ == "__main__":
    main()
