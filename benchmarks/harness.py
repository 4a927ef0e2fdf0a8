"""What the benchmark scripts share: the public data, timing whole commands, and choosing parts to run."""

import argparse
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

DATA = Path(os.environ.get("METHYLUME_DATA", Path(__file__).parents[2] / "shared" / "data"))
METHYLUME = [sys.executable, "-m", "methylume"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def timed(command, repeats=1):
    """The median wall time and the peak memory of a whole command. Needs GNU time."""
    costs = []
    for repeat in range(repeats):
        if repeat and "--out" in command:  # or the command would find its work done
            shutil.rmtree(Path(command[command.index("--out") + 1]) / ".methylume-finished", ignore_errors=True)
        with tempfile.NamedTemporaryFile("r") as report:
            started = time.perf_counter()
            done = subprocess.run(
                ["time", "-f", "%M", "-o", report.name, *map(str, command)], capture_output=True, text=True
            )
            if done.returncode:
                sys.exit(done.stderr)
            costs.append(Cost(time.perf_counter() - started, int(report.read()) / 1024))
    return sorted(costs)[len(costs) // 2]


def clocked(function, repeats=3):
    """The median time of a call, in seconds."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - started)
    return sorted(seconds)[repeats // 2]


def show(table):
    print(table.to_string(float_format="{:.4g}".format), end="\n\n", flush=True)


def main(*parts, by_name=()):
    """Run the parts named on the command line, or all but those `by_name`. Each gets a scratch folder and a seed."""
    known = {part.__name__: part for part in (*parts, *by_name)}
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("parts", nargs="*", help=f"of: {', '.join(known)}")
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    logging.getLogger("methylume").setLevel(logging.ERROR)
    for part in [known[name] for name in arguments.parts] or parts:
        print(f"## {part.__name__}: {part.__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch), arguments.seed)
