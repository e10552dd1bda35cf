"""The two small transformers that the guides run on. Their weights are random."""

import numpy as np
from support import Graph, write_samples

VOCABULARY, WIDTH, HEADS, LENGTH = 256, 128, 4, 32
LOUD_CHANNELS = [7, 50, 93]  # trained transformers have a few, which their norms amplify


def linear(graph, x, width_in, width_out, name):
    weights = graph.weights(width_in, width_out, spread=0.5 * width_in**-0.5)
    return graph.node("MatMul", x, weights, name=name)


def norm(graph, x, name):
    gain = np.ones(WIDTH, np.float32)
    gain[LOUD_CHANNELS] = 30
    return graph.node("LayerNormalization", x, gain, np.zeros_like(gain), name=name), gain


def read_normed(graph, normed, width_out, name):
    """A linear layer whose weights are small where its input is loud."""
    x, gain = normed
    weights = graph.weights(WIDTH, width_out, spread=WIDTH**-0.5) / np.sqrt(gain)[:, None]
    return graph.node("MatMul", x, weights, name=name)


def block(graph, x, mask, scope):
    normed = norm(graph, x, f"{scope}/norm1")

    def heads(name, order):
        y = read_normed(graph, normed, WIDTH, f"{scope}/{name}")
        y = graph.node("Reshape", y, np.array([1, LENGTH, HEADS, -1]))
        return graph.node("Transpose", y, perm=order)

    query, key = heads("query", [0, 2, 1, 3]), heads("key", [0, 2, 3, 1])
    y = graph.node("MatMul", query, key, name=f"{scope}/scores")
    y = graph.node("Mul", y, np.float32(HEADS / WIDTH), name=f"{scope}/scale")
    y = graph.node("Add", y, mask, name=f"{scope}/mask")
    y = graph.node("Softmax", y, name=f"{scope}/softmax")
    y = graph.node("MatMul", y, heads("value", [0, 2, 1, 3]), name=f"{scope}/context")
    y = graph.node("Transpose", y, perm=[0, 2, 1, 3])
    y = graph.node("Reshape", y, np.array([1, LENGTH, WIDTH]))
    x = graph.node("Add", x, linear(graph, y, WIDTH, WIDTH, f"{scope}/out"), name=f"{scope}/add1")
    y = read_normed(graph, norm(graph, x, f"{scope}/norm2"), 4 * WIDTH, f"{scope}/up")
    y = linear(
        graph, graph.node("Gelu", y, name=f"{scope}/gelu"), 4 * WIDTH, WIDTH, f"{scope}/down"
    )
    return graph.node("Add", x, y, name=f"{scope}/add2")


def blocks(graph, mask):
    ids = graph.input("input_ids", [1, LENGTH], np.int64)
    x = graph.node("Gather", graph.weights(VOCABULARY, WIDTH, spread=1), ids, name="embedding")
    for index in range(2):
        x = block(graph, x, mask, f"block{index}")
    return x


def write_tokens(folder, with_mask):
    random = np.random.default_rng(0)

    def sample():
        ids = random.integers(1, VOCABULARY, (1, LENGTH))
        kept = (np.arange(LENGTH) < random.integers(8, LENGTH + 1)).astype(np.int64)[None]
        return {"input_ids": ids * kept, "attention_mask": kept} if with_mask else ids

    for name in ("calib", "eval"):
        write_samples(folder / name, [sample() for _ in range(32)])


def encoder(folder):
    graph = Graph(opset=20)
    kept = graph.node("Cast", graph.input("attention_mask", [1, LENGTH], np.int64), to=1)
    mask = graph.node("Mul", graph.node("Sub", np.float32(1), kept), np.float32(-1e4))
    graph.node("Identity", blocks(graph, mask), name="last_hidden_state")
    graph.save(folder / "encoder.onnx")
    write_tokens(folder, with_mask=True)


def decoder(folder):
    graph = Graph(opset=20)
    x = blocks(graph, np.triu(np.full((LENGTH, LENGTH), -1e4, np.float32), 1))
    read_normed(graph, norm(graph, x, "norm"), VOCABULARY, "logits")
    graph.save(folder / "decoder.onnx")
    write_tokens(folder, with_mask=False)
