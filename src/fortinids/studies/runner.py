"""Running trials on all cores, and storing each as it finishes."""

import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from typing import Self

import polars as pl

from fortinids.errors import FortiNIDSError
from fortinids.studies.failures import KEPT
from fortinids.studies.grid import Entry
from fortinids.studies.results import tabulate
from fortinids.studies.store import Store
from fortinids.studies.trial import Outcome, Trial
from fortinids.studies.workers import Finished, Workers

Progress = Callable[[int, int], None]
"""Called with the number of trials finished, and the number in all."""

_LOOK_FOR_WORKERS_SECONDS = 1


class Schedule:
    """Hands each worker a run of trials that share their work, so that its cache serves them."""

    def __init__(self, trials: Iterable[Trial]) -> None:
        runs: dict[object, deque[Trial]] = {}
        for trial in trials:
            runs.setdefault((trial.seed, trial.protocol, trial.poison), deque()).append(trial)
        self._waiting = deque(runs[key] for key in sorted(runs, key=lambda k: runs[k][0].seed))
        self._current: dict[Hashable, deque[Trial]] = {}

    def next_for(self, lane: Hashable) -> Trial | None:
        if not self._current.get(lane):
            self._current[lane] = self._waiting.popleft() if self._waiting else self._steal()
        return self._current[lane].popleft() if self._current[lane] else None

    def put_back(self, lane: Hashable, trial: Trial) -> None:
        self._current[lane].appendleft(trial)

    def _steal(self) -> deque[Trial]:
        longest = max(self._current.values(), key=len, default=deque())
        return deque(reversed([longest.pop() for _ in range(len(longest) // 2 or len(longest))]))


class Runner:
    """Runs the trials that are not stored yet. The workers end with the `with` block."""

    def __init__(self, workers: Workers, store: Store, progress: Progress | None) -> None:
        self._workers, self._store, self._progress = workers, store, progress
        self._outcomes: dict[Trial, Outcome] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.close()

    def results(self, entries: Sequence[Entry], among: Sequence[Entry] = ()) -> pl.DataFrame:
        """The results table of these entries, which may be `among` more on other datasets."""
        outcomes = self.run([entry.trial for entry in entries])
        return tabulate(entries, outcomes, self._store.key, among or entries)

    def run(
        self,
        trials: Sequence[Trial],
        still_to_come: int = 0,
        meanwhile: Callable[[], object] | None = None,
    ) -> dict[Trial, Outcome]:
        """The outcomes, in the order given. Only the trials that are not stored are run.

        This process does what is for `meanwhile` once the first trials have started, if any do.
        """
        outcomes = self._outcomes
        stored = {trial: self._store.get(trial) for trial in trials if trial not in outcomes}
        goal = len(outcomes) + len(stored)
        outcomes |= {trial: outcome for trial, outcome in stored.items() if outcome}
        schedule = Schedule(trial for trial in stored if trial not in outcomes)
        running: dict[Future[Finished], tuple[Hashable, Trial]] = {}
        fatal: set[Trial] = set()
        while True:
            if self._progress:
                self._progress(len(outcomes), goal + still_to_come)
            if len(outcomes) == goal:
                return {trial: outcomes[trial] for trial in trials}
            self._hand_out(schedule, running)
            if meanwhile:
                meanwhile()
                meanwhile = None
            if not running:
                time.sleep(_LOOK_FOR_WORKERS_SECONDS)
            for future in wait(running, _LOOK_FOR_WORKERS_SECONDS, FIRST_COMPLETED).done:
                name, trial = running.pop(future)
                if trial in outcomes:  # It was given to two workers, and the other was first.
                    continue
                error = CancelledError() if future.cancelled() else future.exception()
                if error and (cause := self._workers.lost(name, error)):
                    if trial in fatal:
                        raise FortiNIDSError(
                            f"A worker died twice on the trial of {trial}. {cause} {KEPT}."
                        )
                    fatal.add(trial)
                    schedule.put_back(name, trial)
                else:
                    outcomes[trial], dependencies = future.result()
                    self._store.put(trial, outcomes[trial], dependencies)

    def _hand_out(
        self, schedule: Schedule, running: dict[Future[Finished], tuple[Hashable, Trial]]
    ) -> None:
        """Give each idle worker a trial: a new one, or else one that waits on a stalled worker."""
        able = self._workers.names()
        busy = {name for name, _ in running.values()}
        moving = {trial for name, trial in running.values() if name in able}
        stalled = list({trial for _, trial in running.values()} - moving - self._outcomes.keys())
        for name in able:
            if name in busy:
                continue
            if trial := schedule.next_for(name) or (stalled.pop() if stalled else None):
                running[self._workers.submit(name, trial)] = name, trial
