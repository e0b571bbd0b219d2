"""Confusion matrices of the families that classifiers predict."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes

from fortinids.flows import BENIGN
from fortinids.report.cases import Case, Cases, Row
from fortinids.report.drawing import Palette, Plot, heat_map, plot
from fortinids.report.intervals import Estimate
from fortinids.report.tables import Cell, Column, Table

_MOST_PANELS, _MOST_CLASSES, _CLASSES_IN_HALF_A_ROW = 6, 20, 8
_OTHERS = "other families"


def confusion_plots(cases: Cases) -> Iterator[Plot]:
    """A matrix for each of the first few classifiers."""
    if not (named := _naming_families(cases)):
        return
    classes = _classes(named)
    if len(classes) > _MOST_CLASSES:
        classes = [*classes[: _MOST_CLASSES - 1], _OTHERS]
    panels = [(case.model, partial(_matrix, case, classes)) for case in named[:_MOST_PANELS]]
    per_row = 2 if len(classes) <= _CLASSES_IN_HALF_A_ROW else 1
    note = "Each row is a true family, in percent of its test flows over all seeds."
    if len(named) > _MOST_PANELS:
        note += f" The table below has all {len(named)} matrices."
    yield plot("Predicted families", note, panels, per_row, height=0.8 + 0.1 * len(classes))


def confusion_tables(cases: Cases) -> Iterator[Table]:
    """The matrices as counts, and how well each classifier names the families."""
    if not (named := _naming_families(cases)):
        return
    classes = _classes(named)
    rows: list[Sequence[Cell]] = [
        (case.model, family, *(Estimate(counts[family, other]) for other in classes))
        for case, counts in zip(named, map(_mean_counts, named), strict=True)
        for family in classes
    ]
    columns = Column("Model", "text"), Column("True family", "text")
    columns_of_counts = (Column(name, "number") for name in classes)
    note = "Test flows by their predicted family, as a mean over the seeds."
    yield Table("Confusion of families", (*columns, *columns_of_counts), rows, note)
    scores = [
        (
            case.model,
            Estimate.of_rate((_accuracy(row), row["test_rows"]) for row in case.finished),
            Estimate.of_mean(map(_macro_f1, case.finished)),
        )
        for case in named
    ]
    note = "Benign counts as a class. Macro F1 is the mean over the classes of the test flows."
    yield Table(
        "Naming the family", (columns[0], Column("Accuracy"), Column("Macro F1")), scores, note
    )


def _naming_families(cases: Cases) -> list[Case]:
    return [c for c in cases if c.finished and c.finished[0]["confusion"] and not c.is_control]


def _classes(cases: Sequence[Case]) -> list[str]:
    """Benign, and then every family that is true or predicted, commonest first."""
    sizes: Counter[str] = Counter()
    for cell in (cell for case in cases for row in case.finished for cell in row["confusion"]):
        sizes[cell["family"]] += cell["rows"]
        sizes[cell["predicted"]] += 0
    return [BENIGN, *(name for name, _ in sizes.most_common() if name != BENIGN)]


def _mean_counts(case: Case) -> Counter[tuple[str, str]]:
    counts: Counter[tuple[str, str]] = Counter()
    for cell in (cell for row in case.finished for cell in row["confusion"]):
        counts[cell["family"], cell["predicted"]] += cell["rows"] / len(case.finished)
    return counts


def _accuracy(row: Row) -> float:
    right = sum(cell["rows"] for cell in row["confusion"] if cell["family"] == cell["predicted"])
    return float(right / row["test_rows"])


def _macro_f1(row: Row) -> float:
    true, predicted, right = Counter[str](), Counter[str](), Counter[str]()
    for cell in row["confusion"]:
        true[cell["family"]] += cell["rows"]
        predicted[cell["predicted"]] += cell["rows"]
        right[cell["family"]] += cell["rows"] * (cell["family"] == cell["predicted"])
    return fmean(2 * right[name] / (true[name] + predicted[name]) for name in true)


def _matrix(case: Case, classes: Sequence[str], axes: Axes, palette: Palette) -> None:
    places = {name: place for place, name in enumerate(classes)}
    counts = np.zeros((len(classes), len(classes)))
    for (family, predicted), rows in _mean_counts(case).items():
        counts[places.get(family, -1), places.get(predicted, -1)] += rows
    totals = counts.sum(axis=1, keepdims=True)
    shares = np.divide(counts, totals, out=np.full_like(counts, np.nan), where=counts > 0)
    heat_map(axes, shares, classes, classes)
    axes.set(xlabel="Predicted", ylabel="True")
