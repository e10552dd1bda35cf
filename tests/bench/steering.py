"""Tuning for the task against tuning for SQNR, on unseen samples in ONNX Runtime.

Each model's folder needs eval/ beside calib/. A post.onnx there decodes its outputs.
Times are measured, as shares of the float model's.
"""

import numpy as np
from deployed import best_milliseconds
from scipy import ndimage
from subjects import Table, each_subject, read_feeds, session_of, subject_parser, support

import task_oracles  # isort: skip


def with_crops(pictures, count):
    """Each NCHW picture, and so many crops of it at its own size, every other one mirrored."""
    random = np.random.default_rng(0)
    for picture in pictures:
        yield picture
        for index in range(count):
            zoom = random.uniform(0.5, 1)
            corner = random.random(2) * (1 - zoom) * np.array(picture.shape[2:])
            planes = [ndimage.affine_transform(x, [zoom] * 2, corner, order=1) for x in picture[0]]
            yield np.stack(planes)[None, ..., :: -1 if index % 2 == 0 else 1].copy()


def compare(subject, options, table):
    qscope = support.Qscope(subject.scratch)
    study = subject.model, subject.calib, f"--threads={options.threads}"
    post = subject.model.with_name("post.onnx")
    decoding = [f"--postprocess={post}"] if post.exists() else []
    task = qscope.report(*study, *decoding)["task"]["name"]
    models = {"plain": qscope.export(*study, to="plain.onnx")}
    for steering, judged in ((task, decoding), ("sqnr", [])):
        config, judged = f"{steering}.json", [f"--task={steering}", *judged]
        qscope("tune", *study, *judged, *options.goal, "-o", config, timeout=None)
        models[steering] = qscope.export(*study, "--config", config, to=f"{steering}.onnx")
    sessions = [session_of(x) for x in (subject.model, *models.values())]
    fp32, *times = best_milliseconds(sessions, read_feeds(sessions[0], subject.calib)[0])
    unseen = support.read_samples(subject.model.parent / "eval")

    def run(model):
        return support.ort_run(
            model, with_crops(unseen, options.crops) if options.crops else unseen
        )

    def decoded(outputs):
        if not decoding:
            return outputs
        return support.ort_run(
            post, [dict(zip(outputs, x, strict=True)) for x in zip(*outputs.values(), strict=True)]
        )

    wanted = run(subject.model)
    answers = decoded(wanted)
    for (name, model), milliseconds in zip(models.items(), times, strict=True):
        found, boxes = run(model), ["-"] * 3
        worst_db = min(support.sqnr_db(wanted[output], found[output]) for output in wanted)
        found = decoded(found)
        if task == "detect":
            errors = task_oracles.box_errors(answers, found)
            boxes = [len(errors), *(f"{x:.4f}" for x in errors.mean(0))]
        agreement = f"{task_oracles.AGREEMENT[task](answers, found):.4f}"
        table.row(f"{subject.name}, {name}", milliseconds / fp32, agreement, worst_db, *boxes)


def main():
    parser = subject_parser(__doc__)
    parser.add_argument("--crops", type=int, default=0, help="of each unseen picture, to add")
    parser.add_argument("--goal", action="append", default=[], help="as --goal=--min-speedup=1.5")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    table = Table("tuned for", "time", "agreement", "dB", "boxes", "score error", "1 - IoU")
    for subject in each_subject(options):
        compare(subject, options, table)


if __name__ == "__main__":
    main()
