"""LightGBM (Ke et al., 2017), the default classifier."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from fortinids.detectors.base import shares
from fortinids.detectors.trees.classifier import TreeClassifier
from fortinids.detectors.trees.ensemble import Ensemble, Tree
from fortinids.detectors.trees.library import lightgbm_module
from fortinids.internal.arrays import Indices, Mask, Matrix, Scores
from fortinids.internal.cores import free_cores
from fortinids.internal.settings import Count, Rate, Size

_CELLS_PER_THREAD = 2_000_000  # With less to do, another thread only adds waiting.
_ROWS_FOR_BINS, _ROWS_FOR_LOSS = 50_000, 20_000
_TREE_FIELDS = "split_feature", "threshold", "left_child", "right_child", "leaf_value"


@dataclass(kw_only=True, eq=False)
class LightGBM(TreeClassifier):
    """Boosted trees on binned columns.

    The library's defaults, with two exceptions. Without the penalty `l2`, a leaf that holds a few
    rows of a rare class can take a huge value and undo the fit. And the bins are placed by a
    sample of 50,000 rows, not 200,000.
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
    lightgbm, labels = lightgbm_module(), np.asarray(y, np.float32)
    rows = lightgbm.Dataset(x, labels, weight=weights)
    train = partial(lightgbm.train, for_rows(x, settings), rows, rounds, keep_training_booster=True)
    if history is None:
        return train()
    step = len(x) // _ROWS_FOR_LOSS + 1
    sample = rows if step == 1 else rows.create_valid(x[::step].copy(), labels[::step].copy())
    record = lightgbm.record_evaluation(history)
    return train(valid_sets=[sample], valid_names=["training"], callbacks=[record])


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


def for_rows(x: Matrix, settings: dict[str, Any]) -> dict[str, Any]:
    """The `settings` of a silent fit on these rows, whose trees do not depend on the cores."""
    return {
        "bin_construct_sample_cnt": _ROWS_FOR_BINS,
        "num_threads": free_cores(x.size // _CELLS_PER_THREAD + 1),
        "deterministic": True,
        "force_row_wise": True,
        "verbosity": -1,
    } | settings


def _trees_of(booster: Any) -> list[Tree]:
    """Read from the model's text, which takes a tenth of the time of its JSON."""
    text = booster.model_to_string()
    fields = (re.findall(f"\n{name}=(.*)", text) for name in _TREE_FIELDS)
    trees = zip(*fields, strict=True)
    return [_tree(*(np.array(line.split(), float) for line in lines)) for lines in trees]


def _tree(feature: Scores, threshold: Scores, left: Scores, right: Scores, value: Scores) -> Tree:
    """The text lists splits and leaves apart, and writes the nth leaf as a child ~n."""

    def per_node(of_splits: Scores, of_leaves: int) -> NDArray[Any]:
        return np.append(of_splits, np.full(len(value), of_leaves))

    def nodes(children: Scores) -> Indices:
        return per_node(np.where(children < 0, len(feature) - 1 - children, children), -1).astype(
            int
        )

    values = np.append(np.zeros(len(feature)), value)
    return Tree(
        per_node(feature, 0).astype(int), per_node(threshold, 0), nodes(left), nodes(right), values
    )
