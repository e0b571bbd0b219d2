import pytest
from retraining.office import office

import fortinids


@pytest.fixture(scope="session")
def first():
    """The model of a clean day."""
    return fortinids.train(office())


@pytest.fixture
def without_baselines(monkeypatch):
    """Most of a small training's time goes into the baselines, which only `incidents` needs."""
    monkeypatch.setattr("fortinids.api.train.with_baselines", lambda model, *_: model)
