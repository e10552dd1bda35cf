"""Runs models in ONNX Runtime's default session. Arguments: PROVIDER (or "") and FOLDER."""

from __future__ import annotations

import functools
import importlib
import json
import os
import platform
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Left alone, ONNX Runtime reports the models that it loads to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

from qscope.protocol import Kernel, serve

CPU = "CPUExecutionProvider"
QNN = "QNNExecutionProvider"
PROFILED_RUNS = 5
CAST_TYPES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(int8)": "int8"}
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


def qnn() -> Any:
    """Qualcomm's provider is a plug-in, in a package of its own."""
    return importlib.import_module("onnxruntime_qnn")


class Session:
    def __init__(self, path: str, provider: str, folder: Path, profiled: bool = False) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        if profiled:
            options.enable_profiling = True
            options.profile_file_prefix = str(folder / "profile")
        self.path, self.provider, self.folder = path, provider, folder
        if provider == QNN:
            devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == QNN]
            options.add_provider_for_devices(
                devices[:1], {"backend_path": qnn().get_qnn_htp_path()}
            )
        providers = None if provider == QNN else [provider]
        self.session = onnxruntime.InferenceSession(path, options, providers=providers)
        self.session.disable_fallback()
        if provider not in self.session.get_providers():
            raise RuntimeError(f"{provider} did not start; its libraries may be missing")
        self.ports = [(port.name, CAST_TYPES.get(port.type)) for port in self.session.get_inputs()]

    def run(self, inputs: list[Any]) -> list[Any]:
        # Both models are timed on the same inputs, though a cache may be codes in one of them.
        ports = zip(self.ports, inputs, strict=True)
        feed = {name: x.astype(kind or x.dtype, copy=False) for (name, kind), x in ports}
        return list(self.session.run(None, feed))

    def profile(self, inputs: list[Any]) -> Iterator[Kernel]:
        profiled = Session(self.path, self.provider, self.folder, profiled=True)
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
    if wanted.lower() in ("qnn", QNN.lower()):
        onnxruntime.register_execution_provider_library(QNN, qnn().get_library_path())
    available = onnxruntime.get_available_providers()
    spellings = {wanted.lower(), f"{wanted or 'cpu'}ExecutionProvider".lower()}
    provider = next((name for name in available if name.lower() in spellings), None)
    if not provider:
        sys.exit(f"there is no provider {wanted}, only {', '.join(available)}")
    version = onnxruntime.__version__
    emulated = provider == QNN and platform.machine().lower() in ("x86_64", "amd64")
    version += " (HTP emulator)" * emulated
    load = functools.partial(Session, provider=provider, folder=Path(folder))
    serve(Path(folder), version, load, provider == CPU, emulated)


if __name__ == "__main__":
    main(*sys.argv[1:])
