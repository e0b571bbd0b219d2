"""What is proved: in words, for each family, and against the budget and the false alarms."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from fortinids.evaluation.curves import FALSE_ALARM_RATES
from fortinids.evaluation.weaknesses import BUDGET_SHARES
from fortinids.internal.text import counted, percent
from fortinids.report.cases import Case, Cases, attack_rows
from fortinids.report.drawing import Palette, Plot, plot
from fortinids.report.intervals import Estimate
from fortinids.report.tables import Cell, Column, Table
from fortinids.studies.spec import NONE

Measured = Mapping[str, Any]
"""A model as the summary describes it."""

_MOST_FAMILIES, _MOST_LINES = 20, 9


def proof_words(model: Measured) -> str | None:
    """What is proved of a model, or why nothing is. None if no real disguise was tried."""
    if model["proved_recall"] is None:
        return model["no_proof"] and f"{model['no_proof']} So a better attacker may hide more."
    return (
        f"{percent(model['proved_recall'])} of the attacks are proved caught in every disguise "
        f"within the attacker's budget, and {percent(model['undecided'])} are undecided."
    )


def family_words(model: Measured) -> str | None:
    """The mean over the families and the worst one, which the pooled figure can hide."""
    families = model["families"]
    if len(families) < 2:
        return None
    recall, verb = next(pair for pair in _RECALLS.items() if model[pair[0]] is not None)
    name = min(families, key=lambda name: families[name][recall])
    return (
        f"Averaged over the {len(families)} attack families, "
        f"{percent(model[f'mean_family_{recall}'])} are {verb}. The worst is {name}, with "
        f"{percent(families[name][recall])} of {counted(families[name]['rows'], 'flow')}."
    )


_RECALLS = {
    "proved_recall": "proved caught",
    "robust_recall": "caught under attack",
    "recall": "caught",
}


def equal_to_benign_words(model: Measured, *, has_incidents: bool) -> str | None:
    """Names the flows that no model of single flows could catch."""
    counts = {n: f["equal_to_benign"] for n, f in model["families"].items() if f["equal_to_benign"]}
    if not counts:
        return None
    named = ", ".join(f"{name} ({count:,})" for name, count in counts.items())
    shown = (
        "The campaigns in this report show what it makes of them."
        if has_incidents
        else "It needs flows with times and addresses."
    )
    return (
        f"Some flows can be disguised until they equal a benign flow: {named}. No model of single "
        f"flows can tell those apart. Incidents judge hosts instead. {shown}"
    )


def family_table(models: Mapping[str, Measured]) -> Table:
    """Each family's recalls, for models that met the same flows. Their keys head the columns."""
    shown = [
        (f"{owner} {verb}".strip().capitalize(), model, recall)
        for recall, verb in reversed(_RECALLS.items())
        for owner, model in models.items()
        if model[recall] is not None
    ]
    families = next(iter(models.values()))["families"]
    rows: list[Sequence[Cell]] = [
        (
            name,
            Estimate(family["rows"]),
            *(Estimate(model["families"][name][recall]) for _, model, recall in shown),
        )
        for name, family in list(families.items())[:_MOST_FAMILIES]
    ]
    rows += [
        (words, None, *(Estimate(model[f"{which}_family_{recall}"]) for _, model, recall in shown))
        for which, words in [("mean", "Mean of the families"), ("worst", "Worst family")]
    ]
    bar = "good" if len(models) == 1 else None
    columns = (Column(heading, bar=bar) for heading, *_ in shown)  # type: ignore[arg-type]
    more = len(families) > _MOST_FAMILIES
    note = f"The {_MOST_FAMILIES} largest families. summary.json has them all." * more
    headings = Column("Attack family", "text"), Column("Flows", "count"), *columns
    return Table("Recall by attack family", headings, rows, note)


def assumptions(cases: Cases) -> list[str]:
    """What the proofs among these cases take for granted."""
    stated = (row["proof_assumptions"] or () for case in cases for row in case.finished)
    return list(dict.fromkeys(sentence for some in stated for sentence in some))


def proof_plots(cases: Cases) -> Iterator[Plot]:
    plain = cases.where(evasion=NONE, control=NONE)
    if proved := [c for c in plain if c.finished and c.finished[0]["proved_by_budget"]]:
        proved = proved[:_MOST_LINES]
        panels = [
            ("By the attacker's budget", partial(_against_budget, proved)),
            ("By the false alarms allowed, at the whole budget", partial(_against_alarms, proved)),
        ]
        note = (
            "A flow is proved caught if no disguise within the budget can get it through, so no "
            "attacker can push recall under these lines. On the right, each threshold is read "
            "off the benign test flows, as in a ROC curve."
        )
        yield plot("Attacks proved caught", note, panels)


def _against_budget(cases: Sequence[Case], axes: Axes, palette: Palette) -> None:
    _draw(cases, "proved_by_budget", range(len(BUDGET_SHARES)), axes, palette)
    axes.set_xticks(range(len(BUDGET_SHARES)), [f"{share:.0%}" for share in BUDGET_SHARES])
    axes.set_xlabel("Share of the budget")


def _against_alarms(cases: Sequence[Case], axes: Axes, palette: Palette) -> None:
    _draw(cases, "proved_by_false_alarms", FALSE_ALARM_RATES, axes, palette)
    axes.set(xscale="log", xlabel="False alarms")
    axes.set_xticks(FALSE_ALARM_RATES, [f"{100 * rate:g}%" for rate in FALSE_ALARM_RATES])
    axes.xaxis.set_minor_locator(NullLocator())


def _draw(
    cases: Sequence[Case], curve: str, places: Sequence[float], axes: Axes, palette: Palette
) -> None:
    for case in cases:
        rows = [row for row in case.finished if row[curve]]
        points = {
            place: Estimate.of_rate((row[curve][step], attack_rows(row)) for row in rows)
            for step, place in enumerate(places)
        }
        palette.line(axes, case.model, points)
    axes.set(ylabel="Proved caught (%)", ylim=(-3, 103))
