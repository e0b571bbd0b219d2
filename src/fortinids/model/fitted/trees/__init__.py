"""A user's tree model, with the steps before it, as trees over the encoded columns.

A wrong conversion would give false proofs. So only known steps and models are converted, and the
result must score as the model itself does, on flows that lie on both sides of its thresholds.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fortinids.detectors.trees.scorer import NoTrees, TreeScorer
from fortinids.internal.arrays import Matrix
from fortinids.internal.faults import cause_of
from fortinids.model.fitted.detector import FittedDetector
from fortinids.model.fitted.encoder import STATES
from fortinids.model.fitted.output import Reading
from fortinids.model.fitted.trees import boosters, scikit
from fortinids.model.fitted.trees.assembly import assembled
from fortinids.model.fitted.trees.forest import Forest, Fork, Nodes
from fortinids.model.fitted.trees.lineage import origins_of
from fortinids.model.fitted.trees.partition import Partition, Preprocessing

_UNKNOWN = -1e30  # Added to the total of a flow that the model refuses, so that it is never proved.
_BOOSTERS = {
    "xgboost": boosters.from_xgboost,
    "lightgbm": boosters.from_lightgbm,
    "catboost": boosters.from_catboost,
}
_PROBES = 4096
_SCORE_NOISE = 1e-12


def trees_for(detector: FittedDetector) -> TreeScorer:
    """The model's trees over its encoded columns. `NoTrees` says why there are none."""
    *steps, model = detector.feed.predictor.steps() or [None]
    if (convert := _converter(model)) is None:
        raise NoTrees(
            f"{detector.title} cannot be proved. Proofs are for the trees of scikit-learn, "
            "XGBoost, LightGBM and CatBoost, and for ONNX graphs that end in one tree ensemble."
        )
    try:
        if detector.reading.kind == "label":
            raise NoTrees("it gives labels, and no scores")
        if (own_encoder := getattr(model, "_preprocessor", None)) is not None:
            steps.append(own_encoder)
        return _converted(detector, steps, convert(model, detector.reading))
    except NoTrees as reason:
        raise NoTrees(f"{detector.title} cannot be proved: {reason}.") from None
    except Exception as error:  # Such as from another version of the library, laid out otherwise.
        cause = cause_of(error)
        raise NoTrees(f"{detector.title} cannot be proved: reading it failed ({cause}).") from error


def _converter(model: Any) -> Callable[[Any, Reading], Forest] | None:
    """None also for a subclass from elsewhere, which may predict in a way of its own."""
    library = type(model).__module__.partition(".")[0]
    if library == "fortinids":  # A part of an ONNX graph.
        return getattr(type(model), "as_forest", None)
    if library == "sklearn":
        return scikit.CONVERTERS.get(type(model).__name__)
    return _BOOSTERS.get(library)


def _converted(detector: FittedDetector, steps: list[Any], forest: Forest) -> TreeScorer:
    origins = origins_of(detector.feed.columns, steps)
    for origin in [origins[at] for at in forest.derived]:
        if origin.points is None:
            raise NoTrees(f"it takes the number {origin.source!r} as a category. Give it as text")
        origins.append(origin)
    forks = (node for tree in forest.trees for node in tree if isinstance(node, Fork))
    splits = list(dict.fromkeys(fork.split for fork in forks))
    partition = Partition(Preprocessing(detector, steps, forest), forest, origins, splits)

    lowest, highest = forest.link(np.array([-1e3, 1e3]))
    sign = 1 if lowest <= highest else -1
    trees = [[n if isinstance(n, Fork) else sign * n for n in tree] for tree in forest.trees]
    guards = {known.source: known for known in partition.known if not all(known.every)}
    trees += [[Fork(source, 1, 2), _UNKNOWN, 0.0] for source in guards]  # type: ignore[arg-type]
    answers: dict[Any, Any] = {**partition.answers, **guards}
    ensemble = assembled(trees, answers, detector.encoder)
    tolerance = _rounding_error(forest.trees, forest.precision)
    scorer = TreeScorer(ensemble, lambda totals: forest.link(sign * totals), tolerance)
    _verify(scorer, detector, _probes(detector, partition))
    return scorer


def _rounding_error(trees: list[Nodes], precision: type[np.floating[Any]]) -> float:
    """A bound on the error of a sum: at each tree, one rounding of the largest sum so far."""
    largest = [max(abs(node) for node in tree if not isinstance(node, Fork)) for tree in trees]
    return float(np.finfo(precision).eps * (np.cumsum(largest).sum() + 16) + _SCORE_NOISE)


def _probes(detector: FittedDetector, partition: Partition) -> Matrix:
    """Real flows, in which from a few to all cells lie on a cut, just past one, or are missing."""
    rng, encoder = np.random.default_rng(0), detector.encoder
    x = detector.trial[rng.integers(len(detector.trial), size=_PROBES)]
    share = np.geomspace(0.02, 1, _PROBES)
    for known in partition.known:
        column, rows = encoder.position(known.source), np.flatnonzero(rng.random(_PROBES) < share)
        if known.source in encoder.categories:
            values = np.array([*encoder.vocabulary(known.source).texts], np.float64)
        else:
            values = np.hstack([known.cuts, np.nextafter(known.cuts, np.inf), [0]])
        values = values[np.array(known.between)[np.searchsorted(known.cuts, values)]]
        x[rows, column] = rng.choice(values, len(rows)) if len(values) else x[rows, column]
        if states := [state for state, takes in enumerate(known.for_states, 1) if takes]:
            rows = rows[:: len(STATES)]
            x[rows, encoder.state_position(known.source)] = rng.choice(states, len(rows))
            x[rows[rng.random(len(rows)) < 0.75], column] = 0
    return np.vstack([detector.trial, x])


def _verify(scorer: TreeScorer, detector: FittedDetector, x: Matrix) -> None:
    totals = scorer.ensemble.total(x)
    is_known = totals > _UNKNOWN / 2
    if not is_known[: len(detector.trial)].any():
        raise NoTrees("its steps are not defined for the values that these flows have")
    own, totals = detector.suspicion(x[is_known]), totals[is_known]
    low, high = (scorer.link(totals + side * scorer.tolerance) for side in (-1, 1))
    if wrong := int(((own < low - _SCORE_NOISE) | (own > high + _SCORE_NOISE)).sum()):
        raise NoTrees(
            f"its trees, as FortiNIDS reads them, score {wrong:,} of {len(own):,} test flows "
            "differently from the model itself"
        )
