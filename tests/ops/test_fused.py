"""Fused, packed and function operators, against ONNX Runtime's own kernels."""

import itertools
from functools import partial

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto
from support import write_samples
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


def ints(*numbers):
    return np.array(numbers, np.int32)


def angles(t, *shape):
    turn = t.array(shape)
    return t.constant(np.cos(turn)), t.constant(np.sin(turn))


def standard_attention(t):
    for kv_heads, causal in [(4, 0), (2, 1), (1, 1)]:
        q, k, v = (t.array([2, heads, 3, 8]) for heads in (4, kv_heads, kv_heads))
        past = t.array([2, kv_heads, 2, 8]), t.array([2, kv_heads, 2, 8])
        mask = t.array([3, 5], bool) | (np.arange(5) == 0)
        t.add("Attention", q, k, v, is_causal=causal, scale=0.2)
        t.add("Attention", q, k, v, mask, *past, is_causal=causal, outputs=3)
        t.add("Attention", q[:, :, :2], k, v, "", "", "", np.array([3, 2]), is_causal=causal)
        for mode in range(4):
            form = {"softcap": 2.0, "qk_matmul_output_mode": mode, "outputs": 4}
            t.add("Attention", q, k, v, t.array([3, 5]), *past, **form)
        flat = (t.array([2, 3, heads * 8]) for heads in (4, kv_heads, kv_heads))
        t.add("Attention", *flat, q_num_heads=4, kv_num_heads=kv_heads, is_causal=causal)
    t.add("TensorScatter", t.array([2, 2, 5, 3]), t.array([2, 2, 2, 3]), np.array([1, 3]))


def rotary(t):
    ids = t.random.integers(0, 9, (2, 3))
    for interleaved in (0, 1):
        for x in t.array([2, 3, 16]), t.array([2, 2, 3, 8]):
            form = {"interleaved": interleaved}
            part = form | {"num_heads": 2, "rotary_embedding_dim": 4}
            t.add("RotaryEmbedding", x, *angles(t, 9, 2), ids, **part)
            t.add("RotaryEmbedding", x, ids, *angles(t, 9, 2), domain=MS, **part)
            t.add("RotaryEmbedding", x, np.array([2]), *angles(t, 9, 4), domain=MS, **form)


def multi_head(t):
    flags = np.array([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]], np.int32)
    per_token = t.array([2, 5, 5], bool).astype(np.int32) | (np.arange(5) == 0)
    for causal in (0, 1):
        form = {"num_heads": 2, "unidirectional": causal, "domain": MS}
        x, weights = t.array([2, 5, 16]), (t.weights(16, 48), t.weights(48))
        for mask in "", ints(5, 3), ints(5, 4, 0, 1), flags, per_token:
            t.add("Attention", x, *weights, mask, "", t.array([1, 2, 5, 5]), **form)
        t.add("Attention", x[:, :3], *weights, flags, t.array([2, 2, 2, 2, 8]), outputs=2, **form)
        t.add(
            "Attention", x, t.weights(16, 40), t.weights(40), qkv_hidden_sizes=[16, 16, 8], **form
        )
        qkv = [t.array([2, 5, 16]) for _ in range(3)]
        for mask in "", ints(5, 3), flags:
            t.add("MultiHeadAttention", *qkv, t.weights(48), mask, scale=0.3, **form)
        past = t.array([2, 2, 4, 8]), t.array([2, 2, 4, 8])
        for tokens in (1, 3):
            step = [part[:, :tokens] for part in qkv]
            t.add("MultiHeadAttention", *step, "", "", "", *past, outputs=3, **form)
    t.add("MultiHeadAttention", x, *past, t.weights(48), num_heads=2, domain=MS)


def group_query(t):
    """A prompt, a padded one, a step in a roomy cache, and a later chunk."""
    for tokens, room, last in [(4, 0, [3, 3]), (4, 0, [3, 1]), (1, 6, [4, 2]), (3, 2, [4])]:
        batch, total = len(last), max(last) + 1
        qkv = [t.array([batch, tokens, 16 * heads]) for heads in (4, 2, 2)]
        state = [t.array([batch, 2, room, 16]) for _ in range(2)] + [ints(*last), np.int32(total)]
        form = {"num_heads": 4, "kv_num_heads": 2, "domain": MS, "outputs": 3}
        add = partial(t.add, "GroupQueryAttention", **form)
        add(*qkv, *state, softcap=2.0, smooth_softmax=1)
        add(np.concatenate(qkv, 2), "", "", *state, *angles(t, 9, 8), do_rotary=1)
        add(*qkv, *state, "", "", "", t.array([batch, 1, tokens, total]), t.weights(4))
        if min(last) + 1 >= tokens:
            ids = np.arange(tokens) * (1 + (room == 0)) + np.full((batch, 1), 2)
            add(*qkv, *state, *angles(t, 9, 8), ids, do_rotary=1, rotary_interleaved=1)
            add(*qkv, *state, local_window_size=2)


