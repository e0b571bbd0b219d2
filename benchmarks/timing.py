"""Timing two ways of doing one job, in the same run."""

import os
import statistics
import subprocess
import sys
import time
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the largest process."""


def seconds(work, repeats=5):
    """The median time of `work` once it is warm, and its last result."""
    result, times = work(), []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def process(*command):
    start = time.perf_counter()
    child = subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def fortinids(*arguments):
    return process(sys.executable, "-m", "fortinids", *arguments)


def simulated_csv(path, rows):
    """Made in a process of its own, whose memory would otherwise count towards its children's."""
    script = """
import sys, fortinids
rows = int(sys.argv[2])
table = fortinids.simulate(min(rows, 200_000), seed=rows)
body = table.write_csv(include_header=False)
with open(sys.argv[1], "w") as file:
    file.write(table.clear().write_csv())
    file.writelines([body] * (rows // table.height))
"""
    process(sys.executable, "-c", script, path, rows)
    return path


def compare(job, ours, peer, theirs):
    print(f"{job}: {ours:.4g} s; {peer}: {theirs:.4g} s; ratio {theirs / ours:.1f}", flush=True)
