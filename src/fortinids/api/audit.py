"""The audit: break detectors, defend them, and recommend one."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np

from fortinids.api.study import Study
from fortinids.attacks.moves import Attacker
from fortinids.detectors.context import Context
from fortinids.errors import InputError
from fortinids.flows import BENIGN, NUMBER_OF_ROW, Flows, Reading, Sources, read_flows
from fortinids.internal.requirements import Requirement
from fortinids.internal.settings import checked, listed
from fortinids.io.outputs import PathLike
from fortinids.model import Model
from fortinids.model.loading import AnyModel
from fortinids.serving.incidents.feeding import with_baselines
from fortinids.serving.scoring import Scoring
from fortinids.simulation import simulate_days
from fortinids.studies.beside import beside, describe_beside, with_refits
from fortinids.studies.fitted import FittedModel, given_model
from fortinids.studies.folder import MODEL
from fortinids.studies.grid import expand
from fortinids.studies.hosts import audit_incidents, benign_flows_per_day
from fortinids.studies.recommend import MEASURES, RECOMMENDED, describe, recommend
from fortinids.studies.run import Run
from fortinids.studies.runner import Progress
from fortinids.studies.spec import load_spec
from fortinids.training.fitting import with_held_back
from fortinids.training.inputs import read_attacks, read_test, read_with_trusted, simulated_attacks
from fortinids.training.splitting import MIN_ROWS_PER_CLASS, joined
from fortinids.training.threshold_checks import check_threshold

SplitBy = Literal["random", "time", "host"]

_MAX_ROWS = 300_000
_DEMO_ROWS, _DEMO_SEEDS = 6000, 2
_SUSPECTS = 20
_TEST_ONE_IN = 5


@dataclass(frozen=True, repr=False)
class Audit(Study):
    """A finished audit: a study that also recommends a model."""

    @property
    def model(self) -> Path:
        """The file of the recommended model."""
        return self.folder / MODEL

    @property
    def passed(self) -> bool:
        """Whether every requirement is met: by the user's own model, or else by the recommended."""
        return all(check["passed"] for check in self.summary["requirements"])

    def _shown(self) -> dict[str, Any]:
        requirements = self.summary.get("requirements", [])
        return super()._shown() | {"model": self.model, "requirements": requirements}


@dataclass(frozen=True)
class _Given:
    """What the user gave, as it was read."""

    flows: Flows
    sources: Sources
    """Where `flows` came from. They may be only a sample of these."""
    test: Flows | None = None
    attacks: Flows | None = None
    model: FittedModel | None = None


