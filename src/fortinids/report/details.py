"""The detailed tables of an experiment: all measures, families, sanitisers, pairs and times."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from fortinids.report.cases import Case, Cases, Row, grouped, paired
from fortinids.report.intervals import Estimate
from fortinids.report.pairs import pair_tables
from fortinids.report.tables import Cell, Column, Table
from fortinids.studies.spec import NONE

_KEY_COLUMNS = tuple(Column(heading, "text") for heading in ("Attack", "Detector", "Defence"))
_MOST_FAMILIES = 20


def details(cases: Cases) -> Iterator[Table]:
    by_threat = grouped(cases, lambda case: case.threat).values()
    everything = [
        case
        for group in by_threat
        for some in grouped(group, lambda case: case["detector"]).values()
        for case in some
    ]
    fits = [case for case in everything if case["evasion"] == NONE and not case["fitted"]]
    real = [case for case in everything if not case.is_control and not case.is_random_baseline]
    tables = (
        _all_measures(everything),
        _confusion(everything),
        _families(real),
        _worst_case([case for case in real if case["evasion"] == NONE]),
        _sanitising(fits),
        _evasions(everything),
        *pair_tables(real, cases),
        _importance([case for case in fits if not case.is_control], cases),
        _time([case for case in fits if not case.is_control], cases),
    )
    return (table for table in tables if table.rows)


def _key_cells(case: Case) -> tuple[str, str, str]:
    return case.threat, case["detector_title"], case["defence_title"]


def _means(title: str, cases: Sequence[Case], columns: dict[str, Column], note: str = "") -> Table:
    rows = [(*_key_cells(case), *map(case.estimate, columns)) for case in cases]
    return Table(title, (*_KEY_COLUMNS, *columns.values()), rows, note)


def _all_measures(cases: Sequence[Case]) -> Table:
    headings = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"}
    headings |= {"fpr": "FPR", "auroc": "AUROC", "aupr": "AUPR"}
    return _means("All measures", cases, {name: Column(text) for name, text in headings.items()})


def _confusion(cases: Sequence[Case]) -> Table:
    headings = {
        "true_positives": "Attacks caught",
        "false_negatives": "Attacks missed",
        "false_positives": "False alarms",
        "true_negatives": "Benign passed",
    }
    columns = {name: Column(text, "count") for name, text in headings.items()}
    return _means("Confusion matrices", cases, columns, "Test flows, as a mean over the seeds.")


def _worst_case(cases: Sequence[Case]) -> Table:
    attacked = [case for case in cases if case.mean("robust_recall") is not None]
    headings = {
        "recall": "Recall",
        "robust_recall": "Under evasion",
        "mean_family_robust_recall": "Under evasion, mean family",
        "worst_family_robust_recall": "Under evasion, worst family",
    }
    note = "Under evasion, a flow counts as missed if any of the evasions gets it through."
    if any(case.mean("proved_recall") is not None for case in attacked):
        headings |= {
            "proved_recall": "Proved",
            "mean_family_proved_recall": "Proved, mean family",
            "worst_family_proved_recall": "Proved, worst family",
            "undecided": "Undecided",
        }
        note += (
            " A flow is proved if no disguise within the budget can get it through, and undecided "
            "if it is neither proved nor evaded."
        )
    columns = {name: Column(text) for name, text in headings.items()}
    return _means("Worst case over the evasions", attacked, columns, note)


def _sanitising(cases: Sequence[Case]) -> Table:
    dropping = [case for case in cases if (case.mean("good_rows_kept") or 0) < 1 and case.finished]
    columns = {"poison_caught": Column("Poison caught"), "good_rows_kept": Column("Good rows kept")}
    if any(case.mean("estimated_contamination") is not None for case in dropping):
        columns["estimated_contamination"] = Column("Estimated contamination")
    note = "Shares of the untrusted training rows. A row is caught if it is dropped or relabelled."
    return _means("Poison caught, and good rows kept", dropping, columns, note)


def _evasions(cases: Sequence[Case]) -> Table:
    columns = {
        "eps": Column("Budget", "number"),
        "transfer_success": Column("Success"),
        "newly_wrong": Column("Newly wrong"),
        "unchanged_rows": Column("Rows left unchanged", "count"),
    }
    note = (
        "Success is the detector's error on the attacked rows: the FortiNIDS paper's transfer "
        "success. Newly wrong counts only rows that it had right before. The budget is in "
        "standard deviations of each column."
    )
    return _means("Evasion and transfer", [c for c in cases if c["evasion"] != NONE], columns, note)


def family_recalls(case: Case) -> dict[str, Estimate | None]:
    found = (family for row in case.finished for family in row["families"])
    by_name = grouped(found, lambda family: family["family"])
    return {
        name: Estimate.of_rate((family["recall"], family["rows"]) for family in seeds)
        for name, seeds in by_name.items()
    }


def commonest_families(cases: Sequence[Case], most: int) -> list[str]:
    sizes: Counter[str] = Counter()
    for row in (row for case in cases for row in case.finished):
        sizes.update({family["family"]: family["rows"] for family in row["families"]})
    return [name for name, _ in sizes.most_common(most)]


def _families(cases: Sequence[Case]) -> Table:
    names = commonest_families(cases, _MOST_FAMILIES)
    overall = {"mean_family_recall": "Mean family", "worst_family_recall": "Worst family"}
    rows: list[Sequence[Cell]] = [
        (*_key_cells(case), *map(case.estimate, overall), *map(family_recalls(case).get, names))
        for case in cases
    ]
    columns = (*_KEY_COLUMNS, *map(Column, (*overall.values(), *names)))
    note = f"Commonest first, and at most {_MOST_FAMILIES}. results.parquet has them all."
    return Table("Recall by attack family", columns, rows, note)


def _importance(fits: Sequence[Case], cases: Cases) -> Table:
    def shares(row: Row) -> Counter[str]:
        return Counter({entry["feature"]: entry["share"] for entry in row["importance"]})

    def shift(case: Case) -> Estimate | None:
        baseline = cases.baseline(case)
        pairs = paired(baseline, case) if baseline else []
        return Estimate.of_mean((shares(new) - shares(old)).total() for old, new in pairs)

    def top_features(case: Case) -> str:
        total = sum(map(shares, case.finished), Counter[str]())
        seeds = len(case.finished)
        return "; ".join(f"{name} {share / seeds:.0%}" for name, share in total.most_common(3))

    rows = [
        (*_key_cells(case), shift(case), top_features(case))
        for case in fits
        if case.finished and case.finished[0]["importance"]
    ]
    note = (
        "Shift is the share of all importance that moved to other features, against the same "
        "detector with no attack and no defence."
    )
    columns = (*_KEY_COLUMNS, Column("Shift"), Column("Top features", "text"))
    return Table("Feature importance", columns, rows, note)


def _time(fits: Sequence[Case], cases: Cases) -> Table:
    def seconds(case: Case) -> float:
        return float(np.median([row["training_seconds"] for row in case.finished]))

    def slowdown(case: Case) -> Estimate | None:
        undefended = cases.undefended(case)
        return Estimate(seconds(case) / seconds(undefended)) if undefended else None

    rows = [(*_key_cells(c), Estimate(seconds(c)), slowdown(c)) for c in fits if c.finished]
    columns = (*_KEY_COLUMNS, Column("Seconds", "number"), Column("Times no defence", "number"))
    note = "Defending and fitting on one core, as the median over the seeds."
    return Table("Training time", columns, rows, note)
