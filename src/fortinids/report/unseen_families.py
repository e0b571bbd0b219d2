"""Leave one family out: what detectors catch of a family that they never met in training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes

from fortinids.internal.text import in_sentence, percent, printable
from fortinids.report.cases import Case, Cases, grouped
from fortinids.report.details import family_recalls
from fortinids.report.drawing import Palette, Plot, plot
from fortinids.report.intervals import Estimate
from fortinids.report.tables import Cell, Column, Table
from fortinids.studies.spec import NONE

_MOST_PANELS, _MOST_FAMILIES = 4, 20


@dataclass(frozen=True)
class LeftOut:
    """One family's recall by a detector that was trained without it, and by one trained with it."""

    case: Case
    without: Estimate
    with_it: Estimate | None

    @property
    def family(self) -> str:
        return str(self.case["left_out_family"])

    @property
    def test_rows(self) -> float:
        found = (family for row in self.case.finished for family in row["families"])
        return sum(f["rows"] for f in found if f["family"] == self.family) / len(self.case.finished)


def left_out_table(cases: Cases) -> Iterator[Table]:
    rows: list[Sequence[Cell]] = []
    for model, families in _by_model(cases).items():
        for one in families:
            fpr = one.case.estimate("fpr")
            rows.append((model, one.family, one.without, one.with_it, fpr, Estimate(one.test_rows)))
        without = Estimate.of_mean(one.without.mean for one in families)
        with_it = Estimate.of_mean(one.with_it.mean for one in families if one.with_it)
        fpr = Estimate.of_mean(one.case.mean("fpr") for one in families)
        rows.append((model, "Mean over the families", without, with_it, fpr, None))
    columns = (
        Column("Model", "text"),
        Column("Family", "text"),
        Column("Caught if left out"),
        Column("Caught if trained on"),
        Column("False alarms if left out"),
        Column("Test flows", "count"),
    )
    if rows:
        note = "Both recalls are of that family alone, on the same test flows."
        yield Table("Families left out of training", columns, rows, note)


def left_out_plots(cases: Cases) -> Iterator[Plot]:
    if panels := [(model, partial(_bars, some)) for model, some in _by_model(cases).items()]:
        note = "For each family, the detector is trained afresh without any of its flows."
        yield plot("Recall of a family that is left out", note, panels[:_MOST_PANELS], per_row=1)


def left_out_findings(cases: Cases) -> Iterator[str]:
    """For the verdict, a sentence on each detector that met no other attack."""
    plain = cases.where(poison=NONE, evasion=NONE)
    for some in grouped(plain, lambda case: (case["experiment"], case.datasets)).values():
        yield from _findings(Cases(some))


def _findings(cases: Cases) -> Iterator[str]:
    for model, families in _by_model(cases).items():
        worst = min(families, key=lambda one: one.without.mean)
        without = fmean(one.without.mean for one in families)
        with_it = Estimate.of_mean(one.with_it.mean for one in families if one.with_it)
        known = f", against {percent(with_it.mean)} when trained on it" if with_it else ""
        if worst.case["contamination"] is not None:
            known = ", as it learns from no labelled attacks anyway"
        where = worst.case.datasets
        subject = f"{where[0].upper()}{where[1:]}, {in_sentence(model)}" if where else model
        opening = f"{subject} catches {percent(without)} of"
        if len(families) == 1:
            yield f"{opening} {worst.family} when that is left out of training{known}."
        else:
            yield (
                f"{opening} a family that is left out of training{known}. That is the mean of "
                f"{len(families)} families; the worst is {worst.family}, at "
                f"{percent(worst.without.mean)}."
            )


def _by_model(cases: Cases) -> dict[str, list[LeftOut]]:
    found = []
    for case in cases:
        if not (family := case["left_out_family"]) or case.is_control or case.is_random_baseline:
            continue
        if without := family_recalls(case).get(family):
            whole = cases.variant(case, left_out_family=None)
            found.append(
                LeftOut(case, without, family_recalls(whole).get(family) if whole else None)
            )
    return grouped(found, lambda one: one.case.model)


def _bars(families: Sequence[LeftOut], axes: Axes, palette: Palette) -> None:
    shown = families[:_MOST_FAMILIES]
    places = np.arange(len(shown))
    with_it = [one.with_it or Estimate(0) for one in shown]
    palette.bars(axes, "Trained with the family", places - 0.2, with_it, 0.4)
    palette.bars(axes, "Trained without it", places + 0.2, [one.without for one in shown], 0.4)
    axes.set_xticks(places, [printable(one.family)[:28] for one in shown], rotation=20, ha="right")
    axes.set(ylabel="Caught (%)", ylim=(0, 100))
