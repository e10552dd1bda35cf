"""Tiny language models with random weights, in the forms that exporters give them, and a plain
loop that runs one in ONNX Runtime as an application would."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper
from support import Graph

VOCABULARY, WIDTH, HEADS, HEAD, POSITIONS = 96, 64, 2, 32, 64
MASSIVE_CHANNEL, FIRST_TOKEN = 21, 0
MICROSOFT = "com.microsoft"


def texts(count=8, length=20, seed=0):
    """Rows of ids, which all begin with the same token."""
    rows = np.random.default_rng(seed).integers(1, VOCABULARY, (count, length))
    rows[:, 0] = FIRST_TOKEN
    return rows


def ints(*numbers):
    return np.array(numbers, np.int64)


def linear(graph, x, name, width_in=WIDTH, width_out=WIDTH):
    weights = graph.weights(width_in, width_out, spread=width_in**-0.5)
    return graph.node("MatMul", x, weights, name=name)


def norm(graph, x, name):
    return graph.node("LayerNormalization", x, np.ones(WIDTH, np.float32), name=name)


def causal_bias(graph, mask, positions):
    total = graph.node("Gather", graph.node("Shape", mask), np.int64(1))
    keys = graph.node("Range", np.int64(0), total, np.int64(1))
    seen = graph.node("LessOrEqual", keys, graph.node("Unsqueeze", positions, ints(1, 3)))
    kept = graph.node("Unsqueeze", graph.node("Cast", mask, to=TensorProto.BOOL), ints(1, 2))
    return graph.node("Where", graph.node("And", seen, kept), np.float32(0), np.float32(-1e9))


def plain_attention(graph, x, scope, cache, bias):
    def heads(name):
        y = graph.node("Reshape", linear(graph, x, f"{scope}/{name}"), ints(0, 0, HEADS, HEAD))
        return graph.node("Transpose", y, perm=[0, 2, 1, 3], name=f"{scope}/{name}_heads")

    key, value = (
        graph.node("Concat", past, heads(name), axis=2, name=present)
        for name, (past, present) in zip("kv", cache, strict=True)
    )
    keys = graph.node("Transpose", key, perm=[0, 1, 3, 2])
    y = graph.node("MatMul", heads("q"), keys, name=f"{scope}/scores")
    y = graph.node("Div", y, np.float32(HEAD**0.5))
    y = graph.node("Softmax", graph.node("Add", y, bias), name=f"{scope}/softmax")
    y = graph.node("MatMul", y, value, name=f"{scope}/context")
    return graph.node("Reshape", graph.node("Transpose", y, perm=[0, 2, 1, 3]), ints(0, 0, WIDTH))


def fused_attention(graph, x, scope, cache, lengths):
    angles = np.outer(np.arange(POSITIONS), 0.8 ** np.arange(HEAD // 2)).astype(np.float32)
    packed = linear(graph, x, f"{scope}/qkv", width_out=3 * WIDTH)
    inputs = [packed, "", "", *(past for past, _ in cache), *lengths]
    inputs += [graph.constant(np.cos(angles)), graph.constant(np.sin(angles))]
    outputs = [f"{scope}/attention", *(present for _, present in cache)]
    options = {"num_heads": HEADS, "kv_num_heads": HEADS, "do_rotary": 1, "domain": MICROSOFT}
    graph.nodes.append(
        helper.make_node("GroupQueryAttention", inputs, outputs, outputs[0], **options)
    )
    return outputs[0]


def lengths_of(graph, mask):
    last = graph.node("Sub", graph.node("ReduceSum", mask, ints(1), keepdims=0), ints(1))
    total = graph.node("Gather", graph.node("Shape", mask), np.int64(1))
    return [graph.node("Cast", x, to=TensorProto.INT32) for x in (last, total)]


def head_with_branch(graph, x):
    """As in a merged decoder, decoding takes another branch than the prompt."""
    weights = graph.constant(graph.weights(WIDTH, VOCABULARY, spread=3 * WIDTH**-0.5))
    branches = {
        f"{side}_branch": helper.make_graph(
            [helper.make_node("MatMul", [x, weights], [name], name)],
            name,
            [],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None)],
        )
        for side, name in (("then", "step_head"), ("else", "prompt_head"))
    }
    graph.node("If", graph.input("use_cache_branch", [1], bool), name="logits", **branches)


def decoder(path, form="torch", blocks=2, massive=0):
    """form is torch, merged, one_token, encoder (it takes an encoder's states too), genai, or
    lengths (as genai, with lengths for a mask). massive is the first token's outlier."""
    graph = Graph()
    fused, count = form in ("genai", "lengths"), 1 if form == "one_token" else "sequence"
    table = graph.weights(VOCABULARY, WIDTH, spread=1)
    table[FIRST_TOKEN, MASSIVE_CHANNEL] += massive
    ids = graph.input("input_ids", ["batch", count], np.int64)
    x = graph.node("Gather", table, ids, name="embedding")
    if form == "lengths":
        context = [
            graph.input("seqlens_k", ["batch"], np.int32),
            graph.input("total_sequence_length", [], np.int32),
        ]
    else:
        mask = graph.input("attention_mask", ["batch", "total"], np.int64)
    if form == "genai":
        context = lengths_of(graph, mask)
    elif not fused:
        positions = graph.input("position_ids", ["batch", count], np.int64)
        places = graph.node("Gather", graph.weights(POSITIONS, WIDTH, spread=1), positions)
        x, context = graph.node("Add", x, places, name="place"), causal_bias(graph, mask, positions)
    if form == "encoder":
        heard = graph.input("encoder_hidden_states", ["batch", "frames", WIDTH])
        x = graph.node("Add", x, graph.node("ReduceMean", heard, axes=[1]))

    outputs = {"logits": ["batch", count, VOCABULARY]}
    head = "kv_cache_dim" if form == "genai" else HEAD
    for block in range(blocks):
        scope, cache = f"model/layers.{block}", []
        for part in ("key", "value"):
            past = graph.input(f"past_key_values.{block}.{part}", ["batch", HEADS, "past", head])
            cache.append((past, f"present.{block}.{part}"))
            outputs[cache[-1][1]] = ["batch", HEADS, "total", head]
        attend = fused_attention if fused else plain_attention
        y = attend(graph, norm(graph, x, f"{scope}/norm1"), scope, cache, context)
        x = graph.node("Add", x, linear(graph, y, f"{scope}/out"), name=f"{scope}/add1")
        y = linear(graph, norm(graph, x, f"{scope}/norm2"), f"{scope}/up")
        y = linear(graph, graph.node("Tanh", y, name=f"{scope}/tanh"), f"{scope}/down")
        x = graph.node("Add", x, y, name=f"{scope}/add2")
    x = norm(graph, x, "norm")
    if form == "merged":
        head_with_branch(graph, x)
    else:
        weights = graph.weights(WIDTH, VOCABULARY, spread=3 * WIDTH**-0.5)
        graph.node("MatMul", x, weights, name="logits")

    ports = [helper.make_tensor_value_info(k, TensorProto.FLOAT, v) for k, v in outputs.items()]
    body = helper.make_graph(graph.nodes, "decoder", graph.inputs, ports, graph.constants)
    opsets = [helper.make_opsetid("", graph.opset), helper.make_opsetid(MICROSOFT, 1)]
    onnx.save(helper.make_model(body, opset_imports=opsets[: 1 + fused], ir_version=8), path)
    return path


class Application:
    """Feeds a decoder by its inputs' names. head is for a model that leaves that size open."""

    def __init__(self, path, head=HEAD):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.add_session_config_entry("session.x64quantprecision", "1")
        self.session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        self.empty = {
            port.name: np.zeros(
                (1, port.shape[1], 0, head), np.int8 if "int8" in port.type else np.float32
            )
            for port in self.session.get_inputs()
            if port.name.startswith("past")
        }

    def step(self, ids, first, cache, extra):
        """The logits of these tokens, which follow so many others, and the cache after them."""
        total = first + len(ids)
        known = {
            "input_ids": ids[None],
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(first, total)[None],
            "seqlens_k": np.array([total - 1], np.int32),
            "total_sequence_length": np.array(total, np.int32),
            "use_cache_branch": np.array([first > 0]),
            **cache,
            **extra,
        }
        feed = {port.name: known[port.name] for port in self.session.get_inputs()}
        names = [port.name for port in self.session.get_outputs()]
        made = dict(zip(names, self.session.run(None, feed), strict=True))
        cache = {name: made[name.replace("past_key_values", "present")] for name in cache}
        return made["logits"][0], cache

    def logits(self, ids, decoded=0, **extra):
        """Of a whole text, whose last so many tokens are fed one at a time."""
        prompt = len(ids) - decoded
        rows, cache = self.step(ids[:prompt], 0, self.empty, extra)
        for at in range(prompt, len(ids)):
            row, cache = self.step(ids[at : at + 1], at, cache, extra)
            rows = np.concatenate([rows, row])
        return rows


def divergence(expected, actual):
    """The mean KL divergence over the rows of two lists of logits."""

    def log_shares(rows):
        rows = rows - rows.max(-1, keepdims=True)
        return rows - np.log(np.exp(rows).sum(-1, keepdims=True))

    pairs = zip(map(log_shares, expected), map(log_shares, actual), strict=True)
    return float(np.concatenate([(np.exp(p) * (p - q)).sum(-1) for p, q in pairs]).mean())
