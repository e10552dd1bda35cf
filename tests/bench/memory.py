"""Peak memory of a report and an export, as a multiple of a large model's weights.

The model is a chain of dense layers of 16 MiB each, and --memory is half of its weights.
"""

import argparse
import tempfile
from pathlib import Path

from subjects import Table, cost_of, support, write_noise

WIDTH = 2048
LAYER_MIB = 4 * WIDTH * WIDTH >> 20
ROWS = 4
SAMPLES = 4


def write_model(folder, mib):
    graph = support.Graph()
    x = graph.input("x", (ROWS, WIDTH))
    for _ in range(mib // LAYER_MIB):
        x = graph.node("Tanh", graph.dense(x, WIDTH, WIDTH))
    calib = write_noise(folder / "calib", {"x": (ROWS, WIDTH)}, SAMPLES)
    return graph.save(folder / "model.onnx"), calib


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mib", nargs="?", type=int, default=512, help="of weights; default 512")
    mib = parser.parse_args().mib
    table = Table("", "CPU seconds", "MiB", "x weights")
    with tempfile.TemporaryDirectory() as scratch:
        study = (*write_model(Path(scratch), mib), "--db=:memory:", f"--memory={mib // 2}M")
        for command, output in (("report", "report.json"), ("export", "int8.onnx")):
            cost = cost_of(support.PROGRAM, command, *study, "-o", Path(scratch) / output)
            table.row(command, cost.cpu_seconds, cost.peak_mib, cost.peak_mib / mib)


if __name__ == "__main__":
    main()
