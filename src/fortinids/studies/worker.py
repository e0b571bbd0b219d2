"""A process that runs trials on one core, and remembers the work that they share."""

import os
import signal
import threading
import time

from loky import ProcessPoolExecutor

from fortinids.flows import Flows
from fortinids.studies.trial import Outcome, Trial, run_trial
from fortinids.workshop import Memo

# A process per core beats threads, and makes results the same for any number of workers.
_ONE_THREAD = dict.fromkeys(
    [
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "POLARS_MAX_THREADS",
        "PJRT_NPROC",
    ],
    "1",
)
_ENVIRONMENT = _ONE_THREAD | {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # The memo's growth is no leak to restart the worker for.
}

_flows: Flows
_memo = Memo()


def start(flows: Flows) -> ProcessPoolExecutor:
    """A new worker. It is started afresh, since a fork is unsafe once JAX has run.

    Unlike the standard library's pool, loky's does not run the user's script again to start one.
    """
    executor = ProcessPoolExecutor(1, env=_ENVIRONMENT)
    executor.submit(_set_up, flows, os.getpid())
    return executor


def run(trial: Trial) -> Outcome:
    return run_trial(trial, _flows, _memo)


def _set_up(flows: Flows, parent: int) -> None:
    global _flows
    _flows = flows
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C, the parent ends its workers.
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
