"""Random nodes of the operators that multiply, slide a window, normalize or resample."""

import numpy as np


def volume(t, channels, axes=None, shortest=5):
    lengths = [t.between(shortest, 9) for _ in range(axes or t.between(1, 3))]
    return t.array([t.between(1, 2), channels, *lengths])


def window(t, axes, dilates=True):
    """Never wider than five elements, and never wholly in the padding."""
    kernel = [t.between(1, 3) for _ in range(axes)]
    attributes = {"kernel_shape": kernel, "strides": [t.between(1, length) for length in kernel]}
    if t.pick(0, 0, 1):
        return attributes | {"auto_pad": t.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    attributes["pads"] = [t.between(0, length - 1) for length in kernel * 2]
    if dilates:
        attributes["dilations"] = [t.between(1, 2) for _ in kernel]
    return attributes


def given_or_constant(t, *shape):
    return (
        t.array(shape) / np.float32(np.sqrt(np.prod(shape)))
        if t.pick(0, 0, 1)
        else t.weights(*shape)
    )


def convolutions(t):
    for op in ("Conv", "ConvTranspose"):
        groups, width_in, width_out = t.pick(1, 1, 3, 16), t.pick(1, 2, 9), t.pick(1, 3, 8)
        x = volume(t, groups * width_in)
        attributes = window(t, x.ndim - 2) | {"group": groups}
        attributes["strides"][-1] += t.pick(0, 0, 2)
        channels = (groups * width_out, width_in) if op == "Conv" else (x.shape[1], width_out)
        if op == "ConvTranspose" and "pads" in attributes:
            attributes["output_padding"] = [t.between(0, s - 1) for s in attributes["strides"]]
        weights = given_or_constant(t, *channels, *attributes["kernel_shape"])
        bias = [given_or_constant(t, groups * width_out)] * t.pick(0, 1, 1)
        t.add(op, x, weights, *bias, **attributes)


def filters(t):
    """Convolutions with few outputs, and those of long signals, take paths of their own."""
    channels, width = t.pick((1, 70), (3, 23), (17, 4), (32, 2))
    x = t.array([t.between(1, 2), channels, t.between(3, 5), width + t.between(0, 9)])
    kernel = [t.between(1, 3), width]
    pads = [t.between(0, length - 1) for length in kernel * 2]
    outputs, strides = t.between(1, 4), [t.between(1, 3) for _ in kernel]
    weights = given_or_constant(t, outputs, channels, *kernel)
    t.add("Conv", x, weights, t.weights(outputs), pads=pads, strides=strides)
    channels, groups = t.pick((1, 1), (6, 3), (16, 1))
    taps, stride, dilation = t.between(2, 7), t.between(1, 3), t.pick(1, 1, 9)
    x = t.array([1, channels, stride * t.between(1100, 1700) + t.between(0, 2)])
    pads = [t.between(0, (taps - 1) * dilation) for _ in range(2)]
    attributes = {"pads": pads, "strides": [stride], "dilations": [dilation], "group": groups}
    t.add("Conv", x, t.weights(18, channels // groups, taps), **attributes)


def products(t):
    rows, depth, columns = (t.pick(1, 3, 20) for _ in range(3))
    flips = {"transA": t.pick(0, 1), "transB": t.pick(0, 1)}
    a = t.array((depth, rows) if flips["transA"] else (rows, depth))
    b = given_or_constant(t, *((columns, depth) if flips["transB"] else (depth, columns)))
    addend = given_or_constant(t, *t.pick((1,), (columns,), (rows, 1), (rows, columns)))
    t.add("Gemm", a, b, addend, alpha=t.pick(1.0, -0.5), beta=t.pick(1.0, 2.0), **flips)
    left = t.pick((depth,), (rows, depth), (2, rows, depth), (3, 1, rows, depth))
    right = t.pick((depth,), (depth, columns), (2, depth, columns), (1, 2, depth, columns))
    t.add("MatMul", t.array(left), given_or_constant(t, *right))
    t.add("MatMul", t.weights(rows, depth), t.array(right))
    if t.opset < 12:
        return
    lengths = {"b": 2, "h": 3, "i": rows, "j": depth, "k": columns, "Z": 4}
    equation = t.pick(
        "bhij,bhkj->bhik", "bij,jk->bik", "bihj,hjk->bki", "ij,kj", "i,k->ik", "bii->b", "Zij,jk",
        "ij,jk,kb->ib", "bij,bij->bi",
    )  # fmt: skip
    first, *rest = ([lengths[x] for x in term] for term in equation.split("->")[0].split(","))
    operands = t.array(first), *(given_or_constant(t, *shape) for shape in rest)
    t.add("Einsum", *operands, equation=equation.replace("Z", "..."))


def pooling(t):
    x = volume(t, t.pick(1, 3, 17))
    axes = x.ndim - 2
    largest, mean = window(t, axes, t.opset >= 10), window(t, axes, dilates=False)
    for attributes in (largest, mean):
        if t.opset >= 10 and "pads" in attributes:
            attributes["ceil_mode"] = t.pick(0, 1)
    counts = t.pick(0, 1)
    t.add("MaxPool", x, outputs=t.between(1, 1 + (t.opset >= 8)), **largest)
    t.add("AveragePool", x, count_include_pad=counts, **mean)
    t.add(t.pick("GlobalAveragePool", "GlobalMaxPool"), x)


def normalizations(t):
    channels = t.pick(2, 6, 18)
    x = volume(t, channels)
    gain, offset, mean = (t.weights(channels) for _ in range(3))
    variance = t.constant(t.array([channels]) ** 2)
    t.add("BatchNormalization", x, gain, offset, mean, variance, epsilon=0.1)
    if t.opset < 9:
        parameters = [t.constant(t.array(x.shape[1:]) ** 2) for _ in range(4)]
        t.add("BatchNormalization", x, *parameters, spatial=0)
    t.add("InstanceNormalization", x, gain, offset, epsilon=0.01)
    if t.opset < 22:  # ONNX Runtime lacks the later version
        t.add("LpNormalization", x, p=t.pick(1, 2), axis=t.pick(1, -1))
    t.add("LRN", volume(t, channels, 2), size=t.pick(1, 3, 5), alpha=0.3, beta=0.6, bias=1.5)
    t.add(t.pick("Softmax", "LogSoftmax"), x * 3, **t.pick({}, {"axis": t.axes(x.ndim)[0]}))
    axis = t.axes(x.ndim)[0]
    if t.opset >= 17:
        parameters = [t.weights(*x.shape[axis:]) for _ in range(t.between(1, 2))]
        t.add("LayerNormalization", x, *parameters, outputs=t.pick(1, 3), axis=axis)
    if t.opset >= 21:
        t.add("GroupNormalization", x, gain, offset, num_groups=t.pick(1, 2, channels))
    if t.opset >= 23:
        t.add("RMSNormalization", x, t.weights(*x.shape[axis:]), axis=axis)


def activations(t):
    x = t.array(t.shape()) * np.float32(t.pick(0.1, 3, 30))
    since = {"Erf": 9, "Sign": 9, "Round": 11, "Celu": 12, "HardSwish": 14, "Mish": 18, "Gelu": 20}
    plain = ["Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "Selu"]
    for op in plain + [op for op in since if t.opset >= since[op]]:
        t.add(op, x)
    t.add(t.pick("Elu", "LeakyRelu", "HardSigmoid"), x, alpha=0.3)
    t.add("Log", t.add("Exp", np.tanh(x) + 2))
    t.add("PRelu", x, t.weights(*(t.pick(1, length) for length in x.shape)))


def resizing(t):
    x = volume(t, t.pick(1, 3, 8), 2, shortest=2)
    if t.opset < 10:
        scales = [1.0, 1.0, t.pick(1.0, 1.5, 2.0), t.pick(2.0, 3.0)]
        scales = t.constant(np.float32(scales)) if t.opset == 9 else scales
        t.add_listed(
            "Upsample", x, 9, attributes={"mode": t.pick("nearest", "linear")}, scales=scales
        )
        return
    scales = t.constant(np.float32([1, 1, t.pick(0.5, 0.75, 1.5, 2), t.pick(0.6, 1, 3)]))
    barely = t.constant(np.float32([1, 1, 1.01, 1.01]))
    corners = t.array([5, 2]) * 3 + 2
    boxes = np.hstack([corners, corners + abs(t.array([5, 2])) * 4])
    bins = {"output_height": t.between(1, 3), "output_width": 2, "sampling_ratio": t.pick(0, 2)}
    items = t.random.integers(0, len(x), 5)
    if t.opset < 22:  # the last that ONNX Runtime has a kernel for
        t.add("RoiAlign", x, boxes, items, spatial_scale=t.pick(1.0, 0.5), **bins)
    t.add("Resize", x, *[t.constant(np.float32([]))] * (t.opset >= 11), barely, mode="linear")
    if t.opset < 11:
        t.add("Resize", x, scales, mode=t.pick("nearest", "linear"))
        return
    attributes = {
        "mode": t.pick("nearest", "linear", "cubic"),
        "coordinate_transformation_mode": t.pick("half_pixel", "pytorch_half_pixel", "asymmetric"),
        "nearest_mode": t.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    }
    omitted = t.constant(np.float32([])) if t.opset < 13 else ""
    t.add("Resize", x, omitted, scales, **attributes)
    if t.pick(0, 1):
        attributes["coordinate_transformation_mode"] = "align_corners"
    sizes = [*x.shape[:2], t.between(1, 20), t.between(1, 20)]
    t.add("Resize", x, omitted, omitted, sizes, **attributes)
    if t.opset >= 16:
        mode = "bi" * (t.opset < 20) + t.pick("linear", "cubic")
        padding = t.pick("zeros", "reflection", *["border"] * mode.endswith("linear"))
        attributes = {"mode": t.pick(mode, "nearest"), "padding_mode": padding}
        t.add("GridSample", x, t.array([len(x), 4, 5, 2]), align_corners=t.pick(0, 1), **attributes)


def recurrence(t):
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        steps, batch, depth, width = t.between(1, 5), t.between(1, 3), t.pick(2, 9), t.pick(3, 16)
        direction = t.pick("forward", "reverse", "bidirectional")
        passes = 1 + (direction == "bidirectional")
        inputs = [
            t.array([steps, batch, depth]),
            t.weights(passes, gates * width, depth),
            t.weights(passes, gates * width, width),
            t.weights(passes, 2 * gates * width) if t.pick(0, 1) else "",
            t.pick("", t.random.integers(1, steps + 1, batch).astype(np.int32)),
            t.pick("", t.array([passes, batch, width])),
        ]
        attributes = {"hidden_size": width, "direction": direction} | t.pick({}, {"clip": 0.7})
        if op == "GRU":
            attributes["linear_before_reset"] = t.pick(0, 1)
        if op == "LSTM" and t.pick(0, 1):
            inputs += [t.array([passes, batch, width]), t.weights(passes, 3 * width)]
            attributes["input_forget"] = t.pick(0, 1)
        t.add(op, *inputs, outputs=2 + (op == "LSTM"), **attributes)


FAMILIES = [
    convolutions,
    filters,
    products,
    pooling,
    normalizations,
    activations,
    resizing,
    recurrence,
]
