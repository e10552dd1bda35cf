"""The `qscope` command of a pip install: the process becomes the program."""

import os
import sys

from ._program import environment, program


def main() -> None:
    os.execve(program(), ["qscope", *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
