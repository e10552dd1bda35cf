"""Runs models in OpenVINO. Arguments: DEVICE (or "") and FOLDER."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Importing openvino would also load its model converter, which reports usage over the network.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]

import openvino  # noqa: E402
import openvino.frontend  # noqa: E402

from qscope.protocol import Kernel, serve  # noqa: E402

PROFILED_RUNS = 5
PRODUCTS = {"Convolution", "Deconvolution", "FullyConnected", "MatMul", "RNNCell", "RNNSeq"}


class Request:
    def __init__(self, path: str, device: str, profiled: bool = False) -> None:
        self.settings: dict[str, object] = {"PERF_COUNT": profiled}
        if device == "CPU":
            # Left alone, a CPU with bfloat16 would run the float model and float layers in that.
            self.settings |= {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
        self.path, self.device = path, device
        # Those that the model is compiled for, or None if it takes any.
        self.shapes: list[Any] | None = None
        try:
            self.compile(path)
        except RuntimeError:  # Some models convert only once the shapes of their inputs are known.
            self.shapes = []

    def compile(self, model: Any) -> None:
        self.model = openvino.Core().compile_model(model, self.device, self.settings)
        self.request = self.model.create_infer_request()

    def fix_shapes(self, shapes: list[Any]) -> None:
        reader = openvino.frontend.FrontEndManager().load_by_model(self.path)
        unconverted = reader.load(self.path)
        for port, shape in zip(unconverted.get_inputs(), shapes, strict=True):
            unconverted.set_partial_shape(port, openvino.PartialShape(shape))
        self.compile(reader.convert(unconverted))
        self.shapes = shapes

    def run(self, inputs: list[Any]) -> list[Any]:
        shapes = [list(values.shape) for values in inputs]
        if self.shapes not in (None, shapes):
            self.fix_shapes(shapes)
        self.request.infer(inputs, share_outputs=True)
        return [tensor.data for tensor in self.request.output_tensors]

    def profile(self, inputs: list[Any]) -> Iterator[Kernel]:
        profiled = Request(self.path, self.device, profiled=True)
        for _ in range(PROFILED_RUNS):
            profiled.run(inputs)
        for node in profiled.model.get_runtime_model().get_ordered_ops():
            facts = {key: value.astype(str) for key, value in node.get_rt_info().items()}
            kind, precision = facts["layerType"], facts.get("runtimePrecision", "")
            if facts["execTimeMcs"] != "not_executed":
                names = [*facts["originalLayersNames"].split(","), node.get_friendly_name()]
                integer = kind in PRODUCTS and precision.lower() in ("i8", "u8")
                seconds = float(facts["execTimeMcs"]) * 1e-6
                yield Kernel(f"{kind}:{precision}", integer, seconds, names)


def main(device: str, folder: str) -> None:
    device = device.upper() or "CPU"
    serve(Path(folder), openvino.__version__, lambda path: Request(path, device), device == "CPU")


if __name__ == "__main__":
    main(*sys.argv[1:])
