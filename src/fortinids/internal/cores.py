"""How much of the machine this process may use, and sharing rows out among its cores."""

import functools
import hashlib
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import ThreadpoolController

_PROBE_SECONDS = 0.04


@functools.cache
def cores() -> int:
    """The usable cores, within any container's quota and within `OMP_NUM_THREADS`."""
    from loky import cpu_count

    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cpu_count(), int(limit)) if limit.isdigit() and int(limit) else int(cpu_count())


def free_cores(wanted: int) -> int:
    """How many of so many busy threads would each get a core now. It takes a moment to try.

    OpenMP's threads spin while they wait for each other, so one thread too many makes a fit ten
    times slower. A load average would not do: it lags, and in a container it is the host's.
    """
    if (threads := min(wanted, cores())) == 1:
        return 1
    content, end = bytes(2**20), time.perf_counter() + _PROBE_SECONDS

    def busy(_: int) -> float:
        start = time.thread_time()
        while time.perf_counter() < end:
            hashlib.sha256(content)  # This releases the GIL.
        return time.thread_time() - start

    with ThreadPoolExecutor(threads) as pool:
        obtained = sum(pool.map(busy, range(threads))) / _PROBE_SECONDS
    return min(max(int(obtained + 0.3), 1), threads)


def in_threads(work: Callable[[slice], None], rows: int, block_rows: int) -> None:
    """Call `work` on each block of so many rows, on all cores. It must release the GIL to gain."""
    blocks = [slice(start, start + block_rows) for start in range(0, rows, block_rows)]
    if len(blocks) <= 1 or cores() == 1:
        for block in blocks:
            work(block)
        return
    # BLAS's own threads spin while they wait for each other, which is ruinous on a busy machine.
    with _thread_pools().limit(limits=1, user_api="blas"), ThreadPoolExecutor(cores()) as pool:
        list(pool.map(work, blocks))


_thread_pools = functools.cache(ThreadpoolController)
