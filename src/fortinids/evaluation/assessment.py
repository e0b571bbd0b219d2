"""`assess`: how a model does on labelled flows, as they are and under attack."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from fortinids.attacks.evasion import (
    EVASIONS,
    Attempt,
    Constraints,
    Disguise,
    Evasion,
    Target,
    ThreatModel,
    attempt,
)
from fortinids.attacks.evasion.referee import attacked_rows
from fortinids.attacks.moves import moves_for
from fortinids.attacks.proofs.flows import FlowProver
from fortinids.detectors.context import Context
from fortinids.detectors.trees.scorer import NoTrees
from fortinids.evaluation.metrics import Metrics, measure, ratio
from fortinids.evaluation.proof import Proof
from fortinids.evaluation.weaknesses import Weaknesses, weaknesses, worst_case
from fortinids.features.rows import Rows
from fortinids.flows import BENIGN, FlowReader, Flows, Sources
from fortinids.internal.arrays import Mask, Scores
from fortinids.internal.registry import Choice
from fortinids.model import Model

_ATTACKERS_ROWS = 20_000
_RECALLS = "recall", "robust_recall", "proved_recall"
MEASURES = (
    "proved_recall",
    "undecided",
    *(f"{which}_family_{name}" for name in _RECALLS for which in ("mean", "worst")),
)


class FlowStream(NamedTuple):
    """Labelled flows that are scored as they are read, so that any number of them fit in memory."""

    reader: FlowReader
    sources: Sources


@dataclass(frozen=True)
class UnderEvasion:
    """How a model did under one evasion."""

    scores: Scores
    metrics: Metrics
    attacked: Mask
    """The rows that the evasion was allowed to change."""
    unchanged_rows: int
    seconds: float


@dataclass(frozen=True)
class FamilyUnderAttack:
    """The recall of one attack family: plain, under the evasions tried, and proved."""

    rows: int
    recall: float
    robust_recall: float | None
    proved_recall: float | None
    equal_to_benign: int | None
    """Its flows that a disguise makes equal to a benign flow, so that no model can tell."""


@dataclass(frozen=True)
class Assessment:
    """How a model did on some flows."""

    scores: Scores
    is_attack: Mask
    metrics: Metrics
    evasions: dict[Choice, UnderEvasion] = field(default_factory=dict)
    robust: Metrics | None = None
    """With each attack flow at its lowest score under any evasion. None if none was tried."""
    worst: Attempt | None = None
    """For each attack flow, the cheapest disguise that got through, or else the closest."""
    weaknesses: Weaknesses | None = None
    proof: Proof | None = None
    no_proof: str | None = None
    """Why there is no proof, although flows were disguised."""

    @property
    def robust_recall(self) -> float | None:
        return self.robust.recall if self.robust else None

    @property
    def measures(self) -> dict[str, float | None]:
        """The `MEASURES`, which are None where nothing was attacked or proved."""
        proof = self.proof
        found = {
            "proved_recall": proof.recall if proof else None,
            "undecided": ratio(proof.undecided, len(proof.is_proved)) if proof else None,
        }
        for name, part in zip(_RECALLS, (self.metrics, self.robust, proof), strict=True):
            found[f"mean_family_{name}"] = part.mean_family_recall if part else None
            found[f"worst_family_{name}"] = part.worst_family_recall if part else None
        return found

    def family_table(self, *, with_twins: bool = True) -> dict[str, FamilyUnderAttack]:
        """Every recall of each family, from the largest down. Finding twins takes a search."""
        robust, proof = self.robust, self.proof
        return {
            name: FamilyUnderAttack(
                family.rows,
                family.recall,
                robust.families[name].recall if robust else None,
                proof.families[name].recall if proof else None,
                proof.equal_to_benign.get(name, 0) if proof and with_twins else None,
            )
            for name, family in self.metrics.families.items()
        }


def assess(
    model: Model,
    flows: Flows | FlowStream,
    attacks: Sequence[Choice] = (),
    context: Context | None = None,
    *,
    threat: ThreatModel | None = None,
    reference: Flows | None = None,
    explain: bool = True,
) -> Assessment:
    """Measure a model. Every verb that measures does so here.

    Args:
        model: The model.
        flows: Labelled flows that it was not trained on. A stream of them cannot be attacked.
        attacks: The evasions to try, such as `default_evasions` gives.
        context: The seed, and a cache that other assessments may share.
        threat: What the attacker may do, if not the default.
        reference: Training flows. They set the unit of `eps`, and teach its surrogates. Evasions
            by moves need nothing but the `flows`.
        explain: Whether to find the cheapest moves that work, and the features behind them.

    Returns:
        Scores and metrics for the plain flows and for each evasion, and the worst case. If flows
        are disguised and the detector has trees, also the proof.
    """
    if isinstance(flows, FlowStream):
        if attacks:
            raise ValueError("Evasions need flows that are in memory.")
        return _assess_stream(model, *flows)
    context, threat, y = context or Context(), threat or ThreatModel(), flows.is_attack
    plain = model.suspicion(flows.features)
    assessment = Assessment(plain, y, measure(flows.family, plain, model.threshold))
    if not attacks:
        return assessment

    evasions = {choice: EVASIONS.build(choice) for choice in attacks}
    attack_flows = flows[np.flatnonzero(y)]
    prover, no_proof = _prover(model, attack_flows, evasions.values(), threat)
    is_proved = np.zeros(len(y), bool)
    if prover:
        is_proved[y] = prover.proves(among=plain[y] > model.threshold)

    sample = flows[context.rng("attacker's flows").permutation(len(flows))[:_ATTACKERS_ROWS]]
    lowest = plain
    disguises: list[Attempt] = []
    for choice, evasion in evasions.items():
        start, by_moves = context.cache.clock(), isinstance(evasion, Disguise)
        rows = Rows.encode(sample if by_moves else reference or sample, model.encoder)
        constraints = context.cache.call(
            Constraints.learn, rows, model.encoder, flows.schema, threat
        )
        target = Target(model.detector, constraints, rows, context)
        attacked = attacked_rows(evasion, constraints, y)
        x = model.encoder.transform(flows.features.filter(attacked))
        # No search is spent on a proved flow. A control costs little, and so checks the proof.
        wanted = y & ~is_proved if by_moves and not evasion.is_control else y
        if follows := isinstance(evasion, Disguise) and evasion.follows_others:
            wanted = wanted & (lowest > model.threshold)
        sent = attempt(evasion, target, x, wanted[attacked], context.rng(choice), cheapest=explain)

        scores = plain.copy()
        scores[attacked] = sent.scores
        lowest = np.minimum(lowest, scores)
        scores = lowest if follows else scores
        assessment.evasions[choice] = UnderEvasion(
            scores,
            measure(flows.family, scores, model.threshold),
            attacked,
            unchanged_rows=int((~sent.changed).sum()),
            seconds=context.cache.clock() - start,
        )
        if by_moves:
            disguises.append(sent)

    worst, proof, weak = worst_case(disguises) if disguises else None, None, None
    if prover and worst:
        benign = model.encoder.transform(sample.features.filter(~sample.is_attack))
        is_evaded = worst.scores <= model.threshold
        proof = Proof(prover, attack_flows.family, is_proved[y], is_evaded, benign)
    if explain and worst and constraints.moves and y.any():
        weak = weaknesses(model, constraints.moves, attack_flows, worst)
    robust = measure(flows.family, np.where(y, lowest, plain), model.threshold)
    return replace(
        assessment, robust=robust, worst=worst, weaknesses=weak, proof=proof, no_proof=no_proof
    )


def _prover(
    model: Model, attacks: Flows, evasions: Collection[Evasion], threat: ThreatModel
) -> tuple[FlowProver | None, str | None]:
    """A prover against the largest budget of the evasions, or else why there is none."""
    moves = moves_for(attacks.schema, model.encoder, threat.attacker)
    times = [evasion.times for evasion in evasions if isinstance(evasion, Disguise)]
    if moves is None or not times or not len(attacks):
        return None, None
    if not all(isinstance(evasion, Disguise) for evasion in evasions):
        return None, "A proof covers moves, and some of the evasions change columns freely."
    x = model.encoder.transform(attacks.features)
    try:
        return FlowProver.of(model.detector, moves.times(max(times)), x), None
    except NoTrees as reason:
        return None, str(reason)


def _assess_stream(model: Model, reader: FlowReader, sources: Sources) -> Assessment:
    scores = pl.concat(pl.Series(model.suspicion(b.features)) for b in reader.blocks(sources))
    family = reader.families()
    labelled = scores.filter(family.is_not_null()).to_numpy()
    family = family.drop_nulls()
    is_attack = (family != BENIGN).to_numpy()
    return Assessment(labelled, is_attack, measure(family, labelled, model.threshold))
