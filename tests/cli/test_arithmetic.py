"""A quantized layer's codes against plain integer loops.

The report's error is compared with that of the loop's codes to five digits, which one wrong code
is enough to miss.
"""

import json
import math
import os

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support import Graph, by_name, ort_run, random_samples, write_samples

F = np.float32
WITHOUT_VNNI = {**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2", "DNNL_MAX_CPU_ISA": "AVX2"}
PRECISION = 1e-5


def limits(grid):
    bits = int(grid["type"].split("int")[1])
    lowest = 0 if grid["type"].startswith("u") else -(2 ** (bits - 1))
    return lowest, lowest + 2**bits - 1


def codes_of(values, grid):
    """A grid with a list of scales is per index of the first axis."""
    shape = (-1,) + (1,) * (values.ndim - 1)
    scale, zero = F(grid["scale"]).reshape(shape), np.reshape(grid["zero_point"], shape)
    return np.clip(np.rint(values / scale) + zero, *limits(grid)).astype(np.int64)


def values_of(codes, grid):
    return (codes - grid["zero_point"]).astype(F) * F(grid["scale"])


def l2(reference, actual):
    reference = np.asarray(reference, np.float64).ravel()
    return np.linalg.norm(reference - np.ravel(actual)) / np.linalg.norm(reference)


def resolved(qscope, model, calib, *options, env=None):
    """env matters, since the instruction set moves a calibrated range by its last bits."""
    qscope("export", model, calib, *options, "-o", "config.json", env=env)
    config = json.loads((qscope.folder / "config.json").read_text())
    return {name: layer["resolved"] for name, layer in config["layers"].items()}


def exact_sums(data, weights):
    """Of rows x depth and columns x depth. Like the others, it also counts what saturated."""
    sums = np.zeros((len(data), len(weights)), np.int64)
    for k in range(data.shape[1]):
        sums += np.outer(data[:, k], weights[:, k])
    return sums, 0


def saturating_sums(data, weights, run, clip_each):
    sums, overflows = 0, 0
    for start in range(0, data.shape[1], run):
        part = 0
        stop = min(start + run, data.shape[1])
        for k in range(start, stop):
            part = part + np.outer(data[:, k], weights[:, k])
            if clip_each or k == stop - 1:
                overflows += np.count_nonzero((part < -32768) | (part > 32767))
                part = np.clip(part, -32768, 32767)
        sums = sums + part
    return sums, overflows


def paired_sums(data, weights):
    return saturating_sums(data, weights, run=2, clip_each=False)


def sums_in_16_bits(outlier_bits):
    def sums(data, weights):
        bound = 2 ** (outlier_bits - 1)
        outliers = np.where((weights < -bound) | (weights >= bound), weights, 0)
        narrow, overflows = saturating_sums(data, weights - outliers, run=32, clip_each=True)
        return narrow + exact_sums(data, outliers)[0], overflows

    return sums


def in_float(sums, scales, output_scale):
    return np.rint(sums.astype(F) * scales / output_scale)


def in_fixed_point(bits):
    def requantize(sums, scales, output_scale):
        steps = np.empty_like(sums)
        for column, scale in enumerate(np.broadcast_to(scales, sums.shape[1])):
            fraction, exponent = math.frexp(scale / output_scale)
            integer, shift = round(fraction * 2 ** (bits - 1)), bits - 1 - exponent
            steps[:, column] = (sums[:, column] * integer + 2 ** (shift - 1)) >> shift
        return steps

    return requantize


class Product:
    """One Conv, Gemm or MatMul with a bias, whose weights reach both ends of their range."""

    def __init__(self, folder, op, inputs, outputs, kernel=1, group=1, stride=1, seed=0):
        graph = Graph(seed)
        self.op, self.kernel, self.group, self.stride = op, kernel, group, stride
        taps = (kernel, kernel) if op == "Conv" else ()
        self.weights = graph.random.uniform(-1, 1, (outputs, inputs // group, *taps)).astype(F)
        self.bias = graph.weights(outputs, spread=1)
        shape = (1, inputs, 9, 9) if op == "Conv" else (5, inputs)
        operands = graph.input("x", shape), graph.constant(self.weights, "w"), self.bias
        if op == "Conv":
            window = {"pads": [kernel // 2] * 4, "strides": [stride] * 2}
            graph.node(op, *operands, name="layer", group=group, **window)
        elif op == "Gemm":
            graph.node(op, *operands, name="layer", transB=1)
        else:
            graph.node("Add", graph.node(op, "x", self.weights.T, name="layer"), self.bias)
        self.model = graph.save(folder / "product.onnx")
        self.samples = list(graph.random.uniform(-1, 3, (2, *shape)).astype(F))
        self.calib = write_samples(folder / "calib", self.samples)

    def matrices(self, data, weights, padding):
        """Per group: the rows of data and of weights, with channels innermost."""
        if self.op != "Conv":
            return [(data, weights)]
        pad = (self.kernel // 2,) * 2
        padded = np.pad(data, [(0, 0), (0, 0), pad, pad], constant_values=padding)
        windows = sliding_window_view(padded, (self.kernel,) * 2, (2, 3))
        windows = windows[:, :, :: self.stride, :: self.stride].transpose(0, 2, 3, 4, 5, 1)
        weights = weights.transpose(0, 2, 3, 1)
        groups = zip(np.split(windows, self.group, -1), np.split(weights, self.group), strict=True)
        return [(x.reshape(-1, w[0].size), w.reshape(len(w), -1)) for x, w in groups]

    def loop(self, grids, summed=exact_sums, requantize=in_float):
        """The error of the loop's codes, and how many sums saturated."""
        (x,), (w,), (y,) = (grids[key].values() for key in ("inputs", "weights", "outputs"))
        data, weights = codes_of(np.concatenate(self.samples), x), codes_of(self.weights, w)
        zeros = np.split(np.broadcast_to(w["zero_point"], len(weights)), self.group)
        parts, overflows = [], 0
        for (a, b), zero in zip(self.matrices(data, weights, x["zero_point"]), zeros, strict=True):
            raw, count = summed(a, b)
            correction = x["zero_point"] * b.sum(1) + np.outer((a - x["zero_point"]).sum(1), zero)
            parts.append(raw - correction)
            overflows += count
        scales = F(x["scale"]) * F(w["scale"])
        sums = np.hstack(parts) + np.rint(self.bias / scales).astype(np.int64)
        codes = np.clip(requantize(sums, scales, F(y["scale"])) + y["zero_point"], *limits(y))
        (reference,) = ort_run(self.model, self.samples).values()
        return l2(np.moveaxis(np.concatenate(reference), 1, -1), values_of(codes, y)), overflows

    def check(self, qscope, *options, env=None, **arithmetic):
        """Returns the layer's row of the report."""
        paths = self.model, self.calib
        grids = resolved(qscope, *paths, *options, env=env)["layer"]
        error, overflows = self.loop(grids, **arithmetic)
        done = qscope("report", *paths, "--format=json", "--analysis=errors", *options, env=env)
        report = json.loads(done.stdout)
        assert report["outputs"][0]["l2"] == pytest.approx(error, rel=PRECISION)
        row = by_name(report["layers"])["layer"]
        assert row.get("overflows", 0) == overflows
        return row


SHAPES = {
    "conv": ("Conv", 48, 40, 3),
    "pointwise": ("Conv", 128, 112),
    "strided": ("Conv", 3, 16, 5, 1, 2),
    "grouped": ("Conv", 12, 8, 3, 2),
    "depthwise": ("Conv", 16, 16, 3, 16),
    "gemm": ("Gemm", 70, 33),
    "deep": ("MatMul", 4099, 64),
}
SCHEMES = [
    "*:per_channel=true",
    "*:activation_type=signed,per_channel=false",
    "*:weight_symmetric=false",
    "*:power_of_two=true,activation_bits=5",
]


@pytest.mark.parametrize("env", [None, WITHOUT_VNNI], ids=["this_cpu", "without_vnni"])
@pytest.mark.parametrize("shape", SHAPES)
def test_codes_are_exact(qscope, tmp_path, shape, env):
    for seed, scheme in enumerate(SCHEMES):
        Product(tmp_path, *SHAPES[shape], seed=seed).check(qscope, "--set", scheme, env=env)


@pytest.mark.parametrize("shape", ["grouped", "gemm"])
@pytest.mark.parametrize("bits", [4, 8, 32])
def test_fixed_point_multiplier(qscope, tmp_path, shape, bits):
    product = Product(tmp_path, *SHAPES[shape])
    product.check(qscope, f"--set=layer:multiplier_bits={bits}", requantize=in_fixed_point(bits))


def test_fixed_point_ties_go_up(qscope, tmp_path):
    product = Product(tmp_path, "Gemm", 4, 200)
    coarse = "--set=*:power_of_two=true,activation_bits=4,weight_bits=2,multiplier_bits=32"
    product.check(qscope, coarse, requantize=in_fixed_point(32))
    grids = resolved(qscope, product.model, product.calib, coarse)["layer"]
    assert product.loop(grids) != product.loop(grids, requantize=in_fixed_point(32))


@pytest.mark.parametrize("shape", ["grouped", "depthwise", "gemm"])
def test_outliers_spare_the_16_bit_accumulator(qscope, tmp_path, shape):
    product, overflows = Product(tmp_path, *SHAPES[shape]), []
    for bits in (8, 7, 3):
        option = f"--set=layer:accumulator_bits=16,outlier_bits={bits}"
        row = product.check(qscope, option, summed=sums_in_16_bits(bits))
        overflows.append(row.get("overflows", 0))
    assert overflows[0] > overflows[1] >= overflows[2] == 0


@pytest.mark.parametrize("shape", ["grouped", "pointwise", "gemm"])
def test_pairs_saturate_on_x86_avx2(qscope, tmp_path, shape):
    product = Product(tmp_path, *SHAPES[shape])
    assert product.check(qscope, "--target=x86-avx2", summed=paired_sums)["overflows"] > 0
    product.check(qscope, "--target=x86-avx2", "--set=*:weight_bits=7")


@pytest.mark.parametrize("shape", ["conv", "gemm"])
def test_native_kernels_stray_only_where_they_saturate(qscope, tmp_path, shape):
    product = Product(tmp_path, *SHAPES[shape])

    def stray_db(*options):
        options = "--kernels=native", "--target=x86-vnni", "--format=json", *options
        options = *options, "--analysis=errors"
        done = qscope("report", product.model, product.calib, *options, env=WITHOUT_VNNI)
        return by_name(json.loads(done.stdout)["layers"])["layer"]["stray"]["sqnr_db"]

    assert stray_db("--set=*:weight_bits=7") > 60
    if os.uname().machine == "x86_64":
        assert stray_db() < 30


@pytest.mark.parametrize("bits", [4, 9, 16])
def test_add_through_a_common_grid(qscope, tmp_path, bits):
    graph = Graph()
    graph.node("Add", graph.input("a", (4, 64)), graph.input("b", (4, 64)), name="sum")
    a, b = random_samples((4, 64), 2)
    sample = {"a": a, "b": 3 * b + 5}
    paths = graph.save(tmp_path / "add.onnx"), write_samples(tmp_path / "calib", [sample])
    option = f"--set=sum:eltwise_bits={bits}"
    grids = resolved(qscope, *paths, option)["sum"]

    ends = np.array([values_of(np.array(limits(grid)), grid) for grid in grids["inputs"].values()])
    scale = F((float(ends.max()) - float(ends.min())) / (2**bits - 1))
    common = {"type": f"uint{bits}", "scale": scale, "zero_point": round(-ends.min() / scale)}
    steps = sum(
        codes_of(values_of(codes_of(sample[name], grid), grid), common) - common["zero_point"]
        for name, grid in grids["inputs"].items()
    )
    output = grids["outputs"]["sum"]
    actual = values_of(codes_of(steps.astype(F) * scale, output), output)
    expected = l2(sample["a"] + sample["b"], actual)
    assert qscope.report(*paths, option)["outputs"][0]["l2"] == pytest.approx(expected, PRECISION)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm_step(from_input, from_state, _hidden, cell):
    i, o, f, c = np.split(from_input + from_state, 4, -1)
    cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(c)
    return sigmoid(o) * np.tanh(cell), cell


def gru_step(from_input, from_state, hidden, cell):
    (xz, xr, xh), (hz, hr, hh) = np.split(from_input, 3, -1), np.split(from_state, 3, -1)
    update = sigmoid(xz + hz)
    return (1 - update) * np.tanh(xh + sigmoid(xr + hr) * hh) + update * hidden, cell


@pytest.mark.parametrize(("op", "gates", "step"), [("LSTM", 4, lstm_step), ("GRU", 3, gru_step)])
def test_quantized_state(qscope, tmp_path, op, gates, step):
    graph, size = Graph(), 8
    weights = {name: graph.weights(1, gates * size, size, spread=0.4) for name in "WR"}
    operands = graph.input("x", (6, 2, size)), *(graph.constant(weights[k], k) for k in "WR")
    form = {"linear_before_reset": 1} if op == "GRU" else {}
    graph.node(op, *operands, name="cell", hidden_size=size, **form)
    (sample,) = random_samples((6, 2, size), 1)
    paths = graph.save(tmp_path / "cell.onnx"), write_samples(tmp_path / "calib", [sample])
    options = ("--set=cell:quantize_state=true,dequantize_output=true",)
    grids = resolved(qscope, *paths, *options)["cell"]
    assert grids["weights"]["W"]["scale"] == grids["weights"]["R"]["scale"]

    def rounded(values):
        return values_of(codes_of(values, grids["inputs"]["x"]), grids["inputs"]["x"])

    scales = F(grids["weights"]["W"]["scale"])[:, None]
    w, r = (codes_of(weights[k][0], grids["weights"][k]) * scales for k in "WR")
    hidden, cell, outputs = np.zeros((2, size)), 0, []
    for x in rounded(sample):
        hidden, cell = step(x @ w.T, hidden @ r.T, hidden, cell)
        hidden = rounded(hidden)
        outputs.append(hidden)
    expected = l2(ort_run(paths[0], [sample])["cell"], outputs)
    assert qscope.report(*paths, *options)["outputs"][0]["l2"] == pytest.approx(expected, 1e-4)

    message = qscope.refuses("export", *paths, "-o", "cell.int8.onnx", *options)
    assert all(word in message for word in ("cell", "quantize_state", "--lossy"))


@pytest.mark.parametrize(
    ("layer", "key"),
    [("stem", "multiplier_bits"), ("residual", "eltwise_bits"), ("scores", "accumulator_bits")],
)
def test_onnx_cannot_express_these(qscope, cnn, layer, key):
    option = f"--set={layer}:{key}=16"
    message = qscope.refuses("export", *cnn, "-o", "out.onnx", option)
    assert all(word in message for word in (layer, key, "--lossy"))
    assert not (qscope.folder / "out.onnx").exists()
    lossy = qscope.export(*cnn, option, "--lossy", to="lossy.onnx")
    samples = random_samples((1, 3, 16, 16), 1)
    np.testing.assert_equal(ort_run(lossy, samples), ort_run(qscope.export(*cnn), samples))
