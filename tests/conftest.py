import os
from pathlib import Path

import hypothesis
import pytest
from inline_workers import run_trials_inline
from support import Ran

import fortinids
from fortinids.cli import run
from fortinids.detectors.context import Context
from fortinids.flows import read_flows
from fortinids.internal.registry import Choice
from fortinids.studies.spec import load_spec
from fortinids.training import Protocol, Recipe, defender_of, split

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    """Let the many processes that the tests start compile each network only once."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(config.cache.mkdir("jax")))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # Tests share the cores.


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("FORTINIDS_DATA")):
        pytest.skip("set FORTINIDS_DATA to the folder of public datasets")
    return Path(folder)


@pytest.fixture(scope="session")
def traffic():
    return fortinids.simulate(3000, seed=1)


@pytest.fixture(scope="session")
def traffic_file(traffic, tmp_path_factory):
    path = tmp_path_factory.mktemp("traffic") / "flows.csv"
    traffic.write_csv(path)
    return path


@pytest.fixture(scope="session")
def flows(traffic):
    return read_flows(traffic)


@pytest.fixture(scope="session")
def model_file(traffic, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.fnids"
    fortinids.train(traffic, path, defences="none", options={"trees": 20})
    return path


@pytest.fixture(scope="session")
def context():
    return Context()


@pytest.fixture(scope="session")
def simulated_split(flows):
    return split(flows, Protocol(), seed=0)


@pytest.fixture(scope="session")
def defender(simulated_split, context):
    """The split's training rows, with their encoder and the attacker's constraints."""
    return defender_of(simulated_split, Recipe(detector=Choice(name="lightgbm")), context)


@pytest.fixture
def quick_audit(monkeypatch):
    """Audits try their first detector alone, in the one comparison that chooses the model."""

    def shortened(name):
        spec, text = load_spec(name)
        deciding = [experiment for experiment in spec.experiment if experiment.evasions]
        kept = [each.model_copy(update={"detectors": each.detectors[:1]}) for each in deciding]
        return spec.model_copy(update={"experiment": kept or spec.experiment}), text

    run_trials_inline(monkeypatch)
    # Drawing takes longer than these trials. tests/report/test_audit.py looks at the plots.
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    for module in "fortinids.studies.run", "fortinids.api.audit":
        monkeypatch.setattr(f"{module}.load_spec", shortened)


@pytest.fixture
def cli(capsys):
    """Run a command in this process."""

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        return Ran(status, *capsys.readouterr())

    return call
