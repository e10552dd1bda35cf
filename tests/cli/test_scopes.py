"""Layers are shown and selected by the modules that PyTorch's dynamo exporter records."""

import onnx
import pytest
from onnx import helper
from support import Graph, random_samples, write_samples

SCOPES = {
    "node_Gemm_1": ["", "body", "body.1", "body.1.fc", "linear"],
    "node_Gemm_2": ["", "body", "body.10", "linear_1"],
    "node_Gemm_3": ["", "body", "body.10", "linear_1"],
    "node_Gemm_4": ["", "linear_2"],
    "node_call": ["", "head", "softsign"],
}


@pytest.fixture
def case(qscope):
    graph = Graph()
    x = graph.input("x", (1, 8))
    for name in list(SCOPES)[:-1]:
        x = graph.dense(x, 8, 8, name=name)
    graph.node("Tanh", x, name="node_call")
    model = graph.model()
    model.ir_version = 10
    body = [helper.make_node("Tanh", ["a"], ["b"], "n0")]
    model.functions.append(helper.make_function("pkg", "F", ["a"], ["b"], body, model.opset_import))
    model.opset_import.append(helper.make_opsetid("pkg", 1))
    model.graph.node[-1].op_type, model.graph.node[-1].domain = "F", "pkg"
    for node in model.graph.node:
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(SCOPES[node.name]))
    onnx.save(model, qscope.folder / "model.onnx")
    return "model.onnx", write_samples(qscope.folder / "calib", random_samples((1, 8), 2))


def test_scopes_are_shown_and_names_stay(qscope, case):
    assert {row["name"]: row.get("scope") for row in qscope.report(*case)["layers"]} == {
        "x": None,
        "node_Gemm_1": "body.1.fc/linear",
        "node_Gemm_2": "body.10/linear",
        "node_Gemm_3": "body.10/linear_2",
        "node_Gemm_4": None,
        "node_call/n0": "head/softsign",
    }
    assert "body.1.fc/linear" in qscope("report", *case, "--all").stdout


@pytest.mark.parametrize(
    ("selector", "numbers"),
    [
        ("body.1", "1"),
        ("body", "123"),
        ("*.fc/*", "1"),
        ("body.10/linear", "2"),
        ("node_Gemm_3", "3"),
    ],
)
def test_selectors(qscope, case, selector, numbers):
    layers = qscope.report(*case, f"--set={selector}:precision=fp32")["layers"]
    lifted = [row["name"] for row in layers if row["op"] == "Gemm" and row["precision"] == "fp32"]
    assert lifted == [f"node_Gemm_{number}" for number in numbers]
