"""Runs models in ONNX Runtime's default session. Arguments: PROVIDER (or "") and FOLDER."""

from __future__ import annotations

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnxruntime

from qscope.protocol import Kernel, serve

CPU = "CPUExecutionProvider"
PROFILED_RUNS = 5
INTEGER_PRODUCTS = {
    "ConvInteger",
    "DynamicQuantizeLSTM",
    "DynamicQuantizeMatMul",
    "MatMulInteger",
    "MatMulIntegerToFloat",
    "QAttention",
    "QGemm",
    "QLinearConv",
    "QLinearConvTranspose",
    "QLinearMatMul",
}


class Session:
    def __init__(self, path: str, provider: str, profile_prefix: Path | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        if profile_prefix:
            options.enable_profiling = True
            options.profile_file_prefix = str(profile_prefix)
        self.path, self.provider = path, provider
        self.session = onnxruntime.InferenceSession(path, options, providers=[provider])
        self.session.disable_fallback()
        if provider not in self.session.get_providers():
            raise RuntimeError(f"{provider} did not start; its libraries may be missing")
        self.names = [port.name for port in self.session.get_inputs()]

    def run(self, inputs: list[Any]) -> list[Any]:
        return list(self.session.run(None, {name: inputs[i] for i, name in enumerate(self.names)}))

    def profile(self, inputs: list[Any]) -> Iterator[Kernel]:
        profiled = Session(self.path, self.provider, Path(self.path).with_suffix(""))
        for _ in range(PROFILED_RUNS):
            profiled.run(inputs)
        calls = defaultdict(list)
        for event in json.loads(Path(profiled.session.end_profiling()).read_bytes(), strict=False):
            node, _, rest = event["name"].rpartition("_kernel_time")
            if node and not rest:
                calls[node, event["args"]["op_name"]].append(event["dur"] * 1e-6)
        for (node, op), times in calls.items():
            # In a loop, a node is called several times a run.
            yield Kernel(
                op, op in INTEGER_PRODUCTS, min(times) * len(times) / PROFILED_RUNS, [node]
            )


def main(wanted: str, folder: str) -> None:
    available = onnxruntime.get_available_providers()
    spellings = {wanted.lower(), f"{wanted or 'cpu'}ExecutionProvider".lower()}
    provider = next((name for name in available if name.lower() in spellings), None)
    if not provider:
        sys.exit(f"there is no provider {wanted}, only {', '.join(available)}")
    version = onnxruntime.__version__
    serve(Path(folder), version, lambda path: Session(path, provider), provider == CPU)


if __name__ == "__main__":
    main(*sys.argv[1:])
