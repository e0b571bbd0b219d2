"""Running trials on all cores, and storing each as it finishes."""

import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Self

import polars as pl
from loky import ProcessPoolExecutor

from fortinids.errors import FortiNIDSError
from fortinids.flows import Flows
from fortinids.studies import worker
from fortinids.studies.grid import Entry
from fortinids.studies.results import tabulate
from fortinids.studies.store import Store
from fortinids.studies.trial import Outcome, Trial

Progress = Callable[[int, int], None]
"""Called with the number of trials finished, and the number in all."""


class Schedule:
    """Hands each worker a run of trials that share their work, so that its memo serves them."""

    def __init__(self, trials: Iterable[Trial]) -> None:
        runs: dict[object, deque[Trial]] = {}
        for trial in trials:
            runs.setdefault((trial.seed, trial.protocol, trial.poison), deque()).append(trial)
        self._waiting = deque(runs[key] for key in sorted(runs, key=lambda k: runs[k][0].seed))
        self._current: dict[int, deque[Trial]] = {}

    def next_for(self, lane: int) -> Trial | None:
        if not self._current.get(lane):
            self._current[lane] = self._waiting.popleft() if self._waiting else self._steal()
        return self._current[lane].popleft() if self._current[lane] else None

    def put_back(self, lane: int, trial: Trial) -> None:
        self._current[lane].appendleft(trial)

    def _steal(self) -> deque[Trial]:
        longest = max(self._current.values(), key=len, default=deque())
        return deque(reversed([longest.pop() for _ in range((len(longest) + 1) // 2)]))


class Runner:
    """Workers start when first needed, and end with the `with` block."""

    def __init__(self, flows: Flows, store: Store, workers: int, progress: Progress | None) -> None:
        self._flows, self._store, self._workers, self._progress = flows, store, workers, progress
        self._lanes: dict[int, ProcessPoolExecutor] = {}
        self._outcomes: dict[Trial, Outcome] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for executor in self._lanes.values():
            executor.shutdown(kill_workers=True)

    def results(self, entries: Sequence[Entry]) -> pl.DataFrame:
        return tabulate(entries, self.run([entry.trial for entry in entries]), self._store.key)

    def run(self, trials: Sequence[Trial], still_to_come: int = 0) -> dict[Trial, Outcome]:
        """The outcomes, in the order given. Only the trials that are not stored are run."""
        outcomes = self._outcomes
        stored = {trial: self._store.get(trial) for trial in trials if trial not in outcomes}
        total = len(outcomes) + len(stored) + still_to_come
        outcomes |= {trial: outcome for trial, outcome in stored.items() if outcome}
        schedule = Schedule(trial for trial in stored if trial not in outcomes)
        running: dict[Future[Outcome], tuple[int, Trial]] = {}
        deaths: Counter[Trial] = Counter()
        while True:
            busy = {lane for lane, _ in running.values()}
            for lane in itertools.filterfalse(busy.__contains__, range(self._workers)):
                if trial := schedule.next_for(lane):
                    running[self._submit(lane, trial)] = lane, trial
            if self._progress:
                self._progress(len(outcomes), total)
            if not running:
                return {trial: outcomes[trial] for trial in trials}
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                lane, trial = running.pop(future)
                if isinstance(future.exception(), BrokenExecutor):
                    deaths[trial] += 1
                    self._replace(lane, deaths[trial])
                    schedule.put_back(lane, trial)
                else:
                    outcomes[trial] = future.result()
                    self._store.put(trial, outcomes[trial])

    def _submit(self, lane: int, trial: Trial) -> Future[Outcome]:
        if lane not in self._lanes:
            self._lanes[lane] = worker.start(self._flows)
        try:
            future: Future[Outcome] = self._lanes[lane].submit(worker.run, trial)
        except BrokenExecutor as error:  # The worker died while idle.
            future = Future()
            future.set_exception(error)
        return future

    def _replace(self, lane: int, deaths: int) -> None:
        self._lanes.pop(lane).shutdown(kill_workers=True)
        if deaths > 1:
            raise FortiNIDSError(
                "A worker died twice on one trial, most likely for lack of memory. Finished "
                "trials are kept: run the same command with fewer --workers."
            )
