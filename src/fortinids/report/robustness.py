"""Plots of recall against the attacker's budget, and of F1 against the number of trusted rows."""

from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from fortinids.evaluation.weaknesses import BUDGET_SHARES
from fortinids.report.cases import Case, Cases, attack_rows, grouped
from fortinids.report.drawing import Palette, Plot, plot
from fortinids.report.intervals import Estimate
from fortinids.studies.spec import NONE


def budget_plots(cases: Cases) -> Iterator[Plot]:
    by_detector = grouped(_disguised(cases), lambda case: case["detector_title"])
    if panels := [(title, partial(_against_budget, some)) for title, some in by_detector.items()]:
        note = (
            "Each flow counts as missed from the cheapest disguise that any evasion found for it."
        )
        yield plot("Attacks caught, by the attacker's budget", note, panels[:9])


def tricks(cases: Cases) -> dict[str, list[str]]:
    """For each detector and defence, what worked in the first seed."""
    found = {}
    for case in _disguised(cases):
        row = case.finished[0]
        features = [f"The evasions work mostly through {', '.join(row['weak_features'])}."]
        if row["tricks"] and case["poison"] == NONE:
            found[case.recipe] = row["tricks"][:4] + features * bool(row["weak_features"])
    return found


def trusted_plots(cases: Cases) -> Iterator[Plot]:
    relevant = [
        c
        for c in cases.where(evasion=NONE)
        if c["control"] in (NONE, "trusted-only") and c["poison"] != NONE and c.finished
    ]
    if len({case["trusted_rows"] for case in relevant}) > 2:
        by_threat = grouped(relevant, lambda case: f"{case['detector_title']}: {case.threat}")
        panels = [(title, partial(_against_trusted, some)) for title, some in by_threat.items()]
        yield plot("Gain from trusted rows", "", panels[:9])


def _disguised(cases: Cases) -> list[Case]:
    plain = cases.where(evasion=NONE, control=NONE)
    return [case for case in plain if case.finished and case.finished[0]["recall_by_budget"]]


def _against_budget(cases: Sequence[Case], axes: Axes, palette: Palette) -> None:
    for case in cases:
        recalls: dict[float, Estimate | None] = {
            step: Estimate.of_rate(
                (row["recall_by_budget"][step], attack_rows(row)) for row in case.finished
            )
            for step in range(len(BUDGET_SHARES))
        }
        poison = f" ({case.threat})" if case["poison"] != NONE else ""
        palette.line(axes, case["defence_title"] + poison, recalls)
    axes.set_xticks(range(len(BUDGET_SHARES)), [f"{share:.0%}" for share in BUDGET_SHARES])
    axes.set(xlabel="Share of the budget", ylabel="Attacks caught (%)", ylim=(-3, 103))


def _against_trusted(cases: Sequence[Case], axes: Axes, palette: Palette) -> None:
    for title, line in grouped(cases, lambda case: case["defence_title"]).items():
        palette.line(axes, title, {case["trusted_rows"]: case.estimate("f1") for case in line})
    counts = sorted({case["trusted_rows"] for case in cases})
    axes.set(xscale="log", xlabel="Trusted rows", ylabel="F1 (%)")
    axes.set_xticks(counts, [f"{count:,}" for count in counts])
    axes.xaxis.set_minor_locator(NullLocator())
