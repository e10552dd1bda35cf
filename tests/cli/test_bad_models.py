"""Files that are no usable model get one message that names the cause, quickly."""

import json
import os
import random

import numpy as np
import onnx
import pytest
import support
from onnx import TensorProto, helper
from support import Graph

MAX_NODES = 200_000
OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]


@pytest.fixture
def inspect(qscope, caps):
    def run(model, status):
        contents = model if isinstance(model, bytes) else model.SerializeToString()
        (qscope.folder / "m.onnx").write_bytes(contents)
        return qscope("inspect", "m.onnx", "--format=json", status=status, preexec_fn=caps)

    return run


@pytest.fixture
def refusal(inspect):
    def run(model):
        done = inspect(model, 2)
        message = done.stderr
        assert json.loads(done.stdout)["error"].split(":")[0] in message
        assert "m.onnx" in message
        assert message.count("\n") == 1
        return message

    return run


def port(name, element=TensorProto.FLOAT, shape=(2,)):
    return helper.make_tensor_value_info(name, element, shape)


def node(op, inputs=("x",), output="y", **options):
    return helper.make_node(op, inputs, [output], **options)


def model_of(*nodes, weights=(), x=None, y=None, opsets=OPSETS, functions=()):
    graph = helper.make_graph(nodes, "main", [x or port("x")], [y or port("y")], weights)
    return helper.make_model(graph, opset_imports=opsets, functions=functions)


def with_weight(**fields):
    tensor = TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, **fields})
    return model_of(node("Add", ["x", "w"]), weights=[tensor])


def field(number, contents):
    """One length-delimited protobuf field, for messages that the onnx package will not write."""
    head = bytearray()
    for value in (number << 3 | 2, len(contents)):
        rest = value
        while rest > 127:
            head.append(rest & 127 | 128)
            rest >>= 7
        head.append(rest)
    return bytes(head) + contents


def test_missing_file_folder_and_pipe(qscope):
    (qscope.folder / "folder.onnx").mkdir()
    os.mkfifo(qscope.folder / "pipe.onnx")
    assert "No such file" in qscope.refuses("inspect", "absent.onnx")
    assert "a folder" in qscope.refuses("inspect", "folder.onnx")
    assert "a pipe" in qscope.refuses("inspect", "pipe.onnx")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"PK\x03\x04" + bytes(40), "PyTorch"),
        (b"\x1c\0\0\0TFL3" + bytes(40), "TensorFlow Lite"),
        (b'\x10\0\0\0\0\0\0\0{"weights": {}} ', "safetensors"),
        (b"<!DOCTYPE html><html></html>", "HTML"),
        (b"just some words\n", "not an ONNX model"),
        (onnx.numpy_helper.from_array(np.zeros(3)).SerializeToString(), "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_kinds_of_file(refusal, contents, cause):
    assert cause in refusal(contents)


def test_every_truncation(refusal):
    whole = model_of(node("Relu"), opsets=OPSETS[:1]).SerializeToString()
    for length in range(1, len(whole)):
        assert "truncated" in refusal(whole[:length])


def test_damaged_bytes_never_crash(inspect, tmp_path):
    whole = support.small_mlp(tmp_path / "mlp.onnx", shape=(1, 2), classes=2).read_bytes()
    generator = random.Random(0)
    statuses = set()
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] = generator.randrange(256)
        statuses.add(inspect(bytes(damaged), None).returncode)
    assert statuses == {0, 2}


def test_all_unsupported_operators_are_listed(refusal):
    branch = helper.make_graph([node("Nested", output="b", name="inner")], "b", [], [port("b")])
    words = helper.make_tensor("words", TensorProto.STRING, [1], [b"word"])
    message = refusal(
        model_of(
            node("Strange", output="a", name="first"),
            node("Strange", ["a", "words"], "c", name="second"),
            node("Relu", output="unused", domain="vendor", name="third"),
            node("If", ["c"], then_branch=branch, else_branch=branch),
            weights=[words],
        )
    )
    for part in ("Strange (node 'first' and 1 more)", "vendor.Relu", "Nested"):
        assert part in message


