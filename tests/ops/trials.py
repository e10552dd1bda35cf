"""Builds many independent nodes into one model, and compares qscope with ONNX Runtime on it."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from support import by_name, ort_run, sqnr_db, write_samples

FLOAT_NOISE_DB = 60


def mismatch(actual, expected, relative, absolute):
    """What is wrong with actual, or None. Only floats may differ at all."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape} instead of {expected.dtype}{expected.shape}"
    if expected.dtype.kind == "f":
        right = np.isclose(actual, expected, relative, absolute, equal_nan=True)
    else:
        right = actual == expected
    return None if right.all() else f"{actual[~right][:4]} instead of {expected[~right][:4]}"


def port(name, array):
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, kind, array.shape)


class Trials:
    """Arrays become model inputs, each in a random memory order. Lists become int64 constants."""

    def __init__(self, opset, qscope):
        self.opset = opset
        self.qscope = qscope
        self.random = np.random.default_rng(opset)
        self.nodes = []
        self.constants = []
        self.feeds = {}
        self.outputs = {}

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def shape(self, fewest=1, most=4):
        """At most one axis is long enough to fill vectors."""
        dims = [self.between(1, 5) for _ in range(self.between(fewest, most))]
        if dims:
            dims[self.between(0, len(dims) - 1)] = self.pick(2, 3, 8, 19, 70)
        return dims

    def array(self, shape, dtype=np.float32):
        if dtype is np.float32:
            return np.asarray(self.random.normal(size=shape), dtype)
        low, high = (0, 2) if dtype is bool else (0, 9) if dtype is np.uint8 else (-9, 9)
        return np.asarray(self.random.integers(low, high, shape), dtype)

    def weights(self, *shape):
        """A constant, as large as keeps a signal's size."""
        return self.constant(self.array(shape) / np.float32(np.sqrt(np.prod(shape[1:]))))

    def constant(self, array):
        name = f"in{len(self.feeds) + len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def axes(self, rank):
        """Some distinct axes, counted from either end where the opset allows it."""
        axes = self.random.permutation(rank)[: self.between(1, rank)].tolist()
        return [axis - rank * (self.opset >= 11) * self.between(0, 1) for axis in axes]

    def value(self, given):
        if isinstance(given, str):
            return given
        if isinstance(given, list):
            return self.constant(np.array(given, np.int64))
        name = f"in{len(self.feeds) + len(self.constants)}"
        given = np.asarray(given)
        order = self.random.permutation(given.ndim)
        self.feeds[name] = given.transpose(order).copy()
        if given.ndim < 2:
            return name
        perm = np.argsort(order).tolist()
        self.nodes.append(helper.make_node("Transpose", [name], [name + "t"], perm=perm))
        return name + "t"

    def add(self, op, *inputs, outputs=1, **attributes):
        """Returns the first output's name. Every output is compared."""
        names = [self.value(given) for given in inputs]
        results = [f"out{len(self.outputs) + index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, f"n{len(self.nodes)}", **attributes))
        shown = [getattr(given, "shape", given) for given in inputs]
        self.outputs |= dict.fromkeys(results, f"{op} {shown} {attributes}")
        return results[0]

    def inner(self, op, *inputs, **attributes):
        """The same for a node whose output is not compared."""
        names, result = [self.value(given) for given in inputs], f"inner{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [result], result, **attributes))
        return result

    def add_listed(self, op, data, since, outputs=1, attributes=None, **lists):
        """For lists that were attributes before an opset, and are inputs since."""
        inputs, rest = (lists.values(), {}) if self.opset >= since else ((), lists)
        return self.add(op, data, *inputs, outputs=outputs, **rest, **(attributes or {}))

    def model(self, outputs):
        inputs = [port(name, array) for name, array in self.feeds.items()]
        graph = helper.make_graph(self.nodes, "trials", inputs, list(outputs), self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(d, 1) for d in {node.domain for node in self.nodes} if d]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def save(self):
        """Writes model.onnx with its outputs typed, and returns ONNX Runtime's results."""
        untyped = self.model(map(helper.make_empty_tensor_value_info, self.outputs))
        results = ort_run(untyped, [self.feeds], optimized=False)
        expected = {name: result for name, (result,) in results.items()}
        typed = self.model([port(name, array) for name, array in expected.items()])
        onnx.save(typed, self.qscope.folder / "model.onnx")
        return expected

    def check(self, tolerance=1e-4):
        expected = self.save()
        actual = self.qscope.run("model.onnx", self.feeds)
        faults = [
            f"{label}: {fault}"
            for name, label in self.outputs.items()
            if (fault := mismatch(actual[name], expected[name], tolerance, tolerance / 10))
        ]
        assert expected and not faults, "\n".join(faults)

    def check_export(self, *options):
        """Each output's reported error must be that of the exported model in ONNX Runtime."""
        expected = self.save()
        study = "model.onnx", write_samples(self.qscope.folder / "calib", [self.feeds])
        options = "--db=:memory:", *options
        reported = by_name(self.qscope.report(*study, *options)["outputs"])
        exported = self.qscope.export(*study, *options)
        onnx.checker.check_model(exported, full_check=True)
        actual = ort_run(exported, [self.feeds])
        faults = []
        for name, label in self.outputs.items():
            if name in reported and np.isfinite(expected[name]).all() and expected[name].any():
                claimed, real = reported[name]["sqnr_db"], sqnr_db([expected[name]], actual[name])
                if not abs(min(claimed, FLOAT_NOISE_DB) - min(real, FLOAT_NOISE_DB)) <= 1:
                    faults.append(
                        f"{name}: {label}: {claimed:.1f} dB reported, {real:.1f} exported"
                    )
        assert reported and not faults, "\n".join(faults)