def norms_and_activations(t):
    x, skip = t.array([2, 3, 16]), t.array([2, 3, 16])
    gain, shift, bias = (t.weights(16) for _ in range(3))
    t.add("SkipLayerNormalization", x, skip, gain, shift, bias, domain=MS)
    t.add("SkipSimplifiedLayerNormalization", x, skip, gain, bias, epsilon=0.1, domain=MS)
    t.add("SimplifiedLayerNormalization", x, gain)
    ids, tables = ints([1, 4, 2], [0, 3, 3]), [t.weights(5, 16) for _ in range(3)]
    mask = ints([1, 1, 0], [1, 1, 1])
    t.add("EmbedLayerNormalization", ids, ids % 2, *tables, gain, shift, mask, outputs=3, domain=MS)
    for op in "BiasGelu", "FastGelu":
        t.add(op, x, bias, domain=MS)
    for op in "Gelu", "FastGelu", "QuickGelu":
        t.add(op, x, domain=MS)


def products(t):
    for flags in itertools.product((0, 1), repeat=3):
        form = dict(zip(("transA", "transB", "transBatchA"), flags, strict=True))
        t.add("FusedMatMul", t.array([3, 3, 3]), t.array([3, 3, 3]), alpha=0.5, domain=MS, **form)
    conv = t.array([1, 3, 6, 6]), t.weights(4, 3, 3, 3), t.weights(4)
    t.add("FusedConv", *conv, t.array([1, 4, 6, 6]), pads=[1] * 4, activation="Relu", domain=MS)
    for name, numbers in ("Clip", [0.0, 1.0]), ("HardSigmoid", [0.3, 0.4]), ("LeakyRelu", [0.2]):
        t.add("FusedConv", *conv, activation=name, activation_params=numbers, domain=MS)
    t.add("FusedGemm", t.array([2, 5]), t.weights(3, 5), transB=1, activation="Tanh", domain=MS)


FAMILIES = [standard_attention, rotary, multi_head, group_query, norms_and_activations, products]


@pytest.mark.parametrize("family", FAMILIES)
def test_an_expansion_gives_what_the_fused_kernel_gives(qscope, family):
    t = Trials(24, qscope)
    family(t)
    t.check()


def test_windows_and_tokens_that_see_no_key(qscope):
    t = Trials(25, qscope)
    qkv, padded = [t.array([1, 2, 6, 8]) for _ in range(3)], np.tile(np.arange(6) > 1, (6, 1))
    t.add("Attention", *qkv, left_window_size=1, is_causal=1)
    t.add("Attention", *qkv, left_window_size=0, right_window_size=2)
    t.add("Attention", *qkv, padded, is_causal=1)
    t.add("Attention", *qkv, np.where(padded.T, 0, -np.inf).astype(np.float32))
    t.check()


def test_quantized_forms(qscope):
    """Weights have 7 bits, so that no CPU's sums saturate."""
    t = Trials(21, qscope)
    x, zero = t.array([2, 5, 16]), t.constant(np.uint8(120))
    codes = t.random.integers(0, 256, x.shape, np.uint8)
    weights, bias = t.constant(t.random.integers(-63, 64, (16, 48), np.int8)), t.weights(48)
    for steps in scales(t), scales(t, 48):
        coding = scales(t), steps, ints(5, 3), zero
        t.add("QAttention", codes, weights, bias, *coding, num_heads=2, domain=MS)
        t.add("DynamicQuantizeMatMul", x, weights, steps, "", bias, domain=MS)
        t.add("MatMulIntegerToFloat", codes, weights, scales(t), steps, zero, domain=MS)
    ids = ints([1, 4, 2], [0, 3, 3])
    stored = [random_bytes(t, *shape) for shape in [(5, 16)] * 3 + [(16,)] * 2]
    coding = [scales(t) for _ in stored] + [zero] * 5
    t.add("QEmbedLayerNormalization", ids, ids % 2, *stored, ids % 2, *coding, outputs=2, domain=MS)
    image = t.random.integers(0, 256, (1, 3, 5, 4), np.uint8)
    t.add("Resize", image, "", "", [1, 3, 10, 8], mode="linear")
    t.check()


@pytest.mark.parametrize("passes", [1, 2])
def test_dynamically_quantized_lstm(qscope, passes):
    t = Trials(21, qscope)
    w, r = (t.constant(t.random.integers(-63, 64, (passes, n, 20), np.int8)) for n in (6, 5))
    form = {"hidden_size": 5, "direction": "bidirectional" if passes == 2 else "forward"}
    for shape in (passes,), (passes, 20):
        coding = scales(t, *shape), t.constant(np.zeros(shape, np.int8))
        inputs = t.array([4, 1, 6]), w, r, t.weights(passes, 40), "", "", "", "", *coding, *coding
        t.add("DynamicQuantizeLSTM", *inputs, outputs=3, domain=MS, **form)
    t.check()