SEQUENCE = helper.make_tensor_sequence_value_info("x", TensorProto.FLOAT, [2])
FAULTS = {
    "cycle": model_of(node("Add", ["x", "y"], "a"), node("Relu", ["a"])),
    "tensor 'nowhere' is read": model_of(node("Relu", ["nowhere"])),
    "'y' is defined twice": model_of(node("Relu"), node("Tanh")),
    "no node computes the output 'y'": model_of(node("Relu", output="z")),
    "Add 'sum': input 1 is required": model_of(node("Add", name="sum")),
    "opset 6": model_of(node("Relu"), opsets=[helper.make_opsetid("", 6)]),
    "declared as int64, but is float32": model_of(node("Relu"), y=port("y", TensorProto.INT64)),
    "input 'x': the element type string": model_of(node("Relu"), x=port("x", TensorProto.STRING)),
    "sequences": model_of(node("Identity"), x=SEQUENCE),
    "input 'x': it has 9 axes": model_of(node("Relu"), x=port("x", shape=[1] * 9)),
    "'w': it has 9 axes": with_weight(dims=[1] * 9, float_data=[1]),
    "'w': it holds 4 bytes": with_weight(dims=[2], raw_data=bytes(4)),
    "'w': it holds 0 bytes": with_weight(dims=[1 << 31]),
    "negative length": with_weight(dims=[-2]),
    "16 GiB": with_weight(dims=[1 << 40, 1 << 40]),
    "'w': the element type complex64": with_weight(data_type=TensorProto.COMPLEX64),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_faults_are_named(refusal, cause):
    assert cause in refusal(FAULTS[cause])


def external(**entries):
    pairs = [onnx.StringStringEntryProto(key=k, value=str(v)) for k, v in entries.items()]
    return with_weight(dims=[2], data_location=TensorProto.EXTERNAL, external_data=pairs)


def test_external_data_stays_in_the_models_folder(refusal, tmp_path, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "data").write_bytes(bytes(8))
    (tmp_path / "link").symlink_to(elsewhere / "data")
    (tmp_path / "folder").symlink_to(elsewhere)
    for location in (elsewhere / "data", f"../{elsewhere.name}/data", "link", "folder/data"):
        assert "outside the model's folder" in refusal(external(location=location))


def test_faulty_external_data(refusal, tmp_path):
    (tmp_path / "data").write_bytes(bytes(8))
    os.mkfifo(tmp_path / "pipe")
    assert "'absent' of tensor 'w': No such file" in refusal(external(location="absent"))
    assert "truncated" in refusal(external(location="data", offset=4))
    assert "not a count of bytes" in refusal(external(location="data", offset=-4))
    assert "the tensor takes 8" in refusal(external(location="data", length=4))
    assert "not a regular file" in refusal(external(location="pipe"))


def test_too_many_nodes(refusal):
    assert f"limit of {MAX_NODES}" in refusal(field(7, field(1, b"") * (MAX_NODES + 1)))


def test_too_many_fields(refusal):
    assert "protobuf fields" in refusal(field(7, field(5, b"") * 8_000_001))


@pytest.mark.parametrize("depth", [33, 5000])
def test_subgraphs_too_deep(refusal, depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    assert "limit of 32" in refusal(field(7, graph))


def function(name, *nodes):
    return helper.make_function("local", name, ["x"], ["y"], nodes, OPSETS)


def test_recursive_function(refusal):
    call = node("F", domain="local")
    assert "limit of 32" in refusal(model_of(call, functions=[function("F", call)]))


@pytest.mark.parametrize(("padding", "cause"), [(1, "more nodes"), (100_000, "expand past")])
def test_functions_that_double_at_each_level(refusal, padding, cause):
    functions = [function("F0", node("Relu", padding=[0.0] * padding))]
    for level in range(1, 30):
        halves = [node(f"F{level - 1}", [a], b, domain="local") for a, b in ("xt", "ty")]
        functions.append(function(f"F{level}", *halves))
    assert cause in refusal(model_of(node("F29", domain="local"), functions=functions))


def test_a_long_unsorted_chain_of_equal_names_loads_in_time(inspect):
    count = 50_000
    names = ["x", *(f"t{index}" for index in range(count - 1)), "y"]
    nodes = [node("Mul", [names[i]] * 2, names[i + 1], name="same") for i in range(count)]
    layers = json.loads(inspect(model_of(*reversed(nodes)), 0).stdout)["layers"]
    assert len({layer["name"] for layer in layers}) == count + 1


def test_huge_constants_are_left_to_the_run(inspect):
    graph = Graph()
    x = graph.input("x", ["batch", "length"])
    for _ in range(50):
        x = graph.node("Add", x, graph.node("ConstantOfShape", np.array([1 << 31])))
    layers = json.loads(inspect(graph.model(), 0).stdout)["layers"]
    assert sum(layer["op"] == "Add" for layer in layers) == 50


COMMANDS = [
    ("run", "m.onnx", "calib/000.npy", "-o", "y.npz"),
    ("report", "m.onnx", "calib", "--db=:memory:", "--threads=2"),
    ("export", "m.onnx", "calib", "--db=:memory:", "--threads=2", "-o", "int8.onnx"),
]
needs_a_memory_cap = pytest.mark.skipif(support.SANITIZED, reason="a sanitizer allows no cap")


@pytest.fixture
def run_refusal(qscope, caps):
    """For a model whose input is one float."""

    def run(graph, command=COMMANDS[0]):
        support.write_samples(qscope.folder / "calib", support.random_samples((1,), 2))
        graph.save(qscope.folder / "m.onnx")
        return qscope(*command, status=2, preexec_fn=caps).stderr

    return run


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
@pytest.mark.parametrize(
    ("count", "cause"),
    [(1 << 40, "16 GiB"), pytest.param(1 << 30, "memory", marks=needs_a_memory_cap)],
)
def test_a_tensor_too_large_is_a_message(run_refusal, command, count, cause):
    graph = Graph()
    graph.node("Tanh", graph.node("Expand", graph.input("x", [1]), np.array([count]), name="huge"))
    message = run_refusal(graph, command)
    assert "'huge'" in message
    assert cause in message


@needs_a_memory_cap
def test_weights_too_large_for_memory_are_a_message(refusal, tmp_path):
    model = external(location="data")
    model.graph.initializer[0].dims[0] = 1 << 29
    with (tmp_path / "data").open("wb") as sparse:
        sparse.truncate(2 << 30)
    assert "not enough memory" in refusal(model)
    (tmp_path / "data").unlink()


def test_nested_loops_share_the_limit_on_trips(run_refusal):
    def body(name, step):
        inputs = [port(f"{name}_trip", TensorProto.INT64, []), port(name, TensorProto.BOOL, [])]
        inputs.append(port(f"{name}_in", shape=[1]))
        return helper.make_graph([step], name, inputs, [inputs[1], port(f"{name}_out", shape=[1])])

    graph = Graph()
    trips = graph.constant(np.int64(100_000))
    inner = body("inner", node("Neg", ["inner_in"], "inner_out"))
    outer = body("outer", node("Loop", [trips, "", "outer_in"], "outer_out", body=inner))
    graph.node("Loop", trips, "", graph.input("x", [1]), body=outer)
    assert "limit of 1000000 iterations" in run_refusal(graph)
