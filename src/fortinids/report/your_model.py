"""The user's own model in an audit's report: what breaks it, and what ours would gain."""

from collections.abc import Mapping, Sequence
from typing import Any

from fortinids.internal.text import counted, percent
from fortinids.report.intervals import Estimate
from fortinids.report.proofs import Measured, family_words, proof_words
from fortinids.report.tables import Cell, Column, Table

_NOT_MEASURED = (
    "Not measured. It takes training the model again on poisoned flows, which --refit allows for "
    "a FortiNIDS model or an estimator with a fit method."
)
_LEVEL = 0.01
"""A difference in recall up to this is not called a gain."""


def your_model(about: Mapping[str, Any], poisonings: Sequence[str]) -> dict[str, Any] | None:
    """The verdict on the user's model. `poisonings` say what poison did to its refitted copies."""
    if not (model := about.get("your_model")):
        return None
    return {
        "headline": f"Your model, {model['title']}, {_performance(model)}.",
        "proof": proof_words(model),
        "families": family_words(model),
        "gain": _gain(model, about["recommended"]["title"]),
        "overlap": _overlap(about["test"]),
        "poisoning": list(poisonings) if model["refitted"] else [_NOT_MEASURED],
    }


def comparison(model: Measured) -> Table:
    """The main measures of the user's model, and of ours at as many false alarms."""
    attacked = "disguised" if model["real_moves"] else "nudged"
    measures = {
        "recall": "Attacks caught",
        "robust_recall": f"Caught when {attacked}",
        "proved_recall": "Proved caught",
        "fpr": "False alarms",
    }

    def cell(measured: Measured, name: str) -> Cell:
        attacks = measured["test_attacks"]
        rows = measured["test_rows"] - attacks if name == "fpr" else attacks
        return Estimate.of_rate([(measured[name], rows)])

    rows = [
        (words, cell(model, name), cell(model["ours"], name))
        for name, words in measures.items()
        if model[name] is not None or model["ours"][name] is not None
    ]
    columns = Column("Measure", "text"), Column("Yours", bar="good"), Column("Ours", bar="good")
    note = (
        f"Both met the same {counted(model['test_rows'], 'test flow')}, and each was attacked "
        "afresh. For this comparison alone, our threshold was moved until it raised as many false "
        "alarms on them as yours, or just fewer. Brackets are 95% confidence intervals."
    )
    return Table("Your model beside ours", columns, rows, note)


def _performance(model: Measured) -> str:
    attacked = "disguised" if model["real_moves"] else "nudged"
    return (
        f"catches {percent(model['recall'])} of attacks, and {percent(model['robust_recall'])} "
        f"when they are {attacked}, with {percent(model['fpr'])} false alarms"
    )


def _gain(model: Measured, our_title: str) -> str:
    ours = model["ours"]
    plain, attacked = (ours[name] - model[name] for name in ("recall", "robust_recall"))
    changes = [
        f"{'gain' if change > 0 else 'lose'} {100 * abs(change):.1f} points {when}"
        for change, when in [(attacked, "under attack"), (plain, "on plain attacks")]
        if abs(change) > _LEVEL
    ]
    outcome = f"You would {' and '.join(changes)}." if changes else "The two are level."
    return f"At equal false alarms, ours ({our_title}) {_performance(ours)}. {outcome}"


def _overlap(test: Mapping[str, Any]) -> str:
    repeats, rows = test["in_training"], test["rows"]
    if not repeats:
        return f"None of the {rows:,} test flows also occurs in the training files."
    return (
        f"{repeats:,} of the {rows:,} test flows ({percent(repeats / rows)}) also occur in the "
        "training files. A model that has learnt from those looks better than it is."
    )
