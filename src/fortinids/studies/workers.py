"""Where trials run: in processes on this machine, or on a Dask cluster."""

import os
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from concurrent.futures import BrokenExecutor, Future
from typing import NamedTuple

from loky import ProcessPoolExecutor

from fortinids.flows import Flows
from fortinids.internal.cache import Cache
from fortinids.internal.process import claim_process
from fortinids.internal.signals import hangups_blocked
from fortinids.studies.dependencies import Dependency, Recorder
from fortinids.studies.failures import blaming_own_parts, cause_of_death
from fortinids.studies.trial import Outcome, Trial, run_trial

# A process per core beats threads, and makes results the same for any number of workers.
_THREADS = "OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS POLARS_MAX_THREADS PJRT_NPROC"
ENVIRONMENT = dict.fromkeys(_THREADS.split(), "1") | {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Otherwise the first worker takes most of a GPU.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # The cache's growth is no leak to restart the worker for.
}


class Finished(NamedTuple):
    """What a worker sends back for a trial."""

    outcome: Outcome
    dependencies: list[Dependency]


class Worker:
    """What one worker keeps during a study: the flows, and the work that its trials share."""

    def __init__(self, flows: Flows) -> None:
        self._flows, self._cache, self._recorder = flows, Cache(), Recorder()

    def run(self, trial: Trial) -> Finished:
        with blaming_own_parts(trial):
            outcome = run_trial(trial, self._flows, self._cache)
        return Finished(outcome, self._recorder.after(trial))


class Workers(ABC):
    """A pool of workers, each of which runs one trial at a time."""

    @abstractmethod
    def names(self) -> Sequence[Hashable]:
        """Those that can take a trial now."""

    @abstractmethod
    def submit(self, name: Hashable, trial: Trial) -> Future[Finished]:
        """Start a trial on the worker of that name."""

    @abstractmethod
    def lost(self, name: Hashable, error: BaseException) -> str | None:
        """If an error means that the worker died, make ready to go on without it, and say why."""

    @abstractmethod
    def close(self) -> None:
        """End the study on every worker."""


class LocalWorkers(Workers):
    """Processes that start when first needed, and afresh, since a fork is unsafe once JAX has run.

    Unlike the standard library's pool, loky's does not run the user's script again to start one.
    """

    def __init__(self, flows: Flows, count: int) -> None:
        self._flows, self._count = flows, count
        self._pools: dict[Hashable, ProcessPoolExecutor] = {}

    def names(self) -> Sequence[Hashable]:
        return range(self._count)

    def submit(self, name: Hashable, trial: Trial) -> Future[Finished]:
        try:
            if name not in self._pools:
                deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
                with hangups_blocked():  # loky's resource tracker must outlive us, to clean up.
                    self._pools[name] = ProcessPoolExecutor(1, env=ENVIRONMENT, **deaf)
                self._pools[name].submit(_set_up, self._flows, os.getpid())
            future: Future[Finished] = self._pools[name].submit(_run, trial)
        except BrokenExecutor as error:  # It died while idle.
            future = Future()
            future.set_exception(error)
        return future

    def lost(self, name: Hashable, error: BaseException) -> str | None:
        if not isinstance(error, BrokenExecutor):
            return None
        self._pools.pop(name).shutdown(kill_workers=True)
        return cause_of_death(error)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)


_worker: Worker


def _run(trial: Trial) -> Finished:
    return _worker.run(trial)


def _set_up(flows: Flows, parent: int) -> None:
    global _worker
    claim_process()
    _worker = Worker(flows)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
