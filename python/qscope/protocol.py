"""The runtime's side of the protocol in docs/runtimes.md. qscope does all the judging."""

from __future__ import annotations

import functools
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

# The first run after another model's finds the caches cold.
TIMED_RUNS = 3


class Kernel(NamedTuple):
    type: str
    multiplies_integers: bool
    seconds: float
    nodes: list[str]


class Model(Protocol):
    """A loaded model. Inputs and outputs are in the order of its file."""

    def run(self, inputs: list[Any]) -> list[Any]: ...

    def profile(self, inputs: list[Any]) -> Iterable[Kernel]: ...


def one_line(text: object) -> str:
    return " ".join(str(text).split())


def serve(
    folder: Path, version: str, load: Callable[[str], Model], on_cpu: bool, emulated: bool = False
) -> None:
    """Answers until the input ends. A model `on_cpu` runs on one thread, so its processor time is
    its latency, without what other programs take from it. An emulator's times are not told."""
    answers = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8", errors="replace")
    os.dup2(2, 1)  # Libraries print.
    clock = time.process_time if on_cpu else time.perf_counter
    loaded = functools.lru_cache(maxsize=2)(load)

    def answer(verb: str, path: str) -> str:
        if verb == "version":
            return f"ok {version}"
        count = len(list(folder.glob("input*.npy")))
        inputs = [np.load(folder / f"input{index}.npy") for index in range(count)]
        model = loaded(path)
        if verb == "run":
            for index, output in enumerate(model.run(inputs)):
                np.save(folder / f"output{index}.npy", output)
        elif verb == "time" and not emulated:
            times = []
            for _ in range(TIMED_RUNS):
                start = clock()
                model.run(inputs)
                times.append(clock() - start)
            return f"ok {min(times)}"
        elif verb == "profile" and not emulated:
            for kernel in model.profile(inputs):
                kind = "int8" if kernel.multiplies_integers else "other"
                fields = ["kernel", kernel.type, kind, kernel.seconds, *kernel.nodes]
                print(*map(one_line, fields), sep="\t", file=answers)
        return "ok"

    for line in sys.stdin.buffer:
        verb, _, path = os.fsdecode(line).rstrip("\n").partition(" ")
        try:
            print(answer(verb, path), file=answers)
        except Exception as error:  # Each runtime has its own kinds.
            print("error", one_line(error), file=answers)
