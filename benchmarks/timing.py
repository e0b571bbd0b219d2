"""Timing two ways of doing one job, in the same run.

Confined to one core (`taskset -c 0 python ...`), this counts processor time, which other work on
the machine hardly disturbs. Otherwise it counts time on the clock.
"""

import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from typing import NamedTuple

ONE_CORE = len(os.sched_getaffinity(0)) == 1
clock = time.process_time if ONE_CORE else time.perf_counter


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the largest process."""


def seconds(work, repeats=5):
    """The median time of `work` once it is warm, and its last result."""
    result, times = work(), []
    for _ in range(repeats):
        start = clock()
        result = work()
        times.append(clock() - start)
    return statistics.median(times), result


def process(*command):
    start = time.perf_counter()
    child = subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    taken = usage.ru_utime + usage.ru_stime if ONE_CORE else time.perf_counter() - start
    return Cost(taken, usage.ru_maxrss / 1024)


def best(*command, repeats=2):
    """The quicker of some runs, since the first may have to compile, or to read from the disk."""
    return min(process(*command) for _ in range(repeats))


def fortinids(*arguments, repeats=1):
    return best(sys.executable, "-m", "fortinids", *arguments, repeats=repeats)


@contextmanager
def busy(count):
    """Keep so many other processes spinning."""
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for other in others:
            other.kill()
            other.wait()


def simulated_csv(path, rows):
    """Simulate `rows` flows, none of them a copy, a day of at most 200,000 for each seed.

    It runs in a process of its own, whose memory would otherwise count towards its children's.
    """
    script = """
import sys, fortinids
rows = int(sys.argv[2])
with open(sys.argv[1], "wb") as file:
    for start in range(0, rows, 200_000):
        table = fortinids.simulate(min(rows - start, 200_000), seed=rows + start)
        table.write_csv(file, include_header=start == 0)
"""
    process(sys.executable, "-c", script, path, rows)
    return path


def compare(job, ours, peer, theirs):
    print(f"{job}: {ours:.4g} s; {peer}: {theirs:.4g} s; ratio {theirs / ours:.1f}", flush=True)
