"""A tuned sentence encoder's loss, time and size, as ratios to ONNX Runtime's dynamic model's."""

import numpy as np
import onnx
from deployed import best_milliseconds
from onnxruntime.quantization import quantize_dynamic
from subjects import Table, each_subject, session_of, subject_parser, support

PADDED_LENGTH = 128


def padded(feed):
    return {
        name: np.pad(x, [(0, 0), (0, max(PADDED_LENGTH - x.shape[1], 0))])
        for name, x in feed.items()
    }


def embeddings(session, feeds):
    """The mean over each sentence's own tokens, at length 1."""
    sums = np.array([feed["attention_mask"][0] @ session.run(None, feed)[0][0] for feed in feeds])
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main():
    parser = subject_parser(__doc__)
    parser.set_defaults(models=["minilm_l6", "minilm_fused"])
    table = Table("model", "text", "peer cosine", "cosine", "loss", "time", "size")
    for subject in each_subject(parser.parse_args()):
        qscope, study = support.Qscope(subject.scratch), (subject.model, subject.calib)
        qscope("tune", *study, "-o", "tuned.json")
        ours, peer = qscope.export(*study, "--config=tuned.json"), qscope.folder / "peer.onnx"
        # Shape inference cannot see through fused operators.
        types = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantize_dynamic(subject.model, peer, per_channel=True, extra_options=types)
        unseen = support.read_samples(subject.model.parent / "eval")
        reference = embeddings(session_of(subject.model), unseen)
        sessions = [session_of(ours), session_of(peer)]
        size = ours.stat().st_size / peer.stat().st_size
        for text, feeds in ("as it is", unseen), ("padded", [padded(x) for x in unseen]):
            own, theirs = (np.sum(reference * embeddings(x, feeds), 1).mean() for x in sessions)
            own_ms, peer_ms = best_milliseconds(sessions, feeds[0])
            ratios = (1 - own) / (1 - theirs), own_ms / peer_ms, size
            table.row(subject.name, text, f"{theirs:.4f}", f"{own:.4f}", *ratios)


if __name__ == "__main__":
    main()
