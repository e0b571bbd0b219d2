"""Trials in the test's own process, for tests in which starting workers would only cost time."""

from concurrent.futures import Future

import cloudpickle

from fortinids.studies.workers import Worker, Workers


class InlineWorkers(Workers):
    def __init__(self, flows, count):
        self._worker = Worker(flows)

    def names(self):
        return [0]

    def submit(self, name, trial):
        future = Future()
        future.set_result(self._worker.run(cloudpickle.loads(cloudpickle.dumps(trial))))
        return future

    def lost(self, name, error):
        return None

    def close(self):
        pass


def run_trials_inline(monkeypatch):
    monkeypatch.setattr("fortinids.studies.run.LocalWorkers", InlineWorkers)
