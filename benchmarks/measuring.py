"""Timing whole processes and single calls, and printing the results."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def process(*arguments, statuses=(0,), **environment):
    """Runs Python with these arguments, from start to exit, which must be with one of `statuses`."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        child = subprocess.Popen(command, stdout=output, stderr=errors, env=os.environ | environment)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        output.seek(0), errors.seek(0)
        if os.waitstatus_to_exitcode(status) not in statuses:
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()}")
        return Run(seconds, usage.ru_maxrss / 1024, output.read())


def best_time(function, repeats=5):
    """The least of several timings, after a call that may compile; and the result."""
    result, times = function(), []
    for _ in range(repeats):
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return min(times), result


def table(header, rows):
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def real_data(name):
    if "DECISIONLANG_DATA" not in os.environ:
        sys.exit(f"set DECISIONLANG_DATA to the folder that holds {name}")
    return Path(os.environ["DECISIONLANG_DATA"], name)