def exported_ops(qscope, *options):
    path = qscope.export("model.onnx", "calib", "--db=:memory:", *options)
    return [node.op_type for node in onnx.load(path).graph.node]


def test_a_fused_operator_is_exported_whole_until_a_layer_inside_is_quantized(qscope):
    t = Trials(21, qscope)
    packed = t.inner("MatMul", t.array([1, 6, 32]), t.weights(32, 128))
    state = t.array([1, 2, 2, 16]), t.array([1, 2, 2, 16]), ints(7), np.int32(8)
    form = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "domain": MS, "outputs": 3}
    heads = t.add("GroupQueryAttention", packed, "", "", *state, *angles(t, 9, 8), **form)
    name = t.nodes[-1].name
    t.add("MatMul", heads, t.weights(64, 8))
    for selector in name, "@GroupQueryAttention":
        t.check_export("--set", f"{selector}:precision=fp32")
        ops = exported_ops(qscope, "--set", f"{selector}:precision=fp32")
        assert ops.count("GroupQueryAttention") == 1 and "QuantizeLinear" in ops
    one_inside = "--set", f"{name}:precision=fp32", "--set", f"{name}/scores:precision=int8"
    t.check_export(*one_inside)
    assert "GroupQueryAttention" not in exported_ops(qscope, *one_inside)


@pytest.mark.parametrize("mode", ["static", "dynamic"])
@pytest.mark.parametrize("mask", ["none", "flags", "lengths", "starts"])
def test_attention_stays_fused_behind_quantized_projections(qscope, mode, mask):
    t = Trials(17, qscope)
    x, flags = t.array([2, 4, 32]), np.int32([[1, 1, 1, 0], [1, 1, 0, 0]])
    masks = {"none": "", "flags": flags, "starts": ints(4, 3, 1, 0)}
    if mask == "lengths":
        tables = t.weights(9, 32), t.weights(4, 32), "", t.weights(32), t.weights(32)
        ids = np.int32([[1, 5, 2, 0], [8, 3, 0, 0]])
        t.add("EmbedLayerNormalization", ids, "", *tables, flags, domain=MS, outputs=2)
        x, masks[mask] = t.nodes[-1].output
    form = {"num_heads": 2, "qkv_hidden_sizes": [32, 32, 16], "unidirectional": 1, "domain": MS}
    t.add("Attention", x, t.weights(32, 80), t.weights(80), masks[mask], **form)
    projections = f"{t.nodes[-1].name}/?:precision=int8,mode={mode}"
    options = "--set=*:precision=fp32", f"--set={projections}"
    t.check_export(*options)
    ops = exported_ops(qscope, *options)
    assert ops.count("MatMulInteger" if mode == "dynamic" else "MatMul") >= 3
    assert ("MultiHeadAttention" in ops) == (mask != "starts") == ("Softmax" not in ops)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("family", [rotary, norms_and_activations, products])
def test_exports_give_the_reported_figures(qscope, family, precision):
    t = Trials(23, qscope)
    family(t)
    t.check_export("--set", f"*:precision={precision}")


def test_a_classical_model_is_told_that_it_has_nothing_to_quantize(qscope):
    t = Trials(17, qscope)
    t.add("LinearRegressor", t.array([1, 2]), coefficients=[1.0, 2.0], domain="ai.onnx.ml")
    t.save()
    assert "nothing to quantize" in qscope("inspect", "model.onnx", status=2).stderr


@pytest.mark.parametrize(
    "setting",
    ["mode=weight_only,weight_bits=4,block_size=32", "precision=fp8", "precision=bf16"],
)
def test_against_reads_blocks_and_narrow_floats_back(qscope, setting):
    t = Trials(21, qscope)
    hidden = t.inner("Tanh", t.inner("MatMul", t.array([20, 64]), t.weights(64, 96)))
    t.add("MatMul", hidden, t.weights(96, 40))
    t.save()
    write_samples(qscope.folder / "calib", [t.feeds])
    study, options = ("model.onnx", "calib", "--db=:memory:"), ("--set", f"@MatMul:{setting}")
    own = qscope.report(*study, *options)
    theirs = qscope.report(*study, "--against", qscope.export(*study, *options))
    for mine, read in zip(own["layers"], theirs["layers"], strict=True):
        if mine["op"] == "MatMul":
            assert read["precision"] == mine["precision"]
            assert read["own"]["sqnr_db"] == pytest.approx(mine["own"]["sqnr_db"], abs=1)
    assert theirs["outputs"][0]["sqnr_db"] == pytest.approx(own["outputs"][0]["sqnr_db"], abs=1)