def audit(
    flows: Sources,
    output: PathLike,
    *,
    require: str | Iterable[str] = (),
    unlabelled: bool = False,
    attacks: Sources | None = None,
    trusted: Sources | None = None,
    test: Sources | None = None,
    model: AnyModel | None = None,
    refit: bool = False,
    split: SplitBy = "random",
    attacker: PathLike | Mapping[str, Any] | None = None,
    budget: Mapping[str, Any] | None = None,
    seeds: int | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **reading: Unpack[Reading],
) -> Audit:
    """Train detectors on the flows, poison and evade them, try the defences, and say what to ship.

    If the flows have times and addresses, the audit also lists the incidents in their later part,
    and lays campaigns into it to find what hiding them costs. The model then serves `incidents`.

    Args:
        flows: Files, folders, globs or data frames, all of one format.
        output: A folder for the outputs of `study`, and for `model.fnids`.
        require: Conditions such as "proved_recall>=0.95". They are on your `model` if you give
            one, and otherwise on the recommended model.
        unlabelled: Take all flows for normal traffic, even if they have labels.
        attacks: Known attack flows of the same format. Without them, an audit of unlabelled
            flows uses simulated ones. With times and addresses, they are campaigns too.
        trusted: A few flows that a person has verified. If `flows` have no labels, those without
            one are benign.
        test: Flows to test on. Without them, some of `flows` are set aside for that.
        model: A fitted model of your own, as `score` takes it, to audit as it is beside ours. It
            has probably seen `flows`, so it needs `test`.
        refit: Also train copies of `model`, to measure what poisoning does to it.
        split: Which to set aside: random flows, the latest ones, or those of some hosts.
        attacker: A TOML file, or a dictionary of that shape, with the attacker's limits.
        budget: Changes to those limits, such as {"padding": 40}.
        seeds, workers, cluster, seed, progress: As for `study`.
        reading: See `Reading`.

    Returns:
        The audit, with the file of the recommended `model`, and whether that `passed`.

    Example:
        >>> import fortinids
        >>> log = fortinids.simulate(700, dialect="zeek").filter(label="BENIGN").drop("label")
        >>> found = fortinids.audit(log, "out", require="fpr<=10%", seeds=1, workers=1)
        >>> found.passed, found.model.name
        (True, 'model.fnids')
    """
    requirements = [Requirement.parse(text, MEASURES) for text in listed(require)]
    rules: dict[str, object] = {
        "split": checked("split", split, SplitBy),
        "attacker": Attacker.read(attacker, **budget or {}),
    }
    if test is not None and split != "random":
        raise InputError("--test and --split both choose the test flows. Give one or the other.")
    given = given_model(model, refit)
    if given and test is None:
        raise InputError(
            "Your model has probably seen the training flows, so it needs test flows that it has "
            "not. Give them with --test."
        )
    inputs = [flows, attacks, trusted, test, attacker, given and given.file]
    run = Run.of("audit", inputs, output, seed=seed, seeds=seeds, workers=workers, cluster=cluster)

    reading["max_rows"] = reading.get("max_rows") or _MAX_ROWS
    own, verified = read_with_trusted(
        flows, trusted, "ignored" if unlabelled else "if any", seed, reading
    )
    own_test = None if test is None else read_test(test, own, seed, reading)
    tests_attacks = bool(own_test and own_test.is_attack.any())
    theirs = None
    if given and own_test and test is not None:
        if not tests_attacks:
            raise InputError(
                f"{own_test.account.source} has no labelled attacks, so it cannot show what your "
                "model catches. Give test flows that have labels, with attacks among them."
            )
        theirs = FittedModel.of(given, test, refit=refit)
        own_test = theirs.with_inputs(own_test, test)
    known = None if attacks is None else read_attacks(attacks, own.schema, seed)
    added = known.anonymous() if known else None
    spec, text, kind = run.spec, run.spec_text, "labelled"
    only_tested = False
    if not own.is_labelled:
        kind = "given"
        if not added and not tests_attacks:
            added = simulated_attacks(own.schema, seed)
            kind = "simulated" if added else "none"
        spec, text = load_spec("audit-unlabelled")
        # So few attacks cannot also poison the training flows, or choose between detectors.
        only_tested = added is not None and len(added.distinct_rows) < MIN_ROWS_PER_CLASS
        if only_tested:
            rules["attack_pool"] = 0.0
        if only_tested or not added:
            spec = spec.without_attacks(keep_evasions=only_tested or tests_attacks)
    spec = with_refits(spec, theirs) if theirs else spec
    changes = {"seeds": run.spec.seeds, "protocol": spec.protocol.model_copy(update=rules)}
    run = replace(run, spec=spec.model_copy(update=changes), spec_text=text)

    used = _for_trials(own, added, verified, own_test, 1 if only_tested else _TEST_ONE_IN)
    about = {"attacks": kind, "trusted": len(verified or ())}
    about["attacks_only_tested"] = only_tested and not tests_attacks
    read = _Given(own, flows, own_test, known, theirs)
    return _audit(run, used, read, requirements, progress, about)


