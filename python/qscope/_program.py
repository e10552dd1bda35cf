"""Runs the program: its progress, its messages and Ctrl-C."""

import codecs
import fcntl
import os
import select
import signal
import subprocess
import sys
import tempfile
import termios
import tty
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from ._callback import Callback

ERASE_LINE = "\r\033[K"  # starts each drawing of the program's progress bar
PREFIX = "qscope: "
EXIT_MISSED = 1


class Error(Exception):
    """The program's own message about bad usage, bad input or a failed write."""


@dataclass
class Outcome:
    output: str
    missed: list[str]  # a sentence for each gate or goal that was not met


def program() -> str:
    return os.environ.get("QSCOPE") or str(Path(__file__).parent / "bin" / "qscope")


def environment() -> dict[str, str]:
    """`--runtime` finds its packages in this Python, whichever is first on PATH."""
    return {**os.environ, "QSCOPE_PYTHON": os.environ.get("QSCOPE_PYTHON") or sys.executable}


class Progress:
    """One line on sys.stderr that is drawn over, in a terminal or a notebook."""

    def __init__(self) -> None:
        self.is_shown = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.text = ""

    def show(self, text: str) -> None:
        if self.is_shown and text != self.text:
            # Notebooks know the carriage return, but not the code that erases a line.
            sys.stderr.write("\r" + text.ljust(len(self.text)) + "\r")
            sys.stderr.flush()
            self.text = text


class Console:
    """Passes the program's progress and notes on, and holds its other lines until it has ended."""

    def __init__(self, scratch: str) -> None:
        self.scratch = scratch
        self.progress = Progress()
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.shows_notes = True
        self.unfinished = ""
        self.held: list[str] = []

    def feed(self, data: bytes) -> None:
        *lines, rest = (self.unfinished + self.decoder.decode(data)).split("\n")
        for line in lines:
            # The bar that was drawn last has no line end, so a message may follow right after it.
            before, prefix, after = line.rpartition(ERASE_LINE)[2].partition(PREFIX)
            line = (prefix + after or before).replace(self.scratch, "")
            if self.shows_notes and line.startswith(PREFIX + "note: "):
                self.progress.show("")
                print(line, file=sys.stderr)
            else:
                self.held.append(line)
        _, erase, bar = rest.rpartition(ERASE_LINE)
        self.unfinished = erase + bar
        if erase:
            self.progress.show(bar)

    def conclude(self, status: int) -> list[str]:
        """Raises what the exit status means. Returns the gates and goals that were not met."""
        if status == -signal.SIGINT:
            raise KeyboardInterrupt
        lines = [line.removeprefix(PREFIX) for line in self.held]
        if status < 0:
            lines.append(f"the program was stopped: {signal.strsignal(-status)}")
        if status not in (0, EXIT_MISSED):
            raise Error("\n".join(lines) or f"the program ended with status {status}")
        if status == EXIT_MISSED:
            return lines or ["a gate or goal was not met"]
        for line in self.held:
            print(line, file=sys.stderr)
        return []


def relay(screen: int, console: Console, callbacks: Sequence[Callback]) -> None:
    """Returns when the program has closed its standard error. May be called again."""
    while True:
        for callback in callbacks:
            callback.answer()
        if screen in select.select([screen, *(each.fileno() for each in callbacks)], [], [])[0]:
            try:
                data = os.read(screen, 65536)
            except OSError:  # EIO is a terminal's end of file
                return
            if not data:
                return
            console.feed(data)


def run(words: Sequence[str], scratch: str = "\0", callbacks: Sequence[Callback] = ()) -> Outcome:
    """Runs a headless command. `scratch` is a prefix of paths to leave out of its messages.

    The program gets a session of its own, with a pseudo-terminal for standard error. So it draws
    its bar for a notebook too, sees each Ctrl-C only once, and is hung up on if Python is killed.
    """
    console = Console(scratch)
    with ExitStack() as stack:
        stack.callback(console.progress.show, "")
        output = stack.enter_context(tempfile.TemporaryFile())
        screen, line = os.openpty()
        stack.callback(os.close, screen)
        try:
            tty.setraw(line)
            with suppress(OSError):
                size = fcntl.ioctl(2, termios.TIOCGWINSZ, bytes(8))
                fcntl.ioctl(line, termios.TIOCSWINSZ, size)
            # Opening the terminal by name makes it the new session's controlling one.
            process = subprocess.Popen(
                ["/bin/sh", "-c", 'exec "$@" 2<>"$0"', os.ttyname(line), program(), *words],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=line,
                env={**environment(), "TERM": "xterm"},
                start_new_session=True,
            )
        finally:
            os.close(line)
        interrupted = False
        try:
            try:
                relay(screen, console, callbacks)
            except KeyboardInterrupt:
                interrupted = True
                process.send_signal(signal.SIGINT)
                relay(screen, console, callbacks)
        except BaseException:  # a second Ctrl-C, or whatever the caller's function raised
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
        finally:
            process.wait()
        # Only a search has a use for Ctrl-C; any other command may just have been done already.
        missed = console.conclude(
            -signal.SIGINT if interrupted and words[0] != "tune" else process.returncode
        )
        output.seek(0)
        return Outcome(output.read().decode(errors="replace"), missed)


def run_on_terminal(words: Sequence[str], scratch: str, callbacks: Sequence[Callback]) -> None:
    """Gives the program the caller's terminal, from which it gets Ctrl-C itself."""
    console = Console(scratch)
    console.shows_notes = False  # they would land in the middle of the screen
    sys.stdout.flush()
    command = [program(), *words]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment()) as process:
        assert process.stderr
        try:
            while process.returncode is None:
                with suppress(KeyboardInterrupt):
                    relay(process.stderr.fileno(), console, callbacks)
                    process.wait()
        finally:
            process.terminate()  # on which it restores the terminal
            for callback in callbacks:
                callback.close()
    console.conclude(process.returncode)
