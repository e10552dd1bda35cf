"""Runs the fuzzers that `./dev fuzz` built. FUZZ_SEED in the environment makes a run repeatable.

Each target's corpus grows from run to run in BUILD/corpus. An input that finds a fault is left in
BUILD/faults; once that is fixed, name it for the fault and put it in tests/fuzz/regressions/TARGET.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import seeds


def fuzz(build, target, seconds, seed):
    work, corpus, faults = build / "seeds" / target, build / "corpus" / target, build / "faults"
    shutil.rmtree(work, ignore_errors=True)
    seeds.write_seeds(target, work, seed)
    corpus.mkdir(parents=True, exist_ok=True)
    faults.mkdir(exist_ok=True)
    dictionary = work.with_suffix(".dict")
    dictionary.write_text("".join(f'"{word}"\n' for word in ["1e39", *seeds.words(target)]))
    command = [
        build / "tests/fuzz" / f"fuzz_{target}",
        f"-seed={seed}",
        f"-max_total_time={seconds}",
        f"-dict={dictionary}",
        f"-artifact_prefix={faults}/{target}-",
        "-timeout=60",
        "-verbosity=0",
        "-print_final_stats=1",
        corpus,
        work,
    ]
    # GLib's own allocator would hide faults from the sanitizer, and its warnings are faults too.
    settings = {"G_SLICE": "always-malloc", "G_DEBUG": "fatal-warnings"}
    done = subprocess.run(
        command, env={**os.environ, **settings}, capture_output=True, errors="replace", check=False
    )
    lines = done.stderr.splitlines()
    shown = lines if done.returncode else [line for line in lines if line.startswith("stat::")]
    print("\n".join([f"Fuzzed {target} for {seconds} s with FUZZ_SEED={seed}", *shown]), flush=True)
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("seconds", type=int, nargs="?", default=60)
    parser.add_argument("target", nargs="?", choices=seeds.MAKERS)
    options = parser.parse_args()
    seed = int(os.environ.get("FUZZ_SEED", random.randrange(1, 2**31)))
    targets = [options.target] if options.target else seeds.MAKERS
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = pool.map(lambda name: fuzz(options.build, name, options.seconds, seed), targets)
        failed = [name for name, is_clean in zip(targets, clean, strict=True) if not is_clean]
    if failed:
        sys.exit(f"Faults in {', '.join(failed)}: see {options.build}/faults")


if __name__ == "__main__":
    main()