def demo(
    output: PathLike = "fortinids-demo",
    *,
    seeds: int | None = None,
    workers: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Audit:
    """Audit two days of simulated traffic of a smart-city network. It takes under a minute.

    Args:
        output: A folder for the report, the results and the model.
        seeds, workers, seed, progress: As for `study`.

    Returns:
        The audit. Open its `report` in a browser.
    """
    seeds = _DEMO_SEEDS if seeds is None else seeds
    run = Run.of("audit", [], output, seed=seed, seeds=seeds, workers=workers)
    log = simulate_days(_DEMO_ROWS, seed=run.seed)
    flows = read_flows(log)
    flows.account.files[:] = ["simulated smart-city traffic"]
    return _audit(run, flows, _Given(flows, log), [], progress, {"simulated": True})


def _for_trials(
    own: Flows, attacks: Flows | None, trusted: Flows | None, test: Flows | None, test_one_in: int
) -> Flows:
    """All the flows in one table. Those without a label count as benign."""
    if attacks and test and not test.is_attack.any():  # The test needs its share of the attacks.
        rows = attacks.distinct_rows
        is_tested = np.arange(len(rows)) % test_one_in == 0
        test, attacks = Flows.concat([test, attacks[rows[is_tested]]]), attacks[rows[~is_tested]]
    pool = Flows.concat([own.called(BENIGN), attacks]) if attacks else own.called(BENIGN)
    return joined(pool, trusted=trusted, test=test)


def _audit(
    run: Run,
    flows: Flows,
    given: _Given,
    requirements: list[Requirement],
    progress: Progress | None,
    about: dict[str, Any],
) -> Audit:
    """The trials use `flows`. The report describes what the user has `given`."""
    from fortinids.report.publishing import publish  # Plotting is slow to import.

    entries = expand(run.spec, run.seed, flows)
    with run.runner(flows, progress) as runner:
        trials = list(dict.fromkeys(entry.trial for entry in entries))
        deciding = [trial for trial in trials if trial.evasions] or trials
        later = len(trials) - len(deciding) + (3 if given.model else 1)
        final = recommend(runner.run(deciding, still_to_come=later), flows)
        compared = beside(final.trial, given.model, flows) if given.model else []
        # These trials are the longest, so they start first, and the others run beside them.
        longest = [entry.trial for entry in (final, *compared)]
        own, detector = given.flows, final.trial.recipe.detector
        incidents = cache(
            lambda: audit_incidents(own, given.sources, given.attacks, detector, run.seed)
        )
        file = runner.run([*longest, *trials], meanwhile=incidents)[final.trial].model or b""
        results = runner.results([*compared, *entries, final])
        gated = about["recommended"] = describe(results.filter(experiment=RECOMMENDED))
        if given.model:
            gated = about["your_model"] = describe_beside(results, given.model)
        about["requirements"] = [wanted.check(gated) for wanted in requirements]
        model = Model.from_file(io.BytesIO(file))
        check_threshold(model, own.account.source, is_adjustable=False)
        about["recommended"]["contamination_range"] = model.training["contamination_range"]
        if per_day := benign_flows_per_day(own):
            about["recommended"]["benign_flows_per_day"] = per_day
            about["recommended"]["false_alarms_per_day"] = per_day * about["recommended"]["fpr"]
        about["incidents"] = incidents()
        if own.is_labelled:
            about["repairs"] = {n: model.training[f"{n}_rows"] for n in ("dropped", "relabelled")}
        else:
            about["suspects"] = _suspects(model, own)
        model = with_held_back(model, own, final.trial.recipe, Context(run.seed))
        shipped = with_baselines(model, own, given.sources, Context(run.seed))
        summary = publish(run, results, own, given.test, about, shipped.to_bytes())
        return Audit(run.folder.path, results, summary)


def _suspects(model: Model, flows: Flows) -> list[dict[str, Any]]:
    """The distinct flows with the highest scores, among those that raise an alert."""
    distinct = flows[flows.distinct_rows]
    top = distinct[np.argsort(-model.suspicion(distinct.features), kind="stable")[:_SUSPECTS]]
    identity = top.identity.drop(NUMBER_OF_ROW)
    table = Scoring(model, explain=True).table(top.features, top.identity[NUMBER_OF_ROW], [])
    return [
        {"row": row["row"], "score": row["score"], "identity": who, "reasons": row["reasons"] or []}
        for row, who in zip(table.to_dicts(), identity.to_dicts() or [{}] * len(top), strict=True)
        if row["alert"]
    ]
