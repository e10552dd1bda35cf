"""Fused, packed and function operators, against ONNX Runtime's own kernels."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from trials import Trials

MS = "com.microsoft"


def random_bytes(t, *shape):
    return t.constant(t.random.integers(0, 256, shape, np.uint8))


def scales(t, *shape):
    return t.constant(t.random.uniform(0.002, 0.02, shape).astype(np.float32))


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_packed_weights(qscope, bits):
    t = Trials(21, qscope)
    for depth, level, has_zero in [(96, 0, True), (70, 0, False), (96, 4, False), (70, 4, True)]:
        zero = random_bytes(t, 5, -(-3 * bits // 8)) if has_zero else ""
        weights = random_bytes(t, 5, 3, 4 * bits), scales(t, 15), zero, "", t.weights(5)
        form = {"K": depth, "N": 5, "bits": bits, "block_size": 32, "domain": MS}
        level *= bits > 2
        t.add("MatMulNBits", t.array([2, 3, depth]), *weights, accuracy_level=level, **form)
        table = random_bytes(t, 5, 12 * bits), np.array([[4, 0, -1]]), scales(t, 5, 3), zero
        t.add("GatherBlockQuantized", *table, bits=bits, block_size=32, domain=MS)
    t.check()


def test_narrow_codes(qscope):
    t = Trials(21, qscope)
    for kind in (ml_dtypes.int4, ml_dtypes.uint4):
        table = t.constant(t.random.integers(0, 16, (5, 48)).astype(kind))
        zero, steps = t.constant(t.random.integers(0, 16, (5, 3)).astype(kind)), scales(t, 5, 3)
        t.add("GatherBlockQuantized", table, np.array([3]), steps, zero, block_size=16, domain=MS)
        codes = t.inner("QuantizeLinear", t.array([5, 48]) / 20, steps, zero, block_size=16)
        t.add("DequantizeLinear", codes, steps, zero, block_size=16)
    for kind in (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2):
        coding = scales(t), t.constant(np.zeros((), kind))
        values = t.array([500]) * np.float32(10) ** t.array([500], np.int8).astype(np.float32)
        t.add("DequantizeLinear", t.inner("QuantizeLinear", values, *coding), *coding)
    t.add("Cast", t.inner("Cast", t.array([50]), to=TensorProto.BFLOAT16), to=TensorProto.FLOAT)
    t.check(1e-6)
