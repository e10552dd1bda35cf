"""What the tests share: running the program, building small models, and the oracle."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = Path(os.environ.get("QSCOPE", ROOT / "build" / "qscope")).resolve()
SANITIZED = PROGRAM.exists() and b"san_init" in PROGRAM.read_bytes()
SAMPLES = ROOT / "samples"
SHARED = ROOT.parent / "shared"
SQNR_CAP_DB = 150.0


class Qscope:
    """The program, run in one working folder."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def __call__(self, *arguments, status=0, **options):
        """Returns the finished process, whose exit status must be `status` unless that is None."""
        command = [str(PROGRAM), *map(str, arguments)]
        options = {"timeout": 600, "encoding": "utf-8", "errors": "replace", **options}
        done = subprocess.run(command, cwd=self.folder, capture_output=True, check=False, **options)
        assert status in (None, done.returncode), f"{command}: {done.returncode}\n{done.stderr}"
        return done

    def refuses(self, *arguments):
        """The message of a command that must fail as bad input."""
        return self(*arguments, status=2).stderr

    def report(self, model, calib, *options, analysis="errors", status=0):
        options = ("--format=json", f"--analysis={analysis}", *options)
        return json.loads(self("report", model, calib, *options, status=status).stdout)

    def export(self, model, calib, *options, to="exported.onnx"):
        self("export", model, calib, "-o", to, *options)
        return self.folder / to

    def run(self, model, sample, *options):
        """The outputs by name. The sample is a path, an array or a dict of arrays."""
        if not isinstance(sample, (str, Path)):
            sample = write_sample(self.folder / "sample", sample)
        self("run", model, sample, "-o", "outputs.npz", *options)
        with np.load(self.folder / "outputs.npz") as outputs:
            return dict(outputs)


class Graph:
    """Builds a model node by node. A node and its first output share a name."""

    def __init__(self, seed=0, opset=17):
        self.random = np.random.default_rng(seed)
        self.opset = opset
        self.nodes, self.inputs, self.constants = [], [], []

    def input(self, name, shape, dtype=np.float32):
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, array, name=None):
        name = name or f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def weights(self, *shape, spread=None):
        """Random floats, by default as large as keeps a signal's size."""
        spread = spread or float(np.sqrt(2 / np.prod(shape[1:])))
        return self.random.normal(0, spread, shape).astype(np.float32)

    def node(self, op, *inputs, name=None, outputs=1, **attributes):
        """Inputs are names or arrays. Returns the output's name, or a list of several."""
        name = name or f"{op}_{len(self.nodes)}"
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        names = [name, *(f"{name}_{index}" for index in range(1, outputs))]
        self.nodes.append(helper.make_node(op, inputs, names, name, **attributes))
        return name if outputs == 1 else names

    def conv(self, x, channels_in, channels_out, kernel=3, group=1, **attributes):
        weights = self.weights(channels_out, channels_in // group, kernel, kernel)
        bias = self.weights(channels_out, spread=0.1)
        attributes = {"pads": [kernel // 2] * 4, "kernel_shape": [kernel] * 2, **attributes}
        return self.node("Conv", x, weights, bias, group=group, **attributes)

    def dense(self, x, width_in, width_out, **attributes):
        weights, bias = self.weights(width_out, width_in), self.weights(width_out, spread=0.1)
        return self.node("Gemm", x, weights, bias, transB=1, **attributes)

    def model(self, *outputs):
        """The outputs default to the last node's. Their types are inferred."""
        ports = [onnx.ValueInfoProto(name=name) for name in outputs or self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "test", self.inputs, ports, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        version = max(4, helper.find_min_ir_version_for(opsets))
        model = helper.make_model(graph, opset_imports=opsets, ir_version=version)
        return onnx.shape_inference.infer_shapes(model)

    def save(self, path, *outputs):
        onnx.save(self.model(*outputs), path)
        return Path(path)


def small_cnn(path, shape=(1, 3, 16, 16), classes=10, seed=0):
    """image -> stem, depthwise, pointwise, residual, pool, flatten -> scores."""
    graph = Graph(seed)
    stem = graph.node("Relu", graph.conv(graph.input("image", shape), shape[1], 8, name="stem"))
    x = graph.node("Relu", graph.conv(stem, 8, 8, group=8, name="depthwise"))
    x = graph.node("Add", graph.conv(x, 8, 8, kernel=1, name="pointwise"), stem, name="residual")
    x = graph.node("Flatten", graph.node("GlobalAveragePool", x, name="pool"), name="flatten")
    graph.dense(x, 8, classes, name="scores")
    return graph.save(path)


def small_mlp(path, shape=("batch", 8), classes=4, seed=0):
    """features -> hidden -> scores."""
    graph = Graph(seed)
    x = graph.dense(graph.input("features", shape), shape[1], 16, name="hidden")
    graph.dense(graph.node("Relu", x), 16, classes, name="scores")
    return graph.save(path)


def random_samples(shape, count=8, seed=0):
    return list(np.random.default_rng(seed).normal(size=(count, *shape)).astype(np.float32))


def write_sample(stem, sample):
    """An array becomes stem.npy, and a dict of arrays stem.npz."""
    if isinstance(sample, dict):
        np.savez(f"{stem}.npz", **sample)
        return Path(f"{stem}.npz")
    np.save(f"{stem}.npy", sample)
    return Path(f"{stem}.npy")


def write_samples(folder, samples):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for index, sample in enumerate(samples):
        write_sample(folder / f"{index:03d}", sample)
    return folder


def read_samples(folder):
    paths = sorted(Path(folder).glob("*.np[yz]"))
    return [dict(np.load(path)) if path.suffix == ".npz" else np.load(path) for path in paths]


def ort_run(model, samples, optimized=True, precise=True):
    """ONNX Runtime's outputs as {name: [one array per sample]}, for a path or a ModelProto.

    The session is the default one, but `precise` keeps its kernels from saturating without VNNI.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", str(int(precise)))
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    feeds = (x if isinstance(x, dict) else {session.get_inputs()[0].name: x} for x in samples)
    results = [session.run(None, feed) for feed in feeds]
    return {port.name: [row[i] for row in results] for i, port in enumerate(session.get_outputs())}


def sqnr_db(reference, actual):
    """Of two arrays, or pooled over two lists of arrays."""
    if not isinstance(reference, list):
        reference, actual = [reference], [actual]
    signal = noise = 0.0
    for expected, got in zip(reference, actual, strict=True):
        assert np.shape(expected) == np.shape(got)
        expected = np.asarray(expected, np.float64)
        signal += np.sum(expected**2)
        noise += np.sum((expected - got) ** 2)
    if noise == 0:
        return SQNR_CAP_DB
    return float(np.minimum(SQNR_CAP_DB, 10 * np.log10(signal / noise)))


def ort_sqnr_db(model, quantized, samples, optimized=True):
    """What ONNX Runtime measures between two models, by output."""
    reference, actual = ort_run(model, samples), ort_run(quantized, samples, optimized)
    return {name: sqnr_db(reference[name], actual[name]) for name in reference}


def by_name(rows):
    """A report's layers or outputs as a dict."""
    return {row["name"]: row for row in rows}
