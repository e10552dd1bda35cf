"""Lets the program call a function of the caller's, as `metric=my_function` asks.

The program runs a command with two folders of outputs. The command is this file, run as a script:
it hands the folders to the caller's process over a socket, and prints the answer. So the function
may be a lambda or a closure.
"""

import json
import os
import shlex
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

Outputs = list[dict[str, Any]]
Metric = Callable[[Outputs, Outputs], float]


def short_address(path: Path) -> tuple[int, str]:
    """A descriptor to close after use, and a name that fits the 108 bytes of a socket's address."""
    folder = os.open(path.parent, os.O_PATH)
    return folder, f"/proc/self/fd/{folder}/{path.name}"


def read_outputs(folder: str) -> Outputs:
    import numpy

    outputs = []
    for path in sorted(Path(folder).glob("*.npz"), key=lambda path: int(path.stem)):
        with numpy.load(path) as arrays:
            outputs.append(dict(arrays))
    return outputs


class Callback:
    def __init__(self, function: Metric, path: Path) -> None:
        self.function = function
        self.command = shlex.join([sys.executable, "-I", "-S", __file__, str(path)])
        self.listener = socket.socket(socket.AF_UNIX)
        folder, address = short_address(path)
        self.listener.bind(address)
        os.close(folder)
        self.listener.listen()
        self.listener.setblocking(False)
        # Kept until it is answered, so that a search which Ctrl-C stops can still finish.
        self.request: tuple[socket.socket, list[str]] | None = None

    def fileno(self) -> int:
        return self.listener.fileno()

    def answer(self) -> None:
        """Answers the request that waits, if there is one."""
        if not self.request:
            try:
                connection, _ = self.listener.accept()
            except BlockingIOError:
                return
            with connection.makefile() as text:
                self.request = connection, json.loads(text.readline() or "[]")
        connection, folders = self.request
        if folders:
            reference, quantized = map(read_outputs, folders)
            value = float(self.function(reference, quantized))
            with suppress(BrokenPipeError):  # the program no longer wants it
                connection.sendall(repr(value).encode())
        connection.close()
        self.request = None

    def close(self) -> None:
        self.listener.close()
        if self.request:
            self.request[0].close()


def ask(path: str, *folders: str) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(short_address(Path(path))[1])
        connection.sendall(json.dumps(list(map(os.path.abspath, folders))).encode() + b"\n")
        answer = connection.makefile().read()
    if not answer:
        sys.exit("the Python function gave no answer")
    print(answer)


if __name__ == "__main__":
    ask(*sys.argv[1:])
