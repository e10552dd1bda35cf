"""Small models with one known fault each, in several architectures."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from support import Graph, write_samples

WIDTH = 16
SHAPES = {"conv": (1, WIDTH, 8, 8), "dense": (32, WIDTH), "tokens": (1, 32, WIDTH)}


class Net(Graph):
    """input -> stem -> whatever is planted -> head, of Convs, Gemms or MatMuls."""

    def __init__(self, architecture, seed=0):
        super().__init__(seed)
        self.architecture = architecture
        self.shape = SHAPES[architecture]
        self.axis = 2 if architecture == "tokens" else 1
        self.samples = [{"x": self.normal(self.shape)} for _ in range(16)]
        self.stem = self.linear(self.input("x", self.shape), "stem")

    def normal(self, shape):
        return self.random.normal(size=shape).astype(np.float32)

    def matrix(self):
        """Orthogonal, so that no layer is sensitive by chance."""
        return np.linalg.qr(self.normal((WIDTH, WIDTH)))[0].astype(np.float32)

    def linear(self, x, name, rows=1, columns=1, weights=None, bias=0):
        weights = self.matrix() if weights is None else weights
        weights = np.float32(weights * np.reshape(rows, (-1, 1)) * columns)
        bias = np.zeros(len(weights), np.float32) + np.float32(bias)
        if self.architecture == "conv":
            return self.node("Conv", x, weights[:, :, None, None], bias, name=name)
        if self.architecture == "dense":
            return self.node("Gemm", x, weights, bias, transB=1, name=name)
        product = self.node("MatMul", x, weights.T.copy(), name=name)
        return self.node("Add", product, bias) if bias.any() else product

    def head(self, x):
        return self.linear(self.linear(x, "neck"), "head")

    def save_with_samples(self, folder):
        return self.save(folder / "model.onnx"), write_samples(folder / "calib", self.samples)


@dataclass
class Fault:
    cause: str
    layers: tuple  # those that touch the faulty tensor
    options: tuple = ()


def loud(count, size):
    return np.float32([size] * count + [1] * (WIDTH - count))


def healthy(net):
    net.head(net.node("Relu", net.stem))


def channel_spread(net, through=None):
    x = net.linear(net.stem, "widen", rows=loud(2, 200))
    if through:
        x = net.node(through, x, name="between")
    net.head(net.linear(x, "narrow", columns=1 / loud(2, 200)))
    return Fault("channel_spread", ("widen", "between", "narrow"))


def shared_scale(net, then=None):
    boxes = net.linear(net.stem, "boxes", rows=300)
    scores = net.node("Sigmoid", net.linear(net.stem, "logits"), name="scores")
    x = net.node("Concat", boxes, scores, axis=net.axis, name="join")
    if then == "concat":
        x = net.node("Transpose", net.node("Reshape", x, np.int64([2, -1])))
        more = net.node("Reshape", net.linear(net.stem, "more", rows=300), np.int64([-1, 2]))
        net.node("Concat", x, more, axis=0, name="join_more")
    if then == "reader":
        weights = np.hstack([net.matrix() / 300, net.matrix() * 4])
        net.head(net.linear(x, "reader", weights=weights))
    return Fault("shared_scale", ("join",))


def mask_sentinel(net, how="add", sentinel=-1e4, blocks=1, gain=0.45):
    sentinel = np.float32(sentinel)
    x = net.stem
    if net.architecture == "conv":
        x = net.node("Transpose", net.node("Reshape", x, np.int64([1, WIDTH, -1])), perm=[0, 2, 1])
    if net.architecture == "dense":
        x = net.node("Unsqueeze", x, np.int64([0]))
    length = 64 if net.architecture == "conv" else 32
    net.architecture = "tokens"
    if how == "causal":
        mask = np.triu(np.full((length, length), sentinel), 1)
    else:
        mask = net.input("mask", (1, 1, length), bool if how == "where" else np.float32)
        for index, sample in enumerate(net.samples):
            kept = np.arange(length).reshape(1, 1, -1) < 6 + index
            given = {"where": kept, "add": np.float32(kept), "input": np.where(kept, 0, sentinel)}
            sample["mask"] = given[how] if how == "where" else np.float32(given[how])
    if how == "add":
        mask = net.node("Mul", net.node("Sub", np.float32(1), mask), sentinel, name="fill")
    for block in range(blocks):
        query, key, value = (net.linear(x, f"{part}{block}", rows=gain) for part in "qkv")
        scores = net.node("MatMul", query, net.node("Transpose", key, perm=[0, 2, 1]))
        operands = ("Where", mask, scores, sentinel) if how == "where" else ("Add", scores, mask)
        masked = net.node(*operands, name=f"masked{block}")
        weights = net.node("Softmax", masked, name=f"softmax{block}")
        attended = net.linear(net.node("MatMul", weights, value), f"out{block}", rows=1 / gain)
        x = net.node("Add", x, attended)


def pinned_mask(net, blocks=1):
    """A mask is quantized only on request."""
    mask_sentinel(net, blocks=blocks)
    softmaxes = tuple(f"softmax{block}" for block in range(blocks))
    return Fault("mask_sentinel", softmaxes, ("--set", "masked*:scale=40"))


def flat_follower(net, op="Tanh"):
    # A third of the channels are always far out, as the gates of a trained model can be.
    x = net.linear(net.stem, "gate", bias=[150, -150] * 3 + [0] * (WIDTH - 6))
    net.linear(net.node(op, x, name="squash"), "head", columns=loud(6, 0.01))
    return Fault("flat_follower", ("gate",))


def small_values(net, pattern="log"):
    """Positions differ widely in loudness, as the frames of a recording do."""
    positions = [1 if axis == net.axis else size for axis, size in enumerate(net.shape)]
    decades = 0.5 if pattern == "log" else 1.2
    for sample in net.samples:
        sample["x"] *= np.float32(10 ** net.random.uniform(-decades, 0, positions))
    x = net.stem
    if pattern == "norm":
        x = net.node("Sub", x, net.node("ReduceMean", x, axes=[net.axis]), name="centre")
    power = net.node("Mul", x, x, name="square")
    if pattern == "norm":
        power = net.node("ReduceMean", power, axes=[net.axis], name="mean")
    power = net.node("Add", power, np.float32(1e-3 if pattern == "log" else 1e-6), name="floor")
    if pattern == "log":
        net.head(net.node("Log", power))
    else:
        root = net.node("Pow", power, np.float32(0.4))
        net.head(net.node("Mul", x, net.node("Reciprocal", root), name="scaled"))
    return Fault("small_values", ("square", "mean", "floor"))


def weight_spread(net, between_filters=True):
    if between_filters:
        # The large filters are always shut off by the Relu, so the activations stay even.
        bias = (1 - loud(2, 100)) * 10
        net.head(net.node("Relu", net.linear(net.stem, "uneven", rows=loud(2, 100), bias=bias)))
        return Fault("weight_spread", ("uneven",), ("--set", "*:per_channel=false"))
    # The large weights read two channels that are always zero.
    x = net.node("Relu", net.linear(net.stem, "before", bias=(1 - loud(2, 2)) * 100))
    net.head(net.linear(x, "uneven", columns=loud(2, 150)))
    return Fault("weight_spread", ("uneven",))


def clipping(net, setting="activation_kind=percentile,percentile=90"):
    net.head(net.linear(net.stem, "clipped"))
    return Fault("clipping", ("stem", "clipped", "neck"), ("--set", f"clipped:{setting}"))


def long_tail(net):
    """A stray value in two samples, which the model itself cuts off."""
    net.samples = [{"x": net.normal(net.shape)} for _ in range(64)]
    for index, sample in enumerate(net.samples[:2]):
        sample["x"].flat[index] = 30 - 60 * index
    net.head(net.node("Tanh", net.stem))
    return Fault("long_tail", ("x", "stem"))


def power_of_two(net):
    """Five bits, and a range that is just past a power of two."""
    x = net.node("Mul", net.node("Tanh", net.stem), np.float32(1.02), name="gain")
    net.head(net.linear(x, "coarse"))
    setting = "coarse:power_of_two=true,activation_bits=6"
    return Fault("power_of_two", ("gain", "coarse", "neck"), ("--set", setting))


def saturation(net, options=("--target", "x86-avx2")):
    x = net.linear(net.stem, "lift", bias=8)
    net.linear(x, "full", weights=np.sign(net.matrix()))
    return Fault("saturation", ("full",), options)


def cheap_operator(net):
    """A large offset is added and taken off again."""
    x = net.node("Abs", net.stem)  # or the offset would be folded into the bias
    x = net.node("Add", x, np.float32(200), name="raise")
    net.head(net.node("Abs", net.node("Sub", net.node("Abs", x), np.float32(200), name="lower")))
    return Fault("cheap_operator", ("raise", "lower"))


def sensitive_layer(net):
    """It takes the small differences of values that have much in common."""
    signs = [1, -1] * (WIDTH // 2)
    weights = np.float32([net.random.permutation(signs) for _ in range(WIDTH)]) / 4
    x = net.linear(net.linear(net.stem, "before"), "lift", bias=100)
    net.head(net.linear(x, "difference", weights=weights))
    return Fault("sensitive_layer", ("lift", "difference"))


def fp16_overflow(net):
    x = net.linear(net.stem, "huge", rows=4e4)
    net.head(net.linear(x, "back", rows=1 / 4e4))
    return Fault("fp16_overflow", ("huge",), ("--set", "*:precision=fp16"))


def bad_sample(net, count=1, size=255):
    healthy(net)
    for sample in net.samples[3 : 3 + count]:
        sample["x"] *= size
    return Fault("bad_sample", ("x",))


MASKS = {
    "mask of -1e4": mask_sentinel,
    "mask in three blocks": partial(mask_sentinel, sentinel=-3.4e38, blocks=3),
    "mask by Where": partial(mask_sentinel, how="where", sentinel=-1e9, blocks=2),
    "mask of -inf by Where": partial(mask_sentinel, how="where", sentinel=-np.inf, gain=0.3),
    "causal mask": partial(mask_sentinel, how="causal", sentinel=-1e3, blocks=2),
    "causal mask of -inf": partial(mask_sentinel, how="causal", sentinel=-np.inf),
    "mask as an input": partial(mask_sentinel, how="input", sentinel=-1e9),
}

FAULTS = {
    "channel_spread": channel_spread,
    "channel_spread through Relu": partial(channel_spread, through="Relu"),
    "channel_spread through Abs": partial(channel_spread, through="Abs"),
    "channel_spread through Softplus": partial(channel_spread, through="Softplus"),
    "shared_scale": shared_scale,
    "shared_scale before movers and a Concat": partial(shared_scale, then="concat"),
    "shared_scale before a reader": partial(shared_scale, then="reader"),
    "a mask with a pinned scale": pinned_mask,
    "flat Tanh": flat_follower,
    "flat Sigmoid": partial(flat_follower, op="Sigmoid"),
    "log of a power": small_values,
    "written-out norm": partial(small_values, pattern="norm"),
    "uneven filters": weight_spread,
    "uneven weights in a filter": partial(weight_spread, between_filters=False),
    "clipping by a kind": clipping,
    "clipping by a pinned scale": partial(clipping, setting="scale=0.008,zero_point=128"),
    "long_tail": long_tail,
    "power_of_two": power_of_two,
    "saturating pairs": saturation,
    "16-bit sums": partial(saturation, options=("--set", "full:accumulator_bits=16")),
    "cheap_operator": cheap_operator,
    "sensitive_layer": sensitive_layer,
    "fp16_overflow": fp16_overflow,
    "one bad sample": bad_sample,
    "five bad samples": partial(bad_sample, count=5, size=40),
}
