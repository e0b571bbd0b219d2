"""Timing two ways of doing one job, in the same run."""

import statistics
import time


def seconds(work, repeats=5):
    """The median time of `work` once it is warm, and its last result."""
    result, times = work(), []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def compare(job, ours, peer, theirs):
    print(f"{job}: {ours:.4g} s; {peer}: {theirs:.4g} s; ratio {theirs / ours:.1f}", flush=True)
