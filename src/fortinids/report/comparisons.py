"""The main figures: for each threat, every detector and defence beside its controls."""

from collections.abc import Iterator, Sequence

from fortinids.internal.text import percent
from fortinids.report.cases import Case, attack_rows, grouped
from fortinids.report.intervals import Estimate
from fortinids.report.tables import Column, Table

_COLUMNS = (
    Column("Detector", "text"),
    Column("Defence", "text"),
    Column("Attacks caught", bar="good"),
    Column("False alarms", bar="bad"),
    Column("Accuracy"),
    Column("F1"),
)


def comparisons(cases: Sequence[Case]) -> Iterator[Table]:
    """A table for each threat."""
    sweeps_trusted = any(case.swept_trusted_rows for case in cases)
    for threat, group in grouped(cases, lambda case: case.threat).items():
        by_detector = grouped(group, lambda case: case["detector"]).values()
        extra = (
            {"backdoor_success": Column("Triggered attacks missed")}
            if group[0].mean("backdoor_success") is not None
            else {}
        )
        rows = [
            (
                case["detector_title"],
                case["defence_title"] + f", {case['trusted_rows']:,} trusted" * sweeps_trusted,
                *map(case.estimate, ("recall", "fpr", "accuracy", "f1", *extra)),
            )
            for some in by_detector
            for case in some
        ]
        yield Table(threat, (*_COLUMNS, *extra.values()), rows, _flagging_everything(group))


def attack_share(cases: Sequence[Case]) -> float | None:
    """The share of attacks among the test rows."""
    found = Estimate.of_mean(attack_rows(r) / r["test_rows"] for c in cases for r in c.finished)
    return found.mean if found else None


def f1_of_flagging_everything(share: float) -> float:
    return 2 * share / (1 + share)


def _flagging_everything(cases: Sequence[Case]) -> str:
    if (share := attack_share(cases)) is None:
        return ""
    f1 = f1_of_flagging_everything(share)
    return f"Flagging every flow would score accuracy {percent(share)} and F1 {percent(f1)}."
