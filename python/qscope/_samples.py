"""Saves what a loader yields as a folder of samples.

NumPy is imported where it is used, so that the `qscope` command starts without it.
"""

import json
import os
import random
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Number
from pathlib import Path
from typing import Any, Protocol

from . import _program
from ._program import Error, Progress


class CalibrationDataReader(Protocol):
    def get_next(self) -> Any: ...


PathLike = str | os.PathLike[str]
Samples = PathLike | Iterable[Any] | CalibrationDataReader
Feed = dict[str, Any]  # an array for each input


@dataclass
class Input:
    name: str
    shape: list[int | None] | None  # None for a dynamic axis, or where the rank is unknown


def inputs_of(model: str, scratch: str) -> list[Input]:
    ports = json.loads(_program.run(["inspect", model, "--format=json"], scratch).output)["inputs"]
    inputs = [Input(port["name"], port.get("shape")) for port in ports]
    for port in inputs:
        if port.shape:
            port.shape = [n if isinstance(n, int) and n >= 0 else None for n in port.shape]
    return inputs


def to_array(value: Any) -> Any:
    import numpy

    if hasattr(value, "detach"):  # PyTorch, on any device
        value = value.detach().cpu()
        if "bfloat16" in str(value.dtype):  # which NumPy lacks
            value = value.float()
    array = numpy.asarray(value.numpy() if hasattr(value, "numpy") else value)
    if array.dtype.kind not in "biuf":
        advice = "; qscope-prepare makes samples of sentences, audio and images"
        raise Error(
            f"a sample must hold numbers, but this {type(value).__name__} holds {array.dtype}"
            + (advice if array.dtype.kind in "SU" else "")
        )
    return array


def write_feed(path: Path, feed: Feed) -> None:
    """Like numpy.savez, but atomic, and an input may be called `file`."""
    from numpy.lib.format import write_array

    hidden = path.with_name(f".{path.name}")
    try:
        with zipfile.ZipFile(hidden, "w") as archive:
            for name, array in feed.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    write_array(member, array, allow_pickle=False)
        hidden.replace(path)
    finally:
        hidden.unlink(missing_ok=True)


class SampleFolder:
    """A new set of samples, named by their order of arrival.

    With a limit, each arrival has the same chance to be kept (reservoir sampling). A fixed stride
    would keep only one phase of a stream that repeats, such as a decoder's steps.
    """

    def __init__(self, path: Path, limit: int | None = None) -> None:
        if limit is not None and limit < 1:
            raise Error(f"samples is {limit}, but must be 1 or more")
        path.mkdir(parents=True, exist_ok=True)
        if any(not entry.name.startswith(".") for entry in path.iterdir()):
            raise Error(f"{path} already holds files; empty it or name another folder")
        self.path = path.absolute()
        self.limit = limit
        self.seen = 0
        self.kept: list[tuple[str, list[int]]] = []  # file names, and the labels of their rows
        self.random = random.Random(0)

    def add(self, feed: Mapping[str, Any], labels: Iterable[int] = ()) -> None:
        name = f"{self.seen:09d}.npz"
        self.seen += 1
        is_full = len(self.kept) == self.limit
        slot = self.random.randrange(self.seen) if is_full else len(self.kept)
        if is_full and slot >= len(self.kept):
            return
        write_feed(self.path / name, {key: to_array(value) for key, value in feed.items()})
        if is_full:
            (self.path / self.kept[slot][0]).unlink(missing_ok=True)
        self.kept[slot : slot + 1] = [(name, list(labels))]

    def label_table(self) -> str:
        lines = ["file,label"]
        for name, labels in self.kept:
            for row, label in enumerate(labels):
                lines.append(f"{name}[{row}],{label}" if len(labels) > 1 else f"{name},{label}")
        return "\n".join(lines) + "\n"


