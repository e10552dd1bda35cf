"""Each task's agreement between two runs of ort_run, from other people's libraries."""

import itertools

import jiwer
import numpy as np
from scipy import signal, special
from scipy.spatial.distance import cdist
from skimage.metrics import structural_similarity

LEAST_SCORE, NMS_IOU, MATCH_IOU = 0.5, 0.45, 0.5


def first_output(run):
    return next(iter(run.values()))


def pairs(wanted, found):
    return zip(first_output(wanted), first_output(found), strict=True)


def iou(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def candidates(run):
    """Per sample, corners and class scores: of DETR's outputs, or of SSD's with a background."""
    if "pred_boxes" not in run:
        return [(b[0], s[0, :, 1:]) for b, s in zip(run["boxes"], run["scores"], strict=True)]
    return [
        (
            np.hstack([b[0, :, :2] - b[0, :, 2:] / 2, b[0, :, :2] + b[0, :, 2:] / 2]),
            special.softmax(s[0], 1)[:, :-1],
        )
        for b, s in zip(run["pred_boxes"], run["logits"], strict=True)
    ]


def detections(boxes, scores):
    """The rows and classes that NMS keeps, best first."""
    kept = []
    for row, label in sorted(np.argwhere(scores >= LEAST_SCORE), key=lambda x: -scores[tuple(x)]):
        if all(c != label or iou(boxes[row], boxes[r]) <= NMS_IOU for r, c in kept):
            kept.append((row, label))
    return kept


def detect(wanted, found):
    matched = total = 0
    for (a, p), (b, q) in zip(candidates(wanted), candidates(found), strict=True):
        left, got = detections(a, p), detections(b, q)
        total += len(left) + len(got)
        for row, label in got:
            shared = [iou(b[row], a[r]) * (c == label) for r, c in left]
            if max(shared, default=0) >= MATCH_IOU:
                del left[np.argmax(shared)]
                matched += 1
    return 2 * matched / total


def box_errors(wanted, found):
    """For each of fp32's boxes, the change in its row's score, and one less that row's IoU."""
    return np.array(
        [
            (abs(q[row, label] - p[row, label]), 1 - iou(a[row], b[row]))
            for (a, p), (b, q) in zip(candidates(wanted), candidates(found), strict=True)
            for row, label in detections(a, p)
        ]
    )


def classify(wanted, found):
    return np.mean([a.argmax() == b.argmax() for a, b in pairs(wanted, found)])


def tokens(wanted, found):
    return np.hstack([a[0].argmax(1) == b[0].argmax(1) for a, b in pairs(wanted, found)]).mean()


def embed(wanted, found):
    """Of samples without padding."""
    distances = [cdist(a.mean(1), b.mean(1), "cosine") for a, b in pairs(wanted, found)]
    return 1 - np.mean(distances)


def ctc_classes(scores):
    return [c for c, _ in itertools.groupby(scores[0].argmax(1)) if c != 0]


def ctc(wanted, found):
    a, b = (
        ["".join(chr(0x4E00 + c) for c in ctc_classes(x)) for x in first_output(run)]
        for run in (wanted, found)
    )
    return max(1 - jiwer.cer(a, b), 0)


def segment(wanted, found):
    a, b = (np.concatenate(first_output(run)).argmax(1) for run in (wanted, found))
    classes = np.union1d(a, b)
    return np.mean([np.sum((a == c) & (b == c)) / np.sum((a == c) | (b == c)) for c in classes])


def image(wanted, found):
    """Of pictures from 0 to 1."""
    options = {"data_range": 1, "channel_axis": 0}
    return np.mean([structural_similarity(a[0], b[0], **options) for a, b in pairs(wanted, found)])


def spectral_distance(one, other):
    a, b = (abs(signal.stft(x.ravel(), nperseg=512, padded=False)[2]).T for x in (one, other))
    costs = cdist(a, b, "sqeuclidean")
    if one.size == other.size:
        return np.sqrt(np.trace(costs) / np.sum(a**2))
    best = np.full(np.add(costs.shape, 1), np.inf)
    best[0, 0] = 0
    for (i, k), cost in np.ndenumerate(costs):
        best[i + 1, k + 1] = cost + min(best[i, k], best[i, k + 1], best[i + 1, k])
    return np.sqrt(best[-1, -1] / np.sum(a**2))


def audio(wanted, found):
    return 1 - np.mean([min(spectral_distance(a, b), 1) for a, b in pairs(wanted, found)])


AGREEMENT = {f.__name__: f for f in (classify, detect, segment, embed, tokens, ctc, image, audio)}
