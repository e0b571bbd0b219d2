"""LightGBM (Ke et al., 2017), the default classifier."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from fortinids.detectors.base import shares
from fortinids.detectors.trees.classifier import TreeClassifier
from fortinids.detectors.trees.ensemble import Ensemble, Tree
from fortinids.internal.arrays import Indices, Mask, Matrix, Scores
from fortinids.internal.cores import free_cores
from fortinids.internal.settings import Count, Rate, Size

_CELLS_PER_THREAD = 4_000_000  # With less to do, another thread only adds waiting.


@dataclass(kw_only=True, eq=False)
class LightGBM(TreeClassifier):
    """Boosted trees on binned columns.

    The library's defaults, except for `l2`: without a penalty, a leaf that holds a few rows of
    a rare class can take a huge value and undo the fit.
    """

    kind = "LightGBM"

    trees: Count = 100
    leaves: Annotated[int, Field(ge=2, le=512)] = 31
    learning_rate: Rate = 0.1
    l2: Size = 1.0

    def _fit(self, x: Matrix, y: Mask) -> None:
        settings = {
            "objective": "binary",
            "num_leaves": self.leaves,
            "learning_rate": self.learning_rate,
            "lambda_l2": self.l2,
            "min_data_in_leaf": min(20, len(x) // 20 + 1),
            "seed": self.random_state,
        }
        history: dict[str, Any] = {}
        booster = boost(x, y, self.trees, settings, history=history)
        self.ensemble_ = Ensemble.of(_trees_of(booster))
        self.importance_ = shares(booster.feature_importance("gain"))
        self.losses_ = [float(loss) for loss in history["training"]["binary_logloss"]]


def boost(
    x: Matrix,
    y: ArrayLike,
    rounds: int,
    settings: dict[str, Any],
    weights: Scores | None = None,
    history: dict[str, Any] | None = None,
) -> Any:
    """A fitted `lightgbm.Booster`. Any `history` is filled with the loss after each round."""
    import lightgbm

    rows = lightgbm.Dataset(x, np.asarray(y, np.float32), weight=weights)
    settings = settings | quiet_and_repeatable(x)
    if history is None:
        return lightgbm.train(settings, rows, rounds)
    record = lightgbm.record_evaluation(history)
    return lightgbm.train(settings, rows, rounds, valid_sets=[rows], callbacks=[record])


def grow(x: Matrix, y: Mask, weights: Scores, trees: int, settings: dict[str, Any]) -> Ensemble:
    """Trees whose total is the log odds of `y`."""
    return Ensemble.of(_trees_of(boost(x, y, trees, {"objective": "binary"} | settings, weights)))


def grow_per_class(x: Matrix, classes: Indices) -> tuple[Ensemble, ...]:
    """A few small trees for each class, whose totals are the logits of a softmax."""
    count = int(classes.max()) + 1
    settings = {"objective": "multiclass", "num_class": count, "num_leaves": 12, "lambda_l2": 1}
    settings |= {"learning_rate": 0.4, "min_data_in_leaf": 3, "max_delta_step": 3, "max_bin": 127}
    trees = _trees_of(boost(x, classes, 10, settings))
    return tuple(Ensemble.of(trees[at::count]) for at in range(count))


def quiet_and_repeatable(x: Matrix) -> dict[str, Any]:
    """LightGBM's parameters for a silent fit whose trees do not depend on the number of cores."""
    threads = free_cores(x.size // _CELLS_PER_THREAD + 1)
    return {"num_threads": threads, "deterministic": True, "force_col_wise": True, "verbosity": -1}


def _trees_of(booster: Any) -> list[Tree]:
    return [_flatten(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]]


def _flatten(root: dict[str, Any]) -> Tree:
    nodes, rows = [root], []
    for node in nodes:
        if "leaf_value" in node:
            rows.append((0, 0.0, -1, -1, node["leaf_value"]))
        else:
            rows.append((node["split_feature"], node["threshold"], len(nodes), len(nodes) + 1, 0.0))
            nodes += node["left_child"], node["right_child"]
    return Tree(*map(np.array, zip(*rows, strict=True)))
