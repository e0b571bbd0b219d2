"""Disguising attack flows from a trained model."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from fortinids.attacks.evasion import (
    EVASIONS,
    Attempt,
    Disguise,
    ThreatModel,
    check_applies,
    default_evasions,
)
from fortinids.attacks.evasion.disguise import DEFAULT_QUERIES
from fortinids.attacks.evasion.referee import NO_MOVES
from fortinids.attacks.evasion.unread_columns import with_columns_for_moves
from fortinids.attacks.moves import Attacker, missing_for_moves, moves_for
from fortinids.detectors.context import Context
from fortinids.errors import InputError, listing
from fortinids.evaluation.assessment import MEASURES, FamilyUnderAttack, assess
from fortinids.evaluation.curves import proved_by_budget
from fortinids.evaluation.weaknesses import BUDGET_SHARES
from fortinids.flows import NUMBER_OF_ROW, Flows, Sources, read_flows
from fortinids.flows.overwriting import check_output
from fortinids.internal.display import Displayed
from fortinids.internal.registry import Choice
from fortinids.internal.requirements import Requirement
from fortinids.internal.sampling import stratified_order
from fortinids.internal.settings import Count, Seed, checked, listed
from fortinids.io.outputs import PathLike
from fortinids.io.writing import format_of, write_blocks
from fortinids.model import Model
from fortinids.model.loading import AnyModel, as_model

MAX_FLOWS = 5000
_RATES = "recall", "robust_recall", "fpr", *MEASURES

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Attack(Displayed):
    """What `attack` found. Rates are fractions. Without a proof, what is proved is None."""

    recall: float
    robust_recall: float
    """The share of attack flows that no evasion got through. A better attacker may leave less."""
    proved_recall: float | None
    """The share that every disguise leaves caught. No attacker within the budget leaves less."""
    undecided: float | None
    """The share between those two: neither proved caught, nor evaded."""
    assumptions: list[str]
    """What every proved figure takes for granted."""
    no_proof: str | None
    """Why there is no proof."""
    mean_family_recall: float
    worst_family_recall: float
    mean_family_robust_recall: float
    worst_family_robust_recall: float
    mean_family_proved_recall: float | None
    worst_family_proved_recall: float | None
    """Over the attack families, each counting alike."""
    fpr: float | None
    rows: int
    """The attack flows that were tried."""
    attack_rows: int
    skipped: dict[str, int]
    """Rows that were not used, by reason."""
    unreadable: dict[str, int]
    """Cells that could not be read and count as missing, by column."""
    families: dict[str, FamilyUnderAttack]
    evasions: dict[str, float]
    """Recall under each evasion alone."""
    recall_by_budget: list[dict[str, float | None]]
    """At each share of the `budget`, the `recall` under attack and the `proved_recall`."""
    tricks: list[str]
    features: list[str]
    """Those that make the model cheap to evade."""
    attacker: dict[str, Any]
    requirements: list[dict[str, Any]]
    """Each `requirement`, with its `value` and whether it `passed`."""

    @property
    def passed(self) -> bool:
        """Whether the model meets every requirement."""
        return all(check["passed"] for check in self.requirements)

    def _shown(self) -> dict[str, Any]:
        rates = "recall", "robust_recall", "proved_recall", "undecided", "fpr", "rows"
        tables = "families", "evasions", "tricks", "assumptions", "requirements", "skipped"
        reason = ["no_proof"] if self.no_proof else []
        return {name: getattr(self, name) for name in (*rates, *reason, *tables)}


def attack(
    model: AnyModel,
    flows: Sources,
    output: PathLike | None = None,
    *,
    attacker: PathLike | Mapping[str, Any] | None = None,
    budget: Mapping[str, Any] | None = None,
    evasions: str | Iterable[str] = (),
    queries: int = DEFAULT_QUERIES,
    max_flows: int = MAX_FLOWS,
    require: str | Iterable[str] = (),
    label: str | None = None,
    benign: str | Collection[str] = (),
    columns: Sequence[str] = (),
    seed: int = 0,
) -> Attack:
    """Try to disguise the attack flows from a model, and prove where no disguise can work.

    Args:
        model: A model or its file. One that you fitted yourself is used as it is: see `Fitted`.
        flows: Labelled flows. Without labels, all are taken for attacks.
        output: A .csv, .parquet or .jsonl file for the attack flows that got through.
        attacker: A TOML file, or a dictionary of that shape, with the attacker's limits.
        budget: Changes to those limits, such as {"padding": 40}.
        evasions: Names of evasions to try, if not all that apply.
        queries: How often a search may ask the model about one flow.
        max_flows: Past this many attack flows, a sample is attacked.
        require: Conditions on the model, such as "proved_recall>=0.9".
        label: The column of labels, if it is not that of the training flows.
        benign: The labels that mean benign, if they are not those of the training flows.
        columns: The inputs of your own model, in order, if it does not name them.
        seed: The same seed gives the same result.

    Returns:
        The recall before, after and proved, overall and by family, and the moves that worked.

    Example:
        >>> import fortinids
        >>> model = fortinids.train(fortinids.simulate(500), defences="none")
        >>> new = fortinids.simulate(100, seed=1)
        >>> found = fortinids.attack(model, new, evasions="moves-search", queries=20)
        >>> found.proved_recall <= found.robust_recall < found.recall
        True
    """
    context = Context(checked("seed", seed, Seed))
    requirements = [Requirement.parse(text, _RATES) for text in listed(require)]
    threat = ThreatModel(attacker=Attacker.read(attacker, **budget or {}))
    max_flows = checked("max_flows", max_flows, Count)
    if output is not None:
        format_of(output)
        check_output(output, flows, model, attacker)
    loaded = with_columns_for_moves(as_model(model, flows, columns), flows)
    chosen = _evasions(listed(evasions), loaded, checked("queries", queries, Count))
    found = read_flows(
        flows, like=loaded.schema, labels="if any", label=label, benign=benign, seed=seed
    )
    if not found.is_labelled:
        log.warning("%s has no labels, so every flow is taken for an attack.", found.account.source)
    found = found.called("attack")
    _check_attackable(loaded, found, threat.attacker)
    attacks = np.flatnonzero(found.is_attack)
    # Every family is in the sample, or the worst one could go unseen.
    order = stratified_order(found.family.gather(attacks), context.rng("sample"), floor=1)
    tried = found[np.setdiff1d(np.arange(len(found)), attacks[order[max_flows:]])]

    result = assess(loaded, tried, chosen, context, threat=threat)
    plain, robust, weak = result.metrics, result.robust, result.weaknesses
    assert robust and weak  # noqa: PT018  There are moves, and attack flows to make them on.
    if output is not None:
        evaded = _evaded(loaded, tried[np.flatnonzero(tried.is_attack)], weak.worst)
        write_blocks(output, iter([evaded]), format_of(output))
    rates: dict[str, Any] = {"recall": plain.recall, "robust_recall": robust.recall}
    rates |= {"fpr": plain.fpr} | result.measures
    curves = zip_longest(BUDGET_SHARES, weak.recall_by_budget, proved_by_budget(result))
    return Attack(
        **rates,
        assumptions=result.proof.assumptions if result.proof else [],
        no_proof=result.no_proof,
        rows=min(len(attacks), max_flows),
        attack_rows=len(attacks),
        skipped=dict(found.account.skipped),
        unreadable=dict(+found.account.unreadable),
        families=result.family_table(),
        evasions={c.name: under.metrics.recall or 0 for c, under in result.evasions.items()},
        recall_by_budget=[
            {"budget": share, "recall": recall, "proved_recall": proved}
            for share, recall, proved in curves
        ],
        tricks=weak.tricks,
        features=weak.features,
        attacker=threat.attacker.model_dump(mode="json"),
        requirements=[wanted.check(rates) for wanted in requirements],
    )


def _evasions(names: list[str], model: Model, queries: int) -> list[Choice]:
    kind, chosen = type(model.detector), []
    if not names:
        names = [choice.name for choice in default_evasions(model.detector, moves=True)]
    for name in names:
        evasion = EVASIONS.build(EVASIONS.choose(name))
        check_applies(evasion, kind)
        if not isinstance(evasion, Disguise):
            raise InputError(
                f"{name} makes flows that cannot exist, and is for studies. Use 'moves-search'."
            )
        options = {"queries": queries} if hasattr(evasion, "queries") else {}
        chosen.append(EVASIONS.choose({"name": name, **options}))
    return chosen


def _check_attackable(model: Model, flows: Flows, attacker: Attacker) -> None:
    if moves_for(flows.schema, model.encoder, attacker) is None:
        if missing := missing_for_moves(flows.schema, model.encoder.numbers):
            raise InputError(
                f"{flows.account.source} lacks {listing(missing)}, which the moves need. Give a "
                "file with that column, or declare what an attacker can change, with --attacker."
            )
        raise InputError(f"{flows.account.source}: {NO_MOVES}")
    if not flows.is_attack.any():
        raise InputError(f"{flows.account.source} has no attack flows to disguise. Add some.")


def _evaded(model: Model, attacks: Flows, worst: Attempt) -> pl.DataFrame:
    """The flows that got through, as they would be recorded. Some may have needed no disguise."""
    table = model.encoder.decode(worst.x, attacks.features).fill_nan(None)
    added = {"row": attacks.identity[NUMBER_OF_ROW], "label": attacks.family}
    table = table.with_columns(
        **added, score=worst.scores, budget_spent=worst.cost, pieces=worst.pieces
    )
    return table.filter(np.isfinite(worst.cost))
