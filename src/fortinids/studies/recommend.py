"""Choosing what to ship, on validation rows alone."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import polars as pl

from fortinids.attacks.evasion import default_evasions
from fortinids.attacks.moves import moves_in
from fortinids.defences import default_defences
from fortinids.detectors import DETECTORS
from fortinids.detectors.context import Context
from fortinids.errors import TrainingError
from fortinids.evaluation import assessment
from fortinids.flows import Flows
from fortinids.internal.text import in_sentence
from fortinids.studies.grid import Entry
from fortinids.studies.spec import NONE
from fortinids.studies.trial import Outcome, Record, Trial
from fortinids.training import Recipe, Split
from fortinids.training.screening import can_limit_hosts
from fortinids.training.splitting import given_as

RECOMMENDED = "The recommended model"
MEASURES = (
    "accuracy", "precision", "recall", "f1", "fpr", "auroc", "aupr", "robust_recall",
    *assessment.MEASURES,
)  # fmt: skip

# The comparison runs on samples. The winner then learns from, and is tested on, many more rows.
_FINAL = {"validation_share": 0, "max_training_rows": 100_000, "trusted_rows": "given"}
_MAX_TEST_ROWS, _MAX_GIVEN_TEST_ROWS = 10_000, 50_000


def recommend(outcomes: Mapping[Trial, Outcome], flows: Flows) -> Entry:
    """The trial that trains the model to ship, and assesses it as `attack` would.

    Its detector is that of the best trial on the validation rows, among those that had the
    defences of `train`. If any of them can be proved, the best is among those. Its defences are
    those of `train`, and any further one of that trial. With no attack flows at all, the first
    trial is the best.
    """
    outcomes = {t: found for t, found in outcomes.items() if not t.fitted and not t.refitted}
    first = next(iter(outcomes))
    labelled = first.recipe.needs_labels
    moves = moves_in(flows, first.protocol.attacker) is not None
    # No defence of an anomaly detector changes it enough to be tried with each of them.
    decisive = default_defences(labelled=True, trusted=False, moves=moves) if labelled else ()
    required = {step.name for step in decisive}
    candidates: dict[Recipe, list[Trial]] = defaultdict(list)
    for trial in outcomes:
        if required <= {step.name for step in trial.recipe.defences}:
            candidates[trial.recipe].append(trial)
    # A search can flatter a detector that is merely hard to search, and a proof cannot.
    is_provable = any(o.records[0].get("validation_proved_recall") for o in outcomes.values())
    attacked = "validation_proved_recall" if is_provable else "validation_robust_recall"
    best, *_ = min(
        candidates.values(),
        key=lambda some: fmean(_validation_error(outcomes[t].records[0], attacked) for t in some),
    )

    trusted = len(given_as("trusted", flows)) > 0
    hosts = not labelled and can_limit_hosts(Split.of(flows), Context(best.seed))
    usual = default_defences(labelled=labelled, trusted=trusted, moves=moves, hosts=hosts)
    names = {step.name for step in usual}
    defences = *usual, *(step for step in best.recipe.defences if step.name not in names)
    evasions = default_evasions(DETECTORS.find(best.recipe.detector.name), moves=moves)
    test_rows = _MAX_GIVEN_TEST_ROWS if len(given_as("test", flows)) else _MAX_TEST_ROWS
    final = Trial(
        protocol=best.protocol.model_copy(update=_FINAL | {"max_test_rows": test_rows}),
        seed=best.seed,
        recipe=best.recipe.defended_by(*defences),
        evasions=evasions if best.evasions else (),
        keep_model=True,
    )
    return Entry(RECOMMENDED, final)


def describe(results: pl.DataFrame) -> dict[str, Any]:
    """The recipe and measures of the one trial in these results, for the summary."""
    row = results.filter(evasion=NONE).row(0, named=True)
    if row["error"]:
        raise TrainingError(f"No detector could be trained on these flows. {row['error']}")
    title = row["detector_title"]
    if row["defence"] != NONE:
        title += f" with {in_sentence(row['defence_title'])}"
    facts = "detector", "defence", "training_rows", "test_rows", "estimated_contamination"
    attacks = row["true_positives"] + row["false_negatives"]
    return {
        "title": title,
        "test_attacks": attacks,
        "real_moves": results["evasion"].str.starts_with("moves").any(),
        **{name: row[name] for name in (*facts, *MEASURES, "no_proof")},
        "families": {family.pop("family"): family for family in row["families"]},
        "assumptions": row["proof_assumptions"],
        "tricks": row["tricks"] or [],
        "weak_features": row["weak_features"] or [],
    }


def _validation_error(record: Record, attacked: str) -> float:
    """False alarms plus misses, with half of the attacks plain and half disguised."""
    if "error" in record:
        return float("inf")
    if record["validation_robust_recall"] is None:
        return 0
    recall = (record["validation_recall"] + (record[attacked] or 0)) / 2
    return float(record["validation_fpr"] + 1 - recall)
