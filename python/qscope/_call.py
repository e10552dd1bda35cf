"""Turns a function's arguments into a command line, with files in a folder that is then removed."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from . import _program, _samples
from ._callback import Callback
from ._program import Error, Outcome
from ._results import Report
from ._samples import PathLike, Samples


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


Model = PathLike | ModelProto | bytes


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def operand(path: Any) -> str:
    """A path that the program cannot take for an option or a command."""
    text = os.fsdecode(path)
    return f"./{text}" if text.startswith("-") or not re.search("[./]", text) else text


class Call:
    def __init__(self, command: str, folder: Path) -> None:
        self.command = [command] if command else []
        self.folder = folder
        self.scratch = f"{folder}/"
        self.operands: list[str] = []
        self.options: dict[str, Any] = {}
        self.callbacks: list[Callback] = []

    def shorten(self, text: str) -> str:
        return text.replace(self.scratch, "")

    def write(self, name: str, content: bytes) -> str:
        (self.folder / name).write_bytes(content)
        return str(self.folder / name)

    def model_path(self, name: str, model: Any) -> str:
        if is_path(model):
            return operand(model)
        if hasattr(model, "SerializeToString"):
            model = model.SerializeToString()
        if not isinstance(model, bytes):
            kind = type(model).__name__
            raise TypeError(f"the model must be a path or an onnx.ModelProto, not {kind}")
        return self.write(f"{name}.onnx", model)

    @cached_property
    def inputs(self) -> list[_samples.Input]:
        return _samples.inputs_of(self.operands[0], self.scratch)

    def repeats(self, flag: str) -> bool:
        """Whether every use of the option counts, as the program's help tells."""
        entries = re.split(r"\n  (?=-)", _program.run([*self.command, "--help"]).output)
        return any(entry.split()[0] == flag and "(repeatable)" in entry for entry in entries)

    def words(self, key: str, value: Any) -> list[str]:
        """The value's type alone decides, so that any option of the program works."""
        flag = "--" + key.replace("_", "-")
        if hasattr(value, "tolist"):
            value = value.tolist()
        if value is None or isinstance(value, bool):
            return [flag] if value else []
        if isinstance(value, Report):
            value = value.json
        if isinstance(value, Mapping):
            value = self.write(f"{key}.json", json.dumps(dict(value)).encode())
        elif hasattr(value, "SerializeToString"):
            value = self.model_path(key, value)
        elif callable(value):
            self.callbacks.append(Callback(value, self.folder / f"{key}.socket"))
            value = self.callbacks[-1].command
        elif isinstance(value, list | tuple | set):
            if not value or self.repeats(flag):
                return [f"{flag}={each}" for each in value]
            value = ",".join(map(str, value))
        return [f"{flag}={os.fsdecode(value) if is_path(value) else value}"]

    def prepare(self, model: Model, calib: Samples | None, options: Mapping[str, Any]) -> None:
        self.options = options = {"db": ":memory:", **options}
        self.operands.append(self.model_path("model", model))
        sets = {} if calib is None else {"calib": calib}
        if options.get("eval") is not None:
            sets["eval"] = options["eval"]
        # As in the program, labels are those of the set that is measured.
        labelled = list(sets)[-1] if sets and options.get("labels") is True else None
        if labelled and is_path(sets[labelled]):
            raise Error("labels=True needs a loader; for samples in files, name a label file")
        for name, samples in sets.items():
            if is_path(samples):
                continue
            limit = options.get("samples") if name == "calib" else None
            folder = _samples.SampleFolder(self.folder / name, int(limit) if limit else None)
            sets[name] = _samples.save(samples, self.inputs, folder, name == labelled)
            if name == labelled:
                options["labels"] = self.write("labels.csv", folder.label_table().encode())
        if "calib" in sets:
            self.operands.append(operand(sets.pop("calib")))
        options.update(sets)

    def line(self, own: Mapping[str, Any]) -> list[str]:
        for key in own.keys() & self.options.keys():
            raise TypeError(
                f"'{key}' is not for qscope.{self.command[0]}, which returns its result"
            )
        options = {**self.options, **own}
        words = [word for key, value in options.items() for word in self.words(key, value)]
        return [*self.command, *self.operands, *words]

    def run(self, **own: Any) -> Outcome:
        """`own` holds the options that the module itself sets."""
        return _program.run(self.line(own), self.scratch, self.callbacks)

    def run_on_terminal(self) -> None:
        _program.run_on_terminal(self.line({}), self.scratch, self.callbacks)


@contextmanager
def call(
    command: str, model: Model, calib: Samples | None, options: Mapping[str, Any]
) -> Iterator[Call]:
    with tempfile.TemporaryDirectory(prefix="qscope-") as folder:
        it = Call(command, Path(folder))
        try:
            it.prepare(model, calib, options)
            yield it
        finally:
            for callback in it.callbacks:
                callback.close()
