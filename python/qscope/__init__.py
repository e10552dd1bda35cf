"""Finds the layers of an ONNX model that lose accuracy in int8, and exports a fixed model.

Each function runs the qscope program. Keyword arguments are its options, so `min_sqnr=30` is
`--min-sqnr 30`; `qscope COMMAND --help` lists them.
"""

import json
import os
import sys
from collections.abc import Mapping
from typing import Any

from ._call import Model, call
from ._program import Error
from ._record import Recorder, record
from ._results import Config, GoalNotMet, Report
from ._samples import PathLike, Samples

# `open` is left out, so that a star import does not hide the built-in one.
__all__ = [
    "Config",
    "Error",
    "GoalNotMet",
    "Recorder",
    "Report",
    "export",
    "record",
    "report",
    "tune",
]


def report(model: Model, calib: Samples, **options: Any) -> Report:
    """Says which layers lose the accuracy, why, and what fixes them."""
    with call("report", model, calib, options) as it:
        page = it.folder / "report.html"
        outcome = it.run(format="json", output="-", report=page)
        result = Report(json.loads(outcome.output), it.shorten(page.read_text("utf-8")))
    if outcome.missed:
        raise GoalNotMet(outcome.missed, result)
    return result


def tune(model: Model, calib: Samples, **options: Any) -> Config:
    """Searches for a config that wins the accuracy back. Ctrl-C gives the best so far."""
    with call("tune", model, calib, options) as it:
        path = it.folder / "tuned.json"
        outcome = it.run(format="json", output=path)
        config = Config(json.loads(path.read_bytes()), json.loads(outcome.output))
    if outcome.missed:
        raise GoalNotMet(outcome.missed, config)
    return config


def export(
    model: Model,
    calib: Samples | None,
    config: Mapping[str, Any] | PathLike | None,
    output: PathLike,
    **options: Any,
) -> None:
    """Writes the quantized model, or the format that `format` or the output's extension names.

    A config of None is the default one. `calib` may be None if the config needs no statistics.
    """
    with call("export", model, calib, {**options, "config": config}) as it:
        outcome = it.run(output=output)
    sys.stdout.write(outcome.output)
    if outcome.missed:
        raise GoalNotMet(outcome.missed, output)


def open(model: Model, calib: Samples, **options: Any) -> None:
    """Opens the terminal interface. Without a terminal, it prints the text report."""
    with call("", model, calib, options) as it:
        if sys.stdout.isatty() and os.isatty(1):
            it.run_on_terminal()
        else:
            outcome = it.run()
            sys.stdout.write(outcome.output)
            if outcome.missed:
                raise GoalNotMet(outcome.missed, None)
