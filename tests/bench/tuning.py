"""The accuracy and time of tuned models against other quantizers, as ONNX Runtime runs them."""

import contextlib
import io
import json
import logging
import math
import sys
import time
from functools import partial

import numpy as np
import onnx
from deployed import best_milliseconds
from onnxruntime.quantization import CalibrationMethod
from subjects import (
    CORES,
    SAMPLE_COUNT,
    Table,
    cost_of,
    each_subject,
    read_feeds,
    session_of,
    subject_parser,
    support,
)

from peers import UINT8_PER_CHANNEL, Reader, ort_quantize, prepare, real_inputs, zoo_samples  # isort: skip

ADAROUND_ITERATIONS = 200  # their own defaults take from five to fifty times as long
MULTIPLYING = ["Conv", "ConvTranspose", "Gemm", "MatMul"]
# ONNX Runtime's percentiles hold every tensor of every sample in memory.
MOST_BYTES_FOR_PERCENTILES = 20e6


@contextlib.contextmanager
def without_progress_bars():
    with contextlib.redirect_stdout(io.StringIO()):
        yield


class Contest:
    """One model, with samples to fit to and others to judge on."""

    def __init__(self, subject):
        folder, self.model, self.scratch = subject.model.parent, subject.model, subject.scratch
        about = folder / "about.json"
        self.about = json.loads(about.read_text()) if about.exists() else {}
        if (folder / "eval").is_dir():
            self.seen, self.unseen = (support.read_samples(folder / x) for x in ("calib", "eval"))
        else:
            samples = zoo_samples(folder, None)
            count = min(SAMPLE_COUNT, len(samples) // 2)
            self.seen, self.unseen = samples[:count], samples[-count:]
        self.calib = support.write_samples(self.scratch / "seen", self.seen)
        self.adaround_seconds = math.nan  # of CPU, once AIMET has run
        self.qscope = support.Qscope(self.scratch)
        self.reference = support.ort_run(self.model, self.unseen)

    def worst_db(self, quantized, samples=None, reference=None):
        actual = support.ort_run(quantized, samples or self.unseen, precise=False)
        return min(support.sqnr_db(x, actual[k]) for k, x in (reference or self.reference).items())

    def exported_db(self, *options):
        return self.worst_db(self.qscope.export(self.model, self.calib, *options))

    def tune(self, *goals):
        """Its cost, and the chosen config's figure and share of int8."""
        config, study = self.scratch / "tuned.json", (self.model, self.calib, "--db=:memory:")
        cost = cost_of(support.PROGRAM, "tune", *study, *goals, "--format=json", "-o", config)
        (chosen,) = (x for x in json.loads(cost.output)["points"] if x["chosen"])
        return cost, self.exported_db("--config", config), chosen["int8_mac_share"]

    def relative_times(self):
        """Of the default export and the latest tuned one, over the float model's."""
        study = self.model, self.calib
        plain = self.qscope.export(*study, to="plain.onnx")
        tuned = self.qscope.export(*study, "--config=tuned.json", to="tuned.onnx")
        sessions = [session_of(x) for x in (self.model, plain, tuned)]
        fp32, *others = best_milliseconds(sessions, read_feeds(sessions[0], self.calib)[0])
        return [x / fp32 for x in others]

    @without_progress_bars()
    def peer_db(self, peer):
        """The best of its recipes. Each tool fails on some models."""
        figures = []
        for recipe in getattr(self, f"{peer}_recipes")():
            try:
                figures.append(self.worst_db(recipe()))
            except Exception as error:
                print(f"a recipe of {peer} failed on {self.model}: {error!r}", file=sys.stderr)
        return max(figures, default=math.nan)

    def ort_recipes(self):
        methods = [CalibrationMethod.MinMax]
        if onnx.load(self.model).ByteSize() < MOST_BYTES_FOR_PERCENTILES:
            methods.append(CalibrationMethod.Percentile)
        path = self.scratch / "ort.onnx"
        recipe = partial(ort_quantize, self.model, self.seen, path, **UINT8_PER_CHANNEL)
        return [
            partial(recipe, calibrate_method=method, op_types_to_quantize=types)
            for method in methods
            for types in (None, MULTIPLYING)
        ]

    def peer_inputs(self):
        model = onnx.load(prepare(self.model, self.scratch / "prepared.onnx"))
        name = real_inputs(model)[0].name
        return model, [x if isinstance(x, dict) else {name: x} for x in self.seen]

    def aimet_recipes(self):
        import aimet_onnx  # which takes seconds
        from aimet_onnx.cross_layer_equalization import equalize_model

        def recipe(scheme="min_max", equalizes=False, fit_weights=None):
            model, feeds = self.peer_inputs()
            if equalizes:
                equalize_model(model)
            simulation = aimet_onnx.QuantizationSimModel(
                model, quant_scheme=scheme, dummy_input=feeds[0]
            )
            simulation.compute_encodings(feeds)
            if fit_weights:
                fit_weights(simulation, feeds)
                simulation.compute_encodings(feeds)
            return simulation.to_onnx_qdq()

        def adaround(simulation, feeds):
            start = time.process_time()
            aimet_onnx.apply_adaround(simulation, feeds, ADAROUND_ITERATIONS)
            self.adaround_seconds = time.process_time() - start

        return [
            recipe,
            partial(recipe, equalizes=True),
            partial(recipe, scheme="tf_enhanced"),
            partial(recipe, fit_weights=aimet_onnx.apply_seq_mse),
            partial(recipe, fit_weights=adaround),
        ]

    def quark_recipes(self):
        from quark import onnx as quark  # which compiles for minutes the first time

        def recipe(*algorithms, ranges=quark.CalibMethod.MinMax):
            model, _ = self.peer_inputs()
            layers = quark.QLayerConfig(
                activation=quark.UInt8Spec(calibration_method=ranges),
                weight=quark.Int8Spec(
                    calibration_method=quark.CalibMethod.MinMax,
                    quant_granularity=quark.QuantGranularity.Channel,
                ),
            )
            config = quark.QConfig(layers, algo_config=[quark.CLEConfig(), *algorithms])
            reader = Reader(self.scratch / "prepared.onnx", self.seen)
            with contextlib.chdir(self.scratch):  # it leaves files where it runs
                return quark.ModelQuantizer(config).quantize_model(model, None, reader)

        return [
            recipe,
            partial(recipe, quark.BiasCorrectionConfig()),
            partial(recipe, ranges=quark.CalibMethod.Percentile),
            partial(recipe, quark.AdaRoundConfig(num_iterations=ADAROUND_ITERATIONS)),
        ]

    def nncf_inputs(self):
        import nncf  # which takes seconds

        nncf.set_log_level(logging.ERROR)
        model, feeds = self.peer_inputs()
        return nncf, model, nncf.Dataset(feeds)

    def nncf_recipes(self):
        nncf, model, feeds = self.nncf_inputs()
        recipes = [{}, {"preset": nncf.QuantizationPreset.MIXED}]
        if any(node.op_type == "LayerNormalization" for node in model.graph.node):
            recipes[1] = {"model_type": nncf.ModelType.TRANSFORMER}
        return [partial(nncf.quantize, model, feeds, **x) for x in recipes]

    @without_progress_bars()
    def nncf_search(self, goal_db):
        """The seconds that it takes, and its figure."""
        nncf, model, feeds = self.nncf_inputs()
        ceiling = goal_db + 10  # its goal is a drop from the float model's score

        def score(candidate, samples):
            samples = list(samples)
            return min(ceiling, self.worst_db(candidate, samples, truth(samples)))

        every = support.ort_run(self.model, self.seen)
        place = {id(x): i for i, x in enumerate(feeds.get_data())}

        def truth(samples):
            return {k: [arrays[place[id(x)]] for x in samples] for k, arrays in every.items()}

        start = time.perf_counter()
        found = nncf.quantize_with_accuracy_control(
            model, feeds, feeds, validation_fn=score, max_drop=ceiling - goal_db
        )
        seconds = time.perf_counter() - start
        return seconds, self.worst_db(found)


def accuracy(contests, rerun):
    """NNCF is no rival here, since ONNX Runtime runs many of its layers in float."""
    table = Table(
        "model",
        "ORT dB",
        "AIMET dB",
        "Quark dB",
        "NNCF dB",
        "default dB",
        "tuned dB",
        "ahead",
        "default time",
        "tuned time",
        "CPU s",
        "AdaRound CPU s",
    )
    for name, contest in contests:
        known = {} if rerun else contest.about.get("peers", {})
        *rivals, nncf = (
            known.get(f"{peer}_best_db", math.nan) if known else contest.peer_db(peer)
            for peer in ("ort", "aimet", "quark", "nncf")
        )
        cost, tuned, _ = contest.tune()
        figures = (*rivals, nncf, contest.exported_db(), tuned, tuned - np.nanmax(rivals))
        seconds = (cost.cpu_seconds, contest.adaround_seconds)
        table.row(name, *figures, *contest.relative_times(), *seconds)


def searches(contests, goals):
    """qscope is asked for what NNCF's search reached."""
    table = Table("model", "NNCF s", "NNCF dB", "seconds", "ratio", "dB", "int8 share", "MiB")
    for (name, contest), goal in zip(contests, goals, strict=True):
        seconds, reached = contest.nncf_search(goal)
        cost, tuned, share = contest.tune(f"--min-sqnr={reached}", "--precisions=int8,fp32")
        figures = (cost.seconds, cost.seconds / seconds, tuned, float(share), cost.peak_mib)
        table.row(name, seconds, reached, *figures)


def main():
    parser = subject_parser(__doc__)
    parser.add_argument(
        "--goals", type=float, nargs="+", help="time the searches for these dB, one per model"
    )
    parser.add_argument(
        "--rerun", action="store_true", help="run the peers even where about.json has their figures"
    )
    options = parser.parse_args()
    print(f"{CORES} cores")
    contests = ((subject.name, Contest(subject)) for subject in each_subject(options))
    if options.goals:
        searches(contests, options.goals)
    else:
        accuracy(contests, options.rerun)


if __name__ == "__main__":
    main()
