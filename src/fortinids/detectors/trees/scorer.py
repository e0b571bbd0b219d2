"""A detector's score as a rising function of a sum of trees, which is what a proof needs."""

from collections.abc import Callable
from dataclasses import dataclass

from fortinids.detectors.base import Detector
from fortinids.detectors.trees.ensemble import Ensemble
from fortinids.errors import InputError
from fortinids.internal.arrays import Matrix, Scores

_SCORE_ERROR = 1e-5  # A library may give its scores in float32.


class NoTrees(InputError):
    """Why a detector cannot be proved."""


@dataclass(frozen=True)
class TreeScorer:
    """Trees over the encoded columns, such that a row's score is `link(ensemble.total(row))`.

    A split on a set of categories is a chain of splits on their codes, which share their children.
    Rows are read in the type of the thresholds, which may be float64.
    """

    ensemble: Ensemble
    link: Callable[[Scores], Scores]
    """From totals to scores. It never falls."""
    tolerance: float = 0.0
    """How far the detector's own total may be from ours, as when it adds in float32."""
    guards: tuple["TreeScorer", ...] = ()
    """Other trees, with thresholds of the same type. The score is the highest of them all."""

    def agrees_with(self, scores: Scores, x: Matrix) -> bool:
        """Whether the detector's `scores` of `x` are as high as the trees promise."""
        lowest = self.link(self.ensemble.total(x) - self.tolerance)
        return bool((scores >= lowest - _SCORE_ERROR * (1 + abs(lowest))).all())


def trees_of(detector: Detector) -> TreeScorer:
    """The result of the detector's `as_trees` method. `NoTrees` says why there is none."""
    as_trees: Callable[[], TreeScorer | None] | None = getattr(detector, "as_trees", None)
    if as_trees is None or (scorer := as_trees()) is None:
        raise NoTrees(
            f"Only tree classifiers can be proved, and this is not one ({detector.title})."
        )
    return scorer