def is_group(item: Any) -> bool:
    """Whether it is a tuple of several things, as against one array written as nested lists."""
    if isinstance(item, list) and item:
        first = item[0]
        return is_group(first) if isinstance(first, list) else not isinstance(first, Number)
    return isinstance(item, tuple)


def to_feed(item: Any, inputs: list[Input]) -> Feed:
    """Leaves out what the model does not take, such as labels."""
    names = [port.name for port in inputs]
    if isinstance(item, Mapping):
        if all(name in item for name in names):
            return {name: to_array(item[name]) for name in names}
        if len(item) == len(names) == 1:
            return {names[0]: to_array(*item.values())}
        if item and set(item) < set(names):  # a step without its state; the program checks that
            return {name: to_array(value) for name, value in item.items()}
        raise Error(f"a sample has the keys {list(item)}, but the model's inputs are {names}")
    parts = list(item) if is_group(item) else [item]
    if parts and (isinstance(parts[0], Mapping) or is_group(parts[0])):
        return to_feed(parts[0], inputs)
    if len(parts) < len(names):
        raise Error(f"a sample has {len(parts)} of the model's inputs {names}; give a dict of all")
    return {name: to_array(part) for name, part in zip(names, parts, strict=False)}


def to_labels(item: Any) -> list[int]:
    found = None
    if isinstance(item, Mapping):
        found = item.get("labels", item.get("label"))
    elif is_group(item) and len(item) > 1:
        found = item[-1]
    labels = None if found is None else to_array(found)
    if labels is None or labels.dtype.kind not in "iu":
        raise Error(
            "labels=True needs integer classes, last in each tuple or under 'labels' in each dict"
        )
    return list(labels.ravel().tolist())


def batch_rows(feed: Feed, inputs: list[Input], batch_size: int) -> int:
    """The rows of a batch whose items the model also takes one by one; else 0."""
    for port in inputs:
        if not port.shape or port.shape[0] not in (None, 1):
            return 0
        if port.name not in feed or feed[port.name].ndim != len(port.shape):
            return 0
    lengths: set[int] = {len(array) for array in feed.values()}
    return max(lengths) if len(lengths) == 1 and max(lengths) <= batch_size else 0


def items_of(samples: Any) -> Iterator[Any]:
    if not hasattr(samples, "get_next"):
        yield from samples
        return
    rewind = getattr(samples, "rewind", lambda: None)
    rewind()
    while (item := samples.get_next()) is not None:
        yield item
    rewind()


def save(samples: Any, inputs: list[Input], folder: SampleFolder, labelled: bool) -> Path:
    """Returns the path to give to the program."""
    # One array, or a dict of them, is a stack of samples, which the program splits.
    is_stack = isinstance(samples, Mapping) or hasattr(samples, "shape")
    # A DataLoader says that its items are batches. Rows make better samples: the report's
    # interval, the worst samples and the search's held-out part all count them.
    batcher = getattr(samples, "batch_sampler", None) or samples
    batch_size = getattr(batcher, "batch_size", None) or 0
    progress = Progress()
    try:
        for item in [samples] if is_stack else items_of(samples):
            feed = to_feed(item, inputs)
            if len(feed) < len(inputs):
                folder.limit = None  # a step's state comes from all the steps before it
            labels = to_labels(item) if labelled else []
            rows = batch_rows(feed, inputs, batch_size)
            if labelled and rows and len(labels) != rows:
                raise Error(f"a batch of {rows} samples has {len(labels)} labels")
            for row in range(rows):
                part = slice(row, row + 1)
                folder.add({name: array[part] for name, array in feed.items()}, labels[part])
            if not rows:
                folder.add(feed, labels)
            progress.show(f"reading samples {folder.seen}")
    finally:
        progress.show("")
    if not folder.kept:
        raise Error(
            f"the {type(samples).__name__} gave no samples. An iterator, or a reader without "
            "rewind(), can be read only once; give each call a new one"
        )
    return folder.path
