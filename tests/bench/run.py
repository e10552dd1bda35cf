"""Runs benchmarks. Each compares qscope with a peer in the same run, and prints ratios.

Without a name, the quick ones run on a generated model. `NAME --help` lists what one takes.
"""

import argparse
import ast
import platform
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
# Each is a script of this name, whose docstring starts with what it measures.
QUICK = ["workflow", "forward", "repeat"]
BENCHMARKS = [
    *QUICK,
    "scaling",
    "memory",
    "impact",
    "interface",
    "deployed",
    "tuning",
    "steering",
    "language",
    "encoders",
]


def summary(name):
    return ast.get_docstring(ast.parse((FOLDER / f"{name}.py").read_text())).splitlines()[0]


def processor():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.split(":", 1)[1].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()


def main():
    present = [name for name in BENCHMARKS if (FOLDER / f"{name}.py").exists()]
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="\n".join(f"  {name:10} {summary(name)}" for name in present),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", nargs="?", choices=present, metavar="NAME")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARGS")
    options = parser.parse_args()
    print(processor())
    status = 0
    for name in [options.name] if options.name else QUICK:
        print(f"\n{name}: {summary(name)}", flush=True)
        status |= subprocess.call([sys.executable, FOLDER / f"{name}.py", *options.arguments])
    return 1 if status else 0


if __name__ == "__main__":
    sys.exit(main())
