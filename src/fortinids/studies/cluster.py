"""Running trials on a Dask cluster. Its workers need FortiNIDS, and no shared disk."""

import logging
import os
import secrets
import time
from collections.abc import Hashable, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any

from fortinids.errors import FortiNIDSError, InputError
from fortinids.flows import Flows
from fortinids.internal.extras import require
from fortinids.studies.dependencies import forget_edited_modules
from fortinids.studies.store import method_digest
from fortinids.studies.trial import Trial
from fortinids.studies.workers import ENVIRONMENT, Finished, Worker, Workers

_CONNECT_SECONDS = 10
_SILENT_SECONDS = 30
_REMIND_SECONDS = 60

log = logging.getLogger(__name__)


class ClusterWorkers(Workers):
    """The workers of a Dask cluster. They may come and go, and each gets the flows once."""

    def __init__(self, flows: Flows, address: str) -> None:
        require("distributed", "cluster", "--cluster")
        from distributed import Client

        try:
            self._client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            if address.startswith(("tls://", "wss://")):
                remedy = (
                    "Check that it runs, and that Dask's settings under distributed.comm.tls name "
                    "your certificates (ca-file, client.cert and client.key)."
                )
            else:
                remedy = "Start one with `dask scheduler`, and give its address as tcp://HOST:PORT."
            raise InputError(
                f"No Dask scheduler answers at {address} ({str(error)[:80]}). {remedy}"
            ) from None
        self._flows, self._address = flows, address
        self._study, self._method = secrets.token_hex(8), method_digest()
        self._sent: Any = None
        self._kept: dict[Hashable, Any] = {}
        self._heartbeats: dict[str, tuple[float, float]] = {}
        """Each worker's latest: its time by the scheduler's clock, and when we learnt of it."""
        self._warned: dict[str, float] = {}

    def names(self) -> Sequence[Hashable]:
        try:
            self._client.nthreads()  # Unlike scheduler_info, it fails if the scheduler is gone.
            workers = self._client.scheduler_info(n_workers=-1)["workers"]
        except (OSError, RuntimeError, AttributeError, KeyError):
            raise FortiNIDSError(
                f"The scheduler at {self._address} is gone. Finished trials are kept."
            ) from None
        if not workers:
            self._warn(f"Waiting for a worker to join {self._address}.")
        self._kept = {name: self._kept[name] for name in workers if name in self._kept}
        return [name for name in sorted(workers) if self._is_able(name, workers[name])]

    def _is_able(self, name: str, worker: dict[str, Any]) -> bool:
        """Whether a worker can take a trial. If not, say why."""
        if name not in self._heartbeats or self._heartbeats[name][0] != worker["last_seen"]:
            self._heartbeats[name] = worker["last_seen"], time.monotonic()
        others = "Its trials go to the other workers, or wait for one."
        if time.monotonic() - self._heartbeats[name][1] > _SILENT_SECONDS:
            self._warn(f"The worker {name} does not answer. {others}")
            return False
        if worker["status"] == "paused":
            self._warn(
                f"The worker {name} is paused, as Dask does when memory runs short. {others} "
                "Restart it with a higher --memory-limit."
            )
        return bool(worker["status"] == "running")

    def _warn(self, message: str) -> None:
        if time.monotonic() >= self._warned.get(message, -_REMIND_SECONDS) + _REMIND_SECONDS:
            self._warned[message] = time.monotonic()
            log.warning("%s", message)

    def submit(self, name: Hashable, trial: Trial) -> Future[Finished]:
        there = {"workers": [name], "allow_other_workers": True, "pure": False}
        if name not in self._kept or self._kept[name].status not in ("pending", "finished"):
            # Dask drops spare replicas between trials, so each worker keeps a key of its own.
            self._kept[name] = self._client.submit(_keep, self._scattered(), **there)
        future: Future[Finished] = self._client.get_executor(**there).submit(
            _run, trial, self._kept[name], self._study, self._method
        )
        return future

    def _scattered(self) -> Any:
        """Workers pass the flows on to each other. We send them again only if they are lost."""
        if self._sent is None or self._sent.status != "finished":
            (self._sent,) = self._client.scatter([self._flows], hash=False)
        return self._sent

    def lost(self, name: Hashable, error: BaseException) -> str | None:
        from distributed import KilledWorker

        if isinstance(error, KilledWorker | CancelledError) or "Cancelled" in type(error).__name__:
            return f"The log of the worker {name} says why, such as a --memory-limit that it hit."
        return None

    def close(self) -> None:
        with suppress(Exception):  # The cluster may be gone.
            self._client.run(_forget, self._study, callback_timeout=_CONNECT_SECONDS)
        self._client.close()


_studies: dict[str, Worker] = {}


def _keep(flows: Flows) -> Flows:
    return flows


def _run(trial: Trial, flows: Flows, study: str, method: str) -> Finished:
    if study not in _studies:
        import psutil  # type: ignore[import-untyped]  # Dask depends on it.

        if method_digest() != method:
            raise InputError(
                "A worker has another version of FortiNIDS or of its libraries. Install the same "
                "ones everywhere, with constraints.txt."
            )
        os.environ.update(ENVIRONMENT)
        _studies.clear()  # A study that was killed never said that it was over.
        forget_edited_modules(since=psutil.Process().create_time())
        _studies[study] = Worker(flows)
    return _studies[study].run(trial)


def _forget(study: str) -> None:
    _studies.pop(study, None)
