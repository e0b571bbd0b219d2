"""How well a detector did. Attack is the positive class, and an undefined rate is None."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fortinids.flows import BENIGN
from fortinids.internal.arrays import Mask, Scores


@dataclass(frozen=True)
class FamilyRecall:
    rows: int
    recall: float


class ByFamily:
    """Recall in which each attack family counts alike, so that a large one hides no small one."""

    families: dict[str, FamilyRecall]

    @property
    def mean_family_recall(self) -> float | None:
        return ratio(sum(family.recall for family in self.families.values()), len(self.families))

    @property
    def worst_family_recall(self) -> float | None:
        return min((family.recall for family in self.families.values()), default=None)


@dataclass(frozen=True)
class Metrics(ByFamily):
    """A model's detection metrics, as fractions. `fpr` is the share of benign flows that alert."""

    accuracy: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    fpr: float | None
    auroc: float | None
    aupr: float | None
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    families: dict[str, FamilyRecall]


def measure(family: pl.Series, scores: Scores, threshold: float) -> Metrics:
    """The metrics of alerts, which are `scores` above `threshold`, against each row's `family`."""
    is_attack, alerts = (family != BENIGN).to_numpy(), scores > threshold
    tn, fp, fn, tp = np.bincount(2 * is_attack + alerts, minlength=4).tolist()
    auroc, aupr = _areas(is_attack, scores)
    return Metrics(
        accuracy=ratio(tp + tn, len(scores)),
        precision=ratio(tp, tp + fp),
        recall=ratio(tp, tp + fn),
        f1=ratio(2 * tp, 2 * tp + fp + fn),
        fpr=ratio(fp, fp + tn),
        auroc=auroc,
        aupr=aupr,
        true_positives=tp,
        false_positives=fp,
        false_negatives=fn,
        true_negatives=tn,
        families=recall_by_family(family.filter(is_attack), alerts[is_attack]),
    )


def recall_by_family(family: pl.Series, is_caught: Mask) -> dict[str, FamilyRecall]:
    """The recall of each family among some attack flows, from the largest family down."""
    by_family = (
        pl.DataFrame({"name": family, "caught": is_caught})
        .group_by("name")
        .agg(pl.len(), pl.col("caught").mean())
        .sort("len", "name", descending=[True, False])
    )
    return {name: FamilyRecall(rows, recall) for name, rows, recall in by_family.rows()}


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def share(among: Mask) -> float | None:
    return ratio(int(among.sum()), len(among))


def counts_by_threshold(is_attack: Mask, scores: Scores) -> tuple[Scores, Scores, Scores]:
    """Each distinct score, from the highest, with the attacks and benign rows at or above it."""
    order = np.argsort(-scores)
    ranked = scores[order]
    last = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
    attacks = np.cumsum(is_attack[order], dtype=np.float64)[last]
    return ranked[last], attacks, last + 1 - attacks


def _areas(is_attack: Mask, scores: Scores) -> tuple[float | None, float | None]:
    """The area under the ROC curve, and the average precision, from one sort."""
    if is_attack.all() or not is_attack.any():
        return None, None
    _, tp, fp = counts_by_threshold(is_attack, scores)
    auroc = np.trapezoid(np.append(0, tp), np.append(0, fp)) / (tp[-1] * fp[-1])
    return float(auroc), float(np.diff(tp, prepend=0) @ (tp / (tp + fp)) / tp[-1])
