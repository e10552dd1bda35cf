"""ONNX's own operator vectors, for every operator that docs/operators.md lists."""

import re
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from support import ROOT, ort_run
from trials import mismatch

VECTORS = Path(onnx.__file__).parent / "backend/test/data/node"
CORE_TYPES = {
    getattr(TensorProto, name)
    for name in ("FLOAT", "INT8", "UINT8", "INT32", "UINT32", "INT64", "UINT64", "BOOL")
}
# The first expect a result to wrap around where the specification says that it saturates. The
# next do not put the last output on the last input, as runtimes do. The rest cap scores after the
# mask, or count indices in another shape than the output's.
JUDGED_BY_ONNX_RUNTIME = re.compile(
    r"test_qlinearmatmul_.D_int8|test_resize_downsample_scales_(linear|cubic)_align_corners"
    r"|test_attention_.*qk_matmul_(bias|softcap)(?!.*expanded)|test_maxunpool_.*output_shape"
)
# They hold NumPy's draws. test_beyond_vectors.py has the random operators.
RANDOM = {"Bernoulli", "RandomUniformLike"}


def listed_operators():
    page = (ROOT / "docs/operators.md").read_text()
    rows = "".join(re.findall(r"[Oo]perators \|\n.*\n((?:\|.*\n)+)", page))
    return {name.strip() for row in rows.splitlines() for name in row.split("|")[2].split(",")}


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


class Vector:
    def __init__(self, model):
        self.model, self.data = model, model.parent / "test_data_set_0"
        self.name = model.parent.name
        self.graph = onnx.load(model).graph
        self.operators = {node.op_type for node in all_nodes(self.graph)}
        self.ports = [*self.graph.input, *self.graph.output]
        self.is_core = all(port.type.tensor_type.elem_type in CORE_TYPES for port in self.ports)

    def read(self, side, ports):
        tensors = (onnx.load_tensor(self.data / f"{side}_{i}.pb") for i in range(len(ports)))
        return {p.name: numpy_helper.to_array(t) for p, t in zip(ports, tensors, strict=True)}

    def expected(self):
        if JUDGED_BY_ONNX_RUNTIME.match(self.name):
            results = ort_run(self.model, [self.read("input", self.graph.input)])
            return {name: result for name, (result,) in results.items()}
        return self.read("output", self.graph.output)

    def faults_of_answer(self, path):
        """With the tolerances of ONNX's own test runner."""
        with np.load(path) as answer:
            for name, expected in self.expected().items():
                relative = {"float16": 4e-3, "bfloat16": 2e-2}.get(expected.dtype.name, 1e-3)
                # NumPy's files cannot hold the types that ml_dtypes adds.
                wide = expected if expected.dtype.isbuiltin == 1 else expected.astype(np.float32)
                # Where an inverse DFT is exactly 0, its vector holds 2e-7 of float32 noise.
                absolute = 3e-7 if self.name.startswith("test_dft_inverse") else 1e-7
                if fault := mismatch(answer[name], wide, relative, absolute):
                    yield f"{self.name}: {name}: {fault}"

    def faults_of_refusal(self, done):
        message = done.stderr.replace(str(self.model.parent), "")
        names = self.operators | {port.name for port in self.ports}
        if done.returncode != 2 or not names & set(re.findall(r"\w+", message)):
            yield f"{self.name}: not refused by name: status {done.returncode}: {message}"


def test_nearly_all_vectors_pass_and_the_rest_are_refused_by_name(qscope):
    listed = listed_operators()
    vectors = [Vector(model) for model in sorted(VECTORS.glob("*/model.onnx"))]
    vectors = [vector for vector in vectors if vector.operators <= listed - RANDOM]
    faults, answered = [], set()
    for vector in vectors:
        done = qscope("run", vector.model, vector.data, "-o", "answer.npz", status=None)
        if done.returncode == 0:
            answered.add(vector)
            faults += vector.faults_of_answer(qscope.folder / "answer.npz")
        else:
            faults += vector.faults_of_refusal(done)
    assert not faults, "\n".join(faults)

    core = [vector for vector in vectors if vector.is_core]
    refused = [vector.name for vector in core if vector not in answered]
    print(f"{len(core) - len(refused)} of {len(core)} pass; refused:", *refused)
    assert len(core) > 800
    assert len(refused) <= 0.03 * len(core)
    on_tensors = [v for v in vectors if all(p.type.HasField("tensor_type") for p in v.ports)]
    tried, run = ({op for v in group for op in v.operators} for group in (on_tensors, answered))
    assert tried == run
